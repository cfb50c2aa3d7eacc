"""The parts of a report as JSON. report.schema.json describes them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from cpugate.cpu.target import Target
from cpugate.formats.library import Evidence, Inference, Library, Reach
from cpugate.gate.judge import inferred_needs
from cpugate.gate.verdict import Reason, Verdict, worst
from cpugate.report.oldest import OldestCpu
from cpugate.report.results import Attempt, Changes, FamilyResult, FileResult, PackageResult
from cpugate.report.suggestions import Suggestion, Trial

VERSION = 1
Json = dict[str, Any]


def of_oldest_cpu(cpu: OldestCpu) -> Json:
    return {
        "arch": cpu.arch,
        "level": cpu.level,
        "features": list(cpu.features),
        "needs": sorted(cpu.needs),
    }


def of_package(package: PackageResult, targets: Iterable[Target]) -> Json:
    results = []
    for target in targets:
        if outcomes := package.outcomes_on(target.name):
            status = worst(outcome.status for outcome in outcomes)
            results.append({"target": target.name, "verdict": status})
    return {
        "name": package.name,
        "version": package.version,
        "verdict": worst(family.status for family in package.families),
        "oldest_cpus": list(map(of_oldest_cpu, package.oldest_cpus)),
        "families": [family.name for family in package.families],
        "results": results,
    }


def of_changes(changes: Changes) -> Json:
    return {
        "came": [need._asdict() for need in changes.came],
        "went": [need._asdict() for need in changes.went],
    }


def of_suggestion(suggestion: Suggestion) -> Json:
    pin = suggestion.pin
    return {
        "package": suggestion.package.name,
        "version": suggestion.package.version,
        "pin": pin and {"name": pin.name, "version": pin.version, "replaces": pin.replaces},
        "tried": list(map(_of_trial, suggestion.trials)),
        "untried": list(suggestion.untried),
        "ruled_out": suggestion.ruled_out,
        "bounds": list(suggestion.bounds),
        "has_source": suggestion.has_source,
        "problem": suggestion.problem or None,
    }


def _of_trial(trial: Trial) -> Json:
    fault = trial.fault or trial.conflict or None
    return {"name": trial.name, "version": trial.version or None, "fault": fault}


def of_attempt(attempt: Attempt) -> Json:
    outcome = "failed" if attempt.problem else "imported"
    return {
        "package": attempt.package.name,
        "target": attempt.target,
        "outcome": "crashed" if attempt.crash else outcome,
        "file": attempt.crash.file if attempt.crash else None,
        "problem": attempt.problem or None,
    }


def of_family(family: FamilyResult) -> Json:
    results = []
    for target, outcome in family.outcomes.items():
        result: Json = {"target": target, "verdict": outcome.status, "chosen": outcome.chosen}
        if outcome.is_accepted:
            result["accepted"] = True
        results.append(result)
    return {
        "name": family.name,
        "verdict": family.status,
        "files": list(dict.fromkeys(file.path for file in family.files)),
        "results": results,
    }


def of_file(file: FileResult) -> Json:
    library = file.library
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
        **_of_code(library),
        "operators": [
            {"name": operator.name, "schema": operator.schema, "location": operator.location}
            for operator in library.stamp.operators
        ],
        "members": [{"name": name, **_of_code(member)} for name, member in library.members],
        "dependencies": [
            {"path": binary.path, **_of_code(binary.library)}
            for binary in file.closure.dependencies
        ],
        "results": [
            _of_verdict(verdict, target, library) for target, verdict in file.verdicts.items()
        ],
    }


def of_reason(reason: Reason) -> Json:
    return {
        "code": reason.code,
        "message": reason.message,
        "file": reason.file or None,
        "features": list(reason.features),
        "need": reason.need or None,
        "target": reason.target or None,
    }


def _of_code(library: Library) -> Json:
    stamp = library.stamp
    stamped = {
        "units": stamp.units,
        "needs": sorted(stamp.features),
        "guarded": sorted(stamp.guarded),
    }
    return {
        "stamp": stamped if stamp.units else None,
        "inferred": library.inference and _of_inference(library.inference, library),
    }


def _of_inference(inference: Inference, library: Library) -> Json:
    return {
        "needs": sorted(inferred_needs(library)),
        "evidence": list(map(_of_evidence, inference.plainest.needs)),
        "behind_checks": sorted(inference.plainest.behind_checks),
        "presumed_guarded": sorted(inference.plainest.presumed),
        "problem": inference.problem or None,
    }


def _of_evidence(evidence: Evidence) -> Json:
    return {
        "feature": evidence.feature,
        "address": evidence.address,
        "symbol": evidence.symbol or None,
        "instruction": evidence.instruction,
        "chain": list(evidence.chain),
        "share": _of_share(evidence.share),
        "unchecked": evidence.unchecked,
        "callers": list(evidence.callers),
        "check": evidence.check or None,
        "certain": evidence.is_certain,
    }


def _of_verdict(verdict: Verdict, target: str, library: Library) -> Json:
    reach = Reach()
    unreachable = None
    if library.inference and not library.inference.problem:
        reach = library.inference.reach_on(target)
        unreachable = _of_share(reach.functions)
    return {
        "target": target,
        "verdict": verdict.status,
        "basis": verdict.basis,
        "needs": sorted(verdict.needs),
        "missing": verdict.missing,
        "reasons": list(map(of_reason, verdict.reasons)),
        "warnings": list(map(of_reason, verdict.warnings)),
        "certainty": verdict.certainty or None,
        "evidence": [{"file": path, **_of_evidence(found)} for path, found in verdict.evidence],
        "presumed_guarded": sorted(verdict.presumed),
        "behind_checks": sorted(verdict.behind_checks),
        "unreachable": unreachable,
        "presumed_because": dict(reach.causes),
    }


def _of_share(share: tuple[int, ...]) -> Json | None:
    return {"functions": share[0], "of": share[1]} if share else None
