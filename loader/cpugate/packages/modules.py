"""The names by which a package's code is imported."""

from __future__ import annotations

from collections.abc import Container, Sequence
from pathlib import Path

from cpugate.formats.names import is_named_like_a_library
from cpugate.inputs.tree import DISK
from cpugate.packages.environment import files_of
from cpugate.packages.installed import read_text
from cpugate.packages.package import Package

# These come with many a package, and are no part of what its users import.
_NO_PART_OF_IT = frozenset(["test", "tests", "testing", "docs", "examples", "setup", "conftest"])


def modules_of(package: Package, sites: Sequence[Path]) -> list[str]:
    """Its topmost modules, the packages that hold its extensions, and the extensions that none of
    its own code names. It imports the others itself, and perhaps only on some CPUs."""
    sources: dict[tuple[str, ...], Path] = {}
    extensions: set[tuple[str, ...]] = set()
    roots = list(sites)
    if package.project:
        roots += [package.project / "src", package.project]
    for path in {*package.files(), *map(Path, files_of(package))}:
        parts = _module_parts(path, roots)
        if parts and path.suffix == ".py":
            sources[parts] = path
        elif parts and _is_extension(path):
            extensions.add(parts)
    # The folders of a namespace package have no __init__.py, so its topmost modules lie deeper.
    modules = {parts for parts in sources if not _has_parent_among(parts, sources)}
    modules |= {parts[:-1] for parts in extensions if len(parts) > 1}
    if extensions:
        text = "".join(map(read_text, sources.values()))
        modules |= {parts for parts in extensions if parts[-1] not in text}
    return sorted(map(".".join, modules))


def _module_parts(path: Path, roots: Sequence[Path]) -> tuple[str, ...]:
    """Empty if no import leads to the file."""
    root = next((root for root in roots if path.is_relative_to(root)), None)
    if root is None:
        return ()
    *folders, name = path.relative_to(root).parts
    stem = name.partition(".")[0]
    parts = tuple(folders) if stem == "__init__" else (*folders, stem)
    is_importable = all(part.isidentifier() and not part.startswith("__") for part in parts)
    return parts if is_importable and _NO_PART_OF_IT.isdisjoint(parts) else ()


def _is_extension(path: Path) -> bool:
    """Not `libz.so`, nor `_core.avx2.abi3.so`, which a chooser or the package itself opens."""
    stem, *tags, suffix = path.name.split(".") if "." in path.name else ("", "")
    if not is_named_like_a_library(path.name) or suffix not in ("so", "pyd"):
        return False
    if not tags:
        return f"PyInit_{stem}".encode() in DISK.read(str(path))
    return len(tags) == 1 and tags[0].startswith(("cpython-", "cp3", "abi3", "pypy"))


def _has_parent_among(parts: tuple[str, ...], modules: Container[tuple[str, ...]]) -> bool:
    return any(parts[:length] in modules for length in range(1, len(parts)))
