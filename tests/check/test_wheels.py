"""Wheels are read in place, and held to their tags."""

import zipfile

import pytest

import cpugate
from support.specimens import PLAIN, codes, dll, dylib, library, wheel
from support.tools import cli, compile_to, run, tool

MANYLINUX = "manylinux_2_17_x86_64.manylinux2014_x86_64"
DLOPEN = "#include <dlfcn.h>\nvoid *f(char *p) { return dlopen(p, 1); }"  # GLIBC_2.34
USER = "int answer(void); int ask(void) { return answer(); }\n"


def test_a_wheel_passes_through_the_best_member_of_each_family(tmp_path, simd):
    path = wheel(tmp_path, "linux_x86_64", {f"pkg/{build.name}": build for build in simd.iterdir()})
    (family,) = cpugate.scan(tmp_path, target="nehalem").families
    assert family.outcomes["nehalem"].chosen == f"{path}/pkg/simd.x86-64-v2.so"


@pytest.mark.parametrize("place", ["demo.libs", "demo-1.0.data/platlib/demo.libs", "elsewhere"])
def test_bundled_libraries_are_part_of_the_closure(tmp_path, place):
    fast = library(tmp_path / "libfast-1a2b.so", "x86-64-v3", "-Wl,-soname,libfast-1a2b.so")
    top = library(tmp_path / "top.so", "x86-64", fast, "-Wl,-rpath,$ORIGIN/../demo.libs", code=USER)
    path = wheel(tmp_path, MANYLINUX, {"demo/top.so": top, f"{place}/{fast.name}": fast})
    done = cli("check", path, "--target", "nehalem")
    assert (done.returncode, "its dependency libfast-1a2b.so: needs" in done.stdout) == (1, True)
    assert cli("check", path, "--target", "nehalem", "--ignore", "libfast*").returncode == 0


def test_a_universal_wheel_without_an_arm_slice_fails_for_any_target(tmp_path):
    intel, arm = dylib(tmp_path / "intel", "x86_64"), dylib(tmp_path / "arm", "arm64")
    path = wheel(tmp_path, "macosx_12_0_universal2", {"demo.so": intel})
    done = cli("check", path, "--target", "haswell")
    assert (done.returncode, "no build or slice for arm64" in done.stdout) == (1, True)
    run(tool("llvm-lipo-19"), "-create", intel, arm, "-output", tmp_path / "both")
    path = wheel(tmp_path, "macosx_12_0_universal2", {"demo.so": tmp_path / "both"})
    assert cli("check", path, "--target", "haswell").returncode == 0


def test_a_helper_without_a_slice_fails_a_universal_wheel(tmp_path):
    name = "-Wl,-install_name,@loader_path/libhelper.dylib"
    tops = []
    for arch in ("arm64", "x86_64"):
        helper = dylib(tmp_path / "libhelper.dylib", arch, name)
        tops.append(
            dylib(tmp_path / arch, arch, helper, "-Wl,-undefined,dynamic_lookup", code=USER)
        )
    run(tool("llvm-lipo-19"), "-create", *tops, "-output", tmp_path / "top.so")
    path = wheel(
        tmp_path, "macosx_11_0_universal2", {"top.so": tmp_path / "top.so", helper.name: helper}
    )
    assert codes(cpugate.scan(path, target="haswell")) >= {"wheel-tag"}


@pytest.mark.parametrize(
    ("tag", "make", "words"),
    [
        (MANYLINUX, lambda p: library(p, code=DLOPEN), "needs glibc 2.34, not glibc 2.17"),
        (MANYLINUX, lambda p: library(p, code=DLOPEN, cc="musl-gcc"), "built for musl"),
        ("musllinux_1_2_x86_64", lambda p: library(p, code=DLOPEN), "built for glibc"),
        (MANYLINUX, lambda p: library(p, "x86-64", "-Wl,-z,execstack"), "executable stack"),
        ("manylinux_2_28_aarch64", library, "no build or slice for aarch64"),
        ("win_amd64", library, "only for x86_64 linux"),
        ("win32", dll, "no build or slice for x86 windows"),
        ("any", library, "tagged any"),
    ],
)
def test_a_wheel_that_contradicts_its_tag_fails(tmp_path, tag, make, words):
    path = wheel(tmp_path, tag, {"demo/lib.so": make(tmp_path / "lib.bin")})
    report = cpugate.scan(path, target="haswell")
    assert report.exit_code == 1
    assert words in " ".join(problem.message for problem in report.problems)


def test_each_wheel_of_a_release_meets_the_hosts_that_would_install_it(tmp_path):
    (tmp_path / "dist").mkdir()
    for tag, cc in (("manylinux_2_34_x86_64", "gcc"), ("musllinux_1_2_x86_64", "musl-gcc")):
        wheel(tmp_path / "dist", tag, {"lib.so": library(tmp_path / "lib.so", code=DLOPEN, cc=cc)})
    (tmp_path / "alpine.json").write_text('{"arch": "x86_64", "features": [], "libc": "musl"}')
    assert (
        cpugate.scan(tmp_path / "dist", target=["host", str(tmp_path / "alpine.json")]).exit_code
        == 0
    )
    assert cpugate.scan(tmp_path / "dist").exit_code == 1


def test_a_renamed_wheel_keeps_its_tag_and_other_zip_files_are_no_binaries(tmp_path):
    path = wheel(tmp_path, "win_amd64", {"lib.so": library(tmp_path / "build/lib.so")})
    assert "wheel-tag" in codes(
        cpugate.scan(path.rename(tmp_path / "artifact.zip"), target="haswell")
    )
    with zipfile.ZipFile(tmp_path / "build/data.zip", "w") as archive:
        archive.writestr("data.txt", "text")
    assert cpugate.scan(tmp_path / "build").exit_code == 0


def test_an_unstamped_static_library_does_not_hold_a_wheel_back(tmp_path):
    unit = compile_to(tmp_path / "unit.o", PLAIN, "-c", shared=False, stamp=False)
    run(tool("ar"), "rcs", tmp_path / "libdev.a", unit)
    members = {"lib.so": library(tmp_path / "lib.so"), "lib/libdev.a": tmp_path / "libdev.a"}
    report = cpugate.scan(wheel(tmp_path, MANYLINUX, members))
    assert (report.exit_code, [file.role for file in report.files]) == (0, ["build", "unloaded"])


def test_no_member_lands_outside_the_temporary_folder(tmp_path):
    built = library(tmp_path / "build/lib.so")
    (tmp_path / "tmp").mkdir()
    path = wheel(
        tmp_path / "build", MANYLINUX, {"../../up.so": built, f"{tmp_path}/absolute.so": built}
    )
    before = set(tmp_path.rglob("*"))
    assert (
        cli("check", path, env={"TMPDIR": tmp_path / "tmp"}, cwd=tmp_path / "tmp").returncode == 0
    )
    assert set(tmp_path.rglob("*")) == before


def test_a_windows_launcher_in_a_linux_wheel_is_data(tmp_path):
    launcher = dll(
        tmp_path / "t64.exe", code="int main(void) { return 0; }", shared=False, stamp=False
    )
    path = wheel(tmp_path, MANYLINUX, {"lib.so": library(tmp_path / "lib.so"), "t64.exe": launcher})
    assert cpugate.scan(path).exit_code == 0
