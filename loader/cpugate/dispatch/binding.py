"""Convert a schema to the tables that the C call path reads; see loader/native/binder.h.

`isinstance` checks try arrays and primitives first, because `types` imports the others lazily.
"""

from __future__ import annotations

import sys

from cpugate import _native, types
from cpugate.types.base import Primitive, Type
from cpugate.types.extents import Chosen, Dimension
from cpugate.types.schema import Array, Handle, Parameter, Text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cpugate.types import Schema
    from cpugate.types.extents import Extent, Term
    from cpugate.types.schema import Kind

    # The operator's name, the names of its dimensions, a row for each parameter and then for each
    # result, and the number of parameters.
    Tables = tuple[str, tuple[str, ...], tuple[tuple[object, ...], ...], int]

# The kinds of binder.h. That of a number is its type's first letter: "i", "u", "f", "b" or "c".
VOID = "v"
BOOLEAN = "?"
UNSIGNED = "u"
TEXT = "t"
HANDLE = "h"
STRUCT = "s"
ARRAY = "a"
POINTER = "p"
BITS = "^"

# In place of the index of a dimension's name.
_FIXED_EXTENT = -1
_CHOSEN_EXTENT = -2
_COMPUTED_EXTENT = -3
_LARGEST_DIMENSION = (1 << 63) - 1


def make_binder(schema: Schema) -> _native.Binder:
    return _native.Binder(*_tables(schema))


def make_result_binder(schema: Schema) -> _native.Binder:
    """It takes the results as further arguments, so that their dimensions must agree too."""
    names = schema.dimension_names
    rows = [_parameter_row(parameter, names) for parameter in schema.parameters]
    for name, kind in _named_results(schema):
        rows.append(_parameter_row(Parameter(name, kind), names, is_result=True))
    void = _result_row("the result", None, names)
    return _native.Binder(schema.name, tuple(names), (*rows, void), len(rows))


def plain_tables(schema: Schema) -> Tables | None:
    """The arguments of the schema's `Binder`; None if they hold a function, and can't be stored."""
    tables = _tables(schema)
    _, _, rows, _ = tables
    for row in rows:
        if any(map(callable, row)):
            return None
    return tables


def _tables(schema: Schema) -> Tables:
    names = schema.dimension_names
    rows = [_parameter_row(parameter, names) for parameter in schema.parameters]
    for name, kind in _named_results(schema) or [("the result", None)]:
        rows.append(_result_row(name, kind, names))
    return schema.name, tuple(names), tuple(rows), len(schema.parameters)


def _named_results(schema: Schema) -> list[tuple[str, Any]]:
    if len(schema.results) == 1:
        return [("the result", schema.result)]
    return [(f"result {index}", kind) for index, kind in enumerate(schema.results)]


class _Row:
    """One `Parameter` of binder.h. `read_parameter` depends on the attributes' order."""

    def __init__(self, name: str, kind: Kind | None, names: list[str]) -> None:
        self.name = name
        self.text = str(kind)
        self.has_default = False
        self.default: object = None
        self.helper: object = None
        self.accepts_format: object = None
        self.handle_name = ""
        self.kind = VOID
        self.element_kind = VOID
        self.size = 0
        self.alignment = 1
        self.minimum = 0
        self.maximum = 0
        self.holds_pointers = False
        self.written = False
        self.is_optional = False
        self.is_strided = False
        self.has_leading = False
        self.is_result = False
        self.dimensions: tuple[tuple[int, int, object], ...] = ()
        if kind is None:
            return
        if isinstance(kind, Array):
            self._set_array(kind, names)
        elif isinstance(kind, Text):
            self.kind = TEXT
        elif isinstance(kind, Handle):
            self.kind = HANDLE
            self.handle_name = sys.intern(kind.name)
        elif not isinstance(kind, Primitive) and isinstance(kind, types.Pointer):
            self._set_pointer(kind)
        else:
            self._set_value(kind)

    def _set_array(self, array: Array, names: list[str]) -> None:
        self.kind = ARRAY
        self.written = array.written
        self.is_strided = array.strided
        self.has_leading = array.leading
        self.dimensions = tuple(_dimension_row(extent, names) for extent in array.dimensions)
        self._set_element(array.element)

    def _set_pointer(self, pointer: types.Pointer) -> None:
        self.kind = BITS if pointer.to_bits else POINTER
        self.written = True  # pointer types have no `const`, so require writable memory
        # For a pointer, `maximum` is the number of elements that it points to.
        if isinstance(pointer.pointee, types.Tensor):
            self.maximum = pointer.pointee.length
            self._set_element(pointer.pointee.element)
        else:
            self.maximum = 1
            self._set_element(pointer.pointee)

    def _set_value(self, kind: Type) -> None:
        self._set_element(kind)
        self.kind = self.element_kind
        if isinstance(kind.lowered, Primitive) and kind.lowered.is_integer:
            allowed = getattr(kind, "range", kind.lowered.range)  # a QuantInt's is narrower
            self.minimum = allowed[0]
            self.maximum = allowed[-1]

    def _set_element(self, element: Type) -> None:
        lowered = element.lowered
        self.size = lowered.size
        self.alignment = lowered.alignment
        if isinstance(lowered, Primitive):
            self.element_kind = BOOLEAN if lowered.name == "u1" else lowered.name[0]
        elif isinstance(lowered, types.Pointer) and not lowered.to_bits:
            self.element_kind = UNSIGNED
            self.holds_pointers = True
        else:
            self.element_kind = STRUCT
            self.accepts_format = _helper("require_dtype", lowered)

    def values(self) -> tuple[object, ...]:
        return tuple(vars(self).values())


def _dimension_row(extent: Extent, names: list[str]) -> tuple[int, int, object]:
    """A `Dimension` of binder.h."""
    if isinstance(extent, Dimension):
        index = names.index(extent.name) if extent.name else _FIXED_EXTENT
        return index, extent.factor, None
    if isinstance(extent, Chosen):
        return _CHOSEN_EXTENT, 1, None
    return _COMPUTED_EXTENT, 1, _formula(extent, names)


def _formula(term: Term, names: list[str]) -> object:
    """In the form that `evaluate` in shapes.c reads."""
    if isinstance(term, int):
        return term
    if isinstance(term, str):
        return (names.index(term),)
    return term.operation, _formula(term.left, names), _formula(term.right, names)


def _helper(name: str, kind: Type) -> Any:
    """`values.<name>` with `kind` bound. Imported late, since most schemas need no helper."""
    from functools import partial

    from cpugate.dispatch import values

    return partial(getattr(values, name), kind)


def _parameter_row(
    parameter: Parameter, names: list[str], is_result: bool = False
) -> tuple[object, ...]:
    kind = parameter.type
    row = _Row(sys.intern(parameter.name), kind, names)
    row.text = parameter.type_text
    row.is_optional = parameter.optional
    row.is_result = is_result
    row.has_default = parameter.default is not None
    row.default = parameter.default.value if parameter.default else None
    if isinstance(kind, Array | Primitive | Text | Handle):
        if parameter.name in names:  # an integer that gives a dimension
            row.minimum = 0
            row.maximum = min(row.maximum, _LARGEST_DIMENSION)
            row.dimensions = ((names.index(parameter.name), 1, None),)
    elif isinstance(kind, types.Struct):
        row.helper = _helper("struct_bytes", kind)
    elif isinstance(kind, types.Pointer) and kind.to_bits:
        row.helper = _helper("bit_address", kind.pointee)
    elif isinstance(kind, types.QuantFixed | types.QuantFloat):
        row.helper = _helper("as_stored", kind)
    return row.values()


def _result_row(name: str, kind: Kind | None, names: list[str]) -> tuple[object, ...]:
    row = _Row(name, kind, names)
    row.is_result = True
    if isinstance(kind, Array):
        row.helper = _helper("new_array", kind.element.lowered)
    elif isinstance(kind, Type) and row.kind == STRUCT:
        row.helper = _helper("struct_record", kind)
    return row.values()
