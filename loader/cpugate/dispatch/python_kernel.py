"""A Python override or reference, with arguments and results checked against the schema."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from cpugate import _native
from cpugate.dispatch import tensors, values
from cpugate.dispatch.binding import make_result_binder
from cpugate.errors import ArgumentError, KernelError
from cpugate.types import Primitive, QuantFixed, QuantFloat, Schema, Struct, Type
from cpugate.types.schema import Array, Handle

if TYPE_CHECKING:
    from cpugate.types.schema import Kind


class PythonKernel:
    def __init__(
        self,
        schemas: Sequence[Schema],
        overloads: _native.Overloads,
        key: str,
        function: Callable[..., Any],
        sees_all_handles: bool,
    ) -> None:
        self._schemas = schemas
        self._overloads = overloads
        self._key = key
        self._function = function
        self._sees_all_handles = sees_all_handles  # an override can pass those of a build on
        self._result_checks = [_native.Overloads(make_result_binder(schema)) for schema in schemas]

    def __call__(self, /, *args: object, **keywords: object) -> Any:
        index, given = self._overloads.check(*args, **keywords)
        schema = self._schemas[index]
        if not self._sees_all_handles and any(map(self._is_foreign_handle, given)):
            return NotImplemented
        kinds = [parameter.type for parameter in schema.parameters]
        arguments = list(map(self._as_argument, kinds, given))
        result = None
        try:
            result = self._function(*arguments)
        finally:
            if result is not NotImplemented:
                _note_writes(kinds, given)
        if result is NotImplemented:
            return result
        if not schema.results:
            return None
        results = self._checked_results(index, given, result)
        return results if len(results) > 1 else results[0]

    def _is_foreign_handle(self, value: Any) -> bool:
        return isinstance(value, _native.Handle) and value._maker != self._key

    def _as_argument(self, kind: Kind, value: Any) -> Any:
        if value is None or self._is_foreign_handle(value):
            return value
        return value._payload if isinstance(kind, Handle) else _as_native(kind, value)

    def _checked_results(self, index: int, given: tuple[Any, ...], result: Any) -> tuple[Any, ...]:
        schema = self._schemas[index]
        kinds = schema.results
        subject = f"{schema.name} ({self._key})"
        results = result if len(kinds) > 1 else (result,)
        if not isinstance(results, tuple | list) or len(results) != len(kinds):
            raise KernelError(f"{subject} gave a wrong result: expected a tuple of {len(kinds)}")
        results = list(map(self._as_result, kinds, results))
        try:
            self._result_checks[index].check(*given, *results)
        except ArgumentError as error:
            why = str(error).removeprefix(f"{schema.name}: ").removeprefix("the ")
            raise KernelError(f"{subject} gave a wrong {why}") from None
        return tuple(map(_as_native, kinds, results))

    def _as_result(self, kind: Kind, value: Any) -> Any:
        if isinstance(kind, Handle) and not isinstance(value, _native.Handle | None):
            return _native.Handle(kind.name, self._key, value)
        if isinstance(kind, Array) and hasattr(value, "flags"):
            # NumPy gives a scalar where a result has no dimension.
            return values.optional_numpy().require(value, requirements="C")
        return value

    def __repr__(self) -> str:
        return f"<kernel {self._key} of {self._schemas[0].name}>"


def _note_writes(kinds: Sequence[Kind], given: Sequence[Any]) -> None:
    for kind, value in zip(kinds, given, strict=True):
        if isinstance(kind, Array) and kind.written:
            tensors.note_write(value)


def _as_native(kind: Kind, value: Any) -> Any:
    """The value as a native kernel would see it or return it."""
    if isinstance(kind, Array):
        return values.as_array(value)
    if isinstance(kind, Struct):
        return values.struct_record(kind, values.struct_bytes(kind, value))
    if isinstance(kind, QuantFixed | QuantFloat):
        return values.as_stored(kind, value)
    if isinstance(kind, Type) and isinstance(kind.lowered, Primitive):
        return values.as_number(kind.lowered, value)
    return value
