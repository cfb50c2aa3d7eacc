"""Observers: Python code that runs around each kernel's call, on the calling thread."""

from __future__ import annotations

from typing import Self

from cpugate._lock import LOCK
from cpugate.dispatch import routing
from cpugate.dispatch.dispatcher import hooks
from cpugate.dispatch.observed_call import Call


class Observer:
    """Subclass it, and use an instance in a `with` block. It sees the calls of all threads."""

    wants_inputs = False

    def before(self, call: Call) -> None:
        """The kernel is chosen, and about to run."""

    def after(self, call: Call) -> None:
        """The kernel has returned, failed or declined."""

    def __enter__(self) -> Self:
        with LOCK:
            routing.set_observers((*hooks.observers, self))
        return self

    def __exit__(self, *exception: object) -> None:
        with LOCK:
            others = [observer for observer in hooks.observers if observer is not self]
            routing.set_observers(tuple(others))
