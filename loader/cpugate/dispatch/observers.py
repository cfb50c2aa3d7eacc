"""Observers: Python code that runs around each kernel's call, on the calling thread."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from cpugate._lock import LOCK
from cpugate.dispatch import routing
from cpugate.types import Schema


class Call:
    """One call of one kernel, as one observer sees it."""

    def __init__(self, schema: Schema, key: str, inputs: tuple[Any, ...] | None) -> None:
        self.schema = schema
        self.key = key
        self.inputs = inputs  # in the schema's order, if the observer wants them
        self.state: Any = None  # the observer's own, from `before` to `after`
        self.result: Any = None
        self.error: BaseException | None = None

    @property
    def declined(self) -> bool:
        return self.result is NotImplemented


class Observer:
    """Subclass it, and use an instance in a `with` block. It sees the calls of all threads."""

    wants_inputs = False

    def before(self, call: Call) -> None:
        """The kernel is chosen, and about to run."""

    def after(self, call: Call) -> None:
        """The kernel has returned, failed or declined."""

    def __enter__(self) -> Self:
        with LOCK:
            routing.set_observers((*routing.observers, self))
        return self

    def __exit__(self, *exception: object) -> None:
        with LOCK:
            routing.set_observers(tuple(each for each in routing.observers if each is not self))


def observed(
    schema: Schema, key: str, run: Callable[[], Any], box: Callable[[], tuple[Any, ...]]
) -> Any:
    watching = routing.observers
    wanted = schema.parameters and any(observer.wants_inputs for observer in watching)
    inputs = box() if wanted else ()
    return _nested(
        watching, lambda each: Call(schema, key, inputs if each.wants_inputs else None), run
    )


def _nested(
    observers: tuple[Observer, ...], new_call: Callable[[Observer], Call], run: Callable[[], Any]
) -> Any:
    """Whatever raises, each observer whose `before` returned gets its `after`."""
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
