"""From a file that lists packages, to the releases and the wheels that each target would get."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cpugate.cpu.target import Target
from cpugate.errors import ConfigError
from cpugate.packages.package import Package
from cpugate.packages.resolving.index import Index, metadata_in, side_by_side
from cpugate.packages.resolving.locks import Lock, UnsupportedError
from cpugate.packages.resolving.platforms import Platform, platform_of
from cpugate.packages.resolving.reading import read_packages
from cpugate.packages.resolving.releases import Release
from cpugate.packages.resolving.resolution import Resolution
from cpugate.packages.resolving.settings import pip_settings
from cpugate.packages.resolving.uv import ConflictError
from cpugate.packages.resolving.wanted import Wanted


class Installed(NamedTuple):
    """A release without a name stands for the whole file, where that can't be installed."""

    release: Release
    target_names: frozenset[str]
    wheel_path: Path | None

    @property
    def package(self) -> Package:
        package = Package(self.release.name, self.release.version)
        with suppress(ConfigError):  # the scan reports a damaged wheel
            if about := self.wheel_path and metadata_in(self.wheel_path, package.title):
                return replace(package, requires=about.requires, recommended=about.recommended)
        return package


def installation(
    path: str,
    targets: Sequence[Target],
    python: tuple[int, ...],
    keeps: Callable[[Release], bool],
    scratch: str,
    is_free_threaded: bool = False,
) -> list[Installed]:
    """The releases that `keeps` accepts, and those of the others that hide their needs."""
    settings = pip_settings()
    packages = read_packages(path, settings, scratch)
    by_platform: dict[Platform, list[str]] = {}
    for target in targets:
        platform = platform_of(target, python, is_free_threaded)
        by_platform.setdefault(platform, []).append(target.name)
    with closing(Index(settings, scratch)) as index:
        recipients: dict[Release, set[str]] = {}
        for platform, target_names in by_platform.items():
            for release in _releases(packages, platform, index, keeps, scratch):
                if keeps(release) or release.hides_needs:
                    recipients.setdefault(release, set()).update(target_names)

        def installed(release: Release) -> Installed:
            wheel_path = index.fetch(release.wheel) if release.wheel else None
            return Installed(release, frozenset(recipients[release]), wheel_path)

        return side_by_side(installed, sorted(recipients, key=lambda release: release.name))


def _releases(
    packages: Lock | Wanted,
    platform: Platform,
    index: Index,
    keeps: Callable[[Release], bool],
    scratch: str,
) -> list[Release]:
    try:
        if isinstance(packages, Lock):
            return packages.releases(platform)
        if not platform.has_python(packages.requires_python):
            raise UnsupportedError(f"it is for Python {packages.requires_python}")
        return Resolution(packages, platform, index, keeps, scratch).releases()
    except (UnsupportedError, ConflictError) as error:
        return [Release("", "", problem=f"it can't be installed there: {error}")]
