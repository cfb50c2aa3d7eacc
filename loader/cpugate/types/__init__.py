"""Types, and the operator schemas made of them."""

from cpugate.types.base import Constant, Primitive, Type
from cpugate.types.compound import Field, Pointer, Struct, Tensor
from cpugate.types.parser import parse, parse_constant, parse_schema
from cpugate.types.quantised import (
    BitStruct,
    QuantArray,
    QuantFixed,
    QuantFloat,
    QuantInt,
    SharedExponent,
)
from cpugate.types.schema import Schema

__all__ = [
    "BitStruct",
    "Constant",
    "Field",
    "Pointer",
    "Primitive",
    "QuantArray",
    "QuantFixed",
    "QuantFloat",
    "QuantInt",
    "Schema",
    "SharedExponent",
    "Struct",
    "Tensor",
    "Type",
    "parse",
    "parse_constant",
    "parse_schema",
]
