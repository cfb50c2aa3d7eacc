"""Types, and the operator schemas made of them."""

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

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Each name is imported at its first use: most schemas need no compound type."""
        for home in (
            ("base", "schema", "parser", "compound", "quantised") if name in __all__ else ()
        ):
            found = vars(__import__(f"cpugate.types.{home}", fromlist=[name]))
            if name in found:
                return globals().setdefault(name, found[name])
        raise AttributeError(f"module 'cpugate.types' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
