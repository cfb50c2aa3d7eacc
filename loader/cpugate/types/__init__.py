"""Types, and the operator schemas made of them.

Pickles from releases 0.1 and 0.2 name the classes in `base`, `compound`, `quantised` and `schema`,
and fill in their `__dict__`. So those modules keep their names; tests/stored holds them to it.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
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

# Cheapest first: most schemas need no compound type, and should not pay for importing them.
_HOMES = ("base", "schema", "parser", "compound", "quantised")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for home in _HOMES:
                module = __import__(f"cpugate.types.{home}", fromlist=[name])
                if hasattr(module, name):
                    return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'cpugate.types' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
