"""The cost of a call: the same two C functions, bound in each way.

Usage: scripts/bench calls
"""

import ctypes
import importlib
import sys
import tempfile
from pathlib import Path

import cffi
import numpy

import cpugate
from scripts.benchmarks.measuring import CPUGATE, best, run, show, statement
from scripts.benchmarks.peers import by_nanobind, by_tvm_ffi, compiled

KERNELS = """
#include <stdint.h>
static inline float dot(const float *a, const float *b, int64_t n) {
    float sum = 0;
    for (int64_t i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}
"""
PLUGIN = """
#include <cpugate/plugin.hpp>
using floats = cpugate::array<const float>;
CPUGATE_PLUGIN(registry) {
    CPUGATE_OP(registry, "peer::dot(f32[n] a, f32[n] b) -> f32",
               [](floats a, floats b) { return dot(a.data(), b.data(), a.size()); });
    CPUGATE_OP(registry, "peer::nothing()", [] {});
    return CPUGATE_OK;
}
"""
C_API = """
#include <Python.h>
static int is_floats(const Py_buffer *v) { return v->ndim == 1 && !strcmp(v->format, "f"); }
static PyObject *py_dot(PyObject *, PyObject *const *args, Py_ssize_t count) {
    Py_buffer a, b;
    PyObject *result = NULL;
    if (count != 2) return PyErr_Format(PyExc_TypeError, "two arguments");
    if (PyObject_GetBuffer(args[0], &a, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)) return NULL;
    if (!PyObject_GetBuffer(args[1], &b, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)) {
        if (is_floats(&a) && is_floats(&b) && a.len == b.len)
            result = PyFloat_FromDouble(dot((float *)a.buf, (float *)b.buf, a.shape[0]));
        else PyErr_Format(PyExc_TypeError, "two equal vectors of floats");
        PyBuffer_Release(&b);
    }
    PyBuffer_Release(&a);
    return result;
}
static PyObject *nothing(PyObject *, PyObject *const *, Py_ssize_t) { Py_RETURN_NONE; }
static PyMethodDef methods[] = {{"dot", (PyCFunction)py_dot, METH_FASTCALL},
                                {"nothing", (PyCFunction)nothing, METH_FASTCALL}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "by_hand", NULL, -1, methods};
PyMODINIT_FUNC PyInit_by_hand() { return PyModule_Create(&module); }
"""
NANOBIND = """
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
namespace nb = nanobind;
using floats = nb::ndarray<const float, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
NB_MODULE(by_nanobind, m) {
    m.def("dot", [](floats a, floats b) { return dot(a.data(), b.data(), a.size()); });
    m.def("nothing", [] {});
}
"""
TVM = """
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>
static float tvm_dot(tvm::ffi::TensorView a, tvm::ffi::TensorView b) {
    return dot((float *)a.data_ptr(), (float *)b.data_ptr(), a.size(0));
}
static void tvm_nothing() {}
TVM_FFI_DLL_EXPORT_TYPED_FUNC(dot, tvm_dot)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(nothing, tvm_nothing)
"""
PLAIN = """
extern "C" float c_dot(const float *a, const float *b, int64_t n) { return dot(a, b, n); }
extern "C" void nothing() {}
"""


def bindings(folder: Path) -> dict[str, object]:
    sys.path.insert(0, str(folder))
    compiled(folder, "by_hand", KERNELS + C_API)
    (folder / "peer.cpp").write_text(KERNELS + PLUGIN)
    options = ["--name", "peer", "--target", "x86-64", "--out", folder / "plugins"]
    run([*CPUGATE, "build", folder / "peer.cpp", *options])
    cpugate.add_plugin_folder(folder / "plugins")
    return {
        "hand-written": importlib.import_module("by_hand"),
        "cpugate": cpugate.ops.peer,
        "nanobind": by_nanobind(folder, KERNELS + NANOBIND),
        "tvm-ffi": by_tvm_ffi(folder, KERNELS + TVM),
    }


with tempfile.TemporaryDirectory() as folder:
    modules = bindings(Path(folder))
    a = numpy.arange(8, dtype="f4")
    assert {module.dot(a, a) for module in modules.values()} == {140}
    assert {module.nothing() for module in modules.values()} == {None}
    plain = compiled(Path(folder), "plain", KERNELS + PLAIN)
    by_ctypes = ctypes.CDLL(plain)
    ffi = cffi.FFI()
    ffi.cdef("float c_dot(float *, float *, int64_t); void nothing(void);")
    by_cffi = ffi.dlopen(plain)
floats = numpy.ctypeslib.ndpointer("f4", 1, flags="C")
by_ctypes.c_dot.argtypes = (floats, floats, ctypes.c_int64)
by_ctypes.c_dot.restype = ctypes.c_float

arrays = {"a": a, "b": a.copy()}
measures = {
    name: statement("f(a, b)", 50_000, f=module.dot, **arrays) for name, module in modules.items()
}
measures["cffi"] = statement(
    'f(view("float[]", a), view("float[]", b), 8)',
    20_000,
    f=by_cffi.c_dot,
    view=ffi.from_buffer,
    **arrays,
)
measures["ctypes"] = statement("f(a, b, 8)", 5_000, f=by_ctypes.c_dot, **arrays)
show("Two arrays of 8 floats", best(measures, 30), "hand-written", "ns")
modules |= {"cffi": by_cffi, "ctypes": by_ctypes}
measures = {name: statement("f()", 200_000, f=module.nothing) for name, module in modules.items()}
show("No arguments", best(measures, 30), "hand-written", "ns")
