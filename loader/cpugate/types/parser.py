"""Text to types and schemas. docs/types.md has the grammar."""

from __future__ import annotations

from cpugate.errors import SchemaError, unknown_name
from cpugate.types.base import PRIMITIVE_NAMES, Constant, Primitive, Type, public
from cpugate.types.extents import Chosen, Formula, extent_of
from cpugate.types.schema import Array, Handle, Literal, Parameter, Schema, Text
from cpugate.types.tokens import Tokens

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from cpugate.types.extents import Extent, Term
    from cpugate.types.schema import Kind

    T = TypeVar("T")

MAX_NESTING = 32
MAX_TERMS = 32


@public
def parse(text: str) -> Type:
    """The type that `text` spells, such as `struct{f32 scale, i32[4] zero}`.

    Raises:
        SchemaError: The text is no type. The message says where it goes wrong.
    """
    return _whole(text, _Parser.type)


@public
def parse_schema(text: str) -> Schema:
    """The schema that `text` spells, such as `simd::dot(f32[n] a, f32[n] b) -> f32`.

    Raises:
        SchemaError: The text is no schema. The message says where it goes wrong.
    """
    return _whole(text, _Parser.schema)


@public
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
    _terms = 0  # of the extent that is being read

    def schema(self) -> Schema:
        namespace = self.name()
        self.expect("::")
        name = f"{namespace}::{self.name()}"
        self.expect("(")
        parameters = () if self.current == ")" else self.listed(self._parameter)
        self.expect(")")
        has_result = self.accept("->") and not self.accept("void")
        result = self._result() if has_result else None
        return Schema(name, parameters, result)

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
        constant = self._value_of(primitive)
        self.expect(")")
        return constant

    def _value_of(self, primitive: Primitive) -> Constant:
        value = self.complex_number() if primitive.is_complex else self.number()
        return Constant(primitive, value)

    def listed(self, item: Callable[[], T]) -> tuple[T, ...]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return tuple(items)

    def _parameter(self) -> Parameter:
        written = self.accept("mut")
        strided = self.accept("strided")
        written = written or self.accept("mut")
        kind = self._argument_type()
        optional = self.accept("?")
        name = self.name()
        if isinstance(kind, Array):
            kind = kind.replace(written=written, strided=strided)
        elif written or strided:
            quality = "written" if written else "strided"
            raise SchemaError(f"only an array can be {quality}, and {name!r} is {kind}")
        parameter = Parameter(name, kind, optional=optional)
        return self._with_default(parameter) if self.accept("=") else parameter

    def _with_default(self, parameter: Parameter) -> Parameter:
        name = parameter.name
        kind = parameter.type
        if self.accept("None"):
            if not parameter.optional:
                raise SchemaError(f"only what is optional can be None: write {kind}? {name}")
            return parameter.replace(default=Literal(None))
        if isinstance(kind, Text):
            return parameter.replace(default=Literal(self.text()))
        lowered = kind.lowered if isinstance(kind, Type) else None
        if not isinstance(lowered, Primitive):
            raise SchemaError(f"only a number or a str can have a default, and {name!r} is {kind}")
        start = self.position
        default = self._value_of(lowered)
        spelling = self.spelled_since(start)
        # A QuantInt's range is narrower than that of its compute type.
        if lowered.is_integer and default.value not in getattr(kind, "range", lowered.range):
            raise SchemaError(f"{default.value} is no value of {kind}")
        is_fraction = lowered.is_float and any(mark in spelling for mark in ".eE")
        if is_fraction and spelling not in ("true", "false"):
            return parameter.replace(default=default, spelling=spelling)
        return parameter.replace(default=default)

    def _result(self) -> Kind | tuple[Kind, ...]:
        # In `(*f32)[n]`, the parentheses are those of an element.
        if self.current != "(" or self.after_parentheses() == "[":
            return self._one_result()
        self.expect("(")
        results = self.listed(self._one_result)
        self.expect(")")
        return results if len(results) > 1 else results[0]

    def _one_result(self) -> Kind:
        if self.current in ("mut", "strided"):
            raise SchemaError(f"a result is new, so it can't be {self.current}")
        kind = self._argument_type()
        if self.current == "?":
            raise SchemaError("a result can't be optional")
        return kind

    def _argument_type(self) -> Kind:
        if self.current in ("str", "handle"):
            kind = self._text_or_handle()
            if self.current == "[":
                raise SchemaError(f"there are no arrays of {kind}")
            return kind
        element = self.element()
        if element.is_tensor:
            raise SchemaError(f"write {element} without parentheses")
        if not self.accept("["):
            return element
        leading = self.accept("...")
        has_dimensions = not leading or self.accept(",")
        dimensions = self.listed(self._extent) if has_dimensions else ()
        self.expect("]")
        return Array(element, dimensions, leading=leading)

    def _text_or_handle(self) -> Text | Handle:
        if self.accept("str"):
            return Text()
        self.expect("handle", "<")
        name = self.name()
        self.expect(">")
        return Handle(name)

    def _extent(self) -> Extent:
        """`8`, `n`, `n*8`, `*`, or a formula."""
        if self.current == "...":
            raise SchemaError("`...` stands only before an array's other dimensions")
        if self.accept("*"):
            return Chosen()
        self._terms = 0
        return extent_of(self._sum())

    def _sum(self) -> Term:
        term = self._product()
        while self.current in ("+", "-"):
            term = Formula(self.advance(), term, self._product())
        return term

    def _product(self) -> Term:
        term = self._operand()
        while self.current in ("*", "/"):
            term = Formula(self.advance(), term, self._operand())
        return term

    def _operand(self) -> Term:
        self._terms += 1
        if self._terms > MAX_TERMS:
            raise SchemaError(f"an extent has at most {MAX_TERMS} names, numbers and parentheses")
        if self.accept("("):
            term = self._sum()
            self.expect(")")
            return term
        return self.count() if self.current[:1].isdigit() else self.name()

    def element(self) -> Type:
        """A type without the dimensions that may follow it."""
        if self.current in PRIMITIVE_NAMES:
            return self.primitive()
        if self._depth >= MAX_NESTING:
            raise SchemaError(f"types nest at most {MAX_NESTING} deep")
        from cpugate.types.compound_parser import parse_compound

        self._depth += 1
        element = parse_compound(self)
        self._depth -= 1
        return element

    def primitive(self) -> Primitive:
        if not self.current.isidentifier():
            raise self.error("a type")
        if self.current not in PRIMITIVE_NAMES:
            raise SchemaError(unknown_name("type", self.current[:40], PRIMITIVE_NAMES))
        return Primitive(self.advance())
