"""The base class of all types, the primitive types, and constants."""

from __future__ import annotations

from cpugate import _native
from cpugate._frozen import Frozen
from cpugate.errors import SchemaError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    Definition = TypeVar("Definition")

MAX_SIZE = 1 << 31  # of one type, in bytes


def public(definition: Definition) -> Definition:
    """Have pickles name this class or function as `cpugate.types.NAME`, wherever it is defined."""
    definition.__module__ = "cpugate.types"
    return definition


class Value(Frozen):
    """It is pickled as a call of its constructor, so that a pickle holds nothing private."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._values()


@public
class Type(Value):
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


# By name: the size in bytes, NumPy's letter, which up to f64 is the `struct` module's too, and
# NumPy's name.
_PRIMITIVES = {
    "u1": (1, "?", "bool"),
    "i8": (1, "b", "int8"),
    "i16": (2, "h", "int16"),
    "i32": (4, "i", "int32"),
    "i64": (8, "q", "int64"),
    "u8": (1, "B", "uint8"),
    "u16": (2, "H", "uint16"),
    "u32": (4, "I", "uint32"),
    "u64": (8, "Q", "uint64"),
    "f16": (2, "e", "float16"),
    "f32": (4, "f", "float32"),
    "f64": (8, "d", "float64"),
    "bf16": (2, "E", "bfloat16"),
    "c64": (8, "F", "complex64"),
    "c128": (16, "D", "complex128"),
}
PRIMITIVE_NAMES = tuple(_PRIMITIVES)


def integer_range(bits: int, signed: bool) -> range:
    if signed:
        half = 1 << (bits - 1)
        return range(-half, half)
    return range(1 << bits)


@public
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
        return min(real_part(self).size, _native.WIDEST_ALIGNMENT)

    @property
    def format(self) -> str:
        return _PRIMITIVES[self.name][1]

    @property
    def bits(self) -> int:
        return 1 if self.name == "u1" else 8 * self.size

    @property
    def is_float(self) -> bool:
        return self.name in ("f16", "f32", "f64", "bf16")

    @property
    def is_complex(self) -> bool:
        return self.name[0] == "c"

    @property
    def is_integer(self) -> bool:
        return self.name[0] in "iu"

    @property
    def range(self) -> range:
        """The values of an integer type."""
        return integer_range(self.bits, self.name[0] == "i")

    @property
    def dtype(self) -> Any:
        import numpy

        if self.name != "bf16":
            return numpy.dtype(self.format)
        try:
            import ml_dtypes
        except ImportError:
            raise SchemaError("NumPy has no bf16 of its own: pip install ml_dtypes") from None
        return numpy.dtype(ml_dtypes.bfloat16)

    def __str__(self) -> str:
        return self.name


def long_name(primitive: Primitive) -> str:
    """As NumPy and PyTorch spell it: `float32` for `f32`."""
    return _PRIMITIVES[primitive.name][2]


def real_part(primitive: Primitive) -> Primitive:
    return Primitive(f"f{primitive.bits // 2}") if primitive.is_complex else primitive


@public
class Constant(Value):
    """A primitive type and a value of it. A float is rounded to its type."""

    type: Primitive
    value: int | float | complex

    def _validate(self) -> None:
        try:
            self.__dict__["value"] = _as_stored(self.type, self.value)
        except (OverflowError, TypeError, ValueError):
            raise SchemaError(f"{self.value!r} is no value of {self.type}") from None

    @property
    def literal(self) -> str:
        """The shortest text that gives this value."""
        if isinstance(self.value, complex):
            real = _shortest(real_part(self.type), self.value.real)
            imaginary = _shortest(real_part(self.type), self.value.imag)
            sign = "" if imaginary.startswith("-") else "+"
            return f"{real}{sign}{imaginary}j"
        if isinstance(self.value, float):
            return _shortest(self.type, self.value)
        return str(self.value).lower()

    # Compared as text, so that NaN equals itself and 0.0 differs from -0.0.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return f"{self.type}({self.literal})"


def _as_stored(primitive: Primitive, value: Any) -> Any:
    """The round trip through bytes rounds a float, and turns a u1 into a bool."""
    import struct

    if primitive.is_complex:
        part = real_part(primitive)
        number = complex(value) if isinstance(value, int) else value
        if not isinstance(number, float | complex):
            raise TypeError
        return complex(_as_stored(part, number.real), _as_stored(part, number.imag))
    if primitive.name == "bf16":
        return _native.round_to_bfloat16(value)
    if primitive.is_integer and (isinstance(value, float) or int(value) not in primitive.range):
        raise OverflowError
    layout = "=" + primitive.format
    try:
        return struct.unpack(layout, struct.pack(layout, value))[0]
    except struct.error:
        raise TypeError from None


def _shortest(primitive: Primitive, value: float) -> str:
    """`1e-5` for the f32 that is nearest to that, and not `9.999999747378752e-06`."""
    for digits in range(1, 18):
        candidate = float(f"{value:.{digits}g}")
        try:
            if _as_stored(primitive, candidate) == value:
                break
        except OverflowError:
            continue  # the largest value has been rounded up
    return repr(candidate).replace("e-0", "e-")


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
