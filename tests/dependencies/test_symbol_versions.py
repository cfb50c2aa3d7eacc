"""Symbol versions, with this machine's loader and auditwheel as the judges."""

import re
import sys

import pytest

import cpugate
from support.deployed import oci_files, package, tar, written
from support.specimens import codes
from support.tools import compile_to, python, run

RUNTIME = "libstdc++.so.6"
FUNCTION = "void _ZSt9terminatev(void)"


def provider(folder, name, version, **options):
    script = written(folder / "versions", f"{version} {{ *; }};".encode())
    flags = f"-Wl,-soname,{name},--version-script={script}", "-nostdlib"
    return compile_to(folder / name, FUNCTION + " {}", *flags, **options)


def user(folder, name, version, *flags, **options):
    """It is linked against a stub of the library, which no search finds."""
    stub = provider(folder / "stub", name, version, **options)
    code = FUNCTION + "; void work(void) { _ZSt9terminatev(); }"
    built = compile_to(folder / "app/k.so", code, stub, "-nostdlib", *flags, **options)
    stub.unlink()
    return built


def loads(path):
    return python(f"import ctypes; ctypes.CDLL({str(path)!r})", check=False).returncode == 0


@pytest.mark.parametrize("version", ["GLIBCXX_3.4", "GLIBCXX_3.4.99"])
def test_the_hosts_runtime_must_define_the_version(tmp_path, version):
    built = user(tmp_path, RUNTIME, version)
    assert (cpugate.scan(built).status == "compatible") == loads(built) == ("99" not in version)
    assert cpugate.scan(built, target="haswell").status == "compatible"


@pytest.mark.parametrize("target", ["host", "haswell"])
def test_a_bundled_library_must_define_it_on_any_target(tmp_path, target):
    built = user(tmp_path, "libown.so", "OWN_2", "-Wl,-rpath,$ORIGIN")
    for version in ("OWN_1", "OWN_2"):
        provider(built.parent, "libown.so", version)
        assert (cpugate.scan(built, target=target).status == "compatible") == loads(built)


@pytest.mark.parametrize(
    ("newer_in", "status"),
    [
        ("", "incompatible"),
        ("usr/lib", "compatible"),
        ("conda/lib", "compatible"),
        ("opt", "unknown"),
    ],
)
def test_an_image_is_held_to_its_own_runtime(tmp_path, newer_in, status):
    files = {
        "conda/conda-meta/history": b"",
        "conda/lib/python3/k.so": user(tmp_path, RUNTIME, "GLIBCXX_3.4.99"),
        f"usr/lib/{RUNTIME}": provider(tmp_path / "old", RUNTIME, "GLIBCXX_3.4"),
    }
    if newer_in:
        files[f"{newer_in}/{RUNTIME}"] = provider(tmp_path / "new", RUNTIME, "GLIBCXX_3.4.99")
    image = written(tmp_path / "image.tar", tar(oci_files({"amd64": [files]})))
    report = cpugate.scan(image, target="haswell")
    assert (report.status, "symbol-version" in codes(report)) == (status, status != "compatible")


@pytest.mark.parametrize(("minor", "status"), [(18, "compatible"), (19, "incompatible")])
def test_an_images_glibc_may_define_a_later_version_than_its_own(tmp_path, minor, status):
    banner = 'char banner[] = "GNU C Library (GNU libc) stable release version 2.17";'
    script = written(tmp_path / "backport", b"GLIBC_2.17 { banner; }; GLIBC_2.18 { *; };")
    flags = f"-Wl,-soname,libc.so.6,--version-script={script}", "-nostdlib"
    files = {
        "lib64/libc.so.6": compile_to(tmp_path / "libc.so.6", banner + FUNCTION + "{}", *flags),
        "app/k.so": user(tmp_path, "libc.so.6", f"GLIBC_2.{minor}"),
    }
    image = written(tmp_path / "image.tar", tar(oci_files({"amd64": [files]})))
    assert cpugate.scan(image, target="haswell").status == status


@pytest.mark.parametrize(
    ("arch", "name", "version"),
    [
        ("x86_64", RUNTIME, "GLIBCXX_3.4.19"),
        ("x86_64", RUNTIME, "GLIBCXX_3.4.20"),
        ("x86_64", "libgcc_s.so.1", "GCC_7.0.0"),
        ("x86_64", "libm.so.6", "GLIBC_2.18"),
        ("aarch64", "libm.so.6", "GLIBC_2.18"),
        ("aarch64", "libm.so.6", "GLIBC_2.22"),
    ],
)
def test_a_tag_allows_what_auditwheel_does(tmp_path, arch, name, version):
    built = user(tmp_path, name, version, cc=f"{arch}-linux-gnu-gcc")
    path = package(tmp_path, "demo", {"k.so": built}, tag=f"manylinux2014_{arch}")
    shown = " ".join(run(sys.executable, "-m", "auditwheel", "show", path).stdout.split())
    least_minor = int(re.search(r'tag: "manylinux_2_(\d+)', shown)[1])
    report = cpugate.scan(path, target=arch)
    assert ("wheel-tag" in codes(report)) == (least_minor > 17)
