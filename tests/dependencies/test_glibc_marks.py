"""GLIBC_ABI_* versions, which a glibc has by its release or by a backport."""

import pytest

import cpugate
from cpugate.targets.named import named_target
from cpugate.targets.systems import describe_system
from support.tools import compile_to, python


@pytest.fixture
def marked(tmp_path):
    """A library that needs GLIBC_ABI_GNU2_TLS, and the folder of a libc that defines it."""
    (tmp_path / "versions").write_text("GLIBC_2.17 { old; }; GLIBC_ABI_GNU2_TLS { new; };")
    flags = ["-nostdlib", "-Wl,-soname,libc.so.6", f"-Wl,--version-script={tmp_path}/versions"]
    libc = compile_to(tmp_path / "own/libc.so.6", "int old, new;", *flags, stamp=False)
    code = "extern int old, new; int run(void) { return old + new; }"
    return lambda *more: compile_to(tmp_path / "libk.so", code, "-nostdlib", libc, *more)


@pytest.mark.parametrize(("libc", "code"), [("glibc-2.42", 1), ("glibc-2.43", 0)])
def test_a_named_target_has_them_from_their_release(marked, libc, code):
    target = named_target("haswell").replace(system=describe_system(libc=libc))
    assert cpugate.scan(marked(), target=target).exit_code == code


def test_the_host_has_them_if_its_libc_defines_them(marked):
    path = marked()
    loads = python(f"import ctypes; ctypes.CDLL({str(path)!r})", check=False)
    is_defined = "GLIBC_ABI_GNU2_TLS' not found" not in loads.stderr
    assert cpugate.scan(path).exit_code == (0 if is_defined else 1)
    assert cpugate.scan(marked("-Wl,-rpath,$ORIGIN/own")).exit_code == 0
