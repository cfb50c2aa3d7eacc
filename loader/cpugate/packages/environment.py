"""The packages of a Python environment: which a name means, what they need, and their files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from cpugate.errors import ConfigError, unknown_name
from cpugate.packages.installed import conda_packages, module_files, python_packages
from cpugate.packages.interpreters import Location, python_path
from cpugate.packages.package import CONDA, Package
from cpugate.packages.search_path import libraries_in, with_added_folders

_NEVER_BINARY = (".py", ".pyc", ".pyi", ".h")


@dataclass(frozen=True)
class Environment:
    search_path: tuple[Path, ...]  # as `sys.path`, without the standard library
    packages: tuple[Package, ...]

    def selected(self, names: Sequence[str]) -> list[Package]:
        """Those that the names mean, with all that they need. Without names, all."""
        if not names:
            return list(self.packages)
        return self.with_dependencies(package for name in names for package in self.named(name))

    def matching(self, patterns: Sequence[str]) -> list[Package]:
        """By their own names, which may be globs, or by their modules'. There may be none."""
        found = []
        for pattern in patterns:
            glob = canonicalize_name(pattern)
            named = [package for package in self.packages if fnmatchcase(package.key, glob)]
            found += named or self._with_module(pattern) or self._unlisted(pattern, before=[])
        return list(dict.fromkeys(found))

    def dependents(self, names: set[str], among: Iterable[Package]) -> list[str]:
        """The names of the other packages that need one of `names`, directly or not."""
        found = []
        for package in among:
            needed = {other.name for other in self.with_dependencies([package])}
            if package.name not in names and needed & names:
                found.append(package.name)
        return found

    def named(self, text: str) -> list[Package]:
        """By a package's own name, with any extras as in `thing[fast]`, or else a module's."""
        name, _, extras = text.removesuffix("]").partition("[")
        found = self._with_name(name) or self._with_module(name)
        found += self._unlisted(name, before=found)
        if not found:
            known = [package.name for package in self.packages]
            raise ConfigError(
                f"no package or module is installed: {unknown_name('name', name, known)}"
            )
        wanted_extras = {canonicalize_name(extra.strip()) for extra in extras.split(",")}
        required = []
        for package in found:
            for dependency in package.dependencies:
                if canonicalize_name(dependency.extra) in wanted_extras:
                    required += self._with_name(dependency.name)
        return found + required

    def with_dependencies(self, packages: Iterable[Package]) -> list[Package]:
        """Those that are installed. A package's code is often in one that it requires."""
        pending = list(dict.fromkeys(packages))
        found = {package.key: package for package in pending}
        for package in pending:
            for name, extra in package.dependencies:
                key = canonicalize_name(name)
                # Of its extras, `thing-binary` is part of `thing`, and most others are not.
                is_needed = not extra or key.startswith(f"{package.key}-")
                if is_needed and key in self._by_key and key not in found:
                    found[key] = self._by_key[key]
                    pending.append(found[key])
        return pending

    @cached_property
    def _by_key(self) -> dict[str, Package]:
        return {package.key: package for package in self.packages}

    def _with_name(self, name: str) -> list[Package]:
        package = self._by_key.get(canonicalize_name(name))
        return [package] if package else []

    def _with_module(self, module: str) -> list[Package]:
        return [package for package in self.packages if _has_module(package, module)]

    def _unlisted(self, module: str, before: Sequence[Package]) -> list[Package]:
        """A module that no installer recorded stands as a package of its own.

        It counts only if Python would find it ahead of the packages in `before`.
        """
        found = []
        for folder in self.search_path:
            if any(folder.is_relative_to(package.root) for package in before):
                break
            if any(folder in (package.root.parent, *package.outer_folders) for package in before):
                break
            if files := module_files(folder, module):
                found.append(Package(module, "", root=folder, listed=tuple(files)))
        return found


def read_environment(location: Location) -> Environment:
    conda = list(conda_packages(location.prefix))
    packages = []
    search_path = tuple(dict.fromkeys([*python_path(), *with_added_folders(location.sites)]))
    for site in search_path:
        for package in python_packages(site):
            # conda's own record has the name to ask conda for, and all of the files.
            if package.installer != CONDA or not conda:
                packages.append(package)
    # Of two with one name, the one in the earlier folder is imported.
    by_key = {package.key: package for package in reversed(packages + conda)}
    return Environment(search_path, tuple(by_key[key] for key in sorted(by_key)))


def files_of(package: Package) -> Iterator[str]:
    """Those that may be binaries. Of its project or an added folder, only the libraries."""
    for path in package.files():
        if path.suffix not in _NEVER_BINARY:
            yield str(path)
    for folder in package.outer_folders:
        for library, _file in libraries_in(folder):
            yield library


def files_on_python_path() -> list[str]:
    return [path for folder in python_path() for path, _file in libraries_in(folder)]


def _has_module(package: Package, module: str) -> bool:
    for folder in package.outer_folders:
        if module_files(folder, module) or (folder / "src" / module).is_dir():
            return True
    # A package's folder, or a module's file. conda lists them from the top of its environment.
    path = re.escape(module.replace(".", "/"))
    pattern = re.compile(rf"(.*/site-packages/)?{path}(/.*|\.(.*\.)?(py|so|pyd))")
    return any(map(pattern.fullmatch, package.listed))
