"""The operators of all plugins, as `cpugate.ops.<namespace>.<operator>(...)`."""

# Any name here would hide the namespace of that name, so each begins with an underscore.
from cpugate.runtime.namespace import Namespace as _Namespace
from cpugate.runtime.operators import require_namespace as _require_namespace


def __getattr__(name: str) -> _Namespace:
    if name.startswith("__"):
        raise AttributeError(f"module 'cpugate.ops' has no attribute {name!r}")
    _require_namespace(name)
    namespace: _Namespace = globals().setdefault(name, _Namespace(name))
    return namespace


def __dir__() -> list[str]:
    from cpugate.runtime.listing import operator_names

    return sorted({name.partition("::")[0] for name in operator_names()})
