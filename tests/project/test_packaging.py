"""cpugate and the example packages, built and installed in clean environments."""

import os
import shutil
import sys
import zipfile

import pytest

from support.tools import ROOT, cli, compile_to, copy_of_checkout, lacking, run, tool

QUICKLY = {"CFLAGS": "-O0 -g0"}
if shutil.which("ccache"):  # each install compiles the same C
    QUICKLY["CC"] = "ccache cc"
MAIN_JOB = """
import array, os, cpugate
assert cpugate.__file__.startswith(os.getcwd())
a = array.array("f", range(100))
print(cpugate.ops.simd.dot(a, a), cpugate.ops.simd.dot.key)
"""
SHIPPED = """
    py.typed _native.pyi include/cpugate/stamp.h include/cpugate/stamp_macros.h
    include/cpugate/plugin.h include/cpugate/plugin.hpp include/cpugate/signature.hpp
    cmake/cpugate-config.cmake cmake/copy-library.cmake report/report.schema.json
    build/chooser/chooser.c build/chooser/system.h include/cpugate/stamp.c
    include/cpugate/values.hpp
"""
EXAMPLES = """
import pickle, sys, cpugate
text = bytearray(b"one\\ntwo\\n" * 100)
cpugate.ops.textstats.upper(text)
assert text == b"ONE\\nTWO\\n" * 100 and "textstats" not in sys.modules
import fractal, textstats
assert textstats.count_lines(text) == 200 and 1.4 < fractal.Grid(64).area(50) < 1.7
assert pickle.loads(pickle.dumps(fractal.Grid(64))).side == 64
mapped = [line.split("/")[-1] for line in open("/proc/self/maps") if ".x86-64" in line]
print(fractal.instruction_set(), *{name.split(".")[1] for name in mapped})
"""
SPAWN = """
import fractal, multiprocessing, operator
with multiprocessing.get_context("spawn").Pool(1) as pool:
    print(pool.apply(operator.attrgetter("side"), [fractal.Grid(7)]))
"""


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


class Environment:
    def __init__(self, base, folder):
        run(base, "-m", "venv", "--without-pip", folder)
        self.python = folder / "bin/python"
        self.cpugate = folder / "bin/cpugate"

    def pip(self, *arguments):
        # This environment's pip serves the new one, which saves installing another.
        run(sys.executable, "-m", "pip", "--python", self.python, *arguments, env=QUICKLY)

    def install(self, *arguments):
        self.pip("install", "--no-compile", *arguments)


def repaired_wheel(project, *options, env=None):
    pip = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps"]
    run(*pip, "--wheel-dir", "raw", ".", cwd=project, env=env)
    repair = [sys.executable, "-m", "auditwheel", "repair", "--strip", "--wheel-dir", "dist"]
    run(*repair, *options, *project.glob("raw/*.whl"), cwd=project, env=env)
    [wheel] = project.glob("dist/*manylinux*.whl")
    return wheel


@pytest.mark.parametrize("version", ["this", "3.13"])
def test_the_sdist_the_wheel_and_a_git_url_each_run_the_main_job(version, tmp_path):
    base = sys.executable if version == "this" else os.environ.get("CPUGATE_TEST_PYTHON313")
    base = base or lacking("Python 3.13, named by CPUGATE_TEST_PYTHON313")
    env = Environment(base, tmp_path / "env")
    source = copy_of_checkout(tmp_path / "source")
    git = [tool("git"), "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *words)
    run(sys.executable, "-m", "build", "--sdist", "--outdir", "sdist", source)
    [sdist] = (tmp_path / "sdist").iterdir()
    env.pip("wheel", "--no-deps", "--wheel-dir", "wheel", source)
    [wheel] = (tmp_path / "wheel").iterdir()

    for index, what in enumerate([wheel, sdist, f"git+{source.as_uri()}"]):
        options = ["--force-reinstall", "--no-deps"] if index > 0 else []
        env.install(*options, what)
        [package] = tmp_path.glob("env/lib/python3.*/site-packages/cpugate")
        assert [name for name in SHIPPED.split() if not (package / name).is_file()] == []
        out = tmp_path / f"out{index}"
        targets = ["--target", "x86-64", "--target", "x86-64-v2"]
        run(env.cpugate, "build", ROOT / "plugins/simd", "--out", out, *targets, "--", "-O0")
        run(env.cpugate, "check", out, "--target", "qemu64")
        done = run(env.python, "-c", MAIN_JOB, env={"CPUGATE_PATH": out})
        assert done.stdout == f"{sum(n * n for n in range(100))}.0 x86-64-v2\n"


def test_the_examples_are_built_gated_repaired_and_run_on_three_cpus(tmp_path):
    for name in ("cmake", "ninja", "g++"):
        tool(name)
    source = copy_of_checkout(tmp_path / "source")
    env = Environment(sys.executable, tmp_path / "env")
    env.pip("wheel", "--no-deps", "--wheel-dir", "own", source)
    env.install(*(tmp_path / "own").iterdir())

    for name in ("setuptools_package", "cmake_package"):
        project = source / "plugins" / name
        wheel = repaired_wheel(project, "--patcher", "none")  # they link nothing to bundle
        done = cli("check", wheel, cwd=project)  # on the targets of its pyproject.toml
        assert done.returncode == 0, done.stdout
        archive = zipfile.ZipFile(wheel)
        [best] = [name for name in archive.namelist() if ".x86-64-v4." in name]
        assert "__AVX512F__=1" in cli("strings", archive.extract(best, "unpacked")).stdout
        env.install("--no-deps", wheel)

    for cpu, expected in [
        ("qemu64", "baseline x86-64"),
        ("Nehalem", "sse4.2 x86-64-v2"),
        ("Haswell", "avx2 x86-64-v3"),
    ]:
        done = run(tool("qemu-x86_64"), "-cpu", cpu, env.python, "-c", EXAMPLES)
        assert done.stdout == f"{expected}\n"
    assert run(env.python, "-c", SPAWN).stdout == "7\n"


def test_stamps_survive_when_auditwheel_bundles_and_patches(tmp_path):
    patchelf = os.environ.get("CPUGATE_TEST_PATCHELF")
    patchelf = patchelf or lacking("patchelf 0.14.5 or later, named by CPUGATE_TEST_PATCHELF")
    project = shutil.copytree(ROOT / "plugins/setuptools_package", tmp_path / "project")
    helper = tmp_path / "lib/libhelper.so"
    compile_to(helper, "int help;", "-Wl,-soname,libhelper.so")
    env = {
        "PATH": os.path.dirname(patchelf) + os.pathsep + os.environ["PATH"],
        "LDFLAGS": f"-Wl,--no-as-needed -L{helper.parent} -lhelper",
        "LD_LIBRARY_PATH": helper.parent,
    }
    wheel = repaired_wheel(project, env=env)
    assert cli("check", wheel, "--target", "qemu64").returncode == 0
    archive = zipfile.ZipFile(wheel)
    binaries = [name for name in archive.namelist() if name.endswith(".so")]
    assert len(binaries) == 5 and any("libhelper-" in name for name in binaries)
    for name in binaries:
        assert "__x86_64__=1" in cli("strings", archive.extract(name, "unpacked")).stdout


def test_an_editable_install_offers_its_operators(tmp_path):
    project = shutil.copytree(ROOT / "plugins/setuptools_package", tmp_path / "project")
    pip = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps"]
    run(*pip, "--prefix", "prefix", "--editable", project)
    [site] = tmp_path.glob("prefix/lib/python3.*/site-packages")
    code = f"""
import site; site.addsitedir({str(site)!r})
import cpugate, sys
print(cpugate.ops.textstats.count(b"banana", 97), "textstats" in sys.modules)"""
    assert run(sys.executable, "-c", code).stdout == "3 False\n"
    assert len(list(project.glob("src/textstats/kernels.*.so"))) == 4
