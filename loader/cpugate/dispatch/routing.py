"""Observers, pins and `limit`, which send calls through Python, and not down the C fast path."""

from __future__ import annotations

from contextvars import ContextVar

from cpugate import _native
from cpugate._lock import LOCK
from cpugate.dispatch.dispatcher import hooks
from cpugate.targets.host import capped, host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cpugate.cpu.target import Target
    from cpugate.dispatch.pins import Pin

_living_caps: set[int] = set()


class _Cap:
    """One `limit`. It stays active while a context refers to it: a task may outlive the block."""

    def __init__(self, target: Target, outer: _Cap | None) -> None:
        self.target = target
        self.outer = outer
        self._living = _living_caps  # the module's globals may be gone at exit
        self._living.add(id(self))
        _update_check()

    def __del__(self) -> None:
        self._living.discard(id(self))


_cap: ContextVar[_Cap | None] = ContextVar("cpugate.limit", default=None)


def current_cap() -> Target | None:
    cap = _cap.get()
    return cap.target if cap else None


hooks.current_cap = current_cap


def set_observers(new: tuple[Any, ...]) -> None:
    hooks.observers = new
    _update_check()


def set_pin(pin: Pin | None) -> None:
    hooks.pin = pin
    _update_check()


def _needs_dispatcher() -> bool:
    """Whether this call must go through Python. C asks only while it may have to."""
    if hooks.observers or hooks.pin or _cap.get():
        return True
    if not _living_caps:  # the last one has ended, so C need not ask again
        _update_check()
    return False


def _update_check() -> None:
    with LOCK:
        if hooks.observers or hooks.pin or _living_caps:
            _native.set_call_check(_needs_dispatcher)
        else:
            _native.set_call_check(None)


class limit:
    """Within a `with` block, this thread or task calls only builds that another CPU could run.

    Args:
        target: The name of that CPU, such as "x86-64-v2".

    Raises:
        ConfigError: On entering the block, if the name is unknown or of another architecture.
    """

    def __init__(self, target: str) -> None:
        self._name = target

    def __enter__(self) -> None:
        narrowed = capped(current_cap() or host(), self._name, "cpugate.limit takes it away")
        _cap.set(_Cap(narrowed, _cap.get()))

    def __exit__(self, *exception: object) -> None:
        cap = _cap.get()
        _cap.set(cap.outer if cap else None)
