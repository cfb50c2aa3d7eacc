"""The operators of all plugins, as `cpugate.ops.<namespace>.<operator>(...)`."""

# Globals start with an underscore, or they would hide a plugin namespace of the same name.
from cpugate.discovery.operators import Namespace as _Namespace
from cpugate.discovery.operators import namespace_named as _namespace_named


def __getattr__(name: str) -> _Namespace:
    if name.startswith("__"):
        raise AttributeError(f"module 'cpugate.ops' has no attribute {name!r}")
    namespace: _Namespace = globals().setdefault(name, _namespace_named(name))
    return namespace


def __dir__() -> list[str]:
    from cpugate.discovery.listing import operator_names

    return sorted({name.partition("::")[0] for name in operator_names()})
