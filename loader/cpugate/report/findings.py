"""A report's findings in words, for every format that people read."""

from __future__ import annotations

import os
from collections import Counter

from cpugate._text import counted, some_of
from cpugate.formats.demangle import short_name
from cpugate.formats.library import Evidence
from cpugate.gate.judge import parts_of
from cpugate.gate.verdict import COMPATIBLE, UNKNOWN, Reason, Verdict
from cpugate.report.model import NO_TARGET, WHEEL_TAG, Report
from cpugate.report.results import ACCEPTED, UNLOADED, FamilyResult, FileResult, PackageResult

NOT_EXAMINED = "not-examined"
OK = "ok"
_FEW_TARGETS = 1
# Of a longer chain of calls only the ends are shown. The JSON has them all.
_FIRST_CALLS, _LAST_CALLS = 2, 3
_FAULTS_OF_NO_TARGET = {
    WHEEL_TAG: "a wheel breaks the promise of its tag",
    NO_TARGET: "a file matches no target",
}


def cited(reason: Reason) -> str:
    return f"{reason.file}: {reason.message}" if reason.file else reason.message


def refusals(family: FamilyResult, target: str, most_evidence: int | None = None) -> list[str]:
    """Why each build of a family is not the one for a target."""
    lines = []
    for file in family.files:
        verdict = file.verdicts.get(target)
        if verdict and verdict.reasons:
            lines.append(f"{os.path.basename(file.path)}: {verdict.summary}")
            lines += [f"  {line}" for line in evidence(file, verdict)[:most_evidence]]
    return lines or ["it has no build"]


def evidence(file: FileResult, verdict: Verdict) -> list[str]:
    """Where the machine code of a file and its parts needs more than a target or a stamp has."""
    parts = parts_of(file.closure)
    found: dict[tuple[str, str], Evidence] = {}  # by a path and a feature
    for part in parts:
        if part.library.inference and part.library.stamp.units:
            for use in part.library.inference.plainest.needs:
                if use.feature in verdict.needs:
                    found[part.path, use.feature] = use
    for path, use in verdict.evidence:
        found[path, use.feature] = use
    stamped = {part.path: part.library.stamp.features for part in parts}
    return [
        _evidence_line(use, dependency="" if path == file.path else path)
        for (path, feature), use in found.items()
        if feature not in stamped.get(path, ())
    ]


def guards(verdict: Verdict) -> list[str]:
    """What a pass rests on, where the code has instructions that the target lacks."""
    kinds = {"behind checks": verdict.behind_checks, "presumed guarded": verdict.presumed}
    return [f"{kind}: {', '.join(sorted(names))}" for kind, names in kinds.items() if names]


def warnings(report: Report) -> list[Reason]:
    """Those that differ only in their file are folded into one. The JSON has each."""
    found = list(report.warnings)
    for file in report.files:
        if file.role != UNLOADED:
            for verdict in file.verdicts.values():
                found += [warning.replace(file=file.path) for warning in verdict.warnings]
    unexamined_first = sorted(dict.fromkeys(found), key=lambda reason: reason.code != NOT_EXAMINED)
    alike: dict[tuple[str, str], list[Reason]] = {}
    for warning in unexamined_first:
        alike.setdefault((warning.code, warning.message), []).append(warning)
    folded = []
    for first, *others in alike.values():
        if others:
            first = first.replace(message=f"{first.message} (and so for {len(others)} more)")
        folded.append(first)
    return folded


def oldest_cpus(report: Report) -> list[str]:
    """Nothing is claimed of code that was not judged."""
    unknown = sum(family.status == UNKNOWN for family in report.families)
    if unknown == len(report.families):
        return []
    proviso = ", for what could be judged" if unknown else ""
    return [f"oldest CPU: {cpu}{proviso}" for cpu in report.oldest_cpus]


def telling_packages(report: Report) -> list[PackageResult]:
    """All, unless one of them is the whole report."""
    packages = report.by_package()
    return [] if packages and len(packages[0].families) == len(report.families) else packages


def changes(report: Report) -> list[str]:
    if not report.changes:
        return []
    kinds = {"no longer needed": report.changes.went, "new need": report.changes.came}
    by_heading: dict[str, list[str]] = {}
    for kind, needs in kinds.items():
        for need in needs:
            by_heading.setdefault(f"{kind}: {need.file or 'all'}", []).append(need.what)
    lines = [f"{heading}: {', '.join(names)}" for heading, names in by_heading.items()]
    return lines or ["no need came or went since the baseline"]


def needs_summary(report: Report) -> list[str]:
    """The oldest CPUs, and what has changed since a baseline."""
    of_packages = [
        f"oldest CPU for {package.title}: {cpu}"
        for package in telling_packages(report)
        for cpu in package.oldest_cpus
    ]
    return [*of_packages, *oldest_cpus(report), *changes(report)]


def copies(report: Report) -> list[list[FamilyResult]]:
    """The families, with those together that have one file name, and equal facts and verdicts."""
    by_name: dict[str, list[list[FamilyResult]]] = {}
    groups = []
    for family in report.families:
        namesakes = by_name.setdefault(os.path.basename(family.name), [])
        group = next((group for group in namesakes if _are_copies(group[0], family)), None)
        if group:
            group.append(family)
        else:
            namesakes.append([family])
            groups.append(namesakes[-1])
    return groups


def with_copies(name: str, count: int) -> str:
    """`count` includes the file itself."""
    return f"{name} (and {counted(count - 1, 'copy', 'copies')})" if count > 1 else name


def matrix(report: Report) -> tuple[list[str], list[list[tuple[str, str]]]]:
    """Which build each target gets: the headings, and rows of (text, status)."""
    names = [target.name for target in report.targets]
    rows = []
    for family, *others in copies(report):
        title = with_copies(family.name, 1 + len(others))
        rows.append([(title, ""), *(_cell(family, name) for name in names)])
    return ["family", *names], rows


def conclusion(report: Report, width: int = 0) -> str:
    """To fit into `width`, it leaves out figures, and then the names of targets."""
    counts = Counter(map(_standing, report.families))
    total = counted(len(report.families), "family", "families")
    figures = [f"{counts.pop(COMPATIBLE, 0)} of {total} compatible"]
    figures += [f"{count} {status}" for status, count in sorted(counts.items())]
    if report.new_problems:
        figures.append(counted(len(report.new_problems), "problem"))
    verdicts = _verdicts(report, len(report.targets))
    line = f"{verdicts}: {', '.join(figures)}"
    if width and len(line) > width:
        line = f"{verdicts}: {figures[0]}"
    if width and len(line) > width:
        line = f"{_verdicts(report, _FEW_TARGETS)}: {figures[0]}"
    return line


def _verdicts(report: Report, most_named: int) -> str:
    by_status: dict[str, list[str]] = {report.status: []}  # which comes first
    for target in report.targets:
        by_status.setdefault(report.status_on(target.name), []).append(target.name)
    verdicts = "; ".join(
        f"{status} on {some_of(names, most_named)}" for status, names in by_status.items() if names
    )
    codes = {problem.code for problem in report.new_problems}
    faults = [words for code, words in _FAULTS_OF_NO_TARGET.items() if code in codes]
    if faults and not by_status[report.status]:
        return f"{report.status}, as {' and '.join(faults)}; otherwise {verdicts}"
    return verdicts


def _evidence_line(use: Evidence, dependency: str) -> str:
    line = f"{use.feature}: `{use.instruction}` at {use.address:#x}"
    if use.symbol:
        line += f" in {short_name(use.symbol)}"
    if dependency:
        line += f" of {os.path.basename(dependency)}"
    if use.chain:
        verb = "runs" if use.is_certain else "is reached"
        line += f", which {verb} at load: {_calls(use.chain)}"
    elif use.callers:
        line += f", which a call reaches: {_calls(use.callers)}"
    if use.share:
        line += f", and in {use.share[0]} of {use.share[1]} functions"
    if use.check:
        line += f"; the check on the way {use.check}, uses {use.feature}"
    elif use.unchecked:
        line += "; nothing in the file checks the CPU"
    return line


def _calls(functions: tuple[str, ...]) -> str:
    omitted = len(functions) - _FIRST_CALLS - _LAST_CALLS
    if omitted > 1:
        functions = (*functions[:_FIRST_CALLS], f"({omitted} more)", *functions[-_LAST_CALLS:])
    return " -> ".join(map(short_name, functions))


def _are_copies(one: FamilyResult, other: FamilyResult) -> bool:
    def facts(family: FamilyResult) -> list[object]:
        outcomes = [(name, found.status, found.fails) for name, found in family.outcomes.items()]
        summaries = [verdict.summary for file in family.files for verdict in file.verdicts.values()]
        return [outcomes, summaries, [file.library for file in family.files]]

    return facts(one) == facts(other)


def _cell(family: FamilyResult, target: str) -> tuple[str, str]:
    outcome = family.outcomes.get(target)
    if outcome is None:
        return "-", ""
    if outcome.chosen and len(family.builds) == 1:
        return OK, outcome.status
    return os.path.basename(outcome.chosen or outcome.status), outcome.status


def _standing(family: FamilyResult) -> str:
    fails = any(outcome.fails for outcome in family.outcomes.values())
    return family.status if fails or family.status == COMPATIBLE else ACCEPTED
