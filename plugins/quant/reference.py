"""The operators of `quant` in NumPy. Once this is imported, they run where no build fits."""

import numpy as np

import cpugate

AFFINE = "struct{f32 scale, i32 zero}"
NIBBLES = "qa(qi4x2 p=u8)"


def _checked(map: np.void) -> tuple[np.float32, np.int32]:
    if not 0 < map["scale"] < np.inf:
        raise cpugate.KernelError("scale must be positive and finite")
    if not -128 <= map["zero"] <= 127:
        raise cpugate.KernelError("zero must lie between -128 and 127")
    return map["scale"], map["zero"]


@cpugate.declare("quant::quantise")
class Quantise(cpugate.Op):
    schema = f"(f32[n] x, {AFFINE} map) -> i8[n]"

    @staticmethod
    def reference(x: np.ndarray, map: np.void) -> np.ndarray:
        scale, zero = _checked(map)
        with np.errstate(all="ignore"):
            steps = np.nan_to_num(np.asarray(x) / scale).astype(np.float64)
        rounded = np.trunc(steps + np.copysign(0.5, steps))
        return np.clip(rounded + zero, -128, 127).astype(np.int8)


@cpugate.declare("quant::dequantise")
class Dequantise(cpugate.Op):
    schema = f"(i8[n] q, {AFFINE} map) -> f32[n]"

    @staticmethod
    def reference(q: np.ndarray, map: np.void) -> np.ndarray:
        scale, zero = _checked(map)
        return (np.asarray(q, np.int32) - zero).astype(np.float32) * scale


@cpugate.declare("quant::dot8")
class Dot8(cpugate.Op):
    schema = "(i8[n] a, i8[n] b) -> i64"

    @staticmethod
    def reference(a: np.ndarray, b: np.ndarray) -> int:
        return int(np.asarray(a, np.int64) @ np.asarray(b, np.int64))


@cpugate.declare("quant::dot4")
class Dot4(cpugate.Op):
    schema = f"({NIBBLES}[n] a, {NIBBLES}[n] b) -> i64"

    @staticmethod
    def reference(a: np.ndarray, b: np.ndarray) -> int:
        unpack = cpugate.types.parse(NIBBLES).unpack
        return int(np.sum(unpack(a).astype(np.int64) * unpack(b)))
