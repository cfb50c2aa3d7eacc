"""cpugate's own wheel, on a machine with an old CPU and no compiler."""

import os
import sys
import tomllib

from packaging.requirements import Requirement

from support.deployed import AVX2, SUFFIX, install, module, package
from support.tools import ROOT, run, tool


def test_the_released_wheel_installs_without_a_compiler_and_runs_on_qemu64(tmp_path):
    tool("micromamba")
    run(ROOT / "scripts/release", tmp_path / "dist", env={"ARCHES": "x86_64"})
    (wheel,) = tmp_path.glob("dist/*manylinux_2_17_x86_64*.whl")
    assert len(list(tmp_path.glob("dist/*.tar.gz"))) == 1

    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python = tmp_path / "env/bin/python"
    bare = {"PATH": os.fspath(python.parent), "CC": "false"}
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--only-binary", ":all:"]
    pins = ["--constraint", ROOT / "scripts/constraints.txt"]
    run(*pip, "--no-compile", *pins, f"{wheel}[audit]", env=bare)
    core = module(tmp_path / "core.so", at_import=AVX2)
    install(python, package(tmp_path, "fast", {f"fast/_core{SUFFIX}": core}))

    doctor = [tool("qemu-x86_64"), "-cpu", "qemu64", python, "-m", "cpugate", "doctor", "fast"]
    done = run(*doctor, check=False, env=bare, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    assert done.stdout.startswith("1 of 1 package can't run on this machine (x86-64)")


def test_no_extra_asks_for_the_x86_decoder_on_arm():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [line for extra in project["optional-dependencies"].values() for line in extra]
    decoders = [need for need in map(Requirement, lines) if need.name == "iced-x86"]
    for machine, is_needed in (("x86_64", True), ("aarch64", False)):
        assert {need.marker.evaluate({"platform_machine": machine}) for need in decoders} == {
            is_needed
        }
