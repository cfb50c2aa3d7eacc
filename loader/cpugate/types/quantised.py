"""Numbers of a few bits, and the integers that they are packed into."""

from __future__ import annotations

from cpugate.errors import SchemaError
from cpugate.types.base import Primitive, Type, Value, integer_range, public, require_distinct
from cpugate.types.compound import Field, Struct, Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cpugate.types.packing import FloatLayout


class Quantised(Type):
    """A number of a few bits, with no address. Unpacked, it is passed as its compute type."""

    has_address = False

    @property
    def width(self) -> int:
        """Its bits when packed."""
        raise NotImplementedError

    @property
    def lowered(self) -> Type:
        return self.compute_type

    def pack(self, values: Any) -> Any:
        """The bit pattern of each value, as an array of u64."""
        return self._encode(values, "u8")

    def unpack(self, patterns: Any) -> Any:
        """The value of each bit pattern, as an array of the compute type."""
        raise NotImplementedError

    def _encode(self, values: Any, word: str) -> Any:
        """Each value's bits, in the low end of an integer of the NumPy dtype `word`."""
        raise NotImplementedError


@public
class QuantInt(Quantised):
    bits: int
    signed: bool = True

    def _validate(self) -> None:
        if not 1 <= self.bits <= 32:
            raise SchemaError(f"a quantised integer has 1 to 32 bits, not {self.bits}")

    @property
    def width(self) -> int:
        return self.bits

    @property
    def range(self) -> range:
        return integer_range(self.bits, self.signed)

    @property
    def compute_type(self) -> Type:
        return Primitive("i32" if self.signed else "u32")

    def unpack(self, patterns: Any) -> Any:
        from cpugate.types import packing

        return packing.decode_integers(patterns, self.bits, self.dtype)

    def _encode(self, values: Any, word: str) -> Any:
        from cpugate.types import packing

        return packing.encode_integers(values, self.bits, word)

    def __str__(self) -> str:
        return f"q{'i' if self.signed else 'u'}{self.bits}"


@public
class QuantFixed(Quantised):
    digits: QuantInt
    compute: Primitive
    scale: float

    def _validate(self) -> None:
        self.__dict__["scale"] = float(self.scale)
        if self.compute.name not in ("f32", "f64"):
            raise SchemaError(f"fixed point is computed as f32 or f64, not {self.compute}")
        if not 1e-38 < self.scale < 1e38:
            raise SchemaError(f"a scale lies between 1e-38 and 1e38, not at {self.scale}")

    @property
    def width(self) -> int:
        return self.digits.bits

    @property
    def compute_type(self) -> Type:
        return self.compute

    def unpack(self, patterns: Any) -> Any:
        compute = self.dtype.type
        return self.digits.unpack(patterns).astype(compute) * compute(self.scale)

    def _encode(self, values: Any, word: str) -> Any:
        from cpugate.types import packing

        digits = packing.scaled(values, self.scale, self.dtype, str(self))
        return self.digits._encode(digits, word)

    def __str__(self) -> str:
        return f"qfx(d={self.digits} c={self.compute} s={self.scale!r})"


@public
class QuantFloat(Quantised):
    digits: QuantInt
    exponent: QuantInt
    compute: Primitive = Primitive("f32")

    def _validate(self) -> None:
        if self.compute.name != "f32":
            raise SchemaError(f"a quantised float is computed as f32, not {self.compute}")
        if self.exponent.signed or self.exponent.bits > 8:
            raise SchemaError(f"an exponent is unsigned, of at most 8 bits, not {self.exponent}")
        if not 1 <= self.fraction_bits <= 23:
            raise SchemaError(f"a quantised float has 1 to 23 bits besides its sign: {self.digits}")

    @property
    def fraction_bits(self) -> int:
        return self.digits.bits - 1 if self.digits.signed else self.digits.bits

    @property
    def width(self) -> int:
        return self.exponent.bits + self.digits.bits

    @property
    def compute_type(self) -> Type:
        return self.compute

    def unpack(self, patterns: Any) -> Any:
        from cpugate.types import packing

        return packing.decode_floats(self._layout(), patterns)

    def _encode(self, values: Any, word: str) -> Any:
        from cpugate.types import packing

        return packing.encode_floats(self._layout(), values).astype(word)

    def _layout(self) -> FloatLayout:
        from cpugate.types.packing import FloatLayout

        return FloatLayout(str(self), self.exponent.bits, self.fraction_bits, self.digits.signed)

    def __str__(self) -> str:
        return f"qfl(d={self.digits} e={self.exponent} c={self.compute})"


@public
class SharedExponent(Value):
    """Floats of a bit struct that store one exponent, just before the first of them."""

    fields: tuple[Field, ...]

    def _validate(self) -> None:
        self.__dict__["fields"] = tuple(self.fields)
        if not self.fields or len(self.floats) != len(self.fields):
            raise SchemaError(
                "an exponent is shared by one or more quantised floats, and no others"
            )
        if len({kind.exponent for kind in self.floats}) > 1:
            raise SchemaError("floats that share an exponent must agree on its type")

    @property
    def floats(self) -> list[QuantFloat]:
        return [field.type for field in self.fields if isinstance(field.type, QuantFloat)]

    @property
    def width(self) -> int:
        return self.floats[0].exponent.bits + sum(kind.digits.bits for kind in self.floats)

    def __str__(self) -> str:
        return f"shared{{{', '.join(map(str, self.fields))}}}"


class Packed(Type):
    """Quantised numbers in one physical integer, from bit 0 up, without gaps."""

    physical: Primitive

    def _require_room(self, bits: int) -> None:
        if not self.physical.is_integer or self.physical.bits < 8:
            raise SchemaError(f"a physical type is an integer of 8 bits or more: {self.physical}")
        if bits > self.physical.bits:
            raise SchemaError(f"{bits} bits do not fit in {self.physical}")

    @property
    def lowered(self) -> Type:
        return self.physical

    def pack(self, values: Any) -> Any:
        """An array of the physical type."""
        raise NotImplementedError

    def unpack(self, words: Any) -> Any:
        raise NotImplementedError


@public
class BitStruct(Packed):
    members: tuple[Field | SharedExponent, ...]

    def _validate(self) -> None:
        self.__dict__["members"] = tuple(self.members)
        if not self.members:
            raise SchemaError("a bit struct has at least one member")
        require_distinct([field.name for field in self.fields], "a bit struct")
        self._require_room(sum(map(member_width, self.members)))

    @property
    def fields(self) -> list[Field]:
        fields: list[Field] = []
        for member in self.members:
            if isinstance(member, SharedExponent):
                fields += member.fields
            else:
                fields.append(member)
        return fields

    @property
    def leaf_count(self) -> int:
        return len(self.fields)

    @property
    def compute_type(self) -> Type:
        return Struct(tuple(Field(field.name, field.type.compute_type) for field in self.fields))

    def pack(self, values: Any) -> Any:
        """Words from a structured array, a mapping of arrays, or a tuple of them."""
        from cpugate.types import packing

        columns = packing.columns(values, [field.name for field in self.fields], str(self))
        patterns = []
        for member in self.members:
            if isinstance(member, SharedExponent):
                layouts = [kind._layout() for kind in member.floats]
                own = [columns[field.name] for field in member.fields]
                patterns.append(packing.encode_shared(layouts, own))
            else:
                patterns.append(_quantised(member).pack(columns[member.name]))
        widths = [member_width(member) for member in self.members]
        return packing.join(patterns, widths).astype(self.dtype)

    def unpack(self, words: Any) -> Any:
        """A structured array of the compute type."""
        from cpugate.types import packing

        columns: list[Any] = []
        widths = [member_width(member) for member in self.members]
        parts = packing.split(words, widths)
        for member, patterns in zip(self.members, parts, strict=True):
            if isinstance(member, SharedExponent):
                layouts = [kind._layout() for kind in member.floats]
                columns += packing.decode_shared(layouts, patterns)
            else:
                columns.append(_quantised(member).unpack(patterns))
        return packing.structured(columns, self.compute_type.dtype)

    def __str__(self) -> str:
        return f"bs({', '.join(map(str, self.members))} p={self.physical})"


def member_width(member: Field | SharedExponent) -> int:
    return member.width if isinstance(member, SharedExponent) else _quantised(member).width


def _quantised(member: Field) -> Quantised:
    if not isinstance(member.type, Quantised):
        raise SchemaError(f"a bit struct's members are quantised, and {member} is not")
    return member.type


@public
class QuantArray(Packed):
    element: QuantInt | QuantFixed
    count: int

    def _validate(self) -> None:
        if not isinstance(self.element, QuantInt | QuantFixed):
            raise SchemaError(f"a quantised array holds integers or fixed point: {self.element}")
        if self.count < 1:
            raise SchemaError("a quantised array has at least one element")
        self._require_room(self.element.width * self.count)

    @property
    def leaf_count(self) -> int:
        return self.count

    @property
    def compute_type(self) -> Type:
        return Tensor(self.element.compute_type, (self.count,))

    def pack(self, values: Any) -> Any:
        """Words from values whose last dimension is a multiple of `count`."""
        from cpugate.types import packing

        patterns = self.element._encode(values, f"u{self.physical.size}")
        words = packing.join_rows(patterns, self.element.width, self.count, str(self))
        return words.view(self.dtype)

    def unpack(self, words: Any) -> Any:
        """The values, with the last dimension `count` times as long."""
        from cpugate.types import packing

        word = f"u{self.physical.size}"
        return self.element.unpack(packing.split_rows(words, self.element.width, self.count, word))

    def __str__(self) -> str:
        return f"qa({self.element}x{self.count} p={self.physical})"
