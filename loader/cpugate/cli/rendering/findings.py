"""A report's findings in words, for every format that people read."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from cpugate.cpu.target import Target
from cpugate.formats.demangle import demangle
from cpugate.formats.library import Evidence
from cpugate.gate.judge import parts_of
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, UNKNOWN, Reason, Verdict, worst
from cpugate.scanning.report import ACCEPTED, UNLOADED, FamilyResult, FileResult, Report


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
    """Those that differ only in their file are folded into one. The JSON has each."""
    found = list(report.warnings)
    for file in (each for each in report.files if each.role != UNLOADED):
        for verdict in file.verdicts.values():
            found += [each.replace(file=file.path) for each in verdict.warnings]
    alike: dict[tuple[str, str], list[Reason]] = {}
    for each in sorted(dict.fromkeys(found), key=lambda each: each.code != "not-examined"):
        alike.setdefault((each.code, each.message), []).append(each)
    return [
        first.replace(message=first.message + f" (and so for {len(rest)} more)" * bool(rest))
        for first, *rest in alike.values()
    ]


def oldest_cpus(report: Report) -> list[str]:
    """Nothing is claimed of code that was not judged."""
    if all(family.status == UNKNOWN for family in report.families):
        return []
    proviso = ", for what could be judged" * any(f.status == UNKNOWN for f in report.families)
    return [f"oldest CPU: {each}{proviso}" for each in report.oldest_cpus]


def packages_oldest_cpus(report: Report) -> list[str]:
    packages = report.by_package()
    is_all = sum(len(each.families) for each in packages[:1]) == len(report.families)
    named = [(f"{p.name} {p.version}", cpu) for p in packages for cpu in p.oldest_cpus]
    return [] if is_all else [f"oldest CPU for {name}: {cpu}" for name, cpu in named]


def changes(report: Report) -> list[str]:
    if not report.changes:
        return []
    lines: dict[str, list[str]] = {}
    for title, needs in (
        ("no longer needed", report.changes.went),
        ("new need", report.changes.came),
    ):
        for need in needs:
            lines.setdefault(f"{title}: {need.file or 'all'}", []).append(need.what)
    found = [f"{start}: {', '.join(needs)}" for start, needs in lines.items()]
    return found or ["no need came or went since the baseline"]


def needs_summary(report: Report) -> list[str]:
    """The oldest CPUs, and what has changed since a baseline."""
    return [*packages_oldest_cpus(report), *oldest_cpus(report), *changes(report)]


def top_folder(sites: Sequence[Path]) -> Callable[[str], str]:
    """What a file is imported as, roughly: the first name in its path below one of `sites`."""

    def name(path: str) -> str:
        inside = (Path(path).relative_to(s) for s in sites if Path(path).is_relative_to(s))
        return next(inside, Path(os.path.basename(path))).parts[0].partition(".")[0]

    return name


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
    counts = Counter(map(_standing, report.families))
    total = len(report.families)
    parts = [f"{counts[COMPATIBLE]} of {total} {'family' if total == 1 else 'families'} compatible"]
    parts += [
        f"{count} {status}" for status, count in sorted(counts.items()) if status != COMPATIBLE
    ]
    if problems := len(report.new_problems):
        parts.append(f"{problems} problem{'s' * (problems > 1)}")
    by_status: dict[str, list[str]] = {report.status: []}
    for target in report.targets:
        by_status.setdefault(_status_on(report, target), []).append(target.name)
    verdicts = "; ".join(f"{status} on {', '.join(names)}" for status, names in by_status.items())
    return f"{verdicts}: {', '.join(parts)}"


def _standing(family: FamilyResult) -> str:
    fails = any(each.fails for each in family.outcomes.values())
    return family.status if fails or family.status == COMPATIBLE else ACCEPTED


def _status_on(report: Report, target: Target) -> str:
    outcomes = [f.outcomes[target.name] for f in report.families if target.name in f.outcomes]
    if not report.families or any(
        each.code != "no-binary-for-target" for each in report.new_problems
    ):
        return report.status  # it fails whatever the target
    if any(f" {target.name} (" in each.message for each in report.new_problems):
        return INCOMPATIBLE
    return worst(each.status for each in outcomes if each.fails)
