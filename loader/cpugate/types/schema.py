"""Operator schemas: `simd::dot(f32[n] a, f32[n] b) -> f32`."""

from __future__ import annotations

from cpugate._frozen import Frozen
from cpugate.errors import SchemaError
from cpugate.types.base import (
    MAX_SIZE,
    Constant,
    Primitive,
    Type,
    require_distinct,
    require_element,
)

MAX_PARAMETERS = 32
MAX_RANK = 8
MAX_DIMENSION_NAMES = 32


class Dimension(Frozen):
    """`n`, `n*8`, or with no name a fixed `8`."""

    name: str
    factor: int = 1

    def _validate(self) -> None:
        if not 1 <= self.factor < MAX_SIZE:
            raise SchemaError(f"a dimension's number lies between 1 and {MAX_SIZE - 1}")

    def __str__(self) -> str:
        if not self.name:
            return str(self.factor)
        return self.name if self.factor == 1 else f"{self.name}*{self.factor}"


class Array(Frozen):
    """An array as an argument or a result. Unlike a tensor's, its dimensions may be names."""

    element: Type
    dimensions: tuple[Dimension, ...]
    written: bool = False

    def _validate(self) -> None:
        require_element(self.element)
        if len(self.dimensions) > MAX_RANK:
            raise SchemaError(f"an array has at most {MAX_RANK} dimensions")

    def __str__(self) -> str:
        return f"{'mut ' * self.written}{self.element}[{', '.join(map(str, self.dimensions))}]"


class Parameter(Frozen):
    name: str
    type: Type | Array
    default: Constant | None = None

    def __str__(self) -> str:
        return f"{self.type} {self.name}" + (f" = {self.default.literal}" if self.default else "")


class Schema(Frozen):
    name: str  # "namespace::operator"
    parameters: tuple[Parameter, ...]
    result: Type | Array | None = None

    def _validate(self) -> None:
        if len(self.parameters) > MAX_PARAMETERS:
            raise SchemaError(f"an operator has at most {MAX_PARAMETERS} parameters")
        require_distinct([parameter.name for parameter in self.parameters], self.name)
        for before, after in zip(self.parameters, self.parameters[1:], strict=False):
            if before.default and not after.default:
                raise SchemaError(f"{after.name!r} follows a default, so it needs one too")
        self._validate_dimensions()

    def _validate_dimensions(self) -> None:
        names = self.dimension_names
        if len(names) > MAX_DIMENSION_NAMES:
            raise SchemaError(f"an operator has at most {MAX_DIMENSION_NAMES} named dimensions")
        given: set[str] = set()
        for parameter in self.parameters:
            kind = parameter.type
            given.update(_dimension_names(kind), [parameter.name])
            is_integer = isinstance(kind, Primitive) and not kind.is_float and kind.bits > 1
            if parameter.name in names and not is_integer:
                raise SchemaError(f"{parameter.name!r} names a dimension, so it must be an integer")
        for name in _dimension_names(self.result):
            if name not in given:
                raise SchemaError(f"no parameter gives the result's dimension {name!r}")

    @property
    def dimension_names(self) -> list[str]:
        kinds = (*(parameter.type for parameter in self.parameters), self.result)
        return list(dict.fromkeys(name for kind in kinds for name in _dimension_names(kind)))

    @property
    def signature(self) -> str:
        """The types alone, as C sees them: the text that plugin.hpp deduces from a function."""
        parameters = ", ".join(_as_c_sees(parameter.type) for parameter in self.parameters)
        return f"({parameters}) -> {_as_c_sees(self.result)}"

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))}) -> {self.result or 'void'}"

    def __repr__(self) -> str:
        return f"<schema {self}>"


def _dimension_names(kind: Type | Array | None) -> list[str]:
    return [each.name for each in kind.dimensions if each.name] if isinstance(kind, Array) else []


def _as_c_sees(kind: Type | Array | None) -> str:
    if isinstance(kind, Array):
        unnamed = tuple(Dimension("_") for _ in kind.dimensions)
        return str(Array(kind.element.lowered, unnamed, kind.written))
    return str(kind.lowered) if kind else "void"
