"""A schema in PyTorch's terms: its text, and the shapes of its results."""

from __future__ import annotations

import cmath
import json
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from cpugate.errors import ArgumentError, SchemaError
from cpugate.types import Primitive, Schema, Type
from cpugate.types.base import long_name
from cpugate.types.extents import Chosen, Dimension, Formula
from cpugate.types.schema import Array, Parameter, Text

if TYPE_CHECKING:
    from cpugate.types.schema import Kind


def dtype_of(kind: Kind) -> Any:
    """Of an array's elements, or of a number."""
    element = kind.element if isinstance(kind, Array) else kind
    lowered = element.lowered if isinstance(element, Type) else element
    if not isinstance(lowered, Primitive):
        raise SchemaError(f"PyTorch has no type for {kind}")
    return getattr(torch, long_name(lowered))


def is_differentiable(kind: Kind) -> bool:
    dtype = dtype_of(kind)
    return bool(dtype.is_floating_point or dtype.is_complex)


def torch_schema(schemas: Sequence[Schema]) -> str:
    """One for all overloads, since a `Tensor` may have any elements."""
    name = schemas[0].name
    try:
        texts = list(dict.fromkeys(map(_schema_text, schemas)))
    except SchemaError as error:
        raise SchemaError(f"{name}: {error}") from None
    if len(texts) > 1:
        both = f"{texts[0]}, and {texts[1]}"
        raise SchemaError(f"{name}: for PyTorch, overloads may differ only in their arrays: {both}")
    return texts[0]


def _schema_text(schema: Schema) -> str:
    if not any(isinstance(parameter.type, Array) for parameter in schema.parameters):
        raise SchemaError("PyTorch needs an operator that takes an array")
    parameters = [_parameter_text(*pair) for pair in enumerate(schema.parameters)]
    for result in schema.results:
        dtype_of(result)
    # A number is returned as a tensor of no dimension, which a compiled graph can hold.
    results = ", ".join(["Tensor"] * len(schema.results))
    return f"({', '.join(parameters)}) -> ({results})"


def _parameter_text(position: int, parameter: Parameter) -> str:
    text = _type_text(position, parameter.type)
    if _defaults_by_none(parameter):
        return f"{text}? {parameter.name}=None"
    if parameter.optional:
        text += "?"
    text += f" {parameter.name}"
    if not parameter.default:
        return text
    default = parameter.shown_default
    if isinstance(default, complex) and not default.imag:
        default = default.real
    literal = json.dumps(default, ensure_ascii=False) if isinstance(default, str) else repr(default)
    return f"{text}={literal}"


def _defaults_by_none(parameter: Parameter) -> bool:
    """PyTorch's schemas can't spell infinity, NaN or `1+2j`, so None stands for such a default."""
    default = parameter.default.value if parameter.default else None
    if parameter.optional or not isinstance(default, float | complex):
        return False
    return not cmath.isfinite(default) or default.imag != 0


def with_defaults(schema: Schema, given: Sequence[Any]) -> list[Any]:
    """PyTorch leaves out the last arguments if they equal their defaults."""
    arguments = []
    for position, parameter in enumerate(schema.parameters):
        if position >= len(given) or (given[position] is None and _defaults_by_none(parameter)):
            arguments.append(parameter.shown_default)
        else:
            arguments.append(given[position])
    return arguments


def _type_text(position: int, kind: Kind) -> str:
    if isinstance(kind, Text):
        return "str"
    dtype = dtype_of(kind)
    if isinstance(kind, Array):
        return f"Tensor(a{position}!)" if kind.written else "Tensor"
    if dtype.is_complex:
        return "Scalar"
    if dtype.is_floating_point:
        return "float"
    return "bool" if dtype is torch.bool else "SymInt"


def has_overload_for_strides(schemas: Sequence[Schema], arguments: Sequence[Any]) -> bool:
    """Whether one of them takes all the tensors without a copy."""
    for schema in schemas:
        kinds = [parameter.type for parameter in schema.parameters]
        if any(map(needs_copy, kinds, arguments)):
            continue
        if all(map(_may_take, schema.parameters, arguments)) and Shapes(schema, arguments).agree:
            return True
    return False


def needs_copy(kind: Kind, argument: Any) -> bool:
    if argument is None or not isinstance(kind, Array):
        return False
    return not (kind.strided or argument.is_contiguous())


def overload_for(schemas: Sequence[Schema], arguments: Sequence[Any]) -> Schema:
    """The one that a call would take. Shapes count only if elements and ranks leave a choice."""
    fitting = [schema for schema in schemas if all(map(_may_take, schema.parameters, arguments))]
    for schema in fitting:
        if schema is fitting[-1] or Shapes(schema, arguments).agree:
            return schema
    tensors = [argument for argument in arguments if isinstance(argument, torch.Tensor)]
    given = ", ".join(f"{tensor.dtype} of rank {tensor.dim()}" for tensor in tensors)
    listed = "".join(f"\n  {schema}" for schema in schemas)
    raise ArgumentError(f"no schema of {schemas[0].name} takes {given}{listed}")


def _may_take(parameter: Parameter, argument: Any) -> bool:
    kind = parameter.type
    if argument is None or not isinstance(kind, Array):
        return argument is not None or parameter.optional
    leading_rank = argument.dim() - len(kind.dimensions)
    has_rank = leading_rank >= 0 if kind.leading else leading_rank == 0
    return bool(has_rank and argument.dtype is dtype_of(kind))


class Shapes:
    """The dimensions that a call's arguments give. They may be symbolic."""

    def __init__(self, schema: Schema, arguments: Sequence[Any]) -> None:
        self._schema = schema
        self._dimensions: dict[str, Any] = {}
        self._conditions: list[tuple[Any, str]] = []  # each with the message for its breach
        self._leading: list[Any] | None = None
        self._computed: list[tuple[str, Formula, Any]] = []
        for parameter, argument in zip(schema.parameters, arguments, strict=True):
            if argument is None:
                continue
            if isinstance(parameter.type, Array):
                self._add_array(parameter.name, parameter.type, list(argument.shape))
            elif parameter.name in schema.dimension_names:
                self._add_dimension(parameter.name, Dimension(parameter.name), argument)
        for name, formula, size in self._computed:
            self._expect(name, formula, size, formula.value(self._dimensions))

    def _add_array(self, name: str, kind: Array, shape: list[Any]) -> None:
        leading_rank = len(shape) - len(kind.dimensions)
        if kind.leading:
            self._add_leading(name, shape[:leading_rank])
        for extent, size in zip(kind.dimensions, shape[leading_rank:], strict=True):
            if isinstance(extent, Formula):
                self._computed.append((name, extent, size))
            elif isinstance(extent, Dimension):
                self._add_dimension(name, extent, size)

    def _add_leading(self, name: str, sizes: list[Any]) -> None:
        if self._leading is None:
            self._leading = sizes
        self._expect(name, "the rank of ...", len(sizes), len(self._leading))
        for size, known in zip(sizes, self._leading, strict=False):
            self._expect(name, "...", size, known)

    def _add_dimension(self, name: str, dimension: Dimension, size: Any) -> None:
        if dimension.name:
            self._dimensions.setdefault(dimension.name, size // dimension.factor)
        self._expect(name, dimension, size, dimension.value(self._dimensions))

    def _expect(self, name: str, extent: object, size: Any, wanted: Any) -> None:
        message = f"{self._schema.name}: argument '{name}' does not agree on {extent}"
        self._conditions.append((size == wanted, message))

    @property
    def agree(self) -> bool:
        return all(holds for holds, _ in self._conditions)

    def require_agreement(self) -> None:
        """Unlike `agree`, this also takes a size that is known only when the graph runs."""
        for holds, message in self._conditions:
            torch._check(holds, partial(str, message))

    def of(self, result: Kind) -> list[Any]:
        if not isinstance(result, Array):
            return []
        shape = list(self._leading or ()) if result.leading else []
        for extent in result.dimensions:
            if isinstance(extent, Chosen):
                shape.append(torch.library.get_ctx().new_dynamic_size())
            else:
                shape.append(extent.value(self._dimensions))
        return shape
