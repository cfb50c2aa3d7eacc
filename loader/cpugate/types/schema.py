"""Operator schemas: `simd::dot(f32[n] a, f32[n] b) -> f32`."""

from __future__ import annotations

from cpugate._frozen import Frozen
from cpugate.errors import SchemaError
from cpugate.types.base import Constant, Primitive, Type, public, require_distinct, require_element
from cpugate.types.extents import Chosen, Dimension, Formula

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import TypeAlias

    from cpugate.types.extents import Extent

    Kind: TypeAlias = "Type | Array | Text | Handle"  # of a parameter or a result

# As in native/binder.h.
MAX_PARAMETERS = 32
MAX_RESULTS = 8
MAX_DIMENSIONS = 8
MAX_DIMENSION_NAMES = 32


class Array(Frozen):
    """An array as an argument or a result. Unlike a tensor's, its dimensions may be names."""

    element: Type
    dimensions: tuple[Extent, ...]
    written: bool = False
    strided: bool = False
    leading: bool = False  # `...` stands before its dimensions

    def _validate(self) -> None:
        require_element(self.element)
        if len(self.dimensions) > MAX_DIMENSIONS:
            raise SchemaError(f"an array has at most {MAX_DIMENSIONS} dimensions")

    @property
    def has_chosen_extent(self) -> bool:
        return Chosen() in self.dimensions

    def __str__(self) -> str:
        extents = list(map(str, self.dimensions))
        if self.leading:
            extents.insert(0, "...")
        text = f"{self.element}[{', '.join(extents)}]"
        if self.strided:
            text = f"strided {text}"
        return f"mut {text}" if self.written else text


class Text(Frozen):
    def __str__(self) -> str:
        return "str"


class Handle(Frozen):
    """An object of the plugin's."""

    name: str

    def __str__(self) -> str:
        return f"handle<{self.name}>"


class Literal(Frozen):
    """A default that is no number."""

    value: str | None

    @property
    def literal(self) -> str:
        if self.value is None:
            return "None"
        return f"'{self.value}'" if '"' in self.value else f'"{self.value}"'


class Parameter(Frozen):
    name: str
    type: Kind
    default: Constant | Literal | None = None
    optional: bool = False
    spelling: str = ""  # of a float's default, as it was written

    @property
    def type_text(self) -> str:
        return f"{self.type}?" if self.optional else str(self.type)

    @property
    def shown_default(self) -> object:
        """A value that gives the default, without the noise of its rounding: 1e-05 for an f32."""
        assert self.default
        value = self.default.value
        return type(value)(self.default.literal) if isinstance(value, float | complex) else value

    def __str__(self) -> str:
        if self.default:
            return f"{self.type_text} {self.name} = {self.spelling or self.default.literal}"
        return f"{self.type_text} {self.name}"


@public
class Schema(Frozen):
    """Two are equal if they differ only in their dimensions' names, or in a number's spelling."""

    name: str  # "namespace::operator"
    parameters: tuple[Parameter, ...]
    result: Kind | tuple[Kind, ...] | None = None

    def _validate(self) -> None:
        if len(self.parameters) > MAX_PARAMETERS:
            raise SchemaError(f"an operator has at most {MAX_PARAMETERS} parameters")
        if len(self.results) > MAX_RESULTS:
            raise SchemaError(f"an operator has at most {MAX_RESULTS} results")
        require_distinct([parameter.name for parameter in self.parameters], self.name)
        for before, after in zip(self.parameters, self.parameters[1:], strict=False):
            if before.default and not after.default:
                raise SchemaError(f"{after.name!r} follows a default, so it needs one too")
        names = self.dimension_names
        if len(names) > MAX_DIMENSION_NAMES:
            raise SchemaError(f"an operator has at most {MAX_DIMENSION_NAMES} named dimensions")
        for parameter in self.parameters:
            _validate_parameter(parameter, names)
        self._require_known_extents()

    def _require_known_extents(self) -> None:
        """Every call must give all that a result's shape, or a computed extent, depends on."""
        needed = []
        for parameter in self.parameters:
            for extent in _extents(parameter.type):
                if isinstance(extent, Formula):
                    needed += [(f"the dimension {name!r}", name) for name in extent.names]
        for result in self.results:
            names = _dimension_names(result)
            if isinstance(result, Array) and result.leading:
                names.append("...")
            needed += [(f"the result's dimension {name!r}", name) for name in names]
        for subject, name in needed:
            givers = [parameter for parameter in self.parameters if _gives(parameter, name)]
            if not givers:
                raise SchemaError(f"no parameter gives {subject}")
            if all(parameter.optional for parameter in givers):
                raise SchemaError(f"only an optional parameter gives {subject}")

    @property
    def results(self) -> tuple[Kind, ...]:
        if self.result is None:
            return ()
        return self.result if isinstance(self.result, tuple) else (self.result,)

    @property
    def dimension_names(self) -> list[str]:
        """Each name once, in the order of their first use."""
        names = []
        for parameter in self.parameters:
            names += _dimension_names(parameter.type)
        for result in self.results:
            names += _dimension_names(result)
        return list(dict.fromkeys(names))

    @property
    def signature(self) -> str:
        """The types alone, as C sees them: the text that plugin.hpp deduces from a function."""
        parameters = []
        for parameter in self.parameters:
            text = _as_c_sees(parameter.type)
            parameters.append(f"{text}?" if parameter.optional else text)
        results = [_as_c_sees(result) for result in self.results]
        return f"({', '.join(parameters)}) -> {_results_text(results)}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and meaning_of(self) == meaning_of(other)

    def __hash__(self) -> int:
        return hash(meaning_of(self))

    def __str__(self) -> str:
        results = _results_text(list(map(str, self.results)))
        return f"{self.name}({', '.join(map(str, self.parameters))}) -> {results}"

    def __repr__(self) -> str:
        return f"<schema {self}>"

    def __reduce__(self) -> tuple[object, ...]:
        """A schema is pickled as its text, since the classes of its parts are not public."""
        from cpugate import types  # its parser imports this module

        return types.parse_schema, (str(self),)


def meaning_of(schema: Schema) -> str:
    """The text by which schemas are compared. Its dimensions are numbered: `f32[#0]`."""
    # An integer parameter is called by its name, so the dimension that it gives keeps that.
    kept = {parameter.name for parameter in schema.parameters}
    numbers = numbered([name for name in schema.dimension_names if name not in kept])
    parameters = [
        str(parameter.replace(type=renamed(parameter.type, numbers), spelling=""))
        for parameter in schema.parameters
    ]
    results = [str(renamed(result, numbers)) for result in schema.results]
    return f"{schema.name}({', '.join(parameters)}) -> {_results_text(results)}"


def numbered(names: list[str]) -> dict[str, str]:
    return {name: f"#{number}" for number, name in enumerate(names)}


def renamed(kind: Kind, new_names: Mapping[str, str]) -> Kind:
    if not isinstance(kind, Array):
        return kind
    return kind.replace(dimensions=tuple(extent.renamed(new_names) for extent in kind.dimensions))


def _validate_parameter(parameter: Parameter, dimension_names: list[str]) -> None:
    kind = parameter.type
    is_integer = isinstance(kind, Primitive) and kind.is_integer and kind.bits > 1
    if parameter.name in dimension_names and not is_integer:
        raise SchemaError(f"{parameter.name!r} names a dimension, so it must be an integer")
    if isinstance(kind, Array) and kind.has_chosen_extent:
        raise SchemaError(f"only a result can have the extent *; name that of {parameter.name!r}")


def _gives(parameter: Parameter, name: str) -> bool:
    kind = parameter.type
    if not isinstance(kind, Array):
        return parameter.name == name
    if name == "...":
        return kind.leading
    return any(isinstance(extent, Dimension) and extent.name == name for extent in kind.dimensions)


def _extents(kind: Kind) -> tuple[Extent, ...]:
    return kind.dimensions if isinstance(kind, Array) else ()


def _dimension_names(kind: Kind) -> list[str]:
    return [name for extent in _extents(kind) for name in extent.names]


def _results_text(results: list[str]) -> str:
    if len(results) > 1:
        return f"({', '.join(results)})"
    return results[0] if results else "void"


def _as_c_sees(kind: Kind) -> str:
    if not isinstance(kind, Array):
        return str(kind.lowered if isinstance(kind, Type) else kind)
    # With `...`, C learns the whole rank only in the call.
    unnamed = () if kind.leading else tuple(Dimension("_") for _ in kind.dimensions)
    text = str(kind.replace(element=kind.element.lowered, dimensions=unnamed))
    return f"dynamic {text}" if kind.has_chosen_extent else text
