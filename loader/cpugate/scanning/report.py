"""The result of a scan, and its JSON. Every output format renders this one value."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from cpugate.containers.owners import Owner
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Closure
from cpugate.formats.library import Evidence, Inference, Library
from cpugate.gate.judge import inferred_needs
from cpugate.gate.verdict import (
    COMPATIBLE,
    EXIT_CODES,
    INCOMPATIBLE,
    UNKNOWN,
    Reason,
    Verdict,
    worst,
)
from cpugate.scanning.oldest import OldestCpu, oldest_cpus
from cpugate.targets.recorded import record

VERSION = 1  # of the JSON
BUILD, CHOOSER, DEPENDENCY, UNLOADED = "build", "chooser", "dependency", "unloaded"
ACCEPTED = "accepted"


@dataclass(frozen=True)
class FileResult:
    """One binary, or one slice of a universal one."""

    closure: Closure
    family: str
    role: str  # only a build decides: a dependency counts through the builds that link it
    verdicts: dict[str, Verdict]  # by the name of the target
    owner: Owner | None = None

    @property
    def path(self) -> str:
        return self.closure.root.path

    @property
    def arch(self) -> str | None:
        return self.closure.root.library.arch or None


@dataclass(frozen=True)
class Outcome:
    status: str
    chosen: str | None = None  # the path of the build that the target gets
    is_accepted: bool = False  # it fails, but on nothing that a baseline does not have

    @property
    def fails(self) -> bool:
        return self.status != COMPATIBLE and not self.is_accepted


@dataclass(frozen=True)
class FamilyResult:
    name: str  # the path of its files, less the label
    files: tuple[FileResult, ...]
    outcomes: dict[str, Outcome]  # by the name of each target that it was judged on

    @property
    def status(self) -> str:
        return worst(outcome.status for outcome in self.outcomes.values())

    @property
    def builds(self) -> list[Closure]:
        """Those that a target could get."""
        return [each.closure for each in self.files if each.role not in (CHOOSER, UNLOADED)]


@dataclass(frozen=True)
class PackageResult:
    name: str
    version: str
    families: tuple[FamilyResult, ...]
    is_package: bool = True  # or else `name` says where some files lie that no package lists

    @property
    def oldest_cpus(self) -> tuple[OldestCpu, ...]:
        return oldest_cpus(family.builds for family in self.families)

    def outcomes_on(self, target: str) -> list[Outcome]:
        return [each.outcomes[target] for each in self.families if target in each.outcomes]

    def status_on(self, target: str) -> str:
        """ACCEPTED if a baseline has all of its failures; empty if it is not for the target."""
        outcomes = self.outcomes_on(target)
        if failing := [each.status for each in outcomes if each.fails]:
            return worst(failing)
        return ACCEPTED if any(e.is_accepted for e in outcomes) else COMPATIBLE * bool(outcomes)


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


@dataclass(frozen=True)
class Report:
    targets: tuple[Target, ...]
    files: tuple[FileResult, ...]
    families: tuple[FamilyResult, ...]
    problems: tuple[Reason, ...]  # each fails the gate, whatever the families' verdicts
    warnings: tuple[Reason, ...]
    may_be_empty: bool = False  # as an environment with only pure Python is
    changes: Changes | None = None

    @property
    def status(self) -> str:
        if self.new_problems:
            return INCOMPATIBLE
        if not (self.families or self.may_be_empty):
            return UNKNOWN
        return worst(o.status for each in self.families for o in each.outcomes.values() if o.fails)

    @property
    def new_problems(self) -> list[Reason]:
        accepted = self.changes.accepted_problems if self.changes else frozenset()
        return [each for each in self.problems if each not in accepted]

    @property
    def oldest_cpus(self) -> tuple[OldestCpu, ...]:
        """The least that runs all of it, for each architecture."""
        return oldest_cpus(family.builds for family in self.families)

    def by_package(self, place: Callable[[str], str] | None = None) -> list[PackageResult]:
        """`place` names a group for a file that no package lists. Without it, those are omitted."""
        groups: dict[tuple[str, str, bool], list[FamilyResult]] = {}
        for family in self.families:
            if owner := next((each.owner for each in family.files if each.owner), None):
                groups.setdefault((*owner, True), []).append(family)
            elif place:
                groups.setdefault((place(family.name) or ".", "", False), []).append(family)
        ordered = sorted(groups.items(), key=lambda pair: (pair[0][0].lower(), pair[0]))
        return [
            PackageResult(n, v, tuple(each), is_package) for (n, v, is_package), each in ordered
        ]

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    def to_json(self) -> dict[str, Any]:
        """The document that `cpugate scan --json` prints. gate/report.schema.json describes it."""
        return {
            "version": VERSION,
            "verdict": self.status,
            "targets": [{"name": target.name, **record(target)} for target in self.targets],
            "oldest_cpus": _oldest(self.oldest_cpus),
            "packages": [_package(each, self.targets) for each in self.by_package()],
            "families": list(map(_family, self.families)),
            "files": list(map(_file, self.files)),
            "problems": _reasons(self.problems),
            "warnings": _reasons(self.warnings),
            "baseline": self.changes and _changes(self.changes),
        }


def _oldest(cpus: Iterable[OldestCpu]) -> list[dict[str, Any]]:
    return [
        {"arch": c.arch, "level": c.level, "features": list(c.features), "needs": sorted(c.needs)}
        for c in cpus
    ]


def _package(package: PackageResult, targets: Iterable[Target]) -> dict[str, Any]:
    outcomes = {target.name: package.outcomes_on(target.name) for target in targets}
    return {
        "name": package.name,
        "version": package.version,
        "verdict": worst(family.status for family in package.families),
        "oldest_cpus": _oldest(package.oldest_cpus),
        "families": [family.name for family in package.families],
        "results": [
            {"target": target, "verdict": worst(outcome.status for outcome in own)}
            for target, own in outcomes.items()
            if own
        ],
    }


def _changes(changes: Changes) -> dict[str, Any]:
    return {
        "came": [need._asdict() for need in changes.came],
        "went": [need._asdict() for need in changes.went],
    }


def _family(family: FamilyResult) -> dict[str, Any]:
    return {
        "name": family.name,
        "verdict": family.status,
        "files": list(dict.fromkeys(file.path for file in family.files)),
        "results": [
            {"target": target, "verdict": outcome.status, "chosen": outcome.chosen}
            | ({"accepted": True} if outcome.is_accepted else {})
            for target, outcome in family.outcomes.items()
        ],
    }


def _file(file: FileResult) -> dict[str, Any]:
    library = file.closure.root.library
    return {
        "path": file.path,
        "family": file.family,
        "role": file.role,
        "package": file.owner.name if file.owner else None,
        "format": library.format or None,
        "kind": library.kind or None,
        "arch": file.arch,
        "os": library.system.os or None,
        "libc": library.system.libc_text or None,
        **_code(library),
        "operators": [
            {"name": each.name, "schema": each.schema, "location": each.location}
            for each in library.stamp.operators
        ],
        "members": [{"name": name, **_code(member)} for name, member in library.members],
        "dependencies": [
            {"path": each.path, **_code(each.library)} for each in file.closure.dependencies
        ],
        "results": [_verdict(library, *pair) for pair in file.verdicts.items()],
    }


def _code(library: Library) -> dict[str, Any]:
    stamp = library.stamp
    facts = {
        "units": stamp.units,
        "needs": sorted(stamp.features),
        "guarded": sorted(stamp.guarded),
    }
    return {
        "stamp": facts if stamp.units else None,
        "inferred": library.inference and _inference(library, library.inference),
    }


def _inference(library: Library, inference: Inference) -> dict[str, Any]:
    return {
        "needs": sorted(inferred_needs(library)),
        "evidence": list(map(_evidence, inference.needs)),
        "behind_checks": sorted(inference.behind_checks),
        "presumed_guarded": sorted(inference.reaches[0].presumed if inference.reaches else ()),
        "problem": inference.problem or None,
    }


def _evidence(evidence: Evidence) -> dict[str, Any]:
    return {
        "feature": evidence.feature,
        "address": evidence.address,
        "symbol": evidence.symbol or None,
        "instruction": evidence.instruction,
        "chain": list(evidence.chain),
        "share": dict(zip(("functions", "of"), evidence.share, strict=False)) or None,
        "unchecked": evidence.unchecked,
        "callers": list(evidence.callers),
        "check": evidence.check or None,
        "certain": evidence.is_certain,
    }


def _verdict(library: Library, target: str, verdict: Verdict) -> dict[str, Any]:
    inference = library.inference
    functions = inference.reach_on(target).functions if inference and not inference.problem else ()
    return {
        "target": target,
        "verdict": verdict.status,
        "basis": verdict.basis,
        "needs": sorted(verdict.needs),
        "missing": verdict.missing,
        "reasons": _reasons(verdict.reasons),
        "warnings": _reasons(verdict.warnings),
        "certainty": verdict.certainty or None,
        "evidence": [{"file": path, **_evidence(each)} for path, each in verdict.evidence],
        "presumed_guarded": sorted(verdict.presumed),
        "behind_checks": sorted(verdict.behind_checks),
        "unreachable": dict(zip(("functions", "of"), functions, strict=False)) or None,
    }


def _reasons(reasons: Iterable[Reason]) -> list[dict[str, Any]]:
    return list(map(reason_as_json, reasons))


def reason_as_json(reason: Reason) -> dict[str, Any]:
    return {
        "code": reason.code,
        "message": reason.message,
        "file": reason.file or None,
        "features": list(reason.features),
    }
