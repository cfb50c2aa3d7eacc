"""Small Python projects, and `cpugate wheel` on them in the current folder."""

import shutil
import sys
from pathlib import Path

from support.tools import cli, run, tool, write_files
from support.wheels import SHOW, unpacked

TARGETS = ["--target", "x86-64", "--target", "x86-64-v3"]
# The level comes from a static library, so a build that left that at the baseline shows.
KERNEL = """
#ifdef __cplusplus
extern "C"
#endif
int kernel(void) {
#ifdef __AVX2__
    return 3;
#else
    return 1;
#endif
}
"""
CORE = """
#include <Python.h>
int kernel(void);
static PyObject *level(PyObject *module, PyObject *none) { return PyLong_FromLong(kernel()); }
static PyObject *fused(PyObject *module, PyObject *x) {
    double a = PyFloat_AsDouble(x), b = PyFloat_AsDouble(x), c = PyFloat_AsDouble(x) - 2;
    return PyFloat_FromDouble(a * b + c);
}
static PyMethodDef functions[] = {{"level", level, METH_NOARGS}, {"fused", fused, METH_O}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", NULL, 0, functions};
PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&definition); }
"""


def pyproject(backend, *requires, more=""):
    return f"""[build-system]
requires = {list(requires)}
build-backend = "{backend}"
[project]
name = "demo"
version = "1.0"
{more}"""


def with_setuptools(arguments, before="", *requires):
    return {
        "pyproject.toml": pyproject("setuptools.build_meta", "setuptools>=70.1", *requires),
        "setup.py": f"from setuptools import *\n{before}\nsetup(packages=['pkg'], {arguments})",
    }


def extension(options=""):
    return f"ext_modules=[Extension('pkg._core', ['core.c', 'kernel.c'], {options})]"


def project(files, folder="the project"):
    common = {"pkg/__init__.py": "", "core.c": CORE, "kernel.c": KERNEL}
    write_files(Path(folder), common | files)
    return Path(folder)


def build(source, *options, code=0, isolated=False, out="dist", targets=TARGETS, **more):
    targets = [] if "--target" in options else targets
    done = cli(
        "wheel",
        source,
        "--out",
        out,
        *targets,
        *([] if isolated else ["--no-isolation"]),
        *options,
        **more,
    )
    assert done.returncode == code, done.stderr
    wheels = list(Path(out).glob("*"))
    assert len(wheels) == (code == 0)
    done.wheel = wheels and wheels[0]
    return done


def answers(wheel, code=SHOW, cpus=("Nehalem", "Haswell"), python=sys.executable):
    """What the code prints on each CPU, in a Python that has no cpugate."""
    shutil.rmtree("site", ignore_errors=True)
    site = unpacked(wheel, Path("site"))
    qemu = tool("qemu-x86_64")
    return [run(qemu, "-cpu", c, python, "-S", "-c", code, cwd=site).stdout.strip() for c in cpus]
