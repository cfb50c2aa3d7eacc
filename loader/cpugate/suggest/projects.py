"""A project that uv or Poetry manages. A pin goes into it, or the next sync would undo the pin."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

from packaging.specifiers import SpecifierSet

from cpugate.packages.resolving.reading import toml_document
from cpugate.suggest.bounds import Bound, requirements_in

UV_LOCK = "uv.lock"
_LOCKS = (UV_LOCK, "poetry.lock")
_PROJECT_FILE = "pyproject.toml"


def lock_of_file(path: str) -> str:
    """The project's lock, if `path` is that or its pyproject.toml; else empty."""
    folder, name = os.path.split(path)
    if name in _LOCKS:
        return path
    if name != _PROJECT_FILE:
        return ""
    locks = [os.path.join(folder, lock) for lock in _LOCKS]
    return next(filter(os.path.isfile, locks), "")


def lock_of_environment(prefix: Path, keys: Collection[str]) -> str:
    """The uv.lock that the environment is synced to, if it has all these packages; else empty."""
    lock = prefix.parent / UV_LOCK
    if prefix.name != ".venv" or not lock.is_file():
        return ""
    locked = {package.get("name") for package in toml_document(str(lock)).get("package", [])}
    if not locked.issuperset(keys):
        return ""
    if lock.is_relative_to(Path.cwd()):
        return str(lock.relative_to(Path.cwd()))
    return str(lock)


def bounds_of(lock: str) -> list[Bound]:
    """What the project's own file asks, less what `uv add` and `poetry add` write by themselves."""
    path = os.path.join(os.path.dirname(lock), _PROJECT_FILE)
    if not os.path.isfile(path):
        return []
    document = toml_document(path)
    bounds = []
    for line in requirements_in(document.get("project", {}).get("dependencies", [])):
        # The lower bound is mostly just the release of the day when the package was added.
        chosen = [clause for clause in line.specifier if clause.operator in ("<", "<=", "!=")]
        line.specifier = SpecifierSet(",".join(map(str, chosen)))
        bounds.append(Bound(path, line))
    constraints = document.get("tool", {}).get("uv", {}).get("constraint-dependencies", [])
    return bounds + [Bound(path, line) for line in requirements_in(constraints)]
