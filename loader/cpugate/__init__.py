"""Ship several CPU builds of a native library, and load only the best one that runs."""

import sys as _sys

from cpugate._lock import LOCK as _LOCK

__version__ = "0.2.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate import ops, types
    from cpugate.build.flags import get_include
    from cpugate.discovery.sources import add_plugin_folder
    from cpugate.dispatch.declared import Op, declare
    from cpugate.dispatch.factory import op_factory
    from cpugate.dispatch.observers import Observer
    from cpugate.dispatch.profiler import Profiler
    from cpugate.dispatch.routing import limit
    from cpugate.errors import (
        ArgumentError,
        BuildError,
        ConfigError,
        Error,
        FileError,
        IncompatibleError,
        KernelError,
        SchemaError,
        UnknownOperatorError,
    )
    from cpugate.loading.libraries import find_library, load_library
    from cpugate.loading.modules import import_module
    from cpugate.loading.protection.hooks import protect
    from cpugate.scanning.scan import scan
    from cpugate.stamp.search import platform_strings
    from cpugate.targets.host import host

__all__ = [
    "ArgumentError",
    "BuildError",
    "ConfigError",
    "Error",
    "FileError",
    "IncompatibleError",
    "KernelError",
    "Observer",
    "Op",
    "Profiler",
    "SchemaError",
    "UnknownOperatorError",
    "add_plugin_folder",
    "declare",
    "find_library",
    "get_include",
    "host",
    "import_module",
    "limit",
    "load_library",
    "op_factory",
    "ops",
    "platform_strings",
    "protect",
    "scan",
    "types",
]

# Each name is imported at its first use, so that a program pays only for what it needs.
_HOMES = {
    "Observer": "dispatch.observers",
    "Op": "dispatch.declared",
    "Profiler": "dispatch.profiler",
    "add_plugin_folder": "discovery.sources",
    "declare": "dispatch.declared",
    "find_library": "loading.libraries",
    "get_include": "build.flags",
    "host": "targets.host",
    "import_module": "loading.modules",
    "limit": "dispatch.routing",
    "load_library": "loading.libraries",
    "op_factory": "dispatch.factory",
    "platform_strings": "stamp.search",
    "protect": "loading.protection.hooks",
    "scan": "scanning.scan",
}

# A pickle names the module that defined each class or function when it was written.
_MOVED = {
    "cpugate.gate.closure": "cpugate.dependencies.closure",
    "cpugate.gate.report": "cpugate.scanning.report",
    "cpugate.gate.survey": "cpugate.scanning.scan",
    "cpugate.runtime": "",  # only a parent for those below
    "cpugate.runtime.libraries": "cpugate.loading.libraries",
    "cpugate.runtime.modules": "cpugate.loading.modules",
    "cpugate.runtime.namespace": "cpugate.discovery.operators",
    "cpugate.runtime.sources": "cpugate.discovery.sources",
}

if not TYPE_CHECKING:

    class _MovedModules:
        """An import finder and loader that answers for the old names in `_MOVED`."""

        def find_spec(self, name, path=None, target=None):
            return type(__spec__)(name, self, is_package=True) if name in _MOVED else None

        def create_module(self, spec):
            return None

        def exec_module(self, module):
            if home := _MOVED[module.__name__]:
                __import__(home)
                _sys.modules[module.__name__] = _sys.modules[home]

    _sys.meta_path.append(_MovedModules())

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'cpugate' has no attribute {name!r}")
        # Under the lock, or a fork could leave the child with half an import.
        with _LOCK:
            if name in ("ops", "types"):
                __import__(f"cpugate.{name}")
            else:
                home = __import__(f"cpugate.{_HOMES.get(name, 'errors')}", fromlist=[name])
                globals()[name] = getattr(home, name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
