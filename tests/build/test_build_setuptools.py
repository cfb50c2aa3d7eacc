"""Extension modules through setuptools, with each common way of binding."""

import sys
import sysconfig
import zipfile

import pytest

from support.tools import python, run, tool, write_files

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
TARGETS = 'targets=["x86-64", "x86-64-v3", "armv8a"]'
LEVEL = "#ifdef __AVX2__\n#define LEVEL 3\n#else\n#define LEVEL 1\n#endif\n"
C_API = """
#include <Python.h>
#include "level.h"
static PyObject *level(PyObject *module, PyObject *none) { return PyLong_FromLong(LEVEL); }
static PyMethodDef functions[] = {{"level", level, METH_NOARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", NULL, -1, functions};
PyMODINIT_FUNC PyInit__core(void) { return PyModule_Create(&definition); }
"""
PYBIND11 = """
#include <pybind11/pybind11.h>
#include "level.h"
PYBIND11_MODULE(_core, m) { m.def("level", [] { return LEVEL; }); }
"""
CYTHON = 'cdef extern from "level.h":\n    int LEVEL\n\ndef level():\n    return LEVEL\n'
PLAIN = f'[MultiExtension("pkg._core", ["core.c"], {TARGETS})]'
USE = """
import multiprocessing, pickle, pkg._core
from pkg import _core
assert _core.__name__ == "pkg._core" and pkg._core is _core
assert pickle.loads(pickle.dumps(_core.level))() == _core.level()
with multiprocessing.get_context("spawn").Pool(1) as pool:
    print(_core.level(), pool.apply(_core.level))
"""
SHOW = "from pkg._core import level; print(level())"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    tool("gcc")
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {"pkg/__init__.py": "", "level.h": LEVEL, "core.c": C_API})


def set_up(folder, extensions, before="", more=""):
    (folder / "setup.py").write_text(f"""
from setuptools import Extension, setup
from cpugate.build.setuptools import MultiExtension, multi_build
{before}
setup(name="pkg", version="1", packages=["pkg"], ext_modules={extensions}, {more})
""")


def build_in_place(**options):
    return run(sys.executable, "setup.py", "build_ext", "--inplace", **options)


@pytest.mark.parametrize(
    ("before", "extensions"),
    [
        ("", PLAIN),
        (
            "from pybind11.setup_helpers import Pybind11Extension",
            f'multi_build([Pybind11Extension("pkg._core", ["core.cpp"])], {TARGETS})',
        ),
        (
            "from Cython.Build import cythonize",
            f'multi_build(cythonize("pkg/_core.pyx", include_path=["."]), {TARGETS})',
        ),
    ],
    ids=["c-api", "pybind11", "cython"],
)
def test_a_module_is_imported_pickled_and_spawned_as_usual(before, extensions, tmp_path):
    write_files(tmp_path, {"core.cpp": PYBIND11, "pkg/_core.pyx": CYTHON})
    set_up(tmp_path, extensions, before)
    build_in_place(env={"CFLAGS": "-O0 -g0 -I.", "CXXFLAGS": "-O0 -g0"})
    assert python(SHOW, cpu="Haswell").stdout == "3\n"
    assert python(USE, env={"CPUGATE_MAX": "nehalem"}).stdout == "1 1\n"


def test_a_wheel_holds_each_build_the_chooser_and_other_extensions(tmp_path):
    write_files(tmp_path, {"plain.c": C_API.replace("__core", "_plain")})
    set_up(tmp_path, f'{PLAIN} + [Extension("pkg.plain", ["plain.c"])]')
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation")
    [wheel] = (tmp_path / "dist").iterdir()
    assert {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("pkg/")} == {
        "pkg/__init__.py",
        f"pkg/_core{SUFFIX}",
        f"pkg/_core.x86-64{SUFFIX}",
        f"pkg/_core.x86-64-v3{SUFFIX}",
        f"pkg/plain{SUFFIX}",
    }


def test_a_projects_own_build_ext_and_chooser_are_kept(tmp_path):
    own = """
from setuptools.command.build_ext import build_ext
class Own(build_ext):
    def build_extensions(self):
        self.extensions[0].define_macros.append(("BONUS", "10"))
        super().build_extensions()
"""
    chooser = "import cpugate\nprint('mine')\ncpugate.import_module(__name__)\n"
    code = C_API.replace("(LEVEL)", "(LEVEL + BONUS)")
    write_files(tmp_path, {"core.c": code, "pkg/_core.py": chooser})
    set_up(tmp_path, PLAIN, own, 'cmdclass={"build_ext": Own}')
    build_in_place()
    assert python(SHOW, cpu="Nehalem").stdout == "mine\n11\n"


def test_a_build_from_before_cpugate_does_not_shadow_the_new_ones(tmp_path):
    set_up(tmp_path, '[Extension("pkg._core", ["core.c"])]')
    build_in_place()
    set_up(tmp_path, PLAIN)
    build_in_place()
    assert python(SHOW, cpu="Haswell").stdout == "3\n"


def test_cflags_that_raise_a_build_fail_it_with_the_cause(tmp_path):
    set_up(tmp_path, PLAIN)
    done = build_in_place(env={"CFLAGS": "-march=native"}, check=False)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "-march=native in CFLAGS raises the build for x86-64" in done.stderr


def test_a_build_that_reads_back_too_high_is_removed(tmp_path):
    (tmp_path / "flags").write_text("-mavx2")
    set_up(tmp_path, '[MultiExtension("pkg._core", ["core.c"], extra_compile_args=["@flags"])]')
    done = build_in_place(check=False)
    assert done.returncode == 1 and "was built for x86-64" in done.stderr
    assert not list(tmp_path.rglob("*.so"))


def test_the_hook_leaves_other_projects_alone():
    code = """
import sys, setuptools
dist = setuptools.Distribution({"ext_modules": [setuptools.Extension("a", ["a.c"])]})
print(*(each.__module__ for each in dist.get_command_class("build_ext").__mro__))
print(*sorted(name for name in sys.modules if name.startswith("cpugate")))
"""
    command, imported = python(code).stdout.splitlines()
    assert "setuptools.command.build_ext" in command and "cpugate" not in command
    assert imported == "cpugate cpugate._lock cpugate.build cpugate.build.setuptools"


def test_stale_builds_are_neither_kept_nor_shipped(tmp_path):
    def build_both():
        build_in_place()
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation")
        [wheel] = (tmp_path / "dist").iterdir()
        shipped = {name for name in zipfile.ZipFile(wheel).namelist() if "_core" in name}
        assert shipped == {f"pkg/{path.name}" for path in tmp_path.glob("pkg/_core*")}
        return shipped

    set_up(tmp_path, PLAIN, more='package_data={"pkg": ["*.so"]}')
    assert f"pkg/_core.x86-64-v3{SUFFIX}" in build_both()
    set_up(tmp_path, PLAIN.replace('"x86-64-v3", ', ""))
    assert build_both() == {f"pkg/_core{SUFFIX}", f"pkg/_core.x86-64{SUFFIX}"}
    assert run(sys.executable, "-S", "-c", SHOW).stdout == "1\n"


def test_the_variable_overrides_the_targets_or_asks_for_one_plain_build(tmp_path):
    set_up(tmp_path, PLAIN)
    for env, labels, level in (
        ({"CPUGATE_TARGETS": "nehalem"}, ["", ".nehalem"], "1\n"),
        ({"CPUGATE_TARGETS": "plain", "CFLAGS": "-mavx2"}, [""], "3\n"),
    ):
        build_in_place(env=env)
        assert sorted(p.name for p in tmp_path.glob("pkg/*.so")) == [
            f"_core{e}{SUFFIX}" for e in labels
        ]
        assert python(SHOW, cpu="Haswell").stdout == level
