"""Time an operator's kernels on the same generated arguments, and compare their results."""

from __future__ import annotations

import copy
import timeit
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cpugate.errors import ConfigError, KernelError
from cpugate.types import Pointer, QuantInt, Schema, Struct, Tensor, Type
from cpugate.types.extents import Chosen
from cpugate.types.schema import Array, Handle, Parameter, Text

if TYPE_CHECKING:
    from cpugate.types.schema import Kind

# Relative tolerance by float size in bytes. Builds sum in different orders, so results differ.
_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-10}
_LEADING = "..."  # it stands for one dimension
_ROUNDS = 5
_SECONDS_A_ROUND = 0.01
_SHORTEST_CALL_SECONDS = 1e-7  # a coarse clock may say zero


@dataclass(frozen=True)
class Trial:
    key: str
    outcome: str  # "agrees", "differs", "declined" or "failed"
    seconds: float | None = None
    detail: str = ""


def make_arguments(schema: Schema, size: int, given: Mapping[str, Any]) -> list[Any]:
    """`given` holds arguments and dimensions by name. Other dimensions share `size` elements."""
    known = {parameter.name for parameter in schema.parameters}
    known.update(schema.dimension_names)
    for name in given:
        if name not in known:
            raise ConfigError(f"{schema} has no argument or dimension {name!r}")
    extents = _extents(schema, size, given)
    values = {**extents, **given}
    random = np.random.default_rng(0)
    arguments = []
    for parameter in schema.parameters:
        if parameter.name in values:
            arguments.append(values[parameter.name])
        else:
            arguments.append(_made_up(parameter, extents, random))
    return arguments


def _extents(schema: Schema, size: int, given: Mapping[str, Any]) -> dict[str, int]:
    """An extent for each named dimension, so that the array with the most of them has `size`."""
    kinds = [parameter.type for parameter in schema.parameters]
    rank = max(map(_named_rank, (*kinds, *schema.results)), default=0)
    defaults = {
        parameter.name: parameter.default.value
        for parameter in schema.parameters
        if parameter.default
    }
    extents = {}
    for name in (*schema.dimension_names, _LEADING):
        extent = given.get(name, defaults.get(name))
        if extent is None:
            extent = round(size ** (1 / max(rank, 1)))
        if not isinstance(extent, int) or extent < 0:
            raise ConfigError(f"the dimension {name} can't be {extent!r}")
        extents[name] = extent
    return extents


def _named_rank(kind: Kind) -> int:
    if not isinstance(kind, Array):
        return 0
    return len([dimension for dimension in kind.dimensions if dimension.names]) + kind.leading


def _made_up(parameter: Parameter, extents: Mapping[str, int], random: Any) -> Any:
    kind = parameter.type
    if parameter.default:
        return parameter.default.value
    if isinstance(kind, Text):
        raise ConfigError(f"no value can be made up for {parameter}; give one with --set")
    if isinstance(kind, Handle):
        raise ConfigError(f"no value can be made up for {parameter}")
    if _has_pointer(kind.element if isinstance(kind, Array) else kind):
        raise ConfigError(f"no value can be made up for the pointer in {parameter}")
    if isinstance(kind, Array):
        shape = _shape(parameter.name, kind, extents)
        return _filled(np.zeros(shape, kind.element.dtype), random)
    if kind == QuantInt(1):  # it holds only -1 and 0
        return 0
    # A scalar is often a count, a scale or a divisor, for which 1 is safe.
    return np.ones((), kind.dtype)[()]


def _shape(name: str, kind: Array, extents: Mapping[str, int]) -> list[int]:
    try:
        shape = [
            extent.value(extents) for extent in kind.dimensions if not isinstance(extent, Chosen)
        ]
    except ZeroDivisionError:
        raise ConfigError(f"the shape of {name} divides by zero; change it with --set") from None
    if min(shape, default=0) < 0:
        raise ConfigError(f"the shape of {name} would be {shape}; change it with --set")
    return [extents[_LEADING], *shape] if kind.leading else shape


def _has_pointer(kind: Type) -> bool:
    if isinstance(kind, Struct):
        return any(_has_pointer(field.type) for field in kind.fields)
    if isinstance(kind, Tensor):
        return _has_pointer(kind.element)
    return isinstance(kind, Pointer)


def _filled(array: Any, random: Any) -> Any:
    if array.dtype.names:
        for name in array.dtype.names:
            _filled(array[name], random)
    elif array.dtype.kind == "c":
        array[...] = random.random(array.shape) + 1j * random.random(array.shape)
    elif _is_float(array.dtype):
        array[...] = random.random(array.shape)
    else:
        end = 2 if array.dtype.kind == "b" else 1 << 62
        array[...] = random.integers(0, end, array.shape).astype(array.dtype)
    return array


def _is_float(dtype: Any) -> bool:
    return dtype.kind in "fc" or dtype.name == "bfloat16"


def compare(
    schema: Schema, kernels: Mapping[str, Callable[..., Any]], arguments: list[Any]
) -> list[Trial]:
    """Compare each kernel with the last that returns a result: the reference or plainest build."""
    written = []  # the positions of the arrays that a kernel may change
    output_kinds = list(schema.results)
    for index, parameter in enumerate(schema.parameters):
        is_given = arguments[index] is not None
        if isinstance(parameter.type, Array) and parameter.type.written and is_given:
            written.append(index)
            output_kinds.append(parameter.type)

    trials = []
    expected = None
    for key, kernel in reversed(list(kernels.items())):
        own = list(arguments)
        for index in written:
            own[index] = copy.deepcopy(arguments[index])
        try:
            result = kernel(*own)
            if result is NotImplemented:
                trials.append(Trial(key, "declined"))
                continue
            # Copied, because timing calls the kernel again, which changes the written arrays.
            outputs = list(result) if len(schema.results) > 1 else [result][: len(schema.results)]
            outputs += copy.deepcopy([own[index] for index in written])
            if expected is None:
                expected = outputs
            agrees = all(map(_agree, output_kinds, outputs, expected))
            trials.append(Trial(key, "agrees" if agrees else "differs", _seconds(kernel, own)))
        except KernelError as error:
            trials.append(Trial(key, "failed", detail=str(error)))
    trials.reverse()
    return trials


def _agree(kind: Kind, one: Any, other: Any) -> bool:
    if isinstance(kind, Pointer | Handle):
        return True
    if isinstance(kind, Text):
        return bool(one == other)
    dtype = (kind.element if isinstance(kind, Array) else kind).dtype
    return _close(np.asarray(one, dtype), np.asarray(other, dtype))


def _close(one: Any, other: Any) -> bool:
    if one.shape != other.shape:
        return False
    if one.dtype.names:
        return all(_close(one[name], other[name]) for name in one.dtype.names)
    if one.dtype.kind == "c":
        return _close(np.stack([one.real, one.imag]), np.stack([other.real, other.imag]))
    if not _is_float(one.dtype):
        return bool(np.array_equal(one, other))
    tolerance = _TOLERANCES[one.dtype.itemsize]
    one = one.astype(np.float64)
    other = other.astype(np.float64)
    largest = np.abs(other[np.isfinite(other)]).max(initial=0)
    return bool(np.allclose(one, other, rtol=0, atol=tolerance * float(largest), equal_nan=True))


def _seconds(kernel: Callable[..., Any], arguments: list[Any]) -> float:
    timer = timeit.Timer(
        "kernel(*arguments)", globals={"kernel": kernel, "arguments": tuple(arguments)}
    )
    estimate = max(min(timer.repeat(2, 1)), _SHORTEST_CALL_SECONDS)
    number = max(1, int(_SECONDS_A_ROUND / estimate))
    return min(timer.repeat(_ROUNDS, number)) / number
