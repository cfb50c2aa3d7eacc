"""The base class of all types, the primitive types, and constants."""

from __future__ import annotations

from cpugate import _native
from cpugate._frozen import Frozen
from cpugate.errors import SchemaError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_SIZE = 1 << 31  # of one type, in bytes


class Type(Frozen):
    """An immutable, hashable type. `str()` gives the one text that parses back to it."""

    is_tensor = False
    has_address = True  # False for a number of a few bits, which only exists packed in an integer

    @property
    def size(self) -> int:
        """In bytes, as a C compiler for this process lays it out."""
        return self.lowered.size

    @property
    def alignment(self) -> int:
        return self.lowered.alignment

    @property
    def compute_type(self) -> Type:
        """The type in which arithmetic on a value is done."""
        return self

    @property
    def lowered(self) -> Type:
        """The type that C sees: a packed type's integer, a quantised scalar's compute type."""
        return self

    @property
    def leaf_count(self) -> int:
        return 1

    @property
    def dtype(self) -> Any:
        """The NumPy dtype of an array of these."""
        return self.lowered.dtype

    def offset(self, *path: int) -> int:
        """The byte offset reached by indices through structs, and through each tensor dimension."""
        if path:
            raise SchemaError(f"{self} has no member {path[0]}")
        return 0

    def __repr__(self) -> str:
        return f"<type {self}>"


# The name, the bytes, and the letter of Python's buffer formats.
_PRIMITIVES = {
    "u1": (1, "?"),
    "i8": (1, "b"),
    "i16": (2, "h"),
    "i32": (4, "i"),
    "i64": (8, "q"),
    "u8": (1, "B"),
    "u16": (2, "H"),
    "u32": (4, "I"),
    "u64": (8, "Q"),
    "f16": (2, "e"),
    "f32": (4, "f"),
    "f64": (8, "d"),
}
PRIMITIVE_NAMES = tuple(_PRIMITIVES)


def integer_range(bits: int, signed: bool) -> range:
    return range(-(1 << bits - 1), 1 << bits - 1) if signed else range(1 << bits)


class Primitive(Type):
    name: str

    def _validate(self) -> None:
        if self.name not in _PRIMITIVES:
            raise SchemaError(f"{self.name!r} is no primitive type")

    @property
    def size(self) -> int:
        return _PRIMITIVES[self.name][0]

    @property
    def alignment(self) -> int:
        return min(self.size, _native.WIDEST_ALIGNMENT)

    @property
    def format(self) -> str:
        return _PRIMITIVES[self.name][1]

    @property
    def bits(self) -> int:
        return int(self.name[1:])

    @property
    def is_float(self) -> bool:
        return self.name[0] == "f"

    @property
    def range(self) -> range:
        """The values of an integer type."""
        return integer_range(self.bits, self.name[0] == "i")

    @property
    def dtype(self) -> Any:
        import numpy

        return numpy.dtype(self.format)

    def __str__(self) -> str:
        return self.name


class Constant(Frozen):
    """A primitive type and a value of it. A float is rounded to its type."""

    type: Primitive
    value: int | float

    def _validate(self) -> None:
        import struct

        layout, value = "=" + self.type.format, self.value
        try:
            if not self.type.is_float and (
                isinstance(value, float) or int(value) not in self.type.range
            ):
                raise OverflowError
            self.__dict__["value"] = struct.unpack(layout, struct.pack(layout, value))[0]
        except (OverflowError, TypeError, ValueError, struct.error):
            raise SchemaError(f"{value!r} is no value of {self.type}") from None

    @property
    def literal(self) -> str:
        return str(self.value).lower()

    # Compared as text, so that NaN equals itself and 0.0 differs from -0.0.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return f"{self.type}({self.literal})"


def require_distinct(names: list[str], owner: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise SchemaError(f"{owner} has the name {name!r} twice")
        seen.add(name)


def require_addressable(member: Type) -> None:
    if not member.has_address:
        raise SchemaError(f"{member} has no address of its own: pack it in qa(...) or bs(...)")


def require_element(element: Type) -> None:
    require_addressable(element)
    if element.is_tensor:
        raise SchemaError(f"give all dimensions in one list, not an array of {element}")
