"""What takes calls off the direct path: observers, and caps on the level."""

from __future__ import annotations

from contextvars import ContextVar

from cpugate import _native
from cpugate._lock import LOCK
from cpugate.targets.host import capped, host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cpugate.cpu.target import Target

observers: tuple[Any, ...] = ()  # each an `Observer`, outermost first
_living_caps: set[int] = set()


class _Cap:
    """It lives while any context holds it: a task may outlast the block that started it."""

    def __init__(self, target: Target, outer: _Cap | None) -> None:
        self.target, self.outer = target, outer
        self._living = _living_caps  # the module's globals may be gone at exit
        self._living.add(id(self))
        _update_detour()

    def __del__(self) -> None:
        self._living.discard(id(self))


_cap: ContextVar[_Cap | None] = ContextVar("cpugate.limit", default=None)


def current_cap() -> Target | None:
    cap = _cap.get()
    return cap.target if cap else None


def set_observers(new: tuple[Any, ...]) -> None:
    global observers
    observers = new
    _update_detour()


def _must_detour() -> bool:
    if observers or _cap.get():
        return True
    if not _living_caps:
        _update_detour()
    return False


def _update_detour() -> None:
    with LOCK:
        _native.set_detour(_must_detour if observers or _living_caps else None)


class limit:
    """Within the block, this thread or task uses only builds that `target` could run."""

    def __init__(self, target: str) -> None:
        self._name = target

    def __enter__(self) -> None:
        narrowed = capped(current_cap() or host(), self._name, "cpugate.limit takes it away")
        _cap.set(_Cap(narrowed, _cap.get()))

    def __exit__(self, *exception: object) -> None:
        cap = _cap.get()
        _cap.set(cap and cap.outer)
