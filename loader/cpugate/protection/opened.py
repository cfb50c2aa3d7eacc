"""Ask the system's loader what this process has open already."""

from __future__ import annotations

import os
import sys

try:
    import _ctypes
except ImportError:
    _DLOPEN = None
else:
    _DLOPEN = getattr(_ctypes, "dlopen", None)  # taken before `protect` replaces it

NO_LOAD: int = getattr(os, "RTLD_NOLOAD", 0)


def is_open(name: str) -> bool:
    """Whether the loader would answer this path or library name with a file that it has open."""
    if sys.platform == "win32":
        import ctypes

        return bool(ctypes.windll.kernel32.GetModuleHandleW(name))
    # $ORIGIN and @rpath would be read as ctypes' own.
    if _DLOPEN is None or not NO_LOAD or "$" in name or name.startswith("@"):
        return False
    try:
        _ctypes.dlclose(_DLOPEN(name, NO_LOAD | os.RTLD_LAZY))
    except OSError:
        return False
    return True
