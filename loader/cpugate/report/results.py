"""The parts of a report: the results of a file, of a family and of a package."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from cpugate.dependencies.closure import Closure
from cpugate.formats.library import Library
from cpugate.gate.verdict import COMPATIBLE, Reason, Verdict, worst
from cpugate.packages.package import Package
from cpugate.report.oldest import OldestCpu, oldest_cpus

# The roles of files. Only a build decides: a dependency counts through the builds that link it.
BUILD, CHOOSER, DEPENDENCY, UNLOADED = "build", "chooser", "dependency", "unloaded"
ACCEPTED = "accepted"  # in place of a status, for a failure that a baseline has too


@dataclass(frozen=True)
class FileResult:
    """One binary, or one slice of a universal one."""

    closure: Closure
    family: str
    role: str
    verdicts: dict[str, Verdict]  # by the name of the target
    owner: Package | None = None

    @property
    def path(self) -> str:
        return self.closure.root.path

    @property
    def library(self) -> Library:
        return self.closure.root.library

    @property
    def arch(self) -> str | None:
        return self.library.arch or None


@dataclass(frozen=True)
class Outcome:
    status: str
    chosen: str | None = None  # the path of the build that the target gets
    is_accepted: bool = False  # it fails, but only as it did in a baseline

    @property
    def fails(self) -> bool:
        return self.status != COMPATIBLE and not self.is_accepted


@dataclass(frozen=True)
class FamilyResult:
    name: str  # the path of its files, less the label
    files: tuple[FileResult, ...]
    outcomes: dict[str, Outcome]  # by the name of each target that it was judged on
    is_for_no_target: bool = False  # it fails the gate, but no target would get it

    @property
    def status(self) -> str:
        return worst(outcome.status for outcome in self.outcomes.values())

    @property
    def owner(self) -> Package | None:
        return next((file.owner for file in self.files if file.owner), None)

    @property
    def builds(self) -> list[Closure]:
        """Those that a target could get."""
        return [file.closure for file in self.files if file.role not in (CHOOSER, UNLOADED)]

    def fails_on(self, target: str) -> bool:
        return target in self.outcomes and self.outcomes[target].fails


@dataclass(frozen=True)
class PackageResult:
    name: str
    version: str
    families: tuple[FamilyResult, ...]

    @property
    def owner(self) -> Package | None:
        """None if `name` only says where some files lie that no package lists."""
        return self.families[0].owner

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}".strip()

    @property
    def oldest_cpus(self) -> tuple[OldestCpu, ...]:
        return oldest_cpus(family.builds for family in self.families)

    def outcomes_on(self, target: str) -> list[Outcome]:
        return [family.outcomes[target] for family in self.families if target in family.outcomes]

    def status_on(self, target: str) -> str:
        """ACCEPTED if a baseline has all of its failures; empty if it is not for the target."""
        outcomes = self.outcomes_on(target)
        if failing := [outcome.status for outcome in outcomes if outcome.fails]:
            return worst(failing)
        if any(outcome.is_accepted for outcome in outcomes):
            return ACCEPTED
        return COMPATIBLE if outcomes else ""


class Need(NamedTuple):
    package: str
    file: str
    arch: str
    what: str  # a feature, a version of the C library, or a reason's code


@dataclass(frozen=True)
class Changes:
    """Since a baseline."""

    came: tuple[Need, ...]
    went: tuple[Need, ...]
    accepted_problems: frozenset[Reason]


class SeenCrash(NamedTuple):
    file: str
    function: str
    instruction: str
    missing: tuple[str, ...]


@dataclass(frozen=True)
class Attempt:
    """One package's modules were imported as one target."""

    package: Package
    target: str
    loaded: frozenset[str] = frozenset()  # the files that the process then had, if all went well
    imported: frozenset[str] = frozenset()  # those of them whose module has started
    crash: SeenCrash | None = None
    problem: str = ""  # why the import failed, if the CPU is not to blame
