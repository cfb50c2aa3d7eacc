"""Whole arrays to and from their packed bits, with NumPy. The rounding rules are Taichi's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from cpugate import _native
from cpugate.errors import ArgumentError

_FRACTION = 23  # bits of an f32
_FRACTION_MASK = (1 << _FRACTION) - 1
_SIGN_BIT = 31
_LARGEST_FINITE_EXPONENT = 254


class FloatLayout(NamedTuple):
    """A quantised float. From bit 0 up: the exponent, the fraction, and the sign if it has one."""

    name: str
    exponent_bits: int
    fraction_bits: int
    signed: bool

    @property
    def sign_bits(self) -> int:
        return 1 if self.signed else 0

    @property
    def digit_bits(self) -> int:
        return self.fraction_bits + self.sign_bits


def encode_integers(values: Any, bits: int, word: str) -> Any:
    return _integers(values).astype(word) & np.dtype(word).type(_mask(bits))


def decode_integers(patterns: Any, bits: int, dtype: Any) -> Any:
    """The values in the low `bits` of `patterns`. Shifting up and back extends the sign."""
    shifted = _integers(patterns).astype(np.uint32) << np.uint32(32 - bits)
    return shifted.view(dtype) >> dtype.type(32 - bits)


def join_rows(patterns: Any, width: int, count: int, name: str) -> Any:
    """One word from each `count` patterns along the last dimension."""
    patterns = np.atleast_1d(patterns)
    *outer, length = patterns.shape
    if length % count:
        raise ArgumentError(f"{name} packs {count} values a word, and {length} is no multiple")
    rows = patterns.reshape(*outer, length // count, count)
    return join([rows[..., index] for index in range(count)], [width] * count)


def split_rows(words: Any, width: int, count: int, word: str) -> Any:
    words = np.atleast_1d(_integers(words).astype(word))
    patterns = words[..., None] >> (np.arange(count) * width).astype(word)
    return patterns.reshape(*words.shape[:-1], words.shape[-1] * count)


def join(parts: Sequence[Any], widths: Sequence[int]) -> Any:
    """Words that hold the parts from bit 0 up."""
    words = np.zeros(parts[0].shape, parts[0].dtype)
    for part, offset in zip(parts, accumulate(widths, initial=0), strict=False):
        words |= part << words.dtype.type(offset)
    return words


def split(words: Any, widths: Sequence[int]) -> list[Any]:
    """Shift each part down to bit 0. The higher bits are not masked off."""
    words = _integers(words).astype(np.uint64)
    return [words >> np.uint64(offset) for offset in accumulate(widths[:-1], initial=0)]


def structured(members: Sequence[Any], dtype: Any) -> Any:
    values = np.zeros(np.shape(members[0]), dtype)
    for name, member in zip(dtype.names, members, strict=True):
        values[name] = member
    return values


def _mask(bits: int) -> int:
    return (1 << bits) - 1


def _plain_array(values: Any) -> Any:
    try:
        return np.asarray(_native.unmasked(values))
    except ValueError as error:
        raise ArgumentError(str(error)) from None


def _integers(values: Any) -> Any:
    array = _plain_array(values)
    if array.dtype.kind not in "iub" and array.size:
        raise ArgumentError(f"expected integers, got {array.dtype}")
    return array


def _finite(values: Any, dtype: Any, name: str) -> Any:
    array = _plain_array(values)
    if array.dtype.kind in "cSU":
        raise ArgumentError(f"expected real numbers, got {array.dtype}")
    with np.errstate(over="ignore"):
        array = array.astype(dtype, copy=False)
    if not np.isfinite(array).all():
        raise ArgumentError(f"{name} can't hold NaN or infinity")
    return array


def columns(values: Any, names: list[str], name: str) -> dict[str, Any]:
    """The array of each member of the bit struct `name`, all of one shape."""
    if isinstance(values, Mapping):
        given: Any = values.keys()
    else:  # a structured array has its members' names in its dtype
        given = getattr(getattr(values, "dtype", None), "names", None)
    if given is not None and set(given) == set(names):
        values = [values[member] for member in names]
    if not isinstance(values, Sequence) or len(values) != len(names):
        raise ArgumentError(f"{name} is packed from its members: {', '.join(names)}")
    arrays = np.broadcast_arrays(*map(_plain_array, values))
    return dict(zip(names, arrays, strict=True))


def scaled(values: Any, scale: float, dtype: Any, name: str) -> Any:
    """The digits of fixed point, rounded half away from zero."""
    compute = dtype.type
    with np.errstate(over="ignore", invalid="ignore"):
        exact = _finite(values, dtype, name) * compute(1 / scale)
        return (exact + np.copysign(compute(0.5), exact)).astype(np.int64)


def _exponent_offset(kind: FloatLayout) -> int:
    """An f32's stored exponent, less this float's for the same value."""
    return 128 - (1 << (kind.exponent_bits - 1))


def _half_unit(dropped: Any) -> Any:
    """Added before `dropped` low bits are shifted out, it rounds to nearest."""
    return (1 << dropped) >> 1


def _magnitude_and_sign(kind: FloatLayout, values: Any) -> tuple[Any, Any]:
    array = _finite(values, np.float32, kind.name)
    if not kind.signed and (array < 0).any():
        raise ArgumentError(f"{kind.name} is unsigned, and a value is negative")
    bits = array.view(np.uint32).astype(np.int64)
    magnitude = bits & _mask(_SIGN_BIT)
    # An unsigned type takes -0.0, and has no room for its sign.
    sign = (bits >> _SIGN_BIT) & _mask(kind.sign_bits)
    return magnitude, sign


def _stored_exponent(kind: FloatLayout, f32_exponent: Any) -> Any:
    exponent = np.maximum(f32_exponent - _exponent_offset(kind), 0)
    if (exponent > _mask(kind.exponent_bits)).any() or (
        f32_exponent > _LARGEST_FINITE_EXPONENT
    ).any():
        raise ArgumentError(f"a value is too large for the exponent of {kind.name}")
    return exponent


def encode_floats(kind: FloatLayout, values: Any) -> Any:
    magnitude, sign = _magnitude_and_sign(kind, values)
    dropped = _FRACTION - kind.fraction_bits
    rounded = magnitude + _half_unit(dropped)  # a carry rightly goes on into the exponent
    exponent = _stored_exponent(kind, rounded >> _FRACTION)
    fraction = (rounded & _FRACTION_MASK) >> dropped
    digits = fraction | (sign << kind.fraction_bits)
    patterns = exponent | (digits << kind.exponent_bits)
    return np.where(exponent > 0, patterns, 0)  # what is too small becomes zero


def decode_floats(kind: FloatLayout, patterns: Any) -> Any:
    u32 = np.uint32  # NumPy 1 would widen a scalar that meets a Python integer
    patterns = _integers(patterns).astype(u32)
    exponent = patterns & u32(_mask(kind.exponent_bits))
    digits = (patterns >> u32(kind.exponent_bits)) & u32(_mask(kind.digit_bits))
    f32_sign = (digits >> u32(kind.fraction_bits)) << u32(_SIGN_BIT)
    f32_exponent = (exponent + u32(_exponent_offset(kind))) << u32(_FRACTION)
    f32_fraction = (digits << u32(_FRACTION - kind.fraction_bits)) & u32(_FRACTION_MASK)
    bits = f32_sign | f32_exponent | f32_fraction
    return np.where(exponent > 0, bits, u32(0)).view(np.float32)


def encode_shared(floats: Sequence[FloatLayout], members: list[Any]) -> Any:
    """The largest member's exponent, then each member's digits, scaled to that exponent."""
    parts = [
        _magnitude_and_sign(kind, values) for kind, values in zip(floats, members, strict=True)
    ]
    largest = np.max([magnitude >> _FRACTION for magnitude, _ in parts], axis=0)
    exponent = _stored_exponent(floats[0], largest)
    patterns = np.asarray(exponent, np.uint64)
    offset = floats[0].exponent_bits
    for kind, (magnitude, sign) in zip(floats, parts, strict=True):
        own_exponent = magnitude >> _FRACTION
        # The leading 1 is stored, since it is in the first place only for the largest member.
        with_leading_one = (magnitude & _FRACTION_MASK) | (1 << _FRACTION)
        significand = np.where(own_exponent > 0, with_leading_one, 0)
        dropped = np.minimum(largest - own_exponent + _FRACTION + 1 - kind.fraction_bits, 32)
        rounded = (significand + _half_unit(dropped)) >> dropped
        digits = np.minimum(rounded, _mask(kind.fraction_bits)) | (sign << kind.fraction_bits)
        digits = np.where(exponent > 0, digits, 0).astype(np.uint64)
        patterns = patterns | (digits << np.uint64(offset))
        offset += kind.digit_bits
    return patterns


def decode_shared(floats: Sequence[FloatLayout], patterns: Any) -> list[Any]:
    def take(offset: int, bits: int) -> Any:
        return ((patterns >> np.uint64(offset)) & np.uint64(_mask(bits))).astype(np.int32)

    offset = floats[0].exponent_bits
    exponent = take(0, floats[0].exponent_bits)
    bias = _mask(floats[0].exponent_bits - 1)
    members = []
    for kind in floats:
        digits = np.where(exponent > 0, take(offset, kind.fraction_bits), 0).astype(np.float32)
        magnitude = np.ldexp(digits, exponent - bias - kind.fraction_bits + 1)
        negative = take(offset + kind.fraction_bits, kind.sign_bits)
        members.append(np.where(negative, -magnitude, magnitude))
        offset += kind.digit_bits
    return members
