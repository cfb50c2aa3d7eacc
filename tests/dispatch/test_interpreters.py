"""The C extension in subinterpreters, and without the GIL."""

import shutil
import sys

from support.specimens import plugin, with_plugins
from support.tools import INCLUDE, ROOT, headers_of, other_python, run, tool

IN_A_SUBINTERPRETER = """
import _xxsubinterpreters as interpreters
value = cpugate.ops.demo.value
def elsewhere(block):
    other = interpreters.create(isolated=False)
    interpreters.run_string(other, f"import cpugate\\nwith {block}: cpugate.ops.demo.value()")
    return other
interpreters.destroy(elsewhere("cpugate.limit('x86-64')"))
print(value())
with cpugate.limit("x86-64"):
    elsewhere("cpugate.Profiler()")
    print(value())
try: value(1)
except cpugate.ArgumentError: print("our own error")
"""
WITHOUT_THE_GIL = """
import sys, threading, cpugate
def work():
    for _ in range(300):
        with cpugate.limit("x86-64"), cpugate.Profiler():
            low = cpugate.ops.demo.value()
        results.add((low, max(cpugate.ops.demo.value() for _ in range(20))))
results, threads = set(), [threading.Thread(target=work) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(results, sys._is_gil_enabled())
"""


def two_builds(folder):
    plugin(folder / "demo.x86-64.so", 1)
    plugin(folder / "demo.x86-64-v2.so", 2, "x86-64-v2")
    return folder


def test_each_interpreter_has_its_own_state(tmp_path):
    code = IN_A_SUBINTERPRETER
    if sys.version_info >= (3, 13):
        code = code.replace("_xxsubinterpreters", "_interpreters").replace(
            "isolated=False", "'legacy'"
        )
    assert with_plugins(two_builds(tmp_path), code).stdout == "2\n1\nour own error\n"


def test_the_gil_stays_off(tmp_path):
    python, site = other_python("313t"), tmp_path / "site"
    shutil.copytree(
        ROOT / "loader/cpugate", site / "cpugate", ignore=shutil.ignore_patterns("*.so")
    )
    shutil.copytree(__import__("elftools").__path__[0], site / "elftools")
    flags = ["-O1", "-Wall", "-Werror", "-shared", "-fPIC", f"-I{INCLUDE}", headers_of(python)]
    run(tool("gcc"), *flags, *ROOT.glob("loader/native/*.c"), "-o", site / "cpugate/_native.so")
    env = {"PYTHONPATH": site, "CPUGATE_PATH": two_builds(tmp_path / "plugins")}
    done = run(python, "-c", WITHOUT_THE_GIL, env=env)
    assert (done.stdout, done.stderr) == ("{(1, 2)} False\n", "")
