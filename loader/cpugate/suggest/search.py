"""Look on the user's index for what can take a failing package's place."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from cpugate.cpu.target import Target
from cpugate.errors import ConfigError
from cpugate.packages.package import Package
from cpugate.packages.resolving.index import Index
from cpugate.packages.resolving.platforms import Platform
from cpugate.packages.resolving.releases import (
    Distribution,
    is_wheel,
    releases_among,
    version_in,
)
from cpugate.packages.resolving.wanted import key_of
from cpugate.report.suggestions import Pin, Suggestion, Trial
from cpugate.suggest import probing, stand_ins
from cpugate.suggest.bounds import Bound, Bounds
from cpugate.suggest.wheels import JudgedWheel, WheelJudge

Wheels = Mapping[Platform, Distribution]  # those of one release


class Search:
    def __init__(
        self,
        index: Index,
        judge: WheelJudge,
        bounds: Bounds,
        targets: Mapping[Platform, Sequence[Target]],
    ) -> None:
        self._index = index
        self._judge = judge
        self._bounds = bounds
        self._targets = targets
        self._changing: Collection[str] = ()
        self._judged: dict[tuple[str, str], JudgedWheel] = {}  # by name and version

    def suggestions(self, failing: Sequence[Package]) -> list[Suggestion]:
        """Their pins fit each other, and all other packages."""
        found = []
        pending = self._bounds.dependents_first(failing)
        while pending:
            package = pending.pop(0)
            self._changing = [other.key for other in pending]
            try:
                suggestion = self._for(package)
            except ConfigError as error:
                suggestion = Suggestion(package, problem=str(error))
            if pin := suggestion.pin:
                self._bounds.change(self._as_package(pin.name, pin.version))
            found.append(suggestion)
        return found

    def _for(self, package: Package) -> Suggestion:
        trials = []
        for stand_in in stand_ins.stand_ins_for(package, self._bounds):
            trial = self._try_stand_in(stand_in, package)
            trials.append(trial)
            if trial.passes:
                return Suggestion(package, self._pin_of(stand_in, trial, package), tuple(trials))
        own = self._among_own_releases(package)
        return replace(own, trials=(*trials, *own.trials))

    def _pin_of(self, stand_in: stand_ins.StandIn, trial: Trial, failing: Package) -> Pin:
        binaries = self._judged[trial.name, trial.version].binaries
        replaces = stand_ins.overwrites(binaries, failing)
        present = self._bounds.packages.get(trial.name)
        is_present = not replaces and present is not None and present.version == trial.version
        return Pin(trial.name, trial.version, stand_in.grounds, replaces, trial.brings, is_present)

    def _try_stand_in(self, stand_in: stand_ins.StandIn, failing: Package) -> Trial:
        """Its release of the same number, or else its newest."""
        key = key_of(stand_in.requirement)
        bounds = [Bound("", stand_in.requirement), *self._bounds.on(key)]
        releases = self._releases(key, stand_in.named_by)
        fitting = [version for version in releases if _fits(version, bounds)]
        if not fitting:
            return Trial(key, "", fault="has no wheel that fits")
        same_number = _version_of(stand_in.named_by)
        version = same_number if same_number in fitting else fitting[0]
        trial = self._try(key, version, releases[version])
        if trial.passes:
            binaries = self._judged[key, trial.version].binaries
            if not stand_ins.can_stand_in(stand_in, binaries, failing):
                return trial._replace(conflict=f"is no build of {failing.name}")
        return trial

    def _among_own_releases(self, package: Package) -> Suggestion:
        files = self._index.files_of(package.key)
        if not files:
            return Suggestion(package, problem="no index of yours lists it")
        releases = self._releases(package.key, package)
        installed = _version_of(package)
        bounds = self._bounds.on(package.key)
        versions = [version for version in releases if _fits(version, bounds)]
        trials = self._probe(package, versions, releases)
        others = [version for version in releases if version != installed]
        best = next((trial for trial in trials if trial.passes), None)
        # Releases older than one that passes are of no interest.
        of_interest = [other for other in others if not best or other > Version(best.version)]
        tried = {Version(trial.version) for trial in trials}
        ruled_out = [version for version in of_interest if version not in versions]
        return Suggestion(
            package,
            Pin(package.name, best.version, brings=best.brings) if best else None,
            tuple(trials),
            untried=tuple(str(other) for other in of_interest if other not in {*tried, *ruled_out}),
            ruled_out=len(ruled_out),
            bounds=tuple(str(bound) for bound in bounds if not _allows_all(bound, ruled_out)),
            has_source=_has_source(files, package),
        )

    def _probe(
        self, package: Package, versions: list[Version], releases: Mapping[Version, Wheels]
    ) -> list[Trial]:
        """Newest first, and without the installed release."""
        trials = {}
        installed = _version_of(package)
        if installed in versions:
            trials[versions.index(installed)] = Trial(package.key, package.version, fault="fails")
        while (number := probing.next_release(versions, trials)) is not None:
            trials[number] = self._try(package.key, versions[number], releases[versions[number]])
        return [trials[number] for number in sorted(trials) if versions[number] != installed]

    def _try(self, key: str, version: Version, wheels: Wheels) -> Trial:
        trial = Trial(key, str(version))
        for platform, wheel in wheels.items():
            judged = self._judge.judge(wheel, self._targets[platform])
            self._judged[key, trial.version] = judged
            if judged.fault:
                return trial._replace(fault=judged.fault)
        candidate = self._as_package(key, trial.version)
        brings: dict[str, str] = {}  # names, by their normalised forms
        pending = self._bounds.absent_needs(candidate)
        for need in pending:
            if key_of(need) in brings:
                continue
            pure = self._pure_wheel(need)
            if pure is None:
                return trial._replace(fault=f"brings in {need.name}, which was not judged")
            brings[key_of(need)] = need.name
            # Only where that takes no download of another package's wheel.
            about = self._index.metadata(pure) if pure.has_metadata else None
            if about:
                added = Package(about.name, about.version, requires=about.requires)
                pending += self._bounds.absent_needs(added)
        conflict = self._bounds.conflict(candidate, self._changing)
        return trial._replace(conflict=conflict, brings=tuple(brings.values()))

    def _pure_wheel(self, need: Requirement) -> Distribution | None:
        """The wheel that an installer would take, if its name says that it is pure Python."""
        if need.url:
            return None
        releases = self._releases(key_of(need), Package(need.name, ""))
        for version, by_platform in releases.items():
            if _fits(version, [Bound("", need)]):
                wheels = list(by_platform.values())
                is_pure = all(wheel.file_name.endswith("-none-any.whl") for wheel in wheels)
                return wheels[0] if is_pure else None
        return None

    def _as_package(self, name: str, version: str) -> Package:
        package = Package(name, version)
        return replace(package, requires=self._judged[package.key, version].requires)

    def _releases(self, key: str, installed: Package) -> dict[Version, Wheels]:
        """Those with a wheel for every platform, newest first."""
        settings = self._index.settings
        own_version = _version_of(installed)
        takes_early = settings.covers("all-releases", key) or bool(
            own_version and own_version.is_prerelease
        )
        found: dict[Version, dict[Platform, Distribution]] = {}
        for platform in self._targets:
            for release in releases_among(self._index.files_of(key), key, platform, settings):
                version = Version(release.version)
                is_offered = not release.is_yanked and (takes_early or not version.is_prerelease)
                if release.wheel and is_offered:
                    found.setdefault(version, {})[platform] = release.wheel
        return {
            version: found[version]
            for version in sorted(found, reverse=True)
            if len(found[version]) == len(self._targets)
        }


def _fits(version: Version, bounds: Sequence[Bound]) -> bool:
    return all(bound.allows(str(version)) for bound in bounds)


def _allows_all(bound: Bound, versions: Sequence[Version]) -> bool:
    return all(bound.allows(str(version)) for version in versions)


def _version_of(package: Package) -> Version | None:
    try:
        return Version(package.version)
    except InvalidVersion:
        return None


def _has_source(files: Sequence[Distribution], package: Package) -> bool:
    """Whether the installed release has an sdist."""
    sdists = [file for file in files if not is_wheel(file.file_name)]
    versions = {version_in(file.file_name, package.key) for file in sdists}
    return _version_of(package) in versions - {None}
