"""Whether `resolving` can be imported."""

from __future__ import annotations

from importlib.util import find_spec

from cpugate.errors import ConfigError

_MODULES = ("httpx2", "pip", "pip_requirements_parser", "unearth", "uv")


def require_index_extra(option: str) -> None:
    if missing := [module for module in _MODULES if not find_spec(module)]:
        raise ConfigError(f"{option} needs the extra `index`: {', '.join(missing)} missing")
