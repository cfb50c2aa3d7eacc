"""`cpugate wheel` writes a wheel with all that the project's own would hold, or none."""

import os
import re
import sys
from pathlib import Path

import pytest

from cpugate.cli.wheel_progress import PrintedProgress
from cpugate.wheel.progress import PASSED, Trial
from cpugate.wheel.trial import rounds_for
from support.projects import (
    KERNEL,
    answers,
    build,
    extension,
    project,
    pyproject,
    with_setuptools,
)
from support.specimens import AVX2_CONSTRUCTOR, VECTORS, library
from support.tools import cli, run, tool
from support.wheels import names_in, unpacked

FORTRAN = """subroutine sums(a) bind(c)
real :: a(64)
a = a * 3
end subroutine"""


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CFLAGS", "-O2")


def labels(wheel, start):
    return [name.split(".")[1] for name in names_in(wheel, start) if "x86-64" in name]


def test_all_files_are_kept_and_all_code_is_built_for_each_target():
    versioned = "gcc-" + run(tool("gcc"), "-dumpversion").stdout.strip()
    make_archive = "${CC:-cc} -fPIC -c archived.c && ar rc libold.a archived.o"
    steps = f"""import os, warnings
warnings.warn("the back end's chatter")
assert os.path.exists("libold.a") or not os.system("{make_archive}")
assert not os.system("{versioned} @outer -fPIC -c named.c")
assert not os.system("{os.path.basename(tool("gfortran"))} -march=native -O3 -fPIC -c sums.f90")"""
    data = ["pkg/build/lib.py", "pkg/out/kept.txt", "pkg/env/pyvenv.cfg"]
    options = "extra_objects=['libold.a', 'named.o', 'sums.o']"
    files = with_setuptools(f"package_data={{'pkg': ['**']}}, {extension(options)}", steps)
    files |= dict.fromkeys(data, "") | {"outer": "@inner", "inner": "-march=native"}
    files |= {f"{name}.c": KERNEL.replace("kernel", name) for name in ("archived", "named")}
    files["kernel.c"] = (
        "int archived(), named(); int kernel() { return 10 * archived() + named(); }"
    )
    source = project(files | {"sums.f90": FORTRAN})
    library(source / "pkg/helper.abi3.so", stamp=False)
    run("sh", "-c", make_archive, cwd=source)

    done = cli(
        "wheel",
        source,
        "--no-isolation",
        "--out",
        source / "pkg/out",
        "-t",
        "x86-64",
        "-t",
        "x86-64-v3",
    )
    assert done.returncode == 0 and "chatter" not in done.stderr, done.stderr
    (wheel,) = source.glob("pkg/out/*.whl")
    assert {*data, "pkg/helper.abi3.so"} <= set(names_in(wheel))
    assert answers(wheel) == ["11", "33"]
    for level, is_wide in (("x86-64", False), ("x86-64-v3", True)):
        (module,) = Path("site/pkg").glob(f"_core.{level}.*")
        listing = run(tool("objdump"), "--disassemble=sums", module).stdout
        assert ("ymm" in listing) == is_wide
    assert "x86-64-v3 over x86-64: 256-bit vectors in 1 function (sums)" in done.stdout


def test_a_cmake_project_with_settings_a_cache_and_an_unchecked_flag(tmp_path):
    cmake = """cmake_minimum_required(VERSION 3.19)
project(demo C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
set(CMAKE_INSTALL_RPATH $ORIGIN)
add_library(wide OBJECT kernel.c)
target_compile_options(wide PRIVATE -mavx2 -fPIC)
add_library(k SHARED add.c $<TARGET_OBJECTS:wide>)
add_library(alone SHARED add.c)
Python_add_library(_core MODULE WITH_SOABI core.c)
target_link_libraries(_core PRIVATE k)
file(WRITE ${CMAKE_BINARY_DIR}/k.pc "prefix=${CMAKE_INSTALL_PREFIX}")
install(FILES ${CMAKE_BINARY_DIR}/k.pc DESTINATION pkg)
install(TARGETS _core k alone DESTINATION pkg)"""
    settings = """[tool.scikit-build]
wheel.packages = ["pkg"]
[tool.cpugate.wheel]
targets = ["x86-64", "armv8a"]
file-targets."pkg/lib*" = ["x86-64-v3"]
leave-alone = ["libalone.so", "absent"]"""
    files = {"pyproject.toml": pyproject("scikit_build_core.build", more=settings)}
    source = project(files | {"CMakeLists.txt": cmake, "add.c": VECTORS})
    (tmp_path / "tmp").mkdir()
    env = {
        "CMAKE_C_COMPILER_LAUNCHER": tool("ccache"),
        "CCACHE_COMPILERCHECK": "content",
        "CCACHE_DIR": tmp_path / "cache",
        "SKBUILD_BUILD_DIR": tmp_path / "objects",
        "TMPDIR": tmp_path / "tmp",
    }
    done = build(source, targets=[], env=env)
    assert answers(done.wheel, cpus=("qemu64", "Haswell")) == ["1", "3"]
    assert labels(done.wheel, "pkg/") == ["x86-64-v3", "x86-64"] == labels(done.wheel, "pkg/libk")
    assert "note: -mavx2 is replaced" in done.stderr
    assert "warning: no file matches 'absent'" in done.stderr
    assert cli("check", done.wheel.resolve(), "-t", "qemu64", cwd=source).returncode == 0

    run("ccache", "--zero-stats", env=env)
    build(source, targets=[], env=env, out="again")
    statistics = run("ccache", "--print-stats", env=env).stdout
    assert "cache_miss\t0\n" in statistics and "direct_cache_hit\t0\n" not in statistics


def test_fortran_gets_flags_that_its_own_compiler_knows_and_a_stamp_from_any_link():
    steps = f"""import os
assert not os.system("{os.path.basename(tool("gfortran"))} -O3 -fPIC -c sums.f90")
assert not os.system("$CC -shared sums.o -o pkg/libsums.so")"""
    files = with_setuptools(f"package_data={{'pkg': ['*.so']}}, {extension()}", steps)
    # gfortran 12 knows no -march=znver4.
    targets = "--target", "zen4"
    done = build(project(files | {"sums.f90": FORTRAN}), *targets, env={"CC": tool("clang-19")})
    (built,) = unpacked(done.wheel, Path("site")).glob("pkg/libsums.*zen4.so")
    assert re.search("%[yz]mm", run(tool("objdump"), "-d", built).stdout)


def with_object(command, path="kernel.o"):
    module = f"ext_modules=[Extension('pkg._core', ['core.c'], extra_objects=['{path}'])]"
    step = f"import os; os.path.exists('{path}') or os.system('{command} -o {path}')"
    return project(with_setuptools(module, step))


def test_a_compiler_that_no_wrapper_reaches_is_refused_after_one_build():
    done = build(with_object(f"{tool('gcc')} -fPIC -c kernel.c"), code=1)
    assert "holds kernel.c, which was compiled without the target's flags" in done.stderr
    assert "(2 of 2)" not in done.stderr


def test_the_baseline_in_disguise_is_refused(tmp_path):
    done = build(with_object("$CC -fPIC -c kernel.c", tmp_path / "kept.o"), code=1)
    assert "for x86-64-v3 holds code that was compiled for x86-64." in done.stderr


def test_a_wheel_that_cannot_be_imported_is_not_written():
    files = with_setuptools(extension())
    files["pyproject.toml"] += "dependencies = ['tomli-w']"
    files["pkg/__init__.py"] = "import glob, tomli_w; (only,) = glob.glob(__path__[0] + '/*.so')"
    done = build(project(files), code=1, isolated=True)
    assert "pkg can't be loaded with the builds for x86-64, though it can in the" in done.stderr


def test_a_wheel_whose_import_dies_on_its_lowest_target_is_not_written():
    # The package opens every build, which no look at the files can show.
    opens_all = "import ctypes, glob; [ctypes.CDLL(f) for f in glob.glob(__path__[0] + '/*.so')]"
    lethal = f"#ifdef __AVX2__\n{AVX2_CONSTRUCTOR}\n#endif\n"
    files = {"pkg/__init__.py": opens_all, "kernel.c": KERNEL + lethal}
    done = build(project(with_setuptools(extension()) | files), code=1)
    assert "pkg can't be loaded" in done.stderr and "vpaddd" in done.stderr


def test_a_cross_build_that_python_does_not_know_of_is_refused_after_one_build():
    module = "int PyInit__core(void) { return 0; }"
    source = project(with_setuptools(extension()) | {"core.c": module})
    env = {"CC": tool("aarch64-linux-gnu-gcc")}
    done = build(source, targets=[], env=env, code=1)
    assert "builds for aarch64, but the wheel is tagged linux_x86_64" in done.stderr
    assert "(2 of" not in done.stderr
    env |= dict(re.findall(r"(\w+_(?:PLATFORM|SUFFIX))=(\S+)", done.stderr))
    done = build(source, "--test", "true", targets=["--target", "armv8a"], env=env)
    assert done.wheel.name.endswith("linux_aarch64.whl") and "not imported" in done.stderr
    assert "warning: not tested, since this machine can't run armv8a" in done.stderr


def test_wrong_settings_are_named():
    source = project(with_setuptools(extension()))
    plain = (source / "pyproject.toml").read_text()
    for line, said in (
        ("target = []", "did you mean 'targets'"),
        ("leave-alone = 3", "must be a list of strings"),
        ("file-targets.k = ['haswel']", "did you mean 'haswell'"),
    ):
        (source / "pyproject.toml").write_text(f"{plain}[tool.cpugate.wheel]\n{line}")
        assert said in build(source, targets=[], code=2).stderr
    pythons = "--python", sys.executable, "--python", "3.13"
    assert "--python is given twice" in build(source, *pythons, code=2).stderr


@pytest.mark.parametrize(
    ("times", "shown"),
    [
        ((0.95, 0.95, 0.95), "1.05x\n"),
        ((0.96, 0.96, 0.96), "1.04x (noise)"),
        ((0.7, 0.8, 1.1), "1.43x (noise)"),
        ((0.7, 0.8, 0.9, 1.1), "1.43x\n"),
        ((0.5,), "2.00x (may be noise"),
    ],
)
def test_a_speed_up_within_the_noise_is_called_so(times, shown, capsys):
    trials = [Trial("slow", PASSED, times=(1.0, 1.2, 1.4)), Trial("fast", PASSED, times=times)]
    PrintedProgress().summary({}, trials)
    assert shown in re.sub(" +\n", "\n", capsys.readouterr().out)


def test_only_a_short_test_is_repeated():
    assert [rounds_for(seconds) for seconds in (0.1, 40, 41)] == [7, 3, 1]
