"""The packages of a Python environment: which a name means, what they need, and their files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from cpugate.containers.installed import (
    Package,
    conda_packages,
    is_prefix,
    module_files,
    python_packages,
)
from cpugate.errors import ConfigError, unknown_name
from cpugate.formats.names import is_named_like_a_library

_NO_PART_OF_A_PROJECT = re.compile(r"\..*|node_modules|__pycache__|target|(lib|temp)\.\w+-.*")


@dataclass(frozen=True)
class Environment:
    sites: tuple[Path, ...]
    packages: tuple[Package, ...]

    def named(self, text: str) -> list[Package]:
        """By a package's own name, with any extras, or else by that of a module."""
        name, _, extras = text.removesuffix("]").partition("[")
        own = self._by_name.get(_key(name))
        found = [own] if own else [each for each in self.packages if _has_module(each, name)]
        unlisted = ((site, module_files(site, name)) for site in self.sites)
        found = found or [Package(name, "", "", s, tuple(files)) for s, files in unlisted if files]
        if not found:
            known = [each.name for each in self.packages]
            raise ConfigError(
                f"no package or module is installed: {unknown_name('name', name, known)}"
            )
        wanted = {_key(each.strip()) for each in extras.split(",")}
        more = {_key(n) for each in found for n, extra in each.requires if _key(extra) in wanted}
        return found + [each for key, each in self._by_name.items() if key in more]

    def with_dependencies(self, packages: Iterable[Package]) -> list[Package]:
        """Those that are installed. A package's code is often in one that it requires."""
        by_name = self._by_name
        found = {_key(each.name): each for each in packages}
        for package in (pending := list(found.values())):
            for name, extra in ((_key(name), extra) for name, extra in package.requires):
                # Of its extras, `thing-binary` is part of `thing`, and most others are not.
                is_needed = not extra or name.startswith(f"{_key(package.name)}-")
                if is_needed and name in by_name and name not in found:
                    found[name] = by_name[name]
                    pending.append(by_name[name])
        return pending

    @cached_property
    def _by_name(self) -> dict[str, Package]:
        return {_key(each.name): each for each in self.packages}


def read_environment(sites: Sequence[Path], prefix: Path) -> Environment:
    """`prefix` is the environment's own folder, which holds conda's records if it has any."""
    conda = list(conda_packages(prefix))
    # conda's own record has the name to ask conda for, and all of the files.
    pip = [p for s in sites for p in python_packages(s) if p.installer != "conda" or not conda]
    # Of two with one name, the one in the earlier folder is imported.
    by_name = {_key(each.name): each for each in reversed([*pip, *conda])}
    return Environment(tuple(sites), tuple(by_name[name] for name in sorted(by_name)))


def files_of(package: Package) -> Iterator[str]:
    """Those that may be binaries. Of an editable install, also the libraries in its project."""
    for path in package.files():
        if path.suffix not in (".py", ".pyc", ".pyi", ".h"):
            yield str(path)
    for folder, below, names in os.walk(package.project) if package.project else ():
        below[:] = [name for name in sorted(below) if _is_in_project(Path(folder, name))]
        yield from (os.path.join(folder, n) for n in sorted(names) if is_named_like_a_library(n))


def _is_in_project(folder: Path) -> bool:
    return not (is_prefix(folder) or _NO_PART_OF_A_PROJECT.fullmatch(folder.name))


def _has_module(package: Package, name: str) -> bool:
    path = re.escape(name.replace(".", "/"))
    pattern = re.compile(rf"(.*/site-packages/)?{path}(/.*|\.(.*\.)?(py|so|pyd))")
    if package.project and any((package.project / top / name).is_dir() for top in ("", "src")):
        return True
    return any(map(pattern.fullmatch, package.listed))


def _key(name: str) -> str:
    return canonicalize_name(name)
