"""A report's findings in words, for every format that people read."""

from __future__ import annotations

import os
from collections import Counter

from cpugate.cpu.target import Target
from cpugate.formats.demangle import demangle
from cpugate.formats.library import Evidence
from cpugate.gate.judge import parts_of
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, Reason, Verdict, worst
from cpugate.scanning.report import FamilyResult, FileResult, Report


def cited(reason: Reason) -> str:
    return f"{reason.file}: {reason.message}" if reason.file else reason.message


def refusals(family: FamilyResult, target: str) -> list[str]:
    """Why each build of a family is not the one for a target."""
    lines = []
    for file in family.files:
        if target in file.verdicts and file.verdicts[target].reasons:
            verdict = file.verdicts[target]
            lines.append(f"{os.path.basename(file.path)}: {verdict.summary}")
            lines += [f"  {line}" for line in evidence(file, verdict)]
    return lines or ["it has no build"]


def evidence(file: FileResult, verdict: Verdict) -> list[str]:
    """Where the machine code of a file and its parts needs more than a target or a stamp has."""
    stamps = {part.path: part.library.stamp for part in parts_of(file.closure)}
    found = {(path, each.feature): each for path, each in verdict.evidence}
    for part in parts_of(file.closure):
        if part.library.inference and part.library.stamp.units:
            understated = (e for e in part.library.inference.needs if e.feature in verdict.needs)
            found = {(part.path, each.feature): each for each in understated} | found
    return [
        _evidence(each, "" if path == file.path else path)
        for (path, feature), each in found.items()
        if path not in stamps or feature not in stamps[path].features
    ]


def _evidence(evidence: Evidence, dependency: str) -> str:
    line = f"{evidence.feature}: `{evidence.instruction}` at {evidence.address:#x}"
    line += f" in {demangle(evidence.symbol)}" * bool(evidence.symbol)
    line += f" of {os.path.basename(dependency)}" * bool(dependency)
    if evidence.chain:
        line += f", which {'runs' if evidence.is_certain else 'is reached'} at load: "
    elif evidence.callers:
        line += ", which a call reaches: "
    line += " -> ".join(map(demangle, _shortened(evidence.chain or evidence.callers)))
    if evidence.share:
        line += ", and in {} of {} functions".format(*evidence.share)
    if evidence.check:
        return f"{line}; the check on the way {evidence.check}, uses {evidence.feature}"
    return line + "; nothing in the file checks the CPU" * evidence.unchecked


def _shortened(calls: tuple[str, ...]) -> tuple[str, ...]:
    """The JSON has them all."""
    return calls if len(calls) <= 6 else (*calls[:2], f"({len(calls) - 5} more)", *calls[-3:])


def guards(verdict: Verdict) -> list[str]:
    """What a pass rests on, where the code has instructions that the target lacks."""
    kinds = {"behind checks": verdict.behind_checks, "presumed guarded": verdict.presumed}
    return [f"{kind}: {', '.join(sorted(names))}" for kind, names in kinds.items() if names]


def warnings(report: Report) -> list[Reason]:
    found = list(report.warnings)
    for file in report.files:
        for verdict in file.verdicts.values():
            found += [each.replace(file=file.path) for each in verdict.warnings]
    return list(dict.fromkeys(found))


def matrix(report: Report) -> tuple[list[str], list[list[tuple[str, str]]]]:
    """Which build each target gets: the headings, and rows of (text, status)."""

    def cell(family: FamilyResult, target: Target) -> tuple[str, str]:
        outcome = family.outcomes.get(target.name)
        if outcome is None:
            return "-", ""
        return os.path.basename(outcome.chosen or outcome.status), outcome.status

    rows = [[(f.name, ""), *(cell(f, t) for t in report.targets)] for f in report.families]
    return ["family", *(target.name for target in report.targets)], rows


def conclusion(report: Report) -> str:
    counts = Counter(family.status for family in report.families)
    total = len(report.families)
    parts = [f"{counts[COMPATIBLE]} of {total} {'family' if total == 1 else 'families'} compatible"]
    parts += [
        f"{count} {status}" for status, count in sorted(counts.items()) if status != COMPATIBLE
    ]
    if report.problems:
        parts.append(f"{len(report.problems)} problem{'s' * (len(report.problems) > 1)}")
    by_status: dict[str, list[str]] = {report.status: []}
    for target in report.targets:
        by_status.setdefault(_status_on(report, target), []).append(target.name)
    verdicts = "; ".join(f"{status} on {', '.join(names)}" for status, names in by_status.items())
    return f"{verdicts}: {', '.join(parts)}"


def _status_on(report: Report, target: Target) -> str:
    outcomes = [f.outcomes[target.name] for f in report.families if target.name in f.outcomes]
    if not report.families or any(each.code != "no-binary-for-target" for each in report.problems):
        return report.status  # it fails whatever the target
    return INCOMPATIBLE if not outcomes else worst(outcome.status for outcome in outcomes)
