"""`cpugate.ops.simd`: an object whose attributes are operators."""

from __future__ import annotations

from cpugate.runtime.operators import operator_named

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate import _native


class Namespace:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> _native.Operator:
        if name.startswith("__"):
            raise AttributeError(name)
        operator = vars(self)[name] = operator_named(f"{self.__name__}::{name}")
        return operator

    def __dir__(self) -> list[str]:
        from cpugate.runtime.listing import operator_names

        pairs = (name.partition("::") for name in operator_names())
        return [name for namespace, _, name in pairs if namespace == self.__name__]

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        from cpugate.runtime.listing import list_operators

        return "\n".join(
            each.schema + (f"  ({each.problem})" if each.problem else "")
            for each in list_operators(f"{self.__name__}::")
        )

    def __repr__(self) -> str:
        return f"<operators of {self.__name__}>"
