"""A Python override or reference, with arguments and result checked against the schema."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cpugate.dispatch import values
from cpugate.dispatch.binding import make_binder
from cpugate.errors import ArgumentError, KernelError
from cpugate.types import Primitive, QuantFixed, QuantFloat, Schema, Struct, Type
from cpugate.types.schema import MAX_PARAMETERS, Array, Parameter


class PythonKernel:
    def __init__(self, schema: Schema, key: str, function: Callable[..., Any]) -> None:
        self._schema, self._key, self._function = schema, key, function
        self._binder = make_binder(schema)
        # The result is checked as one more argument, so that its dimensions must agree too.
        result = [Parameter("the result", schema.result)] if schema.result else []
        self._result_binder = make_binder(schema, (*schema.parameters, *result)[-MAX_PARAMETERS:])

    def __call__(self, /, *args: object, **keywords: object) -> Any:
        schema = self._schema
        given = self._binder.check(*args, **keywords)
        pairs = zip(schema.parameters, given, strict=True)
        result = self._function(*(_as_native(each.type, value) for each, value in pairs))
        if result is NotImplemented:
            return result
        if schema.result is None:
            return None
        if (
            isinstance(schema.result, Array)
            and hasattr(result, "flags")
            and not result.flags.c_contiguous
        ):
            result = result.copy()
        try:
            self._result_binder.check(*(*given, result)[-MAX_PARAMETERS:])
        except ArgumentError as error:
            why = str(error).partition("'the result' ")[2] or error
            raise KernelError(f"{schema.name} ({self._key}) gave a wrong result {why}") from None
        return _as_native(schema.result, result)

    def __repr__(self) -> str:
        return f"<kernel {self._key} of {self._schema.name}>"


def _as_native(kind: Type | Array, value: Any) -> Any:
    """The value as a native kernel would see it or return it."""
    if isinstance(kind, Array):
        return values.as_array(value)
    if isinstance(kind, Struct):
        return values.struct_record(kind, values.struct_bytes(kind, value))
    if isinstance(kind, QuantFixed | QuantFloat):
        return values.as_stored(kind, value)
    return values.as_number(kind.lowered, value) if isinstance(kind.lowered, Primitive) else value
