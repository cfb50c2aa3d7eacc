"""The suffixes of binaries' file names."""

from __future__ import annotations

import os

_LOADABLE = ("so", "dll", "pyd", "dylib", "bundle")
_OTHER = ("a", "lib", "o", "obj", "exe")
_PYTHON_TAGS = ("cpython-", "abi3", "cp3", "pypy", "graalpy")


def split_suffix(name: str) -> tuple[str, str]:
    """`_core.avx2.abi3.so.1` gives `_core.avx2` and `.abi3.so.1`."""
    parts = name.split(".")
    start = len(parts) - 1
    while start > 0 and parts[start].isdigit():
        start -= 1
    if start == 0 or parts[start].lower() not in _LOADABLE + _OTHER:
        return name, ""
    if start > 1 and parts[start - 1].startswith(_PYTHON_TAGS):
        start -= 1
    return ".".join(parts[:start]), "." + ".".join(parts[start:])


def is_named_like_a_library(path: str) -> bool:
    parts = split_suffix(os.path.basename(path))[1].lower().split(".")
    return any(part in _LOADABLE for part in parts)


def is_named_like_a_wheel(path: str) -> bool:
    return path.lower().endswith(".whl")


def is_named_like_a_module(path: str) -> bool:
    suffix = split_suffix(os.path.basename(path))[1][1:].lower()
    return suffix.startswith((*_PYTHON_TAGS, "pyd"))
