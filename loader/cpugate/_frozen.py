"""Immutable values for the load path, where importing `dataclasses` would double the time.

All other code uses dataclasses.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar, Self, dataclass_transform
else:

    def dataclass_transform(**_options):
        return lambda cls: cls


@dataclass_transform(frozen_default=True)
class Frozen:
    """A value whose fields are its class's annotations. Each field must be hashable too.

    A field that the class assigns has that default.
    """

    if TYPE_CHECKING:
        _fields: ClassVar[tuple[str, ...]]
        _required: ClassVar[frozenset[str]]
    _fields = ()

    def __init_subclass__(cls) -> None:
        cls._fields = (*cls._fields, *cls.__annotations__)
        cls._required = frozenset(name for name in cls._fields if not hasattr(cls, name))

    def __init__(self, *values: object, **named: object) -> None:
        self.__dict__.update(zip(self._fields, values, strict=False), **named)
        # Most values are made by position alone, and then their number is all there is to check.
        if named or not len(self._required) <= len(values) <= len(self._fields):
            self._check_arguments(len(values) + len(named))
        self._validate()

    def _check_arguments(self, count: int) -> None:
        given = self.__dict__.keys()
        has_repeated_or_surplus = len(given) != count
        if has_repeated_or_surplus or not given >= self._required or given - self._fields:
            raise TypeError(f"{type(self).__name__} takes ({', '.join(self._fields)})")

    def _validate(self) -> None:
        """Subclasses refuse impossible values here. To normalise a field, set it in `__dict__`."""

    def _values(self) -> tuple[Any, ...]:
        return tuple([getattr(self, name) for name in self._fields])

    def replace(self, **changes: object) -> Self:
        return type(self)(**{**self.__dict__, **changes})

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash((type(self), self._values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._fields)
        return f"{type(self).__name__}({fields})"
