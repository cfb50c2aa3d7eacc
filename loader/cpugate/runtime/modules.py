"""The best build of an extension module, imported under its normal name."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec

from cpugate._lock import LOCK
from cpugate.errors import IncompatibleError
from cpugate.formats.names import is_named_like_a_module, split_suffix
from cpugate.runtime.builds import Builds, members

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import ModuleType


def import_module(name: str, *, allow_unstamped: bool = False) -> ModuleType:
    """Import the best build of the extension module `name` that this CPU can run."""
    with LOCK:
        _Finder.allows_unstamped[name] = allow_unstamped
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        # A `_core.py` that calls us with its own name gives way to the extension.
        shim = sys.modules.get(name)
        if isinstance(getattr(shim, "__loader__", None), ExtensionFileLoader):
            shim = None
        elif shim:
            del sys.modules[name]
    # The import system has the locks for this, and running a module needs none of ours.
    try:
        module = importlib.import_module(name)
    except BaseException:
        # The caller may fall back on a plain import.
        _Finder.allows_unstamped.pop(name, None)
        if shim:
            sys.modules[name] = shim
        raise
    if shim:  # another thread may have been handed it already
        vars(shim)["__getattr__"] = module.__getattribute__
    return module


def module_paths(name: str, folders: Iterable[str]) -> list[str]:
    """The module's builds for this Python, in the first of `folders` that has any."""
    for folder in folders:
        found = members(name.rpartition(".")[2], folder) if os.path.isdir(folder or ".") else []
        paths = [
            path
            for path in found
            if split_suffix(path)[1] in EXTENSION_SUFFIXES or not is_named_like_a_module(path)
        ]
        if paths:
            return paths
    return []


class _Finder:
    allows_unstamped: dict[str, bool] = {}

    @classmethod
    def find_spec(
        cls, name: str, path: Iterable[str] | None, target: object = None
    ) -> ModuleSpec | None:
        allow_unstamped = cls.allows_unstamped.get(name)
        if allow_unstamped is None:
            return None
        folders = list(sys.path if path is None else path)
        paths = module_paths(name, folders)
        if not paths:
            raise IncompatibleError(
                f"no build of {name!r} for this Python (*{EXTENSION_SUFFIXES[0]}) "
                f"in {', '.join(folders)}",
                name=name,
            )
        builds = Builds(name, paths, allow_unstamped)
        best = builds.open_best(lambda path: path)
        spec = ModuleSpec(name, _Loader(name, best, builds), origin=best)
        spec.has_location = True
        return spec


class _Loader(ExtensionFileLoader):
    def __init__(self, name: str, path: str, builds: Builds) -> None:
        super().__init__(name, path)
        self._builds = builds

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._builds.open_best(lambda path: self._create(spec, path))

    def _create(self, spec: ModuleSpec, path: str) -> ModuleType:
        self.path = spec.origin = path
        # `_core_avx2.so` may have been compiled under that name, with its own PyInit.
        package = spec.name[: spec.name.rfind(".") + 1]
        own = ModuleSpec(package + os.path.basename(path).partition(".")[0], self, origin=path)
        failures = []
        for attempt in (spec,) if own.name == spec.name else (spec, own):
            try:
                return super().create_module(attempt)
            except ImportError as error:
                if error.path != path:
                    raise  # the module's own code failed, as every build's would
                failures.append(str(error))
        raise OSError(failures[0])
