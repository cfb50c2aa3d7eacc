"""The best build of an extension module, imported under its normal name."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec

from cpugate._lock import LOCK
from cpugate.errors import IncompatibleError
from cpugate.formats.names import is_named_like_a_module, split_suffix
from cpugate.loading.builds import for_dlopen
from cpugate.loading.family import FamilyBuilds, members

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import ModuleType


def import_module(name: str, *, allow_unstamped: bool = False) -> ModuleType:
    """Import the best build of an extension module that this CPU can run.

    Args:
        name: The module's full name, such as "pkg._core". Its builds lie in the package's folder.
        allow_unstamped: If no stamped build runs here, accept one that has no stamp.

    Returns:
        The module, which is also in `sys.modules` under `name`.

    Raises:
        IncompatibleError: There is no build for this Python, or none loads on this CPU.
        ConfigError: CPUGATE_MAX or CPUGATE_DISABLE is wrong.
    """
    with LOCK:
        _Finder.allows_unstamped[name] = allow_unstamped
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        # If `_core.py` calls this with its own name, the extension replaces it in sys.modules.
        shim = sys.modules.get(name)
        if isinstance(getattr(shim, "__loader__", None), ExtensionFileLoader):
            shim = None
        elif shim:
            del sys.modules[name]
    # Outside our lock: the import system has its own, and the module's code may take long.
    try:
        module = importlib.import_module(name)
    except BaseException:
        # The caller may fall back on a plain import.
        _Finder.allows_unstamped.pop(name, None)
        if shim:
            sys.modules[name] = shim
        raise
    if shim:  # another thread may already hold the `_core.py` module
        vars(shim)["__getattr__"] = module.__getattribute__
    return module


def module_builds(name: str, folders: Iterable[str], allow_unstamped: bool = False) -> FamilyBuilds:
    """The module's builds for this Python, from the first of `folders` that has any."""
    stem = name.rpartition(".")[2]
    paths: list[str] = []
    for folder in folders:
        found = members(stem, folder) if os.path.isdir(folder or ".") else []
        paths = [
            path
            for path in found
            if split_suffix(path)[1] in EXTENSION_SUFFIXES or not is_named_like_a_module(path)
        ]
        if paths:
            break
    # For the module `foo`, prefer `foo.so`: `libfoo.so` is usually the library that it wraps.
    has_prefix = stem.startswith("lib")
    exact = [path for path in paths if os.path.basename(path).startswith("lib") == has_prefix]
    return FamilyBuilds(name, exact or paths, allow_unstamped)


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
        builds = module_builds(name, folders, allow_unstamped)
        if not builds.verdicts:
            raise IncompatibleError(
                f"no build of {name!r} for this Python (*{EXTENSION_SUFFIXES[0]}) "
                f"in {', '.join(folders)}",
                name=name,
            )
        best = builds.open_best(lambda path: path)
        spec = ModuleSpec(name, _Loader(name, best, builds), origin=best)
        spec.has_location = True
        return spec


class _Loader(ExtensionFileLoader):
    def __init__(self, name: str, path: str, builds: FamilyBuilds) -> None:
        super().__init__(name, path)
        self._builds = builds

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._builds.open_best(lambda path: self._create(spec, path))

    def _create(self, spec: ModuleSpec, path: str) -> ModuleType:
        path = for_dlopen(path)
        self.path = path
        spec.origin = path
        # `_core_avx2.so` may have been compiled under that name, with its own PyInit.
        package = spec.name[: spec.name.rfind(".") + 1]
        own = ModuleSpec(package + os.path.basename(path).partition(".")[0], self, origin=path)
        attempts = [spec] if own.name == spec.name else [spec, own]
        failures = []
        for attempt in attempts:
            try:
                return super().create_module(attempt)
            except ImportError as error:
                if error.path != path:
                    raise  # the module's own code failed, so another build would fail too
                failures.append(str(error))
        raise OSError(failures[0])
