"""Text to types and schemas. docs/types.md has the grammar."""

from __future__ import annotations

from cpugate.errors import SchemaError, unknown_name
from cpugate.types.base import PRIMITIVE_NAMES, Constant, Primitive, Type
from cpugate.types.compound import Field, Pointer, Struct, Tensor
from cpugate.types.quantised import (
    BitStruct,
    QuantArray,
    QuantFixed,
    QuantFloat,
    QuantInt,
    SharedExponent,
    member_width,
)
from cpugate.types.schema import Array, Dimension, Parameter, Schema
from cpugate.types.tokens import Tokens, is_count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    T = TypeVar("T")

MAX_NESTING = 32


def parse(text: str) -> Type:
    """The type that `text` spells, such as `struct{f32 scale, i32[4] zero}`."""
    return _whole(text, _Parser.type)


def parse_schema(text: str) -> Schema:
    """The schema that `text` spells, such as `simd::dot(f32[n] a, f32[n] b) -> f32`."""
    return _whole(text, _Parser.schema)


def parse_constant(text: str) -> Constant:
    """The constant that `text` spells, such as `f32(0.5)`."""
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
        parameters = () if self.current == ")" else self._list(self._parameter)
        self.expect(")")
        has_result = self.accept("->") and not self.accept("void")
        return Schema(name, parameters, self._argument_type() if has_result else None)

    def type(self) -> Type:
        element = self._element()
        while self.accept("["):
            element = Tensor(element, self._list(self.count))
            self.expect("]")
        return element

    def constant(self) -> Constant:
        primitive = self._primitive()
        self.expect("(")
        value = self.number()
        self.expect(")")
        return Constant(primitive, value)

    def _list(self, item: Callable[[], T]) -> tuple[T, ...]:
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
        if isinstance(kind, QuantInt) and default.value not in kind.range:
            raise SchemaError(f"{default.value} is no value of {kind}")
        return Parameter(name, kind, default)

    def _argument_type(self) -> Type | Array:
        element = self._element()
        if isinstance(element, Tensor):
            raise SchemaError(f"write {element} without parentheses")
        if not self.accept("["):
            return element
        dimensions = self._list(self._dimension)
        self.expect("]")
        return Array(element, dimensions)

    def _dimension(self) -> Dimension:
        if self.current[:1].isdigit():
            factor = self.count()
            return Dimension(self.name() if self.accept("*") else "", factor)
        return Dimension(self.name(), self.count() if self.accept("*") else 1)

    def _element(self) -> Type:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise SchemaError(f"types nest at most {MAX_NESTING} deep")
        element: Type
        if self.current in ("*", "^"):
            to_bits = self.advance() == "^"
            element = Pointer(self._element(), to_bits)
        elif self.accept("("):
            element = self.type()
            self.expect(")")
        elif self.accept("struct"):
            element = Struct(self._braced_fields())
        elif self.current in _WITH_ARGUMENTS:
            rule = _WITH_ARGUMENTS[self.advance()]
            self.expect("(")
            element = rule(self)
            self.expect(")")
        elif self.current.startswith(("qi", "qu")):
            element = self._quantised_integer(self.advance())
        else:
            element = self._primitive()
        self._depth -= 1
        return element

    def _primitive(self) -> Primitive:
        if not self.current.isidentifier():
            raise self.error("a type")
        if self.current not in PRIMITIVE_NAMES:
            raise SchemaError(unknown_name("type", self.current[:40], PRIMITIVE_NAMES))
        return Primitive(self.advance())

    def _field(self) -> Field:
        kind = self.type()
        return Field(self.name(), kind)

    def _braced_fields(self) -> tuple[Field, ...]:
        self.expect("{")
        fields = self._list(self._field)
        self.expect("}")
        return fields

    def _quantised_integer(self, word: str) -> QuantInt:
        if word[:2] not in ("qi", "qu") or not is_count(word[2:]):
            raise SchemaError(f"expected a quantised integer such as qi5, found {word[:40]!r}")
        return QuantInt(int(word[2:]), word[1] == "i")

    def _keyed_integer(self, key: str) -> QuantInt:
        self.expect(key, "=")
        return self._quantised_integer(self.advance())

    def _fixed(self) -> QuantFixed:
        digits = self._keyed_integer("d")
        self.expect("c", "=")
        compute = self._primitive()
        self.expect("s", "=")
        return QuantFixed(digits, compute, Constant(Primitive("f64"), self.number()).value)

    def _float(self) -> QuantFloat:
        digits, exponent = self._keyed_integer("d"), self._keyed_integer("e")
        self.expect("c", "=")
        return QuantFloat(digits, exponent, self._primitive())

    def _quantised_array(self) -> QuantArray:
        element: QuantInt | QuantFixed
        if self.accept("qfx"):
            self.expect("(")
            element = self._fixed()
            self.expect(")")
            times = self.advance()
        else:
            head, mark, tail = self.advance().partition("x")
            element, times = self._quantised_integer(head), mark + tail or self.advance()
        if times[:1] != "x" or not is_count(times[1:]):
            raise SchemaError(f"expected a count after {element}, as in qa(qi4x8 p=u32)")
        count = int(times[1:])
        return QuantArray(self._physical(element.width * count), element, count)

    def _bit_struct(self) -> BitStruct:
        members = self._list(self._bit_member)
        return BitStruct(self._physical(sum(map(member_width, members))), members)

    def _bit_member(self) -> Field | SharedExponent:
        return SharedExponent(self._braced_fields()) if self.accept("shared") else self._field()

    def _physical(self, bits: int) -> Primitive:
        """As written; or, where it is left out as Taichi leaves it out, the smallest that fits."""
        if self.accept("p"):
            self.expect("=")
            return self._primitive()
        return Primitive(f"u{next((size for size in (8, 16, 32) if bits <= size), 64)}")


_WITH_ARGUMENTS: dict[str, Callable[[_Parser], Type]] = {
    "qfx": _Parser._fixed,
    "qfl": _Parser._float,
    "qa": _Parser._quantised_array,
    "bs": _Parser._bit_struct,
}
