"""Time an operator's kernels on the same generated arguments, and compare their results."""

from __future__ import annotations

import copy
import timeit
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cpugate.errors import ConfigError, KernelError
from cpugate.types import Pointer, QuantInt, Schema, Type
from cpugate.types.schema import Array, Parameter

# Relative tolerance by float size in bytes. Builds sum in different orders, so results differ.
_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-10}
_ROUNDS, _SECONDS_A_ROUND = 5, 0.01


@dataclass(frozen=True)
class Trial:
    key: str
    outcome: str  # "agrees", "differs", "declined" or "failed"
    seconds: float | None = None
    detail: str = ""


def make_arguments(schema: Schema, size: int, given: Mapping[str, Any]) -> list[Any]:
    """`given` holds arguments and dimensions by name. Other dimensions share `size` elements."""
    known = [*(each.name for each in schema.parameters), *schema.dimension_names]
    for name in given.keys() - known:
        raise ConfigError(f"{schema} has no argument or dimension {name!r}")
    arrays = [
        each
        for each in (*(p.type for p in schema.parameters), schema.result)
        if isinstance(each, Array)
    ]
    rank = max((sum(bool(each.name) for each in array.dimensions) for array in arrays), default=0)
    extents = {name: given.get(name, round(size ** (1 / rank))) for name in schema.dimension_names}
    for name, extent in extents.items():
        if not isinstance(extent, int) or extent < 0:
            raise ConfigError(f"the dimension {name} can't be {extent!r}")
    random = np.random.default_rng(0)
    values = {**extents, **given}
    return [
        values[p.name] if p.name in values else _made_up(p, extents, random)
        for p in schema.parameters
    ]


def _made_up(parameter: Parameter, extents: Mapping[str, int], random: Any) -> Any:
    kind = parameter.type
    if parameter.default:
        return parameter.default.value
    if _has_pointer(kind.element if isinstance(kind, Array) else kind):
        raise ConfigError(f"no value can be made up for the pointer in {parameter}")
    if isinstance(kind, Array):
        shape = [extents.get(each.name, 1) * each.factor for each in kind.dimensions]
        return _filled(np.zeros(shape, kind.element.dtype), random)
    # A scalar is often a count, a scale or a divisor, for which 1 is safe.
    return 0 if kind == QuantInt(1) else np.ones((), kind.dtype)[()]


def _has_pointer(kind: Type) -> bool:
    inner = [field.type for field in getattr(kind, "fields", ())]
    inner += [kind.element] if hasattr(kind, "element") else []
    return isinstance(kind, Pointer) or any(map(_has_pointer, inner))


def _filled(array: Any, random: Any) -> Any:
    if array.dtype.names:
        for name in array.dtype.names:
            _filled(array[name], random)
    elif array.dtype.kind == "f":
        array[...] = random.random(array.shape)
    else:
        array[...] = random.integers(
            0, 2 if array.dtype.kind == "b" else 1 << 62, array.shape
        ).astype(array.dtype)
    return array


def compare(
    schema: Schema, kernels: Mapping[str, Callable[..., Any]], arguments: list[Any]
) -> list[Trial]:
    """Compare each kernel with the last that returns a result: the reference or plainest build."""
    written = [
        i for i, p in enumerate(schema.parameters) if isinstance(p.type, Array) and p.type.written
    ]
    trials, expected = [], None
    for key, kernel in reversed(list(kernels.items())):
        own = [copy.deepcopy(value) if i in written else value for i, value in enumerate(arguments)]
        try:
            result = kernel(*own)
            if result is NotImplemented:
                trials.append(Trial(key, "declined"))
                continue
            outputs = copy.deepcopy([result, *(own[index] for index in written)])
            expected = expected or outputs
            kinds = [schema.result, *(schema.parameters[index].type for index in written)]
            same = all(map(_agree, kinds, outputs, expected))
            trials.append(Trial(key, "agrees" if same else "differs", _seconds(kernel, own)))
        except KernelError as error:
            trials.append(Trial(key, "failed", detail=str(error)))
    return trials[::-1]


def _agree(kind: Type | Array | None, one: Any, other: Any) -> bool:
    if kind is None or isinstance(kind, Pointer):
        return True
    dtype = (kind.element if isinstance(kind, Array) else kind).dtype
    return _close(np.asarray(one, dtype), np.asarray(other, dtype))


def _close(one: Any, other: Any) -> bool:
    if one.dtype.names:
        return all(_close(one[name], other[name]) for name in one.dtype.names)
    if one.dtype.kind != "f":
        return bool(np.array_equal(one, other))
    tolerance = _TOLERANCES[one.dtype.itemsize]
    largest = np.abs(other[np.isfinite(other)]).max(initial=0)
    return bool(np.allclose(one, other, rtol=0, atol=tolerance * float(largest), equal_nan=True))


def _seconds(kernel: Callable[..., Any], arguments: list[Any]) -> float:
    timer = timeit.Timer(
        "kernel(*arguments)", globals={"kernel": kernel, "arguments": tuple(arguments)}
    )
    number = max(1, int(_SECONDS_A_ROUND / max(min(timer.repeat(2, 1)), 1e-7)))
    return min(timer.repeat(_ROUNDS, number)) / number
