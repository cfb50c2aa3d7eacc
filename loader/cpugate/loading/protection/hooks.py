"""Stand between Python and the two calls with which it opens native code."""

from __future__ import annotations

import _imp
import os
import sys

from cpugate._lock import LOCK
from cpugate.loading.protection.guard import Guard
from cpugate.loading.protection.opened import NO_LOAD
from cpugate.targets.host import host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from importlib.machinery import ModuleSpec
    from typing import Any, Self

    Opener = Callable[..., Any]

_DECODERS = {"x86_64": "iced_x86", "aarch64": "capstone"}
_NO_AUDIT = (
    "cpugate.protect() judges only files that have a stamp, and most wheels have none. "
    "The rest take the extra cpugate[audit]: pip install iced-x86 'capstone<6'"
)

# Changed under LOCK. A load only reads them: it may hold import locks that LOCK's owner needs.
_guards: dict[Protection, Guard] = {}
_current: Guard | None = None
_replaced: dict[tuple[object, str], tuple[Opener, Opener]] = {}  # the original, and ours


class Protection:
    """One call of `protect`. As a context manager, it is undone at the end of the block."""

    def undo(self) -> None:
        """End this protection. Loads are judged for as long as any other is in force."""
        global _current
        with LOCK:
            _guards.pop(self, None)
            _current = next(reversed(_guards.values()), None)
            for (owner, name), (original, ours) in [] if _guards else list(_replaced.items()):
                # If other code has wrapped ours since, ours stays, and passes each call on.
                if getattr(owner, name) is ours:
                    setattr(owner, name, original)
                    del _replaced[owner, name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def protect() -> Protection:
    """From now on, raise IncompatibleError in place of a load that would kill the process.

    It covers extension modules and ctypes libraries, with their dependencies, in every thread.
    A file that may die only in a later call loads, with a RuntimeWarning.

    Returns:
        A handle with `undo()`, which is also a context manager.

    Raises:
        ConfigError: CPUGATE_MAX or CPUGATE_DISABLE is wrong.
    """
    global _current
    target, handle = host(), Protection()
    decoder = _DECODERS.get(target.arch)
    has_audit = decoder is not None and _is_installed(decoder)
    if decoder and not has_audit:
        import warnings

        warnings.warn(_NO_AUDIT, RuntimeWarning, stacklevel=2)
    guard, openers = Guard(target, has_audit), list(_openers())
    with LOCK:
        _current = _guards[handle] = guard
        for owner, name, wrap in openers:
            present = getattr(owner, name)
            # Other code's hook may not call ours. If it does, judging twice is harmless.
            if present is not _replaced.get((owner, name), (None, None))[1]:
                _replaced[owner, name] = present, wrap(present)
                setattr(owner, name, _replaced[owner, name][1])
    return handle


def _openers() -> Iterator[tuple[object, str, Callable[[Opener], Opener]]]:
    yield _imp, "create_dynamic", _module_opener
    try:
        import _ctypes
        import ctypes
    except ImportError:  # a Python built without libffi
        return
    # ctypes keeps its own name for the function, which differs by system and version.
    for owner, names in ((ctypes, "_dlopen _LoadLibrary"), (_ctypes, "dlopen LoadLibrary")):
        yield from ((owner, n, _library_opener) for n in names.split() if hasattr(owner, n))


def _module_opener(original: Opener) -> Opener:
    def create_dynamic(spec: ModuleSpec, /, *rest: object) -> Any:
        guard, name, path = _current, getattr(spec, "name", None), getattr(spec, "origin", None)
        # Python's own modules were built with the interpreter, which runs. And judging imports
        # them, so it would meet `struct` half made while `struct` imports `_struct`.
        is_named = isinstance(name, str) and name not in sys.stdlib_module_names
        if guard and is_named and isinstance(path, str):
            guard.check(path, spec.name)
        return original(spec, *rest)

    return create_dynamic


def _library_opener(original: Opener) -> Opener:
    def dlopen(*arguments: Any) -> Any:
        name, mode = (*arguments, None, None)[:2]
        guard, only_asks = _current, isinstance(mode, int) and mode & NO_LOAD
        if guard and name and isinstance(name, str | bytes | os.PathLike) and not only_asks:
            guard.check(os.fsdecode(name))
        return original(*arguments)

    return dlopen


def _is_installed(module: str) -> bool:
    """Without importing it, nor `importlib.util`: a warm start needs neither."""
    if module in sys.modules:
        return sys.modules[module] is not None
    finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
    return any(finder.find_spec(module, None) for finder in finders)
