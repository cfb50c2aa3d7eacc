"""Text to types and schemas. docs/types.md has the grammar."""

from __future__ import annotations

from cpugate.errors import SchemaError, unknown_name
from cpugate.types.base import PRIMITIVE_NAMES, Constant, Primitive, Type
from cpugate.types.schema import Array, Dimension, Parameter, Schema
from cpugate.types.tokens import Tokens

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    T = TypeVar("T")

MAX_NESTING = 32


def parse(text: str) -> Type:
    """The type that `text` spells, such as `struct{f32 scale, i32[4] zero}`.

    Raises:
        SchemaError: The text is no type. The message says where it goes wrong.
    """
    return _whole(text, _Parser.type)


def parse_schema(text: str) -> Schema:
    """The schema that `text` spells, such as `simd::dot(f32[n] a, f32[n] b) -> f32`.

    Raises:
        SchemaError: The text is no schema. The message says where it goes wrong.
    """
    return _whole(text, _Parser.schema)


def parse_constant(text: str) -> Constant:
    """The constant that `text` spells, such as `f32(0.5)`.

    Raises:
        SchemaError: The text is no constant, or the value does not fit the type.
    """
    return _whole(text, _Parser.constant)


def _whole(text: str, rule: Callable[[_Parser], T]) -> T:
    try:
        parser = _Parser(text)
        result = rule(parser)
        parser.expect("")
    except SchemaError as error:
        shown = text if len(text) <= 200 else text[:200] + "..."
        raise SchemaError(f"{error}, in {shown!r}") from None
    return result


class _Parser(Tokens):
    _depth = 0

    def schema(self) -> Schema:
        namespace = self.name()
        self.expect("::")
        name = f"{namespace}::{self.name()}"
        self.expect("(")
        parameters = () if self.current == ")" else self.listed(self._parameter)
        self.expect(")")
        has_result = self.accept("->") and not self.accept("void")
        return Schema(name, parameters, self._argument_type() if has_result else None)

    def type(self) -> Type:
        element = self.element()
        while self.accept("["):
            from cpugate.types.compound import Tensor

            element = Tensor(element, self.listed(self.count))
            self.expect("]")
        return element

    def constant(self) -> Constant:
        primitive = self.primitive()
        self.expect("(")
        value = self.number()
        self.expect(")")
        return Constant(primitive, value)

    def listed(self, item: Callable[[], T]) -> tuple[T, ...]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return tuple(items)

    def _parameter(self) -> Parameter:
        written = self.accept("mut")
        kind = self._argument_type()
        name = self.name()
        if written:
            if not isinstance(kind, Array):
                raise SchemaError(f"only an array can be written, and {name!r} is {kind}")
            kind = kind.replace(written=True)
        if not self.accept("="):
            return Parameter(name, kind)
        lowered = None if isinstance(kind, Array) else kind.lowered
        if not isinstance(lowered, Primitive):
            raise SchemaError(f"only a number can have a default, and {name!r} is {kind}")
        default = Constant(lowered, self.number())
        if not lowered.is_float and default.value not in getattr(kind, "range", lowered.range):
            raise SchemaError(f"{default.value} is no value of {kind}")
        return Parameter(name, kind, default)

    def _argument_type(self) -> Type | Array:
        element = self.element()
        if element.is_tensor:
            raise SchemaError(f"write {element} without parentheses")
        if not self.accept("["):
            return element
        dimensions = self.listed(self._dimension)
        self.expect("]")
        return Array(element, dimensions)

    def _dimension(self) -> Dimension:
        if self.current[:1].isdigit():
            factor = self.count()
            return Dimension(self.name() if self.accept("*") else "", factor)
        return Dimension(self.name(), self.count() if self.accept("*") else 1)

    def element(self) -> Type:
        self._depth += 1
        # The innermost primitive does not count as a level of nesting.
        if self._depth > MAX_NESTING + (self.current in PRIMITIVE_NAMES):
            raise SchemaError(f"types nest at most {MAX_NESTING} deep")
        element: Type
        if self.current in PRIMITIVE_NAMES:
            element = self.primitive()
        else:
            from cpugate.types.compound_parser import parse_compound

            element = parse_compound(self)
        self._depth -= 1
        return element

    def primitive(self) -> Primitive:
        if not self.current.isidentifier():
            raise self.error("a type")
        if self.current not in PRIMITIVE_NAMES:
            raise SchemaError(unknown_name("type", self.current[:40], PRIMITIVE_NAMES))
        return Primitive(self.advance())
