"""Operators on PyTorch's tensors, and as its own operators. PyTorch is the judge."""

import pytest

import cpugate
from support.specimens import library, plugin_source, with_plugins
from support.tools import lacking

KERNELS = {
    "tensors::fill(mut f32[n] x, f32 value = 1)": """
        for (int i = 0; i < a[0].array.length; i++) ((float *)a[0].array.data)[i] = a[1].f32""",
    "tensors::first(f32[n] x) -> f32": "r->f32 = *(float *)a[0].array.data",
    "tensors::pointer(*f32 x)": "",
    "tensors::either(f32[n] x) -> i32": "r->i32 = 1",
    "tensors::either(f64 x) -> i32": "r->i32 = 2",
    "tensors::layout(f32[n] x, f32[n] y) -> i32": "r->i32 = 1",
    "tensors::layout(strided f32[n] x, strided f64[n] y) -> i32": "r->i32 = 2",
    "tensors::layout(f32[n] x, f64[n] y) -> i32": "r->i32 = 3",
}


@pytest.fixture(scope="module")
def torch():
    try:
        import torch
    except ImportError:
        lacking("PyTorch: pip install torch")
    return torch


@pytest.fixture(scope="module")
def register(torch, nn, tmp_path_factory):
    from cpugate.torch import register

    folder = tmp_path_factory.mktemp("tensors")
    library(folder / "tensors.so", code=plugin_source(KERNELS))
    cpugate.add_plugin_folder(folder)
    cpugate.add_plugin_folder(nn)
    torch.manual_seed(0)
    return register


def test_a_write_makes_autograd_refuse_a_stale_gradient(torch, register):
    fill = cpugate.ops.tensors.fill

    def in_python(factor):
        with fill.override(lambda x, value: x.fill(value)):
            fill(factor)

    for write in (fill, in_python):
        weight, factor = torch.ones(3, requires_grad=True), torch.zeros(3)
        product = (weight * factor).sum()
        cpugate.ops.tensors.first(factor)
        product.backward(retain_graph=True)  # a read changes nothing
        write(factor)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.backward()
    with torch.inference_mode():
        fill(untracked := torch.zeros(2))
    assert untracked.tolist() == [1, 1]


def test_the_samples_operators_equal_torchs_and_pass_opcheck(torch, register):
    nn, functional = cpugate.ops.nn, torch.nn.functional
    x, weight = torch.randn(3, 2, 8).transpose(0, 1), torch.randn(8)
    convolved = functional.conv1d(x.reshape(6, 1, 8), weight[:3].view(1, 1, 3), stride=2)
    cases = [
        (nn.layer_norm, (x, weight), functional.layer_norm(x, [8], weight)),
        (
            nn.layer_norm,
            (x, weight, -weight, 1.0),
            functional.layer_norm(x, [8], weight, -weight, 1),
        ),
        (nn.softmax, (x.bfloat16(),), x.bfloat16().softmax(-1)),
        (nn.softmax, (x[:0].double(),), x[:0].double()),
        (nn.reduce, (x[0].T, "max"), x[0].amax(0)),
        (nn.nonzero, (x.relu(),), x.relu().flatten().nonzero()[:, 0]),
        (nn.conv1d, (x, weight[:3], 2), convolved.view(2, 3, 3)),
        (nn.topk, (x, 3), tuple(x.topk(3))),
        (cpugate.ops.tensors.first, (weight,), weight[0]),
    ]
    for operator, arguments, expected in cases:
        registered = register(operator)
        torch.testing.assert_close(registered(*arguments), expected)
        assert set(torch.library.opcheck(registered, arguments).values()) == {"SUCCESS"}


def test_a_backward_operator_gives_torchs_gradient(torch, register):
    softmax = register(cpugate.ops.nn.softmax, backward=cpugate.ops.nn.softmax_backward)
    x = torch.nn.Parameter(torch.randn(2, 5, dtype=torch.float64))
    assert softmax is torch.ops.nn.softmax.default
    assert torch.autograd.gradcheck(softmax, [x])
    assert set(torch.library.opcheck(softmax, [x]).values()) == {"SUCCESS"}


def test_without_a_backward_operator_there_is_no_gradient(torch, register):
    weight = torch.nn.Parameter(torch.ones(4))
    normalised = register(cpugate.ops.nn.layer_norm)(torch.randn(4), weight)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        normalised.sum().backward()


def test_a_backward_operator_may_take_arguments_and_leave_gradients_out(torch, register):
    @cpugate.declare("tensors::product")
    class Product(cpugate.Op):
        schema = "(f64[n] a, f64[n] b, f64 by = 2) -> (f64[n], f64[n])"
        reference = staticmethod(lambda a, b, by: (a * b * by, a))

    @cpugate.declare("tensors::product_backward")
    class Backward(cpugate.Op):
        schema = "(f64[n] grad0, f64[n] b, f64 by) -> f64[n]"
        reference = staticmethod(lambda grad0, b, by: grad0 * b * by)

    ops = cpugate.ops.tensors
    product = register(ops.product, backward=ops.product_backward)
    a, b = torch.randn(2, 3, dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda a: product(a, b)[0], [a.requires_grad_()])
    with pytest.raises(cpugate.KernelError, match="takes no grad1"):
        sum(product(a, b)).sum().backward()
    with pytest.raises(cpugate.KernelError, match="gives no gradient for 'b'"):
        product(a, b.requires_grad_())[0].sum().backward()


def test_a_write_is_declared_and_kept_from_autograd(torch, register):
    fill = register(cpugate.ops.tensors.fill)
    matrix = torch.zeros(2, 2)
    fill(matrix[:, 1], 3.0)
    assert matrix.tolist() == [[0, 3], [0, 3]]
    assert set(torch.library.opcheck(fill, [matrix[0]]).values()) == {"SUCCESS"}
    parameter = torch.nn.Parameter(torch.zeros(2))
    with pytest.raises(cpugate.ArgumentError, match="no_grad"):
        fill(parameter * 2)
    with torch.no_grad():
        fill(parameter)
    assert parameter.tolist() == [1, 1]


def test_a_whole_graph_compiles_for_any_size(torch, register):
    nn = cpugate.ops.nn
    softmax = register(nn.softmax, backward=nn.softmax_backward)
    conv1d, topk, nonzero = map(register, (nn.conv1d, nn.topk, nn.nonzero))
    fill = register(cpugate.ops.tensors.fill)

    def model(x):
        weight = torch.empty(3)
        fill(weight, 0.5)
        values, _ = topk(conv1d(x.detach(), weight, 2), 2)
        return softmax(x)[0, 0] + values.sum() + nonzero(values.relu()).sum()

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in [(4, 9), (5, 12)]:
        x = torch.randn(shape, requires_grad=True)
        torch.testing.assert_close(compiled(x), model(x))
        torch.testing.assert_close(*(torch.autograd.grad(f(x), x) for f in (compiled, model)))


def test_the_fake_kernel_picks_an_overload_and_checks_shapes(torch, register):
    @cpugate.declare("tensors::pad")
    class Pad(cpugate.Op):
        schema = ("(f32[n] x, f32[n] y) -> i8[n + 1]", "(f32[2] x, f32[n] y) -> i8[9]")
        reference = staticmethod(lambda x, y: NotImplemented)

    pad = register(cpugate.ops.tensors.pad)
    two, three, four = (torch.empty(size, device="meta") for size in (2, 3, 4))
    assert (pad(two, three).shape, pad(three, three).shape) == ((9,), (4,))
    with pytest.raises(RuntimeError, match="argument 'y' does not agree on n"):
        pad(three, four)


def test_an_overloaded_operator_exports_a_tensor_once(torch, register):
    class Counted:
        exports = 0

        def __dlpack__(self, **options):
            self.exports += 1
            return torch.zeros(2).__dlpack__(**options)

    assert cpugate.ops.nn.softmax(tensor := Counted()).tolist() == [0.5, 0.5]
    assert tensor.exports == 1


@pytest.mark.filterwarnings("ignore:Accessing the data pointer")
def test_a_tensor_without_memory_is_refused(torch, register):
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(3)
        tail = fake[1:]
    for tensor in (fake, tail, torch._efficientzerotensor(3)):
        with pytest.raises(cpugate.ArgumentError):
            cpugate.ops.tensors.first(tensor)


def test_a_lazily_negated_tensor_is_not_read_with_the_wrong_sign(torch, register):
    first, negated = cpugate.ops.tensors.first, torch.tensor([2j]).conj().imag
    with pytest.raises(cpugate.ArgumentError, match="resolve_neg"):
        first(negated)
    assert first(negated.resolve_neg()) == register(first)(negated) == -2


def test_a_tensor_of_one_element_does_not_go_to_a_numbers_overload(torch, register):
    either = cpugate.ops.tensors.either
    assert [either(torch.ones(1)), either(torch.tensor(1.0)), either(1)] == [1, 2, 2]
    for tensor in (torch.ones(1).double(), torch.ones(1, requires_grad=True)):
        with pytest.raises(cpugate.ArgumentError, match="expected a number, got an array"):
            either(tensor)


def test_a_tensor_is_copied_only_if_no_overload_takes_the_calls_strides(torch, register):
    layout = register(cpugate.ops.tensors.layout)
    x, y = torch.ones(4)[::2], torch.ones(2)
    assert [layout(x, y), layout(x, y.double()), layout(y, y.double())] == [1, 2, 3]


def test_defaults_that_torch_cannot_spell(torch, register):
    @cpugate.declare("tensors::cap")
    class Cap(cpugate.Op):
        schema = "(f64[n] x, f64 high = inf, c128 z = 1+2j) -> f64[n]"
        reference = staticmethod(lambda x, high, z: x.clip(None, high) + z.imag)

    @cpugate.declare("tensors::cap_backward")
    class Backward(cpugate.Op):
        schema = "(f64[n] grad, f64[n] x, f64 high) -> f64[n]"
        reference = staticmethod(lambda grad, x, high: grad * (x < high))

    cap = register(cpugate.ops.tensors.cap, backward=cpugate.ops.tensors.cap_backward)
    x = torch.tensor([0.0, 5.0], dtype=torch.float64, requires_grad=True)
    assert [cap(x).tolist(), cap(x, 1).tolist(), cap(x, z=1j).tolist()] == [[2, 7], [2, 3], [1, 6]]
    assert torch.autograd.gradcheck(cap, [x])


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode_is_refused_unless_a_function_gives_the_derivative(torch, register):
    first, fill = register(cpugate.ops.tensors.first), register(cpugate.ops.tensors.fill)
    x, tangent = torch.ones(2), torch.tensor([3.0, 4.0])

    class First(torch.autograd.Function):
        forward = staticmethod(lambda x: first(x))
        setup_context = staticmethod(lambda ctx, inputs, output: None)
        jvp = staticmethod(lambda ctx, tangent: tangent[0])

    for function in (first, lambda x: fill(x) or x):
        with pytest.raises(cpugate.KernelError, match="no derivative in forward mode"):
            torch.func.jvp(function, (x,), (tangent,))
    assert torch.func.jvp(First.apply, (x,), (tangent,)) == (1, 3)


def test_what_torch_cannot_hold_is_refused(register):
    nn, tensors = cpugate.ops.nn, cpugate.ops.tensors
    for operator, backward, why in [
        (nn.index_search, None, "no type for handle<Index>"),
        (tensors.pointer, None, "an operator that takes an array"),
        (nn.softmax, nn.topk, "'k' must be just one of grad, result, x"),
        (tensors.fill, nn.softmax_backward, "writes to an argument"),
    ]:
        with pytest.raises(cpugate.SchemaError, match=why):
            register(operator, backward=backward)


def test_a_bf16_result_is_a_tensor_where_numpy_has_no_such_type(torch, register, monkeypatch):
    monkeypatch.setattr("cpugate.dispatch.values._optional_bfloat16", lambda: None)
    x = torch.randn(5).bfloat16()
    torch.testing.assert_close(cpugate.ops.nn.softmax(x), x.softmax(0))


def test_cpugate_does_not_import_torch(nn):
    code = """
from cpugate import *
import array, sys
ops.nn.softmax(array.array("f", [1]))
print("torch" in sys.modules)"""
    assert with_plugins(nn, code).stdout == "False\n"
