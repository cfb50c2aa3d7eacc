"""The grammar of every type but the primitives. It is imported only for a text that has one."""

from __future__ import annotations

from cpugate.errors import SchemaError
from cpugate.types.base import Constant, Primitive, Type
from cpugate.types.compound import Field, Pointer, Struct
from cpugate.types.quantised import (
    BitStruct,
    QuantArray,
    QuantFixed,
    QuantFloat,
    QuantInt,
    SharedExponent,
    member_width,
)
from cpugate.types.tokens import is_count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def parse_compound(text: Any) -> Type:
    """Parse the type that starts at the current token. `text` is the calling parser."""
    return _Rules(text).element()


class _Rules:
    def __init__(self, text: Any) -> None:
        self.text = text

    def element(self) -> Type:
        text = self.text
        element: Type
        if text.current in ("*", "^"):
            to_bits = text.advance() == "^"
            element = Pointer(text.element(), to_bits)
        elif text.accept("("):
            element = text.type()
            text.expect(")")
        elif text.accept("struct"):
            element = Struct(self._braced_fields())
        elif text.current in _WITH_ARGUMENTS:
            rule = _WITH_ARGUMENTS[text.advance()]
            text.expect("(")
            element = rule(self)
            text.expect(")")
        elif text.current.startswith(("qi", "qu")):
            element = self._quantised_integer(text.advance())
        else:
            element = text.primitive()  # raises the error for an unknown type
        return element

    def _field(self) -> Field:
        kind = self.text.type()
        return Field(self.text.name(), kind)

    def _braced_fields(self) -> tuple[Field, ...]:
        self.text.expect("{")
        fields: tuple[Field, ...] = self.text.listed(self._field)
        self.text.expect("}")
        return fields

    def _quantised_integer(self, word: str) -> QuantInt:
        if word[:2] not in ("qi", "qu") or not is_count(word[2:]):
            raise SchemaError(f"expected a quantised integer such as qi5, found {word[:40]!r}")
        return QuantInt(bits=int(word[2:]), signed=word.startswith("qi"))

    def _keyed_integer(self, key: str) -> QuantInt:
        self.text.expect(key, "=")
        return self._quantised_integer(self.text.advance())

    def _fixed(self) -> QuantFixed:
        digits = self._keyed_integer("d")
        self.text.expect("c", "=")
        compute = self.text.primitive()
        self.text.expect("s", "=")
        scale = Constant(Primitive("f64"), self.text.number())
        return QuantFixed(digits, compute, scale.value.real)

    def _float(self) -> QuantFloat:
        digits = self._keyed_integer("d")
        exponent = self._keyed_integer("e")
        self.text.expect("c", "=")
        return QuantFloat(digits, exponent, self.text.primitive())

    def _quantised_array(self) -> QuantArray:
        element: QuantInt | QuantFixed
        if self.text.accept("qfx"):
            self.text.expect("(")
            element = self._fixed()
            self.text.expect(")")
            times = self.text.advance()
        else:
            # `qi4x8` is one token, and `qi4 x8` is two.
            head, mark, tail = self.text.advance().partition("x")
            element = self._quantised_integer(head)
            times = mark + tail if mark else self.text.advance()
        if times[:1] != "x" or not is_count(times[1:]):
            raise SchemaError(f"expected a count after {element}, as in qa(qi4x8 p=u32)")
        count = int(times[1:])
        return QuantArray(self._physical(element.width * count), element, count)

    def _bit_struct(self) -> BitStruct:
        members = self.text.listed(self._bit_member)
        return BitStruct(self._physical(sum(map(member_width, members))), members)

    def _bit_member(self) -> Field | SharedExponent:
        if self.text.accept("shared"):
            return SharedExponent(self._braced_fields())
        return self._field()

    def _physical(self, bits: int) -> Primitive:
        """The type after `p=`. If omitted, as in Taichi's notation, the smallest that fits."""
        if self.text.accept("p"):
            self.text.expect("=")
            physical: Primitive = self.text.primitive()
            return physical
        for size in (8, 16, 32):
            if bits <= size:
                return Primitive(f"u{size}")
        return Primitive("u64")


_WITH_ARGUMENTS: dict[str, Callable[[_Rules], Type]] = {
    "qfx": _Rules._fixed,
    "qfl": _Rules._float,
    "qa": _Rules._quantised_array,
    "bs": _Rules._bit_struct,
}
