"""Each test runs once for every build that this CPU can run, and once for the reference:

cpugate build plugins/quant --out build/plugins && CPUGATE_PATH=build/plugins pytest plugins/quant
"""

import numpy as np
import pytest
import reference

import cpugate

RANDOM = np.random.default_rng(0)


@pytest.mark.cpugate("quant::quantise")
def test_quantise_rounds_half_away_from_zero_and_saturates(cpugate_kernel):
    x = np.array([0, 0.24, 0.25, -0.25, 0.75, -1.25, 62, 63, -1e30, np.inf, np.nan] * 9, np.float32)
    expected = [3, 3, 4, 2, 5, 0, 127, 127, -128, 127, 3] * 9
    assert np.asarray(cpugate_kernel(x, {"scale": 0.5, "zero": 3})).tolist() == expected


@pytest.mark.cpugate("quant::quantise")
def test_quantise_equals_the_reference(cpugate_kernel):
    any_bits = RANDOM.integers(0, 1 << 32, 50_000, np.uint32).view(np.float32)
    ties = np.arange(-300, 300, dtype=np.float32) * np.float32(0.05)
    x = np.concatenate([any_bits, ties, np.nextafter(ties, 0), RANDOM.random(999, np.float32)])
    affine = np.array((0.1, -7), [("scale", "f4"), ("zero", "i4")])[()]
    np.testing.assert_array_equal(
        cpugate_kernel(x, affine), reference.Quantise.reference(x, affine)
    )


@pytest.mark.cpugate("quant::dequantise")
def test_dequantise(cpugate_kernel):
    q = np.arange(-128, 128).astype(np.int8)
    expected = (np.arange(-128, 128) + 5).astype(np.float32) * np.float32(0.1)
    np.testing.assert_array_equal(cpugate_kernel(q, (0.1, -5)), expected)


@pytest.mark.cpugate("quant::quantise")
@pytest.mark.parametrize("affine", [(0, 0), (np.nan, 0), (np.inf, 0), (1, 128)])
def test_an_impossible_map_is_refused(cpugate_kernel, affine):
    with pytest.raises(cpugate.KernelError, match="must"):
        cpugate_kernel(np.zeros(4, np.float32), affine)


@pytest.mark.cpugate("quant::dot8")
def test_dot8(cpugate_kernel):
    for n in (0, 1, 63, 65, 70_000):
        a, b = RANDOM.integers(-128, 128, (2, n))
        assert cpugate_kernel(a.astype(np.int8), b.astype(np.int8)) == a @ b
    lowest = np.full(300_000, -128, np.int8)
    assert cpugate_kernel(lowest, lowest) == 300_000 * 128 * 128  # more than 32 bits


@pytest.mark.cpugate("quant::dot4")
def test_dot4(cpugate_kernel):
    pack = cpugate.types.parse(reference.NIBBLES).pack
    for n in (0, 2, 126, 130, 140_000):
        a, b = RANDOM.integers(-8, 8, (2, n))
        assert cpugate_kernel(pack(a), pack(b)) == a @ b
