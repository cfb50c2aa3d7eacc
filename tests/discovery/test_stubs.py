"""`cpugate ops --stubs`, judged by mypy."""

import importlib.util
import re
import sys

from support.specimens import library, plugin_source
from support.tools import cli, lacking, run

AWKWARD = {
    "int::float(f32 self, f32 lambda, f32 y = inf, str s = 'inf') -> (*u8, struct{u8 a})": "",
    "int::class()": "",
    "int::list(u1 on, c64 z = 1j)": "",
}
PROGRAM = """\
import numpy as np
from numpy.typing import NDArray
from typing import assert_type

import cpugate

nn = cpugate.ops.nn
x = np.zeros((2, 3), np.float32)
assert_type(nn.softmax(x), NDArray[np.float32])
assert_type(nn.softmax(x.astype(np.float64)), NDArray[np.float64])
assert_type(nn.topk(x, k=np.int8(2)), tuple[NDArray[np.float32], NDArray[np.int64]])
assert_type(nn.softmax.key, str)
nn.softmax(memoryview(b""))
nn.layer_norm(x, x, None, eps=1)
nn.index_search(nn.index_build(x), x)
cpugate.ops.int.float(1, 2, s="")
cpugate.limit("haswell")
nn.softmin(x)  # wrong
nn.layer_norm(x)  # wrong
nn.reduce(x, mode=1)  # wrong
nn.topk(x, 1.5)  # wrong
nn.index_search(x, x)  # wrong
cpugate.limit(1)  # wrong
"""


def test_mypy_knows_each_operator(nn, tmp_path):
    if not importlib.util.find_spec("mypy"):
        lacking("mypy: pip install mypy")
    library(tmp_path / "awkward.so", code=plugin_source(AWKWARD))
    env = {"CPUGATE_PATH": f"{nn}:{tmp_path}", "MYPYPATH": "typings"}
    assert cli("ops", "--stubs", "typings", env=env, cwd=tmp_path).returncode == 0
    assert "The softmax along" in (tmp_path / "typings/cpugate/ops.pyi").read_text()
    (tmp_path / "use.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir=/dev/null", "use.py"]
    printed = run(*command, env=env, cwd=tmp_path, check=False).stdout
    wrong = [n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")]
    assert re.findall(r"^(\S+): error", printed, re.M) == [f"use.py:{n}" for n in wrong], printed


def test_stubs_are_not_written_into_a_package(tmp_path):
    (tmp_path / "cpugate").mkdir()
    (tmp_path / "cpugate/__init__.py").touch()
    done = cli("ops", "--stubs", tmp_path)
    assert (done.returncode, "is a package" in done.stderr) == (2, True)
