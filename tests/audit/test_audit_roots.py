"""Evidence says who starts the way to an instruction."""

import sysconfig

import pytest

from cpugate.formats.library import BY_CALL, BY_EXEC, BY_IMPORT, BY_LOADER
from support.audits import WIDE, build, evidence

PYTHON_HEADERS = f"-I{sysconfig.get_path('include')}"
CONSTRUCTOR = "__attribute__((constructor)) static void start(void) { wide(); }"
RESOLVER = """
static void plain(void) {}
static void *pick(void) { wide(); return plain; }
void run(void) __attribute__((ifunc("pick")));
"""
HIDDEN_RESOLVER = (
    RESOLVER.replace("void run", "static void chosen") + "void run(void) { chosen(); }"
)
# Two modules in one file. Only the second has a step that needs AVX2.
TWO_MODULES = """
#include <Python.h>
static int harmless(PyObject *module) { return 0; }
static int execute(PyObject *module) { wide(); return 0; }
static PyModuleDef_Slot first_slots[] = {{Py_mod_exec, harmless}, {0}};
static PyModuleDef_Slot second_slots[] = {{Py_mod_exec, execute}, {0}};
static PyModuleDef first = {PyModuleDef_HEAD_INIT, "first", .m_slots = first_slots};
static PyModuleDef second = {PyModuleDef_HEAD_INIT, "second", .m_slots = second_slots};
PyMODINIT_FUNC PyInit_first(void) { return PyModuleDef_Init(&first); }
PyMODINIT_FUNC PyInit_second(void) { return PyModuleDef_Init(&second); }
"""
METHOD = """
#include <Python.h>
static PyObject *work(PyObject *self, PyObject *unused) { wide(); Py_RETURN_NONE; }
static PyMethodDef methods[] = {{"work", work, METH_NOARGS}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", .m_methods = methods};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""
# As Python 3.15's headers lay a module out. 85 is Py_mod_exec, and 92 a list within the list.
SLOTS = """
struct slot { unsigned short id, flags; unsigned reserved; void *value; };
static int execute(void *module) { wide(); return 0; }
static struct slot inner[] = {{85, 2, 0, execute}, {0}};
static struct slot slots[] = {{92, 2, 0, inner}, {0}};
void *PyModExport_fast(void) { return slots; }
"""
CASES = {
    "PyModExport": (SLOTS, BY_IMPORT, "PyModExport_fast"),
    "Py_mod_exec of 3.15": (TWO_MODULES.replace("Py_mod_exec", "85"), BY_IMPORT, "PyInit_second"),
    "constructor": (CONSTRUCTOR, BY_LOADER, ""),
    "exported ifunc": (RESOLVER, BY_LOADER, ""),
    "hidden ifunc": (HIDDEN_RESOLVER, BY_LOADER, ""),
    "Py_mod_exec": (TWO_MODULES, BY_IMPORT, "PyInit_second"),
    "method": (METHOD, BY_CALL, ""),
    "export": ("void run(void) { wide(); }", BY_CALL, ""),
}


def root_of(path):
    found = evidence(path, "avx2")
    return found.root, found.entry


@pytest.mark.parametrize("case", CASES)
def test_a_way_in_a_library_has_its_root(tmp_path, case):
    code, root, entry = CASES[case]
    assert root_of(build(tmp_path, WIDE + code, "-s", PYTHON_HEADERS)) == (root, entry)


@pytest.mark.parametrize("entry", ["PyInit__core", "JNI_OnLoad", "napi_register_module_v1"])
def test_a_runtimes_way_names_the_export_that_it_calls(tmp_path, entry):
    code = f"void *{entry}(void) {{ wide(); return 0; }}"
    assert root_of(build(tmp_path, WIDE + code)) == (BY_IMPORT, entry)


def test_a_programs_main_is_started_by_exec(tmp_path):
    path = build(tmp_path, WIDE + "int main(void) { wide(); }", name="program", shared=False)
    assert root_of(path) == (BY_EXEC, "")
