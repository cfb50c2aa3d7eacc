"""Other packages that a failing one names as its build for older CPUs. Pure.

No name is ever made up, since a stranger may own it.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cpugate.packages.package import Package
from cpugate.packages.records import dependency_in
from cpugate.packages.resolving.wanted import key_of
from cpugate.suggest.bounds import Bounds, requirements_in

_FOR_OLDER_CPUS = re.compile(
    r"compat|baseline|legacy|generic|portable|no-?(avx|simd)|\b(lts|old|older|sse\d*)\b"
)


class StandIn(NamedTuple):
    requirement: Requirement
    named_by: Package
    extra: str  # that asks for it; empty if the description tells users to install it

    @property
    def is_kin(self) -> bool:
        """As `thing-compat` is of `thing`."""
        return key_of(self.requirement).startswith(f"{self.named_by.key}-")

    @property
    def is_for_older_cpus(self) -> bool:
        own_words = key_of(self.requirement).removeprefix(self.named_by.key)
        return bool(_FOR_OLDER_CPUS.search(f"{own_words} {canonicalize_name(self.extra)}"))

    @property
    def grounds(self) -> str:
        if self.extra:
            return f"which {self.named_by.name}[{self.extra}] names"
        return f"which the description of {self.named_by.name} names"


def stand_ins_for(failing: Package, bounds: Bounds) -> list[StandIn]:
    """Those that are worth a download, the likeliest first."""
    found: dict[str, StandIn] = {}
    for package in _family_of(failing, bounds):
        for stand_in in _named_by(package, bounds):
            is_likely = stand_in.is_for_older_cpus or (stand_in.is_kin and not stand_in.extra)
            if is_likely and key_of(stand_in.requirement) not in (failing.key, package.key):
                found.setdefault(key_of(stand_in.requirement), stand_in)
    return sorted(found.values(), key=lambda stand_in: not stand_in.is_for_older_cpus)


def can_stand_in(stand_in: StandIn, binaries: Collection[str], failing: Package) -> bool:
    """Whether a wheel with these binaries does the failing package's work."""
    if not binaries:
        return False
    if overwrites(binaries, failing):
        return True
    own_modules = set(map(_module_name, failing.listed))
    has_same_module = not own_modules.isdisjoint(map(_module_name, binaries))
    return stand_in.is_for_older_cpus and (stand_in.is_kin or has_same_module)


def overwrites(binaries: Collection[str], failing: Package) -> bool:
    """Then the two can't be installed together."""
    own_paths = set(map(_without_suffixes, failing.listed))
    return not own_paths.isdisjoint(map(_without_suffixes, binaries))


def _family_of(failing: Package, bounds: Bounds) -> Iterator[Package]:
    """It, and the package that it is a part of, as `thing-runtime` is of `thing`."""
    yield failing
    for package in bounds.packages.values():
        is_named_after = failing.key.startswith(f"{package.key}-")
        if is_named_after and failing.key in map(key_of, bounds.needs_of(package)):
            yield package


def _named_by(package: Package, bounds: Bounds) -> Iterator[StandIn]:
    for line in package.requires:
        extra = dependency_in(line).extra
        for requirement in requirements_in([line]):
            if extra and not requirement.url and bounds.applies(requirement, extra):
                yield StandIn(requirement, package, extra)
    for requirement in requirements_in(package.recommended):
        yield StandIn(requirement, package, "")


def _without_suffixes(path: str) -> str:
    folder, name = posixpath.split(path)
    return posixpath.join(folder, name.partition(".")[0])


def _module_name(path: str) -> str:
    return posixpath.basename(_without_suffixes(path))
