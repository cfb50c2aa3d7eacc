"""The code that an audit, and a judgement that rests on one, depend on."""

from __future__ import annotations

import sys

from cpugate.cache.store import package_folders

_PACKAGES = "audit cache cpu dependencies formats gate inputs protection stamp targets"
_PARSERS = ("capstone", "iced_x86", "macholib", "pefile")


def origin_of(module: str) -> str | None:
    """A top-level module's file, or None if it is not installed.

    It imports neither the module nor `importlib.util`, since a warm start needs neither.
    """
    if module in sys.modules:
        return getattr(sys.modules[module], "__file__", None)
    for finder in sys.meta_path:
        spec = finder.find_spec(module, None) if hasattr(finder, "find_spec") else None
        if spec:
            return spec.origin
    return None


def audit_code() -> list[str]:
    parser_files = filter(None, map(origin_of, _PARSERS))
    return [*package_folders(*_PACKAGES.split()), *parser_files]
