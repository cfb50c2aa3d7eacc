"""The releases that a lock gives a platform. Every kind of lock is first made a pylock.toml."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any, cast

from packaging import pylock
from packaging.markers import Environment
from unearth import Link

from cpugate.errors import ConfigError
from cpugate.packages.resolving.index import url_of
from cpugate.packages.resolving.platforms import Platform
from cpugate.packages.resolving.releases import (
    FROM_SOURCE,
    NOT_A_WHEEL,
    Distribution,
    Release,
    release_at,
)

# In place of the URL of a file that a lock only names, and that has to be looked up on an index.
ON_AN_INDEX = "index:"


class UnsupportedError(Exception):
    """The lock is not for this platform or this Python."""


@dataclass(frozen=True)
class Lock:
    content: pylock.Pylock
    folder: str  # what its paths are relative to

    def releases(self, platform: Platform) -> list[Release]:
        """Raises UnsupportedError."""
        try:
            self._select([], platform)
        except pylock.PylockSelectError as error:
            raise UnsupportedError(str(error)) from None
        releases = []
        # One at a time, so that a package that can't be installed hides no other.
        for package in self.content.packages:
            try:
                sources = self._select([package], platform)
                releases += [self._release(package, source, platform) for source in sources]
            except pylock.PylockSelectError:
                problem = "the lock has no file of it for this platform and Python"
                releases.append(Release(package.name, _version(package), problem=problem))
        return releases

    def _select(self, packages: list[pylock.Package], platform: Platform) -> list[object]:
        # Poetry's markers ask for `extra`.
        markers = cast(Environment, {**platform.markers, "extra": ""})
        part = replace(self.content, packages=packages)
        try:
            selected = list(part.select(environment=markers, tags=list(platform.ranks)))
        except (ValueError, LookupError) as error:
            subject = packages[0].name if packages else "the lock's environments"
            raise ConfigError(f"the marker of {subject} makes no sense: {error}") from None
        return [source for _package, source in selected]

    def _release(self, package: pylock.Package, source: object, platform: Platform) -> Release:
        if not isinstance(source, pylock.PackageWheel | pylock.PackageArchive):
            problem = FROM_SOURCE if isinstance(source, pylock.PackageSdist) else NOT_A_WHEEL
            return Release(package.name, _version(package), problem=problem)
        url = url_of(os.path.join(self.folder, source.path)) if source.path else str(source.url)
        is_wheel = isinstance(source, pylock.PackageWheel)
        file = Distribution(
            file_name=source.filename if is_wheel else Link(url).filename,  # type: ignore[union-attr]
            url=url,
            hashes=tuple(f"{name}:{digest}" for name, digest in source.hashes.items() if digest),
        )
        if url == ON_AN_INDEX:
            file = replace(file, url="", index=package.index or "")
        return release_at(file, package.name, platform)


def lock_in(document: dict[str, Any], path: str) -> Lock:
    """`document` has the shape of a pylock.toml, and stands for the file at `path`."""
    try:
        content = pylock.Pylock.from_dict(_completed(document))
    except (pylock.PylockValidationError, TypeError, AttributeError) as error:
        raise ConfigError(f"{path}: not a valid {os.path.basename(path)}: {error}") from None
    return Lock(content, os.path.dirname(os.path.abspath(path)))


def _completed(document: dict[str, Any]) -> dict[str, Any]:
    """With what PEP 751 demands and we can do without. uv has no hash of a file in a folder."""
    document.setdefault("created-by", "")
    for package in document.setdefault("packages", []):
        files = [*package.get("wheels", ()), package.get("sdist"), package.get("archive")]
        for file in filter(None, files):
            file["hashes"] = file.get("hashes") or {"sha256": ""}
    return document


def _version(package: pylock.Package) -> str:
    return str(package.version or "")
