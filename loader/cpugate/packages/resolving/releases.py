"""A package's releases, each with the wheel that a platform would get. Pure."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from packaging.utils import BuildTag, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from cpugate.packages.resolving.platforms import Platform
from cpugate.packages.resolving.settings import Settings

FROM_SOURCE = "it would be built from source, since no wheel of it fits this platform and Python"
NOT_A_WHEEL = "it would be built from a folder, a repository or an archive of source"
_SDIST_SUFFIXES = (".tar.gz", ".tgz", ".zip", ".tar.bz2", ".tar.xz", ".tar")


@dataclass(frozen=True)
class Distribution:
    """A wheel or an sdist."""

    file_name: str
    url: str  # empty if it has to be looked up, by its name
    hashes: tuple[str, ...] = ()  # as in "sha256:c0ffee"; one of them must match
    index: str = ""  # where to look it up, if not on the user's own
    requires_python: str = ""
    is_yanked: bool = False
    has_metadata: bool = False  # the index serves its METADATA apart, by PEP 658
    uploaded: datetime | None = None


@dataclass(frozen=True)
class Release:
    name: str
    version: str  # empty if it is not known
    wheel: Distribution | None = None
    problem: str = ""  # why it has no wheel
    is_yanked: bool = False
    source: Distribution | None = None  # the sdist, folder or repository that would be built
    hides_needs: bool = False  # its requirements were looked for, and only a build would tell


def releases_among(
    files: Iterable[Distribution], name: str, platform: Platform, settings: Settings
) -> list[Release]:
    """Those that pip could install, newest first. `name` is normalised."""
    by_version: dict[Version, list[Distribution]] = {}
    for file in files:
        version = version_in(file.file_name, name)
        if version and _is_allowed(file, name, platform, settings):
            by_version.setdefault(version, []).append(file)
    releases = []
    for version in sorted(by_version, reverse=True):
        if version.is_prerelease and settings.covers("only-final", name):
            continue
        best = max(by_version[version], key=lambda file: _preference(file, platform))
        release = Release(name, str(version), is_yanked=best.is_yanked)
        if is_wheel(best.file_name):
            releases.append(replace(release, wheel=best))
        elif settings.covers("no-binary", name):
            problem = "--no-binary has it built from source"
            releases.append(replace(release, source=best, problem=problem))
        else:
            releases.append(replace(release, source=best, problem=FROM_SOURCE))
    return releases


def release_at(file: Distribution, name: str, platform: Platform) -> Release:
    """The one that a requirement names by its path or its URL."""
    if not is_wheel(file.file_name):
        return Release(name, "", source=file, problem=NOT_A_WHEEL)
    version = version_in(file.file_name, name)
    if version is None:
        return Release(name, "", problem=f"{file.file_name} is no wheel of it")
    if not _fits(file, platform):
        problem = f"{file.file_name} does not fit this platform and Python"
        return Release(name, str(version), problem=problem)
    return Release(name, str(version), file)


def with_hashes(files: Sequence[Distribution], allowed: Collection[str]) -> list[Distribution]:
    """The files that may have one of the `--hash` values, each held to those."""
    if not allowed:
        return list(files)
    # As in pip: if the index lists no such hash, all stay, and the download tells what is wrong.
    if any(set(file.hashes).intersection(allowed) for file in files):
        files = [file for file in files if not file.hashes or set(file.hashes) & set(allowed)]
    return [replace(file, hashes=tuple(sorted(allowed))) for file in files]


def is_wheel(file_name: str) -> bool:
    return file_name.endswith(".whl")


def version_in(file_name: str, name: str) -> Version | None:
    """None if the file is no wheel or sdist of the package."""
    try:
        if is_wheel(file_name):
            own_name, version, _build, _tags = parse_wheel_filename(file_name)
            return version if own_name == name else None
        return _sdist_version(file_name, name)
    except ValueError:
        return None


def _sdist_version(file_name: str, name: str) -> Version | None:
    """`packaging` takes only today's names. Older ones have other suffixes, and more dashes."""
    for suffix in _SDIST_SUFFIXES:
        if file_name.endswith(suffix):
            parts = file_name.removesuffix(suffix).split("-")
            for count in range(1, len(parts)):
                if canonicalize_name("-".join(parts[:count])) == name:
                    return Version("-".join(parts[count:]))
    return None


def _is_allowed(file: Distribution, name: str, platform: Platform, settings: Settings) -> bool:
    latest = settings.uploaded_prior_to
    if latest and file.uploaded and file.uploaded >= latest:
        return False
    if not (platform.has_python(file.requires_python) or settings.is_on("ignore-requires-python")):
        return False
    if is_wheel(file.file_name):
        return _fits(file, platform) and not settings.covers("no-binary", name)
    return not settings.covers("only-binary", name)


def _fits(wheel: Distribution, platform: Platform) -> bool:
    *_, tags = parse_wheel_filename(wheel.file_name)
    return any(tag in platform.ranks for tag in tags)


def _preference(file: Distribution, platform: Platform) -> tuple[bool, int, BuildTag]:
    """Among the files of one release, pip takes the greatest."""
    if not is_wheel(file.file_name):
        return not file.is_yanked, -len(platform.ranks), ()
    _name, _version, build, tags = parse_wheel_filename(file.file_name)
    best_rank = min(platform.ranks[tag] for tag in tags if tag in platform.ranks)
    return not file.is_yanked, -best_rank, build
