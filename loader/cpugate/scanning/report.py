"""The result of a scan, and its JSON. Every output format renders this one value."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Closure
from cpugate.formats.library import Evidence, Inference, Library
from cpugate.gate.judge import inferred_needs
from cpugate.gate.verdict import EXIT_CODES, INCOMPATIBLE, UNKNOWN, Reason, Verdict, worst
from cpugate.targets.recorded import record

VERSION = 1  # of the JSON
BUILD, CHOOSER, DEPENDENCY, UNLOADED = "build", "chooser", "dependency", "unloaded"


@dataclass(frozen=True)
class FileResult:
    """One binary, or one slice of a universal one."""

    closure: Closure
    family: str
    role: str  # only a build decides: a dependency counts through the builds that link it
    verdicts: dict[str, Verdict]  # by the name of the target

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


@dataclass(frozen=True)
class FamilyResult:
    name: str  # the path of its files, less the label
    files: tuple[FileResult, ...]
    outcomes: dict[str, Outcome]  # by the name of each target that it was judged on

    @property
    def status(self) -> str:
        return worst(outcome.status for outcome in self.outcomes.values())


@dataclass(frozen=True)
class Report:
    targets: tuple[Target, ...]
    files: tuple[FileResult, ...]
    families: tuple[FamilyResult, ...]
    problems: tuple[Reason, ...]  # each fails the gate, whatever the families' verdicts
    warnings: tuple[Reason, ...]

    @property
    def status(self) -> str:
        if self.problems:
            return INCOMPATIBLE
        return worst(family.status for family in self.families) if self.families else UNKNOWN

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    def to_json(self) -> dict[str, Any]:
        """The document that `cpugate scan --json` prints. gate/report.schema.json describes it."""
        return {
            "version": VERSION,
            "verdict": self.status,
            "targets": [{"name": target.name, **record(target)} for target in self.targets],
            "families": list(map(_family, self.families)),
            "files": list(map(_file, self.files)),
            "problems": _reasons(self.problems),
            "warnings": _reasons(self.warnings),
        }


def _family(family: FamilyResult) -> dict[str, Any]:
    return {
        "name": family.name,
        "verdict": family.status,
        "files": list(dict.fromkeys(file.path for file in family.files)),
        "results": [
            {"target": target, "verdict": outcome.status, "chosen": outcome.chosen}
            for target, outcome in family.outcomes.items()
        ],
    }


def _file(file: FileResult) -> dict[str, Any]:
    library = file.closure.root.library
    return {
        "path": file.path,
        "family": file.family,
        "role": file.role,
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
    return [
        {"code": r.code, "message": r.message, "file": r.file or None, "features": list(r.features)}
        for r in reasons
    ]
