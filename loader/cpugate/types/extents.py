"""What stands between an array's brackets: `8`, `n`, `n*8`, `n - k + 1` or `*`."""

from __future__ import annotations

from cpugate._frozen import Frozen
from cpugate.errors import SchemaError
from cpugate.types.base import MAX_SIZE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, TypeAlias

    Term: TypeAlias = "Formula | str | int"  # a str is a dimension's name
    Extent: TypeAlias = "Dimension | Formula | Chosen"

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}


class Dimension(Frozen):
    """`n`, `n*8`, or with no name a fixed `8`. An argument's extent gives the name its value."""

    name: str
    factor: int = 1

    def _validate(self) -> None:
        if not 1 <= self.factor < MAX_SIZE:
            raise SchemaError(f"a dimension's number lies between 1 and {MAX_SIZE - 1}")

    @property
    def names(self) -> list[str]:
        return [self.name] if self.name else []

    def renamed(self, new_names: Mapping[str, str]) -> Dimension:
        return self.replace(name=new_names.get(self.name, self.name))

    def value(self, dimensions: Mapping[str, Any]) -> Any:
        return dimensions[self.name] * self.factor if self.name else self.factor

    def __str__(self) -> str:
        if not self.name:
            return str(self.factor)
        return self.name if self.factor == 1 else f"{self.name}*{self.factor}"


class Formula(Frozen):
    """An extent that is computed from dimensions. Division rounds down."""

    operation: str
    left: Term
    right: Term

    def _validate(self) -> None:
        for term in (self.left, self.right):
            if isinstance(term, int) and term >= MAX_SIZE:
                raise SchemaError(f"a number in an extent is at most {MAX_SIZE - 1}")
        if self.operation == "/" and self.right == 0:
            raise SchemaError(f"the extent {self} divides by zero")

    @property
    def names(self) -> list[str]:
        return _names(self.left) + _names(self.right)

    def renamed(self, new_names: Mapping[str, str]) -> Formula:
        left = _renamed(self.left, new_names)
        right = _renamed(self.right, new_names)
        return Formula(self.operation, left, right)

    def value(self, dimensions: Mapping[str, Any]) -> Any:
        """The dimensions may be symbolic integers, such as PyTorch's."""
        left = _value(self.left, dimensions)
        right = _value(self.right, dimensions)
        if self.operation == "+":
            return left + right
        if self.operation == "-":
            return left - right
        return left * right if self.operation == "*" else left // right

    def __str__(self) -> str:
        precedence = _PRECEDENCE[self.operation]
        left = _text(self.left, precedence)
        right = _text(self.right, precedence + 1)
        return f"{left}*{right}" if self.operation == "*" else f"{left} {self.operation} {right}"


class Chosen(Frozen):
    """`*`: an extent of a result that the kernel chooses."""

    @property
    def names(self) -> list[str]:
        return []

    def renamed(self, new_names: Mapping[str, str]) -> Chosen:
        return self

    def __str__(self) -> str:
        return "*"


def extent_of(term: Term) -> Dimension | Formula:
    """A name, a number and their product are dimensions."""
    if isinstance(term, int):
        return Dimension("", term)
    if isinstance(term, str):
        return Dimension(term)
    if term.operation == "*":
        for name, factor in ((term.left, term.right), (term.right, term.left)):
            if isinstance(name, str) and isinstance(factor, int):
                return Dimension(name, factor)
    return term


def _names(term: Term) -> list[str]:
    if isinstance(term, Formula):
        return term.names
    return [term] if isinstance(term, str) else []


def _renamed(term: Term, new_names: Mapping[str, str]) -> Term:
    if isinstance(term, Formula):
        return term.renamed(new_names)
    return new_names.get(term, term) if isinstance(term, str) else term


def _value(term: Term, dimensions: Mapping[str, Any]) -> Any:
    if isinstance(term, Formula):
        return term.value(dimensions)
    return dimensions[term] if isinstance(term, str) else term


def _text(term: Term, least_precedence: int) -> str:
    is_weaker = isinstance(term, Formula) and _PRECEDENCE[term.operation] < least_precedence
    return f"({term})" if is_weaker else str(term)
