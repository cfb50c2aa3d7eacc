"""Stand between Python and the calls with which it opens native code."""

from __future__ import annotations

import _imp
import os
import sys

from cpugate._lock import LOCK
from cpugate.cache.engine import origin_of
from cpugate.protection.guard import Guard
from cpugate.protection.opened import NO_LOAD
from cpugate.targets.host import host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from importlib.machinery import ModuleSpec
    from typing import Any, Self

    Opener = Callable[..., Any]

_CFFI = "_cffi_backend"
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
            if _guards:
                return
            for (owner, name), (original, ours) in list(_replaced.items()):
                # If other code has wrapped ours since, ours stays, and passes each call on.
                if getattr(owner, name) is ours:
                    _set(owner, name, original)
                    del _replaced[owner, name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def protect() -> Protection:
    """From now on, raise IncompatibleError in place of a load that would kill the process.

    It covers extension modules and the libraries of ctypes and cffi, with their dependencies, in
    every thread. A file that may die only in a later call loads, with a RuntimeWarning.

    Returns:
        A handle with `undo()`, which is also a context manager.

    Raises:
        ConfigError: CPUGATE_MAX or CPUGATE_DISABLE is wrong.
    """
    global _current
    target = host()
    decoder = _DECODERS.get(target.arch)
    has_audit = decoder is not None and origin_of(decoder) is not None
    if decoder and not has_audit:
        import warnings

        warnings.warn(_NO_AUDIT, RuntimeWarning, stacklevel=2)
    handle = Protection()
    guard = Guard(target, has_audit)
    openers = list(_openers())
    with LOCK:
        _guards[handle] = guard
        _current = guard
        for owner, name, wrap in openers:
            _hook(owner, name, wrap)
    return handle


def _hook(owner: object, name: str, wrap: Callable[[Opener], Opener]) -> None:
    present = getattr(owner, name)
    _, ours = _replaced.get((owner, name), (None, None))
    # Other code's hook may not call ours. If it does, judging twice is harmless.
    if present is not ours:
        ours = wrap(present)
        _replaced[owner, name] = (present, ours)
        _set(owner, name, ours)


def _set(owner: object, name: str, opener: Opener) -> None:
    if not isinstance(owner, type):
        setattr(owner, name, opener)
        return
    import ctypes
    import gc

    # A class in C refuses setattr. So this does what that would, in the dict behind its proxy.
    (attributes,) = gc.get_referents(vars(owner))
    attributes[name] = opener
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def _openers() -> Iterator[tuple[object, str, Callable[[Opener], Opener]]]:
    yield _imp, "create_dynamic", _module_opener
    yield from _ctypes_openers()
    if _CFFI in sys.modules:
        yield from _cffi_openers(sys.modules[_CFFI])


def _ctypes_openers() -> Iterator[tuple[object, str, Callable[[Opener], Opener]]]:
    try:
        import _ctypes
        import ctypes
    except ImportError:  # a Python built without libffi
        return
    # ctypes keeps its own name for the function, which differs by system and version.
    for owner, name in (
        (ctypes, "_dlopen"),
        (ctypes, "_LoadLibrary"),
        (_ctypes, "dlopen"),
        (_ctypes, "LoadLibrary"),
    ):
        if hasattr(owner, name):
            yield owner, name, _library_opener


def _cffi_openers(backend: Any) -> Iterator[tuple[object, str, Callable[[Opener], Opener]]]:
    if hasattr(backend, "load_library"):
        yield backend, "load_library", _library_opener
    # The class of the `ffi` in a module that cffi wrote. To change it takes ctypes' C API.
    has_c_api = hasattr(getattr(sys.modules.get("ctypes"), "pythonapi", None), "PyType_Modified")
    if has_c_api and hasattr(getattr(backend, "FFI", None), "dlopen"):
        yield backend.FFI, "dlopen", _method_opener


def _method_opener(original: Any) -> Opener:
    def dlopen(ffi: object, *arguments: Any) -> Any:
        return _library_opener(original.__get__(ffi))(*arguments)

    return dlopen


def _module_opener(original: Opener) -> Opener:
    def create_dynamic(spec: ModuleSpec, /, *rest: object) -> Any:
        guard = _current
        name = getattr(spec, "name", None)
        path = getattr(spec, "origin", None)
        # Python's own modules were built with the interpreter, which runs. And judging imports
        # them, so it would meet `struct` half made while `struct` imports `_struct`.
        is_third_party = isinstance(name, str) and name not in sys.stdlib_module_names
        if guard and is_third_party and isinstance(path, str):
            guard.check(path, spec.name)
        module = original(spec, *rest)
        if guard and name == _CFFI:
            # Without LOCK, as in any load. A hook that outlasts `undo` passes each call on.
            for owner, attribute, wrap in _cffi_openers(module):
                _hook(owner, attribute, wrap)
        return module

    return create_dynamic


def _library_opener(original: Opener) -> Opener:
    def dlopen(*arguments: Any) -> Any:
        guard = _current
        name = arguments[0] if arguments else None
        mode = arguments[1] if len(arguments) > 1 else None
        only_asks = isinstance(mode, int) and mode & NO_LOAD
        if guard and name and isinstance(name, str | bytes | os.PathLike) and not only_asks:
            guard.check(os.fsdecode(name))
        return original(*arguments)

    return dlopen
