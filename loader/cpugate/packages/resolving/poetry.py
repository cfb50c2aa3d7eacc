"""A poetry.lock in the shape of a pylock.toml: what `poetry install` takes. Pure."""

from __future__ import annotations

import re
from typing import Any

from packaging.utils import canonicalize_name

from cpugate.packages.resolving.locks import ON_AN_INDEX
from cpugate.packages.resolving.releases import is_wheel, version_in

_Table = dict[str, Any]
_CLAUSE = re.compile(r"([<>=!~^]*)\s*(\d[\w.*]*)")


def as_pylock(document: _Table) -> _Table:
    """Raises LookupError, TypeError or AttributeError if it is no poetry.lock."""
    # Before Poetry 1.3, the files stood in a table of their own.
    files_by_name = document["metadata"].get("files", {})
    packages = []
    for package in document.get("package", ()):
        # Before Poetry 2, a lock had no markers, and only `optional` told what an extra brings.
        if package.get("optional") and "groups" not in package:
            continue
        files = package.get("files") or files_by_name.get(package["name"], [])
        converted = {"name": canonicalize_name(package["name"]), "version": package["version"]}
        if marker := _marker(package):
            converted["marker"] = marker
        packages.append(converted | _source(package, files))
    pythons = document["metadata"].get("python-versions", "*")
    return {"lock-version": "1.0", "packages": packages, **_for_pythons(pythons)}


def _for_pythons(constraint: str) -> _Table:
    """From Poetry's own syntax, as in "~2.7 || ^3.9"."""
    alternatives = [_bounds(part) for part in re.split(r"\|+", constraint)]
    if not all(alternatives):
        return {}
    if len(alternatives) == 1:
        return {"requires-python": ",".join(map("".join, alternatives[0]))}
    environments = []
    for bounds in alternatives:
        clauses = (f"python_full_version {operator} '{version}'" for operator, version in bounds)
        environments.append(" and ".join(clauses))
    return {"environments": environments}


def _bounds(text: str) -> list[tuple[str, str]]:
    """Each is an operator of PEP 440 and a version."""
    bounds = []
    for operator, version in _CLAUSE.findall(text):
        parts = version.removesuffix(".*").split(".")
        if operator in ("^", "~"):
            fixed = parts[:1] if operator == "^" else parts[:2]
            bounds += [(">=", ".".join(parts)), ("==", ".".join([*fixed, "*"]))]
        elif operator in ("", "=", "=="):
            bounds.append(("==", ".".join([*parts, "*"])))
        else:
            bounds.append((operator, version if operator == "!=" else ".".join(parts)))
    return bounds


def _marker(package: _Table) -> str:
    markers = package.get("markers", "")
    if isinstance(markers, str):
        return markers
    of_groups = [markers.get(group) for group in package["groups"]]
    if not all(of_groups):
        return ""
    return " or ".join(f"({marker})" for marker in of_groups)


def _source(package: _Table, files: list[_Table]) -> _Table:
    source = package.get("source", {})
    kind = source.get("type", "legacy")
    if kind in ("url", "file"):
        key = "url" if kind == "url" else "path"
        hashes = _hashes(files[0]) if files else {}
        return {"archive": {key: source["url"], "hashes": hashes}}
    name = canonicalize_name(package["name"])
    wheels = [
        {"name": file["file"], "url": ON_AN_INDEX, "hashes": _hashes(file)}
        for file in files
        if is_wheel(file["file"]) and version_in(file["file"], name)
    ]
    if kind != "legacy" or not files:
        return {"directory": {"path": source.get("url", ".")}}
    converted: _Table = {"wheels": wheels, "index": source.get("url")}
    if len(wheels) < len(files):
        # It is never fetched, and its true name may be older than what `packaging` takes.
        converted["sdist"] = {"path": f"{name.replace('-', '_')}-{package['version']}.tar.gz"}
    return converted


def _hashes(file: _Table) -> dict[str, str]:
    algorithm, _, digest = file.get("hash", "").partition(":")
    return {algorithm: digest}
