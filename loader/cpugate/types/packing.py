"""Whole arrays to and from their packed bits, with NumPy. The rounding rules are Taichi's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cpugate.errors import ArgumentError
from cpugate.types.quantised import (
    BitStruct,
    Packed,
    QuantArray,
    QuantFixed,
    QuantFloat,
    QuantInt,
    Quantised,
    SharedExponent,
    member_width,
)

_FRACTION = 23  # bits of an f32
_FRACTION_MASK = (1 << _FRACTION) - 1


def encode(kind: Quantised, values: Any, word: Any = np.uint64) -> Any:
    """Each value's bits, in the low end of a `word`."""
    if isinstance(kind, QuantFloat):
        return _encode_float(kind, values).astype(word)
    digits = _scaled(kind, values) if isinstance(kind, QuantFixed) else _integers(values)
    return digits.astype(word) & word(_mask(kind.width))


def decode(kind: Quantised, patterns: Any) -> Any:
    """The values in the low end of `patterns`; higher bits are ignored."""
    patterns = _integers(patterns)
    if isinstance(kind, QuantFloat):
        return _decode_float(kind, patterns.astype(np.uint32))
    if isinstance(kind, QuantFixed):
        compute = kind.compute.dtype.type
        return decode(kind.digits, patterns).astype(compute) * compute(kind.scale)
    spare = 32 - kind.width
    return (patterns.astype(np.uint32) << np.uint32(spare)).view(kind.dtype) >> kind.dtype.type(
        spare
    )


def pack_array(kind: QuantArray, values: Any) -> Any:
    word = _unsigned(kind)
    patterns = np.atleast_1d(encode(kind.element, values, word))
    *outer, length = patterns.shape
    if length % kind.count:
        raise ArgumentError(f"{kind} packs {kind.count} values a word, and {length} is no multiple")
    patterns = patterns.reshape(*outer, length // kind.count, kind.count)
    words = np.zeros(patterns.shape[:-1], word)
    for index in range(kind.count):
        words |= patterns[..., index] << word(index * kind.element.width)
    return words.view(kind.dtype)


def unpack_array(kind: QuantArray, words: Any) -> Any:
    word = _unsigned(kind)
    words = np.atleast_1d(_integers(words).astype(word))
    shifts = (np.arange(kind.count) * kind.element.width).astype(word)
    values = decode(kind.element, words[..., None] >> shifts)
    return values.reshape(*words.shape[:-1], words.shape[-1] * kind.count)


def pack_struct(kind: BitStruct, values: Any) -> Any:
    columns = _columns(kind, values)
    words, offset = np.zeros(next(iter(columns.values())).shape, np.uint64), 0
    for member in kind.members:
        if isinstance(member, SharedExponent):
            patterns = _encode_shared(member, [columns[field.name] for field in member.fields])
        else:
            assert isinstance(member.type, Quantised)
            patterns = encode(member.type, columns[member.name])
        words |= patterns << np.uint64(offset)
        offset += member_width(member)
    return words.astype(kind.dtype)


def unpack_struct(kind: BitStruct, words: Any) -> Any:
    words = _integers(words).astype(np.uint64)
    values, offset = np.zeros(words.shape, kind.compute_type.dtype), 0
    for member in kind.members:
        patterns = words >> np.uint64(offset)
        if isinstance(member, SharedExponent):
            for field, column in zip(member.fields, _decode_shared(member, patterns), strict=True):
                values[field.name] = column
        else:
            assert isinstance(member.type, Quantised)
            values[member.name] = decode(member.type, patterns)
        offset += member_width(member)
    return values


def _mask(bits: int) -> int:
    return (1 << bits) - 1


def _unsigned(kind: Packed) -> Any:
    return np.dtype(f"u{kind.physical.size}").type


def _integers(values: Any) -> Any:
    array = np.asarray(values)
    if array.dtype.kind not in "iub" and array.size:
        raise ArgumentError(f"expected integers, got {array.dtype}")
    return array


def _finite(values: Any, kind: QuantFixed | QuantFloat) -> Any:
    with np.errstate(over="ignore"):
        array = np.asarray(values, kind.compute.dtype)
    if not np.isfinite(array).all():
        raise ArgumentError(f"{kind} can't hold NaN or infinity")
    return array


def _columns(kind: BitStruct, values: Any) -> dict[str, Any]:
    names = [field.name for field in kind.fields]
    given = values if isinstance(values, Mapping) else getattr(values, "dtype", None)
    given = getattr(given, "names", given)
    if given is not None and set(given) == set(names):
        values = [values[name] for name in names]
    if not isinstance(values, Sequence) or len(values) != len(names):
        raise ArgumentError(f"{kind} is packed from its members: {', '.join(names)}")
    return dict(zip(names, np.broadcast_arrays(*values), strict=True))


def _scaled(kind: QuantFixed, values: Any) -> Any:
    compute = kind.compute.dtype.type
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = _finite(values, kind) * compute(1 / kind.scale)
        return (scaled + np.copysign(compute(0.5), scaled)).astype(np.int64)


def _exponent_offset(exponent: QuantInt) -> int:
    return 128 - (1 << exponent.bits - 1)


def _magnitude_and_sign(kind: QuantFloat, values: Any) -> tuple[Any, Any]:
    array = _finite(values, kind)
    if not kind.digits.signed and (array < 0).any():
        raise ArgumentError(f"{kind} is unsigned, and a value is negative")
    bits = array.view(np.uint32).astype(np.int64)
    return bits & _mask(31), (bits >> 31) * kind.digits.signed


def _stored_exponent(kind: QuantFloat, f32_exponent: Any) -> Any:
    exponent = np.maximum(f32_exponent - _exponent_offset(kind.exponent), 0)
    if (exponent > _mask(kind.exponent.bits)).any() or (f32_exponent > 254).any():
        raise ArgumentError(f"a value is too large for the exponent of {kind}")
    return exponent


def _encode_float(kind: QuantFloat, values: Any) -> Any:
    magnitude, sign = _magnitude_and_sign(kind, values)
    dropped = _FRACTION - kind.fraction_bits
    magnitude = magnitude + (1 << dropped >> 1)
    exponent = _stored_exponent(kind, magnitude >> _FRACTION)
    digits = (magnitude & _FRACTION_MASK) >> dropped | sign << kind.fraction_bits
    return np.where(exponent > 0, exponent | digits << kind.exponent.bits, 0)


def _decode_float(kind: QuantFloat, patterns: Any) -> Any:
    exponent = patterns & np.uint32(_mask(kind.exponent.bits))
    digits = patterns >> np.uint32(kind.exponent.bits) & np.uint32(_mask(kind.digits.bits))
    bits = (
        digits >> np.uint32(kind.fraction_bits) << np.uint32(31)
        | exponent + np.uint32(_exponent_offset(kind.exponent)) << np.uint32(_FRACTION)
        | digits << np.uint32(_FRACTION - kind.fraction_bits) & np.uint32(_FRACTION_MASK)
    )
    return np.where(exponent > 0, bits, np.uint32(0)).view(np.float32)


def _encode_shared(group: SharedExponent, columns: list[Any]) -> Any:
    parts = [_magnitude_and_sign(*pair) for pair in zip(group.floats, columns, strict=True)]
    largest = np.max([magnitude >> _FRACTION for magnitude, _ in parts], axis=0)
    exponent = _stored_exponent(group.floats[0], largest)
    patterns, offset = np.asarray(exponent, np.uint64), group.floats[0].exponent.bits
    for kind, (magnitude, sign) in zip(group.floats, parts, strict=True):
        own = magnitude >> _FRACTION
        significand = np.where(own > 0, magnitude & _FRACTION_MASK | 1 << _FRACTION, 0)
        dropped = np.minimum(largest - own + _FRACTION + 1 - kind.fraction_bits, 32)
        rounded = significand + (1 << dropped >> 1) >> dropped
        digits = np.minimum(rounded, _mask(kind.fraction_bits)) | sign << kind.fraction_bits
        patterns = patterns | np.where(exponent > 0, digits, 0).astype(np.uint64) << np.uint64(
            offset
        )
        offset += kind.digits.bits
    return patterns


def _decode_shared(group: SharedExponent, patterns: Any) -> list[Any]:
    def take(offset: int, bits: int) -> Any:
        return (patterns >> np.uint64(offset) & np.uint64(_mask(bits))).astype(np.int32)

    offset = group.floats[0].exponent.bits
    exponent, bias = take(0, offset), _mask(offset - 1)
    columns = []
    for kind in group.floats:
        digits = np.where(exponent > 0, take(offset, kind.fraction_bits), 0).astype(np.float32)
        magnitude = np.ldexp(digits, exponent - bias - kind.fraction_bits + 1)
        negative = take(offset + kind.fraction_bits, kind.digits.signed)
        columns.append(np.where(negative, -magnitude, magnitude))
        offset += kind.digits.bits
    return columns
