"""Choose a release of each package that is wanted on a platform, and of all that those need.

uv chooses among the releases that the index lists. A release is taken to need nothing until it
has been chosen once. Then its metadata is read, and uv chooses again.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from unearth import Link

from cpugate.packages.resolving import uv
from cpugate.packages.resolving.index import Index, distribution_at, side_by_side
from cpugate.packages.resolving.platforms import Platform
from cpugate.packages.resolving.releases import (
    Release,
    release_at,
    releases_among,
    with_hashes,
)
from cpugate.packages.resolving.wanted import Wanted, key_of, pins_in

_STAND_IN_VERSION = "0"  # for a package that has no release, so that the rest can be resolved


@dataclass
class _Needs:
    """All that may be needed, by the metadata that has been read."""

    by_name: dict[str, list[Requirement]] = field(default_factory=dict)
    # Each with the extra that asks for it, which is empty if it is always needed.
    of_release: dict[Release, list[tuple[Requirement, str]]] = field(default_factory=dict)


class Resolution:
    def __init__(
        self,
        wanted: Wanted,
        platform: Platform,
        index: Index,
        keeps: Callable[[Release], bool],
        scratch: str,
    ) -> None:
        self._keeps = keeps
        self._wanted = wanted
        self._platform = platform
        self._index = index
        self._settings = index.settings
        self._scratch = scratch
        self._roots = list(filter(platform.needs, wanted.requirements))
        self._constraints = list(filter(platform.needs, wanted.constraints))
        self._requires: dict[Release, list[Requirement]] = {}  # of those that have been read
        self._unusable: set[Release] = set()
        self._hiding_needs: set[Release] = set()
        self._listed: dict[str, list[Release]] = {}

    def releases(self) -> list[Release]:
        """Raises uv.ConflictError."""
        while True:
            needs = _needs(self._roots, self._requires, self._platform)
            offers = side_by_side(self._offers, needs.by_name.values())
            chosen = self._choose(dict(zip(needs.by_name, offers, strict=True)), needs)
            unread = [release for release in chosen if self._is_unread(release)]
            if not unread:
                return [replace(one, hides_needs=one in self._hiding_needs) for one in chosen]
            # A pinned release may rule out the others, which are then not fetched in vain.
            pinned = [release for release in unread if pins_in(needs.by_name[release.name])]
            side_by_side(self._read, pinned or unread)

    def _is_unread(self, release: Release) -> bool:
        if self._settings.is_on("no-deps") or release in self._requires:
            return False
        # A source that is not ignored is no pass anyway, so it is not fetched.
        return bool(release.wheel or (release.source and not self._keeps(release)))

    def _read(self, release: Release) -> None:
        if release.source is None:
            self._read_wheel(release)
            return
        requires = self._index.requirements_of(release.source)
        self._requires[release] = requires or []
        if requires is None:
            self._hiding_needs.add(release)

    def _read_wheel(self, release: Release) -> None:
        """pip passes over a release whose metadata is wrong, or is for another Python."""
        assert release.wheel
        about = self._index.metadata(release.wheel)
        any_python = self._settings.is_on("ignore-requires-python")
        if about is None or not (any_python or self._platform.has_python(about.requires_python)):
            self._unusable.add(release)
            return
        try:
            self._requires[release] = list(map(Requirement, about.requires))
        except InvalidRequirement:
            self._unusable.add(release)

    def _offers(self, requirements: list[Requirement]) -> list[Release]:
        """The releases of one package that may be chosen. If none, one that says why."""
        name = key_of(requirements[0])
        own = [line for line in (*self._roots, *self._constraints) if key_of(line) == name]
        bounds = [*own, *requirements]
        offers = []
        for release in self._candidates(name, own, bounds):
            is_wanted = not release.is_yanked or _is_pinned(release, bounds)
            if is_wanted and _is_within(release, own) and release not in self._unusable:
                offers.append(release)
        if self._settings.is_on("prefer-binary"):
            wheels = [release for release in offers if release.wheel]
            if any(_is_within(release, bounds) for release in wheels):
                return wheels
        if offers:
            return offers
        asked = name + ",".join(str(line.specifier) for line in own if line.specifier)
        return [Release(name, "", problem=f"no release of {asked} fits this platform and Python")]

    def _candidates(
        self, name: str, own: list[Requirement], bounds: list[Requirement]
    ) -> list[Release]:
        hashes = {value for line in own for value in self._wanted.hashes.get(line, ())}
        for requirement in bounds:
            if requirement.url:
                (file,) = with_hashes([distribution_at(Link(requirement.url))], hashes)
                return [release_at(file, name, self._platform)]
        if name not in self._listed:
            files = with_hashes(self._index.files_of(name), hashes)
            self._listed[name] = releases_among(files, name, self._platform, self._settings)
        return self._listed[name]

    def _choose(self, offers: Mapping[str, list[Release]], needs: _Needs) -> list[Release]:
        stand_ins = {name for name, listed in offers.items() if not listed[0].version}

        def spelt(requirement: Requirement, extra: str = "") -> str:
            """Without its marker and its URL, which have been dealt with."""
            name = key_of(requirement)
            bounds = "" if name in stand_ins else requirement.specifier
            text = f"{name}[{','.join(sorted(requirement.extras))}]{bounds}"
            return f"{text}; extra == '{extra}'" if extra else text

        graph: dict[str, dict[str, list[str]]] = {}
        by_version = {}
        for name, releases in offers.items():
            for release in releases:
                version = release.version or _STAND_IN_VERSION
                requires = [spelt(*need) for need in needs.of_release.get(release, ())]
                graph.setdefault(name, {})[version] = requires
                by_version[name, Version(version)] = release
        constraints = list(map(spelt, self._constraints))
        early = [name for name in offers if self._settings.covers("all-releases", name)]
        versions = uv.solve(list(map(spelt, self._roots)), constraints, graph, early, self._scratch)
        return [by_version[name, Version(version)] for name, version in versions.items()]


def _needs(
    roots: Sequence[Requirement], requires: Mapping[Release, list[Requirement]], platform: Platform
) -> _Needs:
    read: dict[str, list[Release]] = {}
    for release in requires:
        read.setdefault(release.name, []).append(release)
    needs = _Needs()
    followed = set()
    pending = list(roots)
    for requirement in pending:
        name = key_of(requirement)
        needs.by_name.setdefault(name, []).append(requirement)
        for extra in ("", *map(canonicalize_name, sorted(requirement.extras))):
            if (name, extra) in followed:
                continue
            followed.add((name, extra))
            for release in read.get(name, ()):
                needed = [line for line in requires[release] if platform.needs(line, extra)]
                needs.of_release.setdefault(release, []).extend((line, extra) for line in needed)
                pending += needed
    return needs


def _is_within(release: Release, bounds: Sequence[Requirement]) -> bool:
    if not release.version:
        return True
    return all(line.specifier.contains(release.version, prereleases=True) for line in bounds)


def _is_pinned(release: Release, bounds: Sequence[Requirement]) -> bool:
    return any(pin.contains(release.version, prereleases=True) for pin in pins_in(bounds))
