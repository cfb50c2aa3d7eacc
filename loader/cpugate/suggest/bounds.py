"""What the packages of an environment or a lock ask of each other. Pure."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from cpugate.packages.package import Package
from cpugate.packages.resolving.platforms import Platform
from cpugate.packages.resolving.wanted import key_of


class Bound(NamedTuple):
    source: str  # the title of the package that sets it, or the user's file
    requirement: Requirement

    def __str__(self) -> str:
        return f"{self.source} needs {spelt(self.requirement)}"

    def allows(self, version: str) -> bool:
        return self.requirement.specifier.contains(version, prereleases=True)


class Bounds:
    def __init__(
        self, packages: Iterable[Package], own: Sequence[Bound], platforms: Collection[Platform]
    ) -> None:
        """`own` are the user's bounds. A requirement counts if it holds on any of `platforms`."""
        self.packages = {package.key: package for package in packages}
        self._own = own
        self._platforms = platforms

    def on(self, key: str) -> list[Bound]:
        """Those on the version of the package with this normalised name."""
        bounds = [bound for bound in self._own if self.applies(bound.requirement)]
        for package in self.packages.values():
            if package.key != key:
                bounds += [Bound(package.title, need) for need in self.needs_of(package)]
        return [
            bound
            for bound in bounds
            if key_of(bound.requirement) == key and bound.requirement.specifier
        ]

    def needs_of(self, package: Package) -> list[Requirement]:
        """With those of the extras that the user or another package asks of it."""
        asking = [bound.requirement for bound in self._own]
        for other in self.packages.values():
            with_extras = (line for line in other.requires if "[" in line)
            asking += filter(self.applies, requirements_in(with_extras))
        extras = {""}
        for requirement in asking:
            if key_of(requirement) == package.key:
                extras |= requirement.extras
        return [
            requirement
            for requirement in requirements_in(package.requires)
            if any(self.applies(requirement, extra) for extra in extras)
        ]

    def applies(self, requirement: Requirement, extra: str = "") -> bool:
        return any(platform.needs(requirement, extra) for platform in self._platforms)

    def conflict(self, candidate: Package, changing: Collection[str]) -> str:
        """Why an installer would change another package for it; or empty.

        The packages in `changing` are still to get another release.
        """
        for need in self.needs_of(candidate):
            present = self.packages.get(key_of(need))
            if present is None or present.key in (candidate.key, *changing) or not present.version:
                continue
            if not Bound("", need).allows(present.version):
                return f"needs {spelt(need)}, and {present.version} is there"
        return ""

    def absent_needs(self, candidate: Package) -> list[Requirement]:
        return [need for need in self.needs_of(candidate) if key_of(need) not in self.packages]

    def change(self, package: Package) -> None:
        """Take it as installed from now on."""
        present = self.packages.get(package.key, package)
        self.packages[package.key] = replace(
            present, version=package.version, requires=package.requires
        )

    def dependents_first(self, packages: Sequence[Package]) -> list[Package]:
        """So that a package is held to the bounds of the releases that will need it."""
        pending = list(packages)
        ordered = []
        while pending:
            needed = {key_of(need) for package in pending for need in self.needs_of(package)}
            unneeded = [package for package in pending if package.key not in needed]
            first = (unneeded or pending)[0]  # packages may need each other
            ordered.append(first)
            pending.remove(first)
        return ordered


def requirements_in(lines: Iterable[str]) -> Iterator[Requirement]:
    """pip, too, passes over a line of an installed package that breaks today's grammar."""
    for line in lines:
        try:
            yield Requirement(line)
        except InvalidRequirement:
            continue


def spelt(requirement: Requirement) -> str:
    """Without its extras and its marker."""
    return f"{requirement.name}{requirement.specifier}"
