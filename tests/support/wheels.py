"""Extension modules, and wheels of one build each, for the tests of choosers."""

import os
import sys
import zipfile
from pathlib import Path

from support.specimens import library, wheel
from support.tools import cli, compile_to, headers_of, run, tool

SUFFIX = ".abi3.so"
# `level()` says which build it is. SINGLE_PHASE and LEVEL come from the command line.
MODULE = """
#include <Python.h>
static PyObject *level(PyObject *module, PyObject *none) { return PyUnicode_FromString(LEVEL); }
static PyMethodDef functions[] = {{"level", level, METH_NOARGS}, {NULL}};
#ifdef SINGLE_PHASE
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", NULL, -1, functions};
PyMODINIT_FUNC PyInit__core(void) { return PyModule_Create(&definition); }
#else
static PyModuleDef_Slot slots[] = {
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
    {Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED},
#endif
    {0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", NULL, 0, functions, slots};
PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&definition); }
#endif
"""
SHOW = "from pkg._core import level; print(level())"
PROGRAM = """#include <stdio.h>
int main(int count, char **words) {
    printf("%s %s %s %c", LEVEL, words[0], words[1], getchar());
    fputs("errors", stderr);
    return 42;
}"""
BESIDE = "-Wl,-rpath,$ORIGIN"


def compiled(folder, level, name, code, *flags, **options):
    return library(folder / level / name, level, f'-DLEVEL="{level}"', *flags, code=code, **options)


def one_build(
    folder, label, *flags, code=MODULE, tag="linux_x86_64", suffix=SUFFIX, more=None, **options
):
    """A wheel whose one module is compiled with these flags, and answers with `label`."""
    headers = [] if "cc" in options else [headers_of(options.pop("python", sys.executable))]
    built = compile_to(
        Path(folder, label, "core.bin"), code, f'-DLEVEL="{label}"', *headers, *flags, **options
    )
    members = {"pkg/__init__.py": b"", f"pkg/_core{suffix}": built, **(more or {})}
    members["demo-1.0.dist-info/METADATA"] = b"Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"
    return wheel(built.parent, tag, members)


def merged(folder, wheels, *options):
    done = cli("merge", *wheels, "--out", folder / "dist", *options)
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.splitlines()[-1])


def patchelf():
    return os.environ.get("CPUGATE_TEST_PATCHELF") or tool("patchelf")


def repaired(path, folder, options=("--strip",)):
    env = {"PATH": os.path.dirname(patchelf()) + os.pathsep + os.environ["PATH"]}
    run(sys.executable, "-m", "auditwheel", "repair", *options, "-w", folder, path, env=env)
    return next(folder.iterdir())


def unpacked(path, folder):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
    return folder


def site_of(folder, builds, *flags, **options):
    """A folder that holds the merged builds. `builds` maps each label to its flags."""
    wheels = []
    for label, own_flags in builds.items():
        wheels.append(one_build(folder, label, *own_flags.split(), *flags, **options))
    return unpacked(merged(folder, wheels), folder / "site")


def names_in(path, start=""):
    with zipfile.ZipFile(path) as archive:
        return sorted(name for name in archive.namelist() if name.startswith(start))
