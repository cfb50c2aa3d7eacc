"""Each test runs once for every build that this CPU can run:

cpugate build plugins/simd --out build/plugins && CPUGATE_PATH=build/plugins pytest plugins/simd
"""

import numpy as np
import pytest

import cpugate

# Every length of tail for every width of vector, and lengths that step to alignment first.
LENGTHS = [*range(140), 255, 256, 257, 1000, 4099]
RANDOM = np.random.default_rng(0)
A, B = RANDOM.standard_normal((2, 5000), np.float32)
X, Y = RANDOM.integers(0, 256, (2, 5000), np.uint8)


def pairs(a, b):
    for n in LENGTHS:
        for first, second in ((0, 0), (1, 1), (3, 6)):
            yield a[first : first + n], b[second : second + n]


@pytest.mark.cpugate("simd::dot")
def test_dot(cpugate_kernel):
    for a, b in pairs(A, B):
        assert cpugate_kernel(a, b) == pytest.approx(a.astype(float) @ b, rel=1e-5, abs=1e-4)


@pytest.mark.cpugate("simd::dot")
def test_dot_gives_the_same_bits_at_every_address(cpugate_kernel):
    room, results = np.full(1100, np.nan, np.float32), set()
    for start in range(32):
        room[start : start + 1003] = A[:1003]
        results.add(cpugate_kernel(room[start : start + 1003], B[:1003]))
    assert len(results) == 1


@pytest.mark.cpugate("simd::sqdist")
def test_sqdist(cpugate_kernel):
    for a, b in pairs(A, B):
        assert cpugate_kernel(a, b) == pytest.approx(np.sum((a.astype(float) - b) ** 2), rel=1e-5)


@pytest.mark.cpugate("simd::axpy")
def test_axpy_writes_only_its_array(cpugate_kernel):
    for n in LENGTHS:
        y, expected = B.copy(), B.copy()
        expected[1 : n + 1] += 0.5 * A[:n]
        cpugate_kernel(0.5, A[:n], y[1 : n + 1])
        np.testing.assert_array_equal(y, expected)


@pytest.mark.cpugate("simd::axpy")
def test_axpy_takes_the_same_array_twice_but_no_overlap(cpugate_kernel):
    y = A.copy()
    cpugate_kernel(1, y, y)
    np.testing.assert_array_equal(y, 2 * A)
    with pytest.raises(cpugate.Error, match="overlap"):
        cpugate_kernel(1, y[:-1], y[1:])


@pytest.mark.cpugate("simd::hamming")
def test_hamming(cpugate_kernel):
    for x, y in pairs(X, Y):
        assert cpugate_kernel(x, y) == np.unpackbits(x ^ y).sum()
    assert cpugate_kernel(bytes(100_000), b"\xff" * 100_000) == 800_000


@pytest.mark.cpugate("simd::crc32c")
def test_crc32c(cpugate_kernel):
    assert cpugate_kernel(b"123456789") == 0xE3069283  # the standard check value
    crc = 0xFFFFFFFF
    for n, byte in enumerate(X[:300].tolist()):
        assert cpugate_kernel(X[:n]) == crc ^ 0xFFFFFFFF
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    assert cpugate_kernel(X[77:], seed=cpugate_kernel(X[:77])) == cpugate_kernel(X)
