"""Run one kernel between the `before` and `after` of each observer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cpugate.types import Schema


class Call:
    """One call of one kernel, as one observer sees it."""

    def __init__(self, schema: Schema, key: str, inputs: tuple[Any, ...] | None) -> None:
        self.schema = schema
        self.key = key
        self.inputs = inputs  # in the schema's order, if the observer wants them
        self.state: Any = None  # lets the observer pass data from `before` to `after`
        self.result: Any = None
        self.error: BaseException | None = None

    @property
    def declined(self) -> bool:
        return self.result is NotImplemented


def observed(
    observers: tuple[Any, ...],
    schema: Schema,
    key: str,
    run: Callable[[], Any],
    bound_inputs: Callable[[], tuple[Any, ...]],
) -> Any:
    wanted = schema.parameters and any(observer.wants_inputs for observer in observers)
    inputs = bound_inputs() if wanted else ()

    def new_call(observer: Any) -> Call:
        return Call(schema, key, inputs if observer.wants_inputs else None)

    return _nested(observers, new_call, run)


def _nested(
    observers: tuple[Any, ...], new_call: Callable[[Any], Call], run: Callable[[], Any]
) -> Any:
    """Call `after` on each observer whose `before` returned, even if an exception is raised."""
    if not observers:
        return run()
    call = new_call(observers[0])
    observers[0].before(call)
    try:
        call.result = _nested(observers[1:], new_call, run)
    except BaseException as error:
        call.error = error
        raise
    finally:
        observers[0].after(call)
    return call.result
