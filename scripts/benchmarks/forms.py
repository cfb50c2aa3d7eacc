"""The calls of plugins/nn against nanobind and tvm-ffi, and the cost of picking an overload.

All three bindings run the sample's own kernels on small arrays, and return NumPy arrays. The peers
check what they check by themselves, and no shapes.

Usage: scripts/bench forms
"""

import tempfile
from pathlib import Path

import numpy as np

import cpugate
from scripts.benchmarks.measuring import CPUGATE, ROOT, best, run, show, statement
from scripts.benchmarks.peers import by_nanobind, by_tvm_ffi

SAMPLE = ROOT / "plugins/nn"
# A peer describes its arrays as the sample's kernels take them. It has `View`, `Out` and `new_out`.
ADAPTER = """
using Shape = std::vector<int64_t>;
static Shape shape_of(const View &view) { return {view.raw.shape, view.raw.shape + view.raw.rank}; }
static Shape with_last(const View &view, int64_t last) {
    Shape shape = shape_of(view);
    shape.back() = last;
    return shape;
}
template <class T> struct Result {
    explicit Result(const Shape &extents) : shape(extents), out(new_out<T>(extents)) {
        int64_t length = std::accumulate(shape.begin(), shape.end(), 1L, std::multiplies<>());
        value.array = {data_of(out), shape.data(), length, int32_t(shape.size())};
    }
    template <int Rank> operator result<T, Rank>() { return result<T, Rank>({nullptr, 0, &value}); }
    Shape shape;
    Out<T> out;
    cpugate_value value;
};
static Out<float> do_layer_norm(View x, View weight, std::optional<View> bias, float eps) {
    Result<float> y(shape_of(x));
    std::optional<array<const float>> shift;
    if (bias) shift.emplace(bias->raw);
    layer_norm(rows<float>(x.raw), array<const float>(weight.raw), shift, eps, y);
    return y.out;
}
template <class T> static Out<T> do_softmax(View x) {
    Result<T> y(shape_of(x));
    softmax<T>(rows<T>(x.raw), y);
    return y.out;
}
static Out<float> do_reduce(View x, const int64_t *strides, std::string_view mode) {
    const int64_t layout[] = {x.raw.shape[0], x.raw.shape[1], strides[0], strides[1]};
    x.raw.shape = layout;
    Result<float> y({layout[0]});
    reduce(cpugate::strided<const float, 2>(x.raw), mode, y);
    return y.out;
}
static Out<int64_t> do_nonzero(View view) {
    static std::optional<Result<int64_t>> made;
    cpugate_call call{};
    call.allocate = [](cpugate_call *call, uint32_t, uint32_t, const int64_t *extents) {
        call->result = made.emplace(Shape{*extents}).value;
        return 0;
    };
    nonzero(rows<float>(view.raw), cpugate::dynamic_result<int64_t>({&call, 0, &call.result}));
    return std::move(made->out);
}
static Out<float> do_conv1d(View x, View weight, int64_t stride) {
    Result<float> y(with_last(x, (x.raw.shape[x.raw.rank - 1] - weight.raw.length) / stride + 1));
    conv1d(rows<float>(x.raw), array<const float>(weight.raw), stride, y);
    return y.out;
}
static std::pair<Out<float>, Out<int64_t>> do_topk(View x, int64_t k) {
    Result<float> values(with_last(x, k));
    Result<int64_t> indices(values.shape);
    topk(rows<float>(x.raw), k, values, indices);
    return {values.out, indices.out};
}
static Out<int64_t> do_search(const Index &index, View queries) {
    Result<int64_t> nearest({queries.raw.shape[0]});
    index_search(index, array<const float, 2>(queries.raw), nearest);
    return nearest.out;
}
"""
NANOBIND = """
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
namespace nb = nanobind;
template <class T> using In = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;
template <class T> using Out = nb::ndarray<nb::numpy, T>;
struct View {
    template <class... A> View(const nb::ndarray<A...> &x)
        : raw{(void *)x.data(), x.shape_ptr(), int64_t(x.size()), int32_t(x.ndim())} {}
    cpugate_array raw;
};
template <class T> Out<T> new_out(const std::vector<int64_t> &shape) {
    T *data = new T[std::accumulate(shape.begin(), shape.end(), 1L, std::multiplies<>())];
    nb::capsule owner(data, [](void *memory) noexcept { delete[] (T *)memory; });
    return Out<T>(data, shape.size(), (const size_t *)shape.data(), owner);
}
template <class T> void *data_of(Out<T> &out) { return out.data(); }
ADAPTER
NB_MODULE(by_nanobind, m) {
    using F = In<float>;
    m.def("layer_norm", [](F x, F weight, std::optional<F> bias, float eps) {
        return do_layer_norm(x, weight, bias, eps);
    });
    m.def("softmax", [](F x) { return do_softmax<float>(x); });
    m.def("softmax", [](In<double> x) { return do_softmax<double>(x); });
    m.def("reduce", [](nb::ndarray<const float, nb::ndim<2>> x, std::string_view mode) {
        return do_reduce(x, x.stride_ptr(), mode);
    });
    m.def("nonzero", [](F x) { return do_nonzero(x); });
    m.def("conv1d", [](F x, F weight, int64_t stride) { return do_conv1d(x, weight, stride); });
    m.def("topk", [](F x, int64_t k) { return do_topk(x, k); });
    nb::class_<Index>(m, "Index");
    m.def("index_build", [](F x) { return Index(x.data(), x.shape(0), x.shape(1)); });
    m.def("index_search", [](const Index &index, F queries) { return do_search(index, queries); });
}
"""
TVM = """
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/container/tuple.h>
#include <tvm/ffi/function.h>
namespace ffi = tvm::ffi;
using In = ffi::TensorView;
template <class T> using Out = ffi::Tensor;
struct View {
    View(In x) : raw{x.data_ptr(), x.shape().data(), x.numel(), x.ndim()} {}
    cpugate_array raw;
};
struct Heap {
    void AllocData(DLTensor *tensor) { tensor->data = malloc(ffi::GetDataSize(*tensor)); }
    void FreeData(DLTensor *tensor) { free(tensor->data); }
};
template <class T> ffi::Tensor new_out(const std::vector<int64_t> &shape) {
    DLDataType type{uint8_t(std::is_integral_v<T> ? kDLInt : kDLFloat), 8 * sizeof(T), 1};
    return ffi::Tensor::FromNDAlloc(Heap(), {shape.data(), shape.size()}, type, {kDLCPU, 0});
}
static void *data_of(ffi::Tensor &out) { return out.data_ptr(); }
ADAPTER
#define EXPORT(name, parameters, ...) \\
    static auto tvm_##name parameters { return __VA_ARGS__; } \\
    TVM_FFI_DLL_EXPORT_TYPED_FUNC(name, tvm_##name)
EXPORT(layer_norm, (In x, In weight, ffi::Optional<In> bias, float eps),
       do_layer_norm(x, weight, bias.has_value() ? std::optional<View>(*bias) : std::nullopt, eps))
EXPORT(softmax, (In x), x.dtype().bits == 32 ? do_softmax<float>(x) : do_softmax<double>(x))
EXPORT(reduce, (In x, ffi::String mode), do_reduce(x, x.strides().data(), mode.c_str()))
EXPORT(nonzero, (In x), do_nonzero(x))
EXPORT(conv1d, (In x, In weight, int64_t stride), do_conv1d(x, weight, stride))
using Pair = ffi::Tuple<ffi::Tensor, ffi::Tensor>;
EXPORT(topk, (In x, int64_t k), std::make_from_tuple<Pair>(do_topk(x, k)))
EXPORT(index_build, (In x), (void *)new Index((float *)x.data_ptr(), x.size(0), x.size(1)))
EXPORT(index_search, (void *index, In queries), do_search(*(Index *)index, queries))
"""
OVERLOADS = """
#include <cpugate/plugin.h>
static int nothing(cpugate_call *call) { return CPUGATE_OK; }
CPUGATE_PLUGIN(registry) {
    CPUGATE_OP(registry, "pick::alone(f32 a, f32[n] x)", nothing);
    CPUGATE_OP(registry, "pick::among(f64 a, f64[n] x)", nothing);
    CPUGATE_OP(registry, "pick::among(i64 a, i64[n] x)", nothing);
    CPUGATE_OP(registry, "pick::among(i32 a, i32[n] x)", nothing);
    CPUGATE_OP(registry, "pick::among(f32 a, f32[n] x)", nothing);
    return CPUGATE_OK;
}
"""
CALLS = {
    "layer_norm": "f(x, w, w, 1e-5)",
    "softmax": "f(x)",
    "reduce": "f(transposed, 'max')",
    "nonzero": "f(x)",
    "conv1d": "f(x, w, 1)",
    "topk": "f(x, 2)",
    "index_search": "f(index, x)",
}


def bindings(folder: Path) -> dict[str, object]:
    (folder / "pick.c").write_text(OVERLOADS)
    for source in (SAMPLE, folder / "pick.c"):
        run(
            [
                *CPUGATE,
                "build",
                source,
                "--target",
                "x86-64",
                "--out",
                folder / "plugins",
                "--",
                "-O2",
            ]
        )
    cpugate.add_plugin_folder(folder / "plugins")
    kernels = f'#include "{SAMPLE}/nn.cpp"\n'
    include = f"-I{cpugate.get_include()}"
    return {
        "cpugate": cpugate.ops.nn,
        "nanobind": by_nanobind(folder, kernels + NANOBIND.replace("ADAPTER", ADAPTER), include),
        "tvm-ffi": by_tvm_ffi(folder, kernels + TVM.replace("ADAPTER", ADAPTER), include),
    }


def to_numpy(name: str, call: str) -> str:
    """tvm-ffi returns tensors of its own."""
    return f"tuple(map(lend, {call}))" if name == "topk" else f"lend({call})"


def compare(name: str, call: str, modules: dict[str, object]) -> None:
    x = np.random.default_rng(0).normal(size=(2, 8)).astype("f4")
    arguments = {"x": x, "w": x[0], "transposed": x.T, "lend": np.from_dlpack}
    measures = {}
    results = []
    for binding, module in modules.items():
        names = {**arguments, "f": getattr(module, name), "index": module.index_build(x)}
        code = call
        if binding == "tvm-ffi":
            measures["tvm-ffi, leaving the result in its own type"] = statement(call, 2000, **names)
            code = to_numpy(name, call)
        results.append(eval(code, dict(names)))
        measures[binding] = statement(code, 2000, **names)
    for result in results:
        np.testing.assert_array_equal(result, results[0])
    show(name, best(measures, 60), "cpugate", "ns")


with tempfile.TemporaryDirectory() as folder:
    modules = bindings(Path(folder))
    for name, call in CALLS.items():
        compare(name, call, modules)
    pick, x = cpugate.ops.pick, np.zeros(8, "f4")
    measures = {
        "one schema": statement("f(2.0, x)", 20_000, f=pick.alone, x=x),
        "the last of four overloads": statement("f(2.0, x)", 20_000, f=pick.among, x=x),
    }
    show("Picking an overload", best(measures, 100), "one schema", "ns")
