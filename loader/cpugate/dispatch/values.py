"""Python's part of the call path: structs, quantised scalars and new arrays."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Mapping
from functools import cache
from typing import Any

from cpugate import _native
from cpugate.dispatch import tensors
from cpugate.errors import ArgumentError
from cpugate.types import Constant, Pointer, Primitive, Struct, Tensor, Type
from cpugate.types.base import real_part
from cpugate.types.quantised import Quantised

_BFLOAT16 = Primitive("bf16")
_NOT_IN_A_MEMORYVIEW = ("f16", "bf16", "c64", "c128")


@cache
def optional_numpy() -> Any:
    try:
        import numpy
    except ImportError:
        return None
    return numpy


@cache
def _optional_bfloat16() -> Any:
    try:
        import ml_dtypes
    except ImportError:
        return None
    return ml_dtypes.bfloat16


def _numpy(kind: Type) -> Any:
    if optional_numpy() is None:
        raise ArgumentError(f"values of {kind} need NumPy: pip install numpy")
    return optional_numpy()


def new_array(element: Type, shape: tuple[int, ...]) -> Any:
    """A NumPy array; or, in a program without NumPy, a memoryview."""
    if element == _BFLOAT16 and not _optional_bfloat16():
        return _new_bfloat16_tensor(shape)
    fits_a_view = isinstance(element, Primitive) and element.name not in _NOT_IN_A_MEMORYVIEW
    if optional_numpy() is None and isinstance(element, Primitive) and fits_a_view:
        count = math.prod(shape)
        memory: Any = memoryview(bytearray(element.size * max(count, 1)))
        if count:
            return memory.cast(element.format, shape)
        if all(shape[1:]):  # `cast` rejects a zero extent, so make one row and slice it away
            memory = memoryview(bytearray(element.size * math.prod(shape[1:])))
            return memory.cast(element.format, (1, *shape[1:]))[:0]
    return _numpy(element).zeros(shape, element.dtype)


def _new_bfloat16_tensor(shape: tuple[int, ...]) -> Any:
    torch = tensors.imported_torch()
    if torch is None:
        raise ArgumentError("NumPy has no bf16 of its own: pip install ml_dtypes")
    return torch.zeros(shape, dtype=torch.bfloat16, device="cpu")


def as_array(value: Any) -> Any:
    """View `value` as a NumPy array, or as a memoryview without NumPy. Nothing is copied."""
    numpy = optional_numpy()
    if numpy and isinstance(value, numpy.ndarray):
        return value
    if tensors.is_tensor(value) and value.dtype is tensors.imported_torch().bfloat16:
        bits = value.view(tensors.imported_torch().int16)
        return bits.numpy().view(_optional_bfloat16()) if _optional_bfloat16() else value
    try:
        view = memoryview(value)
    except TypeError:
        return numpy.from_dlpack(value) if numpy else value
    return numpy.asarray(view) if numpy else view


def require_dtype(element: Type, array: Any) -> None:
    _numpy(element)
    found = as_array(array).dtype
    if found != element.dtype:
        raise ArgumentError(f"its dtype is {found}, not {element.dtype}")


def as_stored(kind: Quantised, value: Any) -> float:
    """`value` after a round trip through the quantised type."""
    _numpy(kind)
    return float(kind.unpack(kind.pack([_real(value)]))[0])


def bit_address(pointee: Quantised, value: Any) -> tuple[Any, int]:
    if not isinstance(value, tuple) or len(value) != 2:
        raise ArgumentError("expected (words, bit): an array of integers and the number of a bit")
    words = value[0]
    bit = operator.index(value[1])
    # An integer is a bare address, and its memory's size is not known.
    bits = math.inf if isinstance(words, int) else 8 * as_array(words).nbytes
    if not 0 <= bit <= bits - pointee.width:
        raise ArgumentError(f"{pointee.width} bits from bit {bit} lie outside the words")
    return words, bit


def struct_record(kind: Struct, data: bytearray) -> Any:
    numpy = _numpy(kind)
    return numpy.frombuffer(data, kind.dtype).view(numpy.recarray)[0]


def struct_bytes(kind: Struct, value: Any) -> bytearray:
    data = bytearray(kind.size)
    _store(kind, value, data, 0, "")
    return data


def _store(kind: Type, value: Any, data: bytearray, offset: int, path: str) -> None:
    try:
        members = _members(kind, _native.unmasked(value))
        if members is None:
            _store_number(kind.lowered, value, data, offset)
    except (TypeError, ValueError, OverflowError, struct.error) as error:
        subject = f"its member {path.lstrip('.')}: " if path else ""
        raise ArgumentError(f"{subject}{error}") from None
    for step, member_type, member_offset, item in members or ():
        _store(member_type, item, data, offset + member_offset, path + step)


def _members(kind: Type, value: Any) -> list[tuple[str, Type, int, Any]] | None:
    """Each member's path suffix (`.x`, `[0]`), type, offset and value; None for a scalar."""
    if isinstance(kind, Struct):
        steps = [f".{field.name}" for field in kind.fields]
        types = [field.type for field in kind.fields]
        items = _fields([field.name for field in kind.fields], value)
        return list(zip(steps, types, kind.offsets, items, strict=True))
    if isinstance(kind, Tensor):
        count = kind.shape[0]
        inner_shape = kind.shape[1:]
        row = Tensor(kind.element, inner_shape) if inner_shape else kind.element
    elif isinstance(kind, Pointer) and kind.to_bits:
        count = 2  # the address and the bit
        row = Primitive(f"u{8 * kind.alignment}")
    else:
        return None
    if len(value) != count:
        raise ValueError(f"expected {count} elements, got {len(value)}")
    return [(f"[{index}]", row, index * row.size, value[index]) for index in range(count)]


def _fields(names: list[str], value: Any) -> list[Any]:
    """The members' values, from a NumPy record, a mapping, a sequence or any other object."""
    dtype_names = getattr(getattr(value, "dtype", None), "names", None)
    if dtype_names and value.size == 1:
        value = {name: value.reshape(-1)[0][name] for name in dtype_names}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        if set(value) == set(names):
            return [value[name] for name in names]
    elif isinstance(value, tuple | list):
        if len(value) == len(names):
            return list(value)
    elif all(hasattr(value, name) for name in names):
        return [getattr(value, name) for name in names]
    raise ValueError(f"expected a tuple, a dict or a record of exactly {', '.join(names)}")


def _store_number(kind: Type, value: Any, data: bytearray, offset: int) -> None:
    primitive = kind if isinstance(kind, Primitive) else Primitive(f"u{8 * kind.size}")
    if isinstance(kind, Pointer) and value is None:
        value = 0
    if isinstance(kind, Pointer) and isinstance(value, bool):
        raise TypeError(f"{value} is no address")
    number = as_number(primitive, value)
    parts = (number.real, number.imag) if primitive.is_complex else (number,)
    struct.pack_into(f"={len(parts)}{real_part(primitive).format}", data, offset, *parts)


def as_number(kind: Primitive, value: Any) -> int | float | complex:
    if kind.is_complex:
        return Constant(kind, _native.complex_number(value)).value
    if kind.is_float:
        return Constant(kind, _real(value)).value
    is_boolean = getattr(getattr(value, "dtype", None), "kind", "") == "b"
    integer = bool(value) if is_boolean else operator.index(value)  # numpy.bool is no index
    return Constant(kind, integer).value


def _real(value: Any) -> float:
    if isinstance(value, str | bytes):
        raise ArgumentError(f"expected a number, got {type(value).__name__}")
    return _native.real_number(value)
