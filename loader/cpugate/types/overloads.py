"""Schemas of one name: whether a call can tell them apart, and the order in which it tries them.

The order follows from the types alone, so that it is the same in every build and in Python.
"""

from __future__ import annotations

from cpugate.types.base import Primitive, Type
from cpugate.types.extents import Dimension
from cpugate.types.schema import Array, Parameter, Schema, meaning_of, numbered, renamed

# A Python number goes to the widest type of its own kind, so that it loses nothing.
_NUMBERS = "u1 i64 u64 i32 u32 i16 u16 i8 u8 f64 f32 f16 bf16 c128 c64".split()  # noqa: SIM905


def parameter_types(schema: Schema) -> str:
    """Overloads must differ in this. `mut` and `?` are left out, as an argument shows neither."""
    numbers = numbered(schema.dimension_names)
    texts = []
    for parameter in schema.parameters:
        kind = renamed(parameter.type, numbers)
        texts.append(str(kind.replace(written=False) if isinstance(kind, Array) else kind))
    return ", ".join(texts)


def trial_order(schema: Schema) -> tuple[list[tuple[int, ...]], str]:
    """A key to sort overloads by: of two that take the same arguments, the narrower is first."""
    return [_rank(parameter) for parameter in schema.parameters], meaning_of(schema)


def _rank(parameter: Parameter) -> tuple[int, ...]:
    kind = parameter.type
    if isinstance(kind, Array):  # before numbers, which an array of one element converts to
        fixed = [extent for extent in kind.dimensions if isinstance(extent, Dimension)]
        fixed = [extent for extent in fixed if not extent.name or extent.factor > 1]
        shape = (kind.strided, kind.leading, -len(kind.dimensions), -len(fixed))
        return (0, _element_rank(kind.element), *shape)
    if isinstance(kind, Type):
        return 1, _element_rank(kind)
    return (2,)


def _element_rank(kind: Type) -> int:
    lowered = kind.lowered
    return _NUMBERS.index(lowered.name) if isinstance(lowered, Primitive) else len(_NUMBERS)
