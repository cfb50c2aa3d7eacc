"""Each test runs once for every build that this CPU can run, and holds it to NumPy:

cpugate build plugins/nn --out build/plugins && CPUGATE_PATH=build/plugins pytest plugins/nn
"""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import cpugate

RANDOM = np.random.default_rng(0)
SHAPES = [(1,), (37,), (3, 64), (2, 0, 5), (2, 1, 3, 2, 9)]
TOLERANCES = {"float32": 1e-5, "float64": 1e-12, "bfloat16": 1e-2}


def floats(*shape, dtype="float32"):
    if dtype == "bfloat16":
        dtype = pytest.importorskip("ml_dtypes").bfloat16
    return RANDOM.normal(size=shape).astype(dtype)


def softmax(x):
    powers = np.exp(x.astype("f8"))
    return powers / powers.sum(-1, keepdims=True)


@pytest.mark.cpugate("nn::layer_norm")
def test_layer_norm(cpugate_kernel):
    for shape in SHAPES:
        x, weight, bias = floats(*shape), floats(shape[-1]), floats(shape[-1])
        centred = x - x.mean(-1, keepdims=True, dtype="f8")
        variance = np.mean(centred**2, -1, keepdims=True)
        expected = centred / np.sqrt(variance + 1e-5) * weight
        assert_allclose(cpugate_kernel(x, weight), expected, atol=1e-5)
        assert_allclose(cpugate_kernel(x, weight, bias), expected + bias, atol=1e-5)
        blunt = centred / np.sqrt(variance + 4) * weight
        assert_allclose(cpugate_kernel(x, weight, None, eps=4), blunt, atol=1e-5)
    with pytest.raises(cpugate.ArgumentError, match="d is 2 here, but 4096 in 'x'"):
        cpugate_kernel(floats(4096), floats(4096), floats(2))


@pytest.mark.cpugate("nn::softmax")
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_softmax(cpugate_kernel, dtype):
    for shape in SHAPES:
        x = floats(*shape, dtype=dtype)
        y = cpugate_kernel(x)
        assert (y.dtype, y.shape) == (x.dtype, shape)
        assert_allclose(y.astype("f8"), softmax(x), rtol=TOLERANCES[dtype])
    assert cpugate_kernel(np.full(2, 1e4, x.dtype)).tolist() == [0.5, 0.5]


@pytest.mark.cpugate("nn::softmax_backward")
def test_softmax_backward(cpugate_kernel):
    y, grad = softmax(floats(9)), floats(9, dtype="f8")
    jacobian = np.diag(y) - np.outer(y, y)
    assert_allclose(cpugate_kernel(grad, y), jacobian @ grad, atol=1e-12)


@pytest.mark.cpugate("nn::reduce")
def test_reduce(cpugate_kernel):
    x = floats(9, 14)
    x[4, 6] = np.nan
    for view in (x, x.T, x[::2, 1::3], x[::-1, ::-2], np.broadcast_to(x[0], (3, 14)), x[:0]):
        assert_allclose(cpugate_kernel(view), view.sum(1), atol=1e-5)
        assert_allclose(cpugate_kernel(view, "mean"), view.mean(1), atol=1e-6)
        assert_array_equal(cpugate_kernel(view, mode="max"), view.max(1))
    with pytest.raises(cpugate.KernelError, match="not médian"):
        cpugate_kernel(x, "médian")


@pytest.mark.cpugate("nn::nonzero")
def test_nonzero(cpugate_kernel):
    for shape in [(), *SHAPES, (300, 400)]:
        x = np.asarray(floats(*shape).round())
        assert_array_equal(cpugate_kernel(x), np.flatnonzero(x), strict=True)
    assert cpugate_kernel(np.array([0, -0.0, np.nan], "f4")).tolist() == [2]


@pytest.mark.cpugate("nn::conv1d")
def test_conv1d(cpugate_kernel):
    x = floats(2, 3, 41)
    for k, stride in [(1, 1), (5, 1), (5, 3), (41, 2), (4, 100)]:
        weight = floats(k)
        expected = sliding_window_view(x, k, -1)[..., ::stride, :] @ weight
        assert_allclose(cpugate_kernel(x, weight, stride), expected, atol=1e-5)
    assert cpugate_kernel(x, floats(42)).shape == (2, 3, 0)
    with pytest.raises(cpugate.ArgumentError, match="dimension 2 would be -1"):
        cpugate_kernel(x, floats(43))


@pytest.mark.cpugate("nn::topk")
def test_topk(cpugate_kernel):
    for shape in SHAPES:
        x = floats(*shape).round(1)
        for k in (0, 1, shape[-1]):
            values, indices = cpugate_kernel(x, k)
            assert_array_equal(indices, np.argsort(-x, kind="stable")[..., :k], strict=True)
            assert_array_equal(values, np.sort(x)[..., ::-1][..., :k], strict=True)
    with pytest.raises(cpugate.KernelError, match="k is larger"):
        cpugate_kernel(floats(3), 4)


@pytest.mark.cpugate("nn::index_search")
def test_index(cpugate_kernel):
    points, queries = floats(203, 7), floats(64, 7)
    index = cpugate.ops.nn.index_build(points)  # the fixture sends this to the same build
    expected = np.linalg.norm(queries[:, None] - points, axis=-1).argmin(1)
    assert_array_equal(cpugate_kernel(index, queries), expected)
