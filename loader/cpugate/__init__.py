"""Ship several CPU builds of a native library, and load only the best one that runs."""

from cpugate._lock import LOCK as _LOCK

__version__ = "0.1.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate import ops, types
    from cpugate.build.flags import get_include
    from cpugate.cpu.host import host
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
    from cpugate.gate.survey import scan
    from cpugate.runtime.libraries import find_library, load_library
    from cpugate.runtime.modules import import_module
    from cpugate.runtime.sources import add_plugin_folder
    from cpugate.stamp.search import platform_strings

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
    "scan",
    "types",
]

# Each name is imported at its first use, so that a program pays only for what it needs.
_HOMES = {
    "Observer": "dispatch.observers",
    "Op": "dispatch.declared",
    "Profiler": "dispatch.profiler",
    "add_plugin_folder": "runtime.sources",
    "declare": "dispatch.declared",
    "find_library": "runtime.libraries",
    "get_include": "build.flags",
    "host": "cpu.host",
    "import_module": "runtime.modules",
    "limit": "dispatch.routing",
    "load_library": "runtime.libraries",
    "op_factory": "dispatch.factory",
    "platform_strings": "stamp.search",
    "scan": "gate.survey",
}

if not TYPE_CHECKING:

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
