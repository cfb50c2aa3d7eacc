"""How the time grows with ten times the input. Each figure is a whole process's.

Usage: scripts/bench growth
"""

import sys
import tempfile
import time
from pathlib import Path

from scripts.benchmarks.measuring import CPUGATE, best, process, run, show

KERNEL = """#include <cpugate/plugin.h>
static int one(cpugate_call *call) { call->result.i32 = 1; return CPUGATE_OK; }
CPUGATE_PLUGIN(registry) { %s return CPUGATE_OK; }
"""
CALL_EACH = """
import cpugate, sys
for number in range(int(sys.argv[1])):
    namespace, name = sys.argv[2].format(number).split(".")
    getattr(getattr(cpugate.ops, namespace), name)()
"""
# Each dlopen walks the list of all open libraries, so the system's own share is quadratic.
DLOPEN_EACH = """
import ctypes, os
for entry in os.scandir(os.environ["CPUGATE_PATH"]):
    ctypes.CDLL(entry.path)
"""


def plugin(folder: Path, names: list[str]) -> Path:
    folder.mkdir()
    lines = (f'CPUGATE_OP(registry, "{name}() -> i32", one);' for name in names)
    (folder / "p.c").write_text(KERNEL % "\n".join(lines))
    build = [*CPUGATE, "build", folder / "p.c", "--out", folder, "--target", "x86-64", "--", "-O0"]
    return Path(run(build).strip())


with tempfile.TemporaryDirectory() as name:
    top = Path(name)
    python = [sys.executable, "-c", CALL_EACH]
    small = plugin(top / "small", ["p0000::f"]).read_bytes()
    cases: dict[str, dict] = {}
    for count in (50, 500, 5000):
        one = plugin(top / f"one-{count}", [f"p::f{number}" for number in range(count)]).parent
        many = top / f"many-{count}"
        many.mkdir()
        for number in range(count):
            # A copy with another namespace of the same length is another plugin.
            namespace = f"p{number:04}"
            renamed = small.replace(b"p0000::", f"{namespace}::".encode())
            (many / f"{namespace}.so").write_bytes(renamed)
        check = [*CPUGATE, "check", *many.iterdir(), "--ignore", "*.debug", "--no-audit"]
        for title, command, folder in (
            ("call each operator of one plugin", [*python, str(count), "p.f{}"], one),
            ("cpugate ops on that plugin", [*CPUGATE, "ops"], one),
            ("call each of as many plugins", [*python, str(count), "p{:04}.f"], many),
            ("dlopen alone, without cpugate", [sys.executable, "-c", DLOPEN_EACH], many),
            ("check as many named paths, with --ignore", check, many),
        ):
            measure = process(command, CPUGATE_PATH=folder, CPUGATE_CACHE=top / "cache")
            cases.setdefault(title, {})[str(count)] = measure
    time.sleep(0.1)  # a file that has only just changed is not cached
    for title, measures in cases.items():
        show(title, best(measures, 5), "500", "ms")
