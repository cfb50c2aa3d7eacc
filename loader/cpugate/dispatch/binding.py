"""Convert a schema to the tables that the C call path reads; see loader/native/binder.h.

`isinstance` checks try arrays and primitives first, because `types` imports the others lazily.
"""

from __future__ import annotations

from cpugate import _native, types
from cpugate.types.base import Primitive, Type
from cpugate.types.schema import Array, Parameter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cpugate.types import Schema

    # The operator's name, the names of its dimensions, and a row for each parameter and the result.
    Tables = tuple[str, tuple[str, ...], tuple[tuple[object, ...], ...]]

VOID, BOOLEAN, STRUCT, ARRAY, POINTER, BITS = "v", "?", "s", "a", "p", "^"
_LARGEST_DIMENSION = (1 << 63) - 1


def make_binder(schema: Schema, parameters: tuple[Parameter, ...] | None = None) -> _native.Binder:
    return _native.Binder(*_tables(schema, schema.parameters if parameters is None else parameters))


def plain_tables(schema: Schema) -> Tables | None:
    """The arguments of the schema's `Binder`; None if they hold a function, and can't be stored."""
    tables = _tables(schema, schema.parameters)
    return None if any(callable(field) for row in tables[2] for field in row) else tables


def _tables(schema: Schema, parameters: tuple[Parameter, ...]) -> Tables:
    names = schema.dimension_names
    rows = [_row(each, names) for each in parameters]
    return schema.name, tuple(names), (*rows, _result_row(schema.result, names))


class _Row:
    """One `Parameter` of binder.h. `read_parameter` depends on the attributes' order.

    Rows are cached: after any change to them, count up `_TABLES_LAYOUT` in `loading.plugins`.
    """

    def __init__(self, name: str, kind: Type | Array | None, names: list[str]) -> None:
        self.name, self.text = name, str(kind)
        self.default: object = None
        self.helper: object = None
        self.accepts_format: object = None
        self.kind = self.element_kind = VOID
        self.size, self.alignment, self.minimum, self.maximum = 0, 1, 0, 0
        self.holds_pointers = self.written = False
        self.dimensions: tuple[tuple[int, int], ...] = ()
        if isinstance(kind, Array):
            self.kind, self.written = ARRAY, kind.written
            self.dimensions = tuple(
                (names.index(each.name) if each.name else -1, each.factor)
                for each in kind.dimensions
            )
            self._hold(kind.element)
        elif kind is None:
            pass
        elif not isinstance(kind, Primitive) and isinstance(kind, types.Pointer):
            # Pointer types have no `const`, so require writable memory.
            self.kind, self.written, self.maximum = BITS if kind.to_bits else POINTER, True, 1
            if isinstance(kind.pointee, types.Tensor):
                self.maximum = kind.pointee.length
            self._hold(
                kind.pointee.element if isinstance(kind.pointee, types.Tensor) else kind.pointee
            )
        else:
            self._hold(kind)
            self.kind = self.element_kind
            if isinstance(kind.lowered, Primitive) and self.kind != "f":
                limits = getattr(kind, "range", kind.lowered.range)  # a QuantInt's is narrower
                self.minimum, self.maximum = limits[0], limits[-1]

    def _hold(self, element: Type) -> None:
        lowered = element.lowered
        self.size, self.alignment = lowered.size, lowered.alignment
        if isinstance(lowered, Primitive):
            self.element_kind = BOOLEAN if lowered.name == "u1" else lowered.name[0]
        elif isinstance(lowered, types.Pointer) and not lowered.to_bits:
            self.element_kind, self.holds_pointers = "u", True
        else:
            self.element_kind, self.accepts_format = STRUCT, _helper("require_dtype", lowered)

    def values(self) -> tuple[object, ...]:
        return tuple(vars(self).values())


def _helper(name: str, kind: Type) -> Any:
    """`values.<name>` with `kind` bound. Imported late, since most schemas need no helper."""
    from functools import partial

    from cpugate.dispatch import values

    return partial(getattr(values, name), kind)


def _row(parameter: Parameter, names: list[str]) -> tuple[object, ...]:
    kind = parameter.type
    row = _Row(parameter.name, kind, names)
    row.default = parameter.default.value if parameter.default else None
    if isinstance(kind, Array | Primitive):
        if parameter.name in names:
            row.minimum, row.maximum = 0, min(row.maximum, _LARGEST_DIMENSION)
            row.dimensions = ((names.index(parameter.name), 1),)
    elif isinstance(kind, types.Struct):
        row.helper = _helper("struct_bytes", kind)
    elif isinstance(kind, types.Pointer) and kind.to_bits:
        row.helper = _helper("bit_address", kind.pointee)
    elif isinstance(kind, types.QuantFixed | types.QuantFloat):
        row.helper = _helper("as_stored", kind)
    return row.values()


def _result_row(kind: Type | Array | None, names: list[str]) -> tuple[object, ...]:
    row = _Row("the result", kind, names)
    if isinstance(kind, Array):
        row.helper = _helper("new_array", kind.element.lowered)
    elif kind is not None and row.kind == STRUCT:
        row.helper = _helper("struct_record", kind)
    return row.values()
