"""Pointers, tensors and structs, laid out as C lays them out."""

from __future__ import annotations

from cpugate import _native
from cpugate.errors import SchemaError
from cpugate.types.base import (
    MAX_SIZE,
    Primitive,
    Type,
    Value,
    public,
    require_addressable,
    require_distinct,
    require_element,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


@public
class Field(Value):
    """A named member of a struct or a bit struct."""

    name: str
    type: Type

    def _validate(self) -> None:
        if not (self.name.isidentifier() and self.name.isascii()):
            raise SchemaError(f"{self.name!r} can't name a member")

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def _require_sane_size(size: int) -> None:
    if size > MAX_SIZE:
        raise SchemaError(f"a type has at most {MAX_SIZE} bytes")


def _require_no_bfloat16(field: Field) -> None:
    element = field.type.element if isinstance(field.type, Tensor) else field.type
    if element == Primitive("bf16"):
        raise SchemaError(f"no NumPy record can lend a bf16: make {field.name!r} a u16 of its bits")


def _round_up(offset: int, alignment: int) -> int:
    return (offset + alignment - 1) // alignment * alignment


@public
class Pointer(Type):
    """An address. With `to_bits`, an address and a bit offset from it."""

    pointee: Type
    to_bits: bool = False

    def _validate(self) -> None:
        if not self.to_bits:
            require_addressable(self.pointee)
        elif self.pointee.has_address:
            raise SchemaError(f"a pointer to bits points to a quantised type, not {self.pointee}")

    @property
    def size(self) -> int:
        return _native.POINTER_SIZE * (2 if self.to_bits else 1)

    @property
    def alignment(self) -> int:
        return _native.POINTER_SIZE

    @property
    def lowered(self) -> Type:
        return self if self.to_bits else Pointer(self.pointee.lowered)

    @property
    def dtype(self) -> Any:
        import numpy

        word = numpy.uintp
        if self.to_bits:
            return numpy.dtype([("address", word), ("bit", word)], align=True)
        return numpy.dtype(word)

    def __str__(self) -> str:
        mark = "^" if self.to_bits else "*"
        if isinstance(self.pointee, Tensor):  # `*f32[4]` would be four pointers
            return f"{mark}({self.pointee})"
        return f"{mark}{self.pointee}"


@public
class Tensor(Type):
    element: Type
    shape: tuple[int, ...]
    is_tensor = True

    def _validate(self) -> None:
        self.__dict__["shape"] = tuple(self.shape)
        require_element(self.element)
        if not self.shape or min(self.shape) < 1:
            raise SchemaError("a tensor has one or more dimensions, each at least 1")
        _require_sane_size(self.size)

    @property
    def length(self) -> int:
        length = 1
        for extent in self.shape:
            length *= extent
        return length

    @property
    def size(self) -> int:
        return self.element.size * self.length

    @property
    def alignment(self) -> int:
        return self.element.alignment

    @property
    def leaf_count(self) -> int:
        return self.element.leaf_count * self.length

    @property
    def compute_type(self) -> Type:
        element = self.element.compute_type
        if isinstance(element, Tensor):
            return Tensor(element.element, self.shape + element.shape)
        return Tensor(element, self.shape)

    @property
    def lowered(self) -> Type:
        return Tensor(self.element.lowered, self.shape)

    @property
    def dtype(self) -> Any:
        import numpy

        return numpy.dtype((self.element.dtype, self.shape))

    def offset(self, *path: int) -> int:
        offset = 0
        stride = self.size
        for index, extent in zip(path, self.shape, strict=False):
            if not 0 <= index < extent:
                raise SchemaError(f"{self} has no element {index} in a dimension of {extent}")
            stride //= extent
            offset += index * stride
        return offset + self.element.offset(*path[len(self.shape) :])

    def __str__(self) -> str:
        return f"{self.element}[{', '.join(map(str, self.shape))}]"


@public
class Struct(Type):
    fields: tuple[Field, ...]

    def _validate(self) -> None:
        fields = tuple(self.fields)
        if not fields:
            raise SchemaError("a struct has at least one member")
        require_distinct([field.name for field in fields], "a struct")
        offsets = []
        end = 0
        for field in fields:
            require_addressable(field.type)
            _require_no_bfloat16(field)
            offset = _round_up(end, field.type.alignment)
            offsets.append(offset)
            end = offset + field.type.size
        alignment = max(field.type.alignment for field in fields)
        size = _round_up(end, alignment)
        self.__dict__["fields"] = fields
        # Cache the layout, or nested structs would be laid out again at every level.
        self.__dict__["_layout"] = (offsets, size, alignment)
        _require_sane_size(self.size)

    @property
    def offsets(self) -> tuple[int, ...]:
        return tuple(self.__dict__["_layout"][0])

    @property
    def size(self) -> int:
        return int(self.__dict__["_layout"][1])

    @property
    def alignment(self) -> int:
        return int(self.__dict__["_layout"][2])

    @property
    def leaf_count(self) -> int:
        return sum(field.type.leaf_count for field in self.fields)

    @property
    def compute_type(self) -> Type:
        return Struct(tuple(Field(field.name, field.type.compute_type) for field in self.fields))

    @property
    def lowered(self) -> Type:
        return Struct(tuple(Field(field.name, field.type.lowered) for field in self.fields))

    @property
    def dtype(self) -> Any:
        import numpy

        return numpy.dtype([(field.name, field.type.dtype) for field in self.fields], align=True)

    def offset(self, *path: int) -> int:
        if not path:
            return 0
        if not 0 <= path[0] < len(self.fields):
            raise SchemaError(f"{self} has no member {path[0]}")
        return self.offsets[path[0]] + self.fields[path[0]].type.offset(*path[1:])

    def __str__(self) -> str:
        return f"struct{{{', '.join(map(str, self.fields))}}}"
