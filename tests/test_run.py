"""`cpugate run`"""

import json
import sys

import pytest

from cpugate.targets.resolve import resolve_name
from support import cli, compile_to, tool


@pytest.fixture(autouse=True)
def qemu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where QEMU may leave a core file
    tool("qemu-x86_64")


@pytest.mark.parametrize("name", ["x86-64", "nehalem", "haswell,-fma"])
def test_the_emulated_cpu_has_exactly_the_targets_features(name):
    code = "import cpugate, json; print(json.dumps([*cpugate.host().features]))"
    done = cli("run", "--target", name, "--", sys.executable, "-c", code)
    assert set(json.loads(done.stdout)) == resolve_name(name).features
    assert "programs that this one starts are not emulated" in done.stderr


def test_a_program_dies_where_the_real_cpu_would_kill_it(tmp_path):
    code = 'int main(void) { __asm__("vpaddb %ymm0, %ymm0, %ymm0"); return 7; }'
    program = compile_to(tmp_path / "a b", code, shared=False)
    assert cli("run", "--target", "haswell", "--", program).returncode == 7
    assert cli("run", "--target", "nehalem", "--", program).returncode == -4  # SIGILL


def test_a_python_script_is_emulated_and_keeps_its_arguments(tmp_path):
    script = tmp_path / "script"
    code = "import cpugate, sys; print('avx' in cpugate.host().features, sys.argv[1:])"
    script.write_text(f"#!{sys.executable}\n{code}\n")
    script.chmod(0o755)
    done = cli("run", "-t", "nehalem", script, "--target", "a b")
    assert done.stdout == "False ['--target', 'a b']\n"


def test_a_nearest_cpu_is_announced(tmp_path):
    tool("qemu-aarch64")
    code = "int main(void) { return 3; }"
    program = compile_to(tmp_path / "a", code, "-static", cc="aarch64-linux-gnu-gcc", shared=False)
    done = cli("run", "--target", "raspberry-pi-4", "--", program)
    assert done.returncode == 3 and "also has sha2" in done.stderr


def test_what_can_not_be_emulated_is_refused(tmp_path):
    done = cli("run", "--target", "x86-64-v4", "--", "true")
    assert done.returncode == 1 and "--target x86-64-v4,-avx512f" in done.stderr
    done = cli("run", "--target", "nehalem", "--", "true", env={"PATH": tmp_path})
    assert done.returncode == 1 and "qemu-user" in done.stderr
    done = cli("run", "--target", "nehalem", "--", "no-such-program")
    assert done.returncode == 2 and "no such program" in done.stderr
    (tmp_path / "shim").write_text("#!/usr/bin/env bash\nexec python\n")
    (tmp_path / "shim").chmod(0o755)
    done = cli("run", "--target", "nehalem", "--", "./shim")
    assert done.returncode == 2 and "would run on the real CPU" in done.stderr
