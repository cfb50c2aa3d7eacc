"""A report as plain JSON values. report.schema.json describes them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from cpugate.cpu.recorded import record
from cpugate.formats.library import Inference, Library
from cpugate.gate.judge import inferred_needs
from cpugate.gate.report import FamilyResult, FileResult, Report
from cpugate.gate.verdict import Reason, Verdict

VERSION = 1


def document(report: Report) -> dict[str, Any]:
    return {
        "version": VERSION,
        "verdict": report.status,
        "targets": [{"name": target.name, **record(target)} for target in report.targets],
        "families": list(map(_family, report.families)),
        "files": list(map(_file, report.files)),
        "problems": _reasons(report.problems),
        "warnings": _reasons(report.warnings),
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
        "results": [_verdict(*pair) for pair in file.verdicts.items()],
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
    evidence = [
        {
            "feature": each.feature,
            "address": each.address,
            "symbol": each.symbol or None,
            "instruction": each.instruction,
            "chain": list(each.chain),
            "share": dict(zip(("functions", "of"), each.share, strict=False)) or None,
            "unchecked": each.unchecked,
            "callers": list(each.callers),
        }
        for each in inference.needs
    ]
    return {
        "needs": sorted(inferred_needs(library)),
        "evidence": evidence,
        "behind_checks": sorted(inference.behind_checks),
        "problem": inference.problem or None,
    }


def _verdict(target: str, verdict: Verdict) -> dict[str, Any]:
    return {
        "target": target,
        "verdict": verdict.status,
        "basis": verdict.basis,
        "needs": sorted(verdict.needs),
        "missing": verdict.missing,
        "reasons": _reasons(verdict.reasons),
        "warnings": _reasons(verdict.warnings),
    }


def _reasons(reasons: Iterable[Reason]) -> list[dict[str, Any]]:
    return [
        {"code": r.code, "message": r.message, "file": r.file or None, "features": list(r.features)}
        for r in reasons
    ]
