"""A report for a terminal."""

from __future__ import annotations

import os

from cpugate.cli.rendering import findings
from cpugate.cli.rendering.output import Styled, print_line, print_table
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.gate.explain import withheld_lines
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, PRESUMED, UNKNOWN, UNREACHABLE
from cpugate.scanning.report import BUILD, FileResult, Report
from cpugate.targets.named import level_of, named_target

_STYLES = {COMPATIBLE: "green", INCOMPATIBLE: "red", UNKNOWN: "yellow", "": ""}
# Nothing is said where the code has no instruction that the target lacks.
_CERTAINTIES = {UNREACHABLE: "what the target lacks is unreachable", PRESUMED: "presumed guarded"}


def print_report(report: Report) -> None:
    lines = _files(report) if len(report.targets) == 1 else _fleet(report)
    lines += [Styled(f"warning: {findings.cited(w)}", "yellow") for w in findings.warnings(report)]
    for problem in report.problems:
        lines.append(Styled(f"error: {findings.cited(problem)}", "red"))
    lines.append(Styled(findings.conclusion(report), f"bold {_STYLES[report.status]}"))
    for line in ([Styled("")] if report.files else []) + lines:
        print_line(line)


def _files(report: Report) -> list[Styled]:
    """One target: a row for each file."""
    if not report.files:
        return []
    (target,) = report.targets
    chosen = {family.outcomes[target.name].chosen for family in report.families}
    folder = _common_folder([file.path for file in report.files])
    rows, lines, missing = [], [], set[str]()
    for file in report.files:
        verdict, name = file.verdicts[target.name], file.path.removeprefix(folder)
        note = "chosen" if file.path in chosen and verdict.status == COMPATIBLE else verdict.summary
        if verdict.status == COMPATIBLE and verdict.certainty in _CERTAINTIES:
            note = "; ".join(filter(None, (note, _CERTAINTIES[verdict.certainty])))
        if file.role != BUILD:
            note = f"({file.role}) {note}"
        status = Styled(verdict.status, _STYLES[verdict.status])
        rows.append((name, _needs(file, target), verdict.basis, status, note))
        details = findings.evidence(file, verdict) + findings.guards(verdict)
        lines += [Styled(f"{name}: {line}") for line in details]
        missing.update(verdict.missing)
    print_table(
        (
            f"in {folder}" if folder else "file",
            "built for",
            "basis",
            "verdict",
            "note",
        ),
        rows,
    )
    return lines + [Styled(line) for line in withheld_lines(target, missing)]


def _fleet(report: Report) -> list[Styled]:
    """Several targets: which build each gets, then why some get none."""
    headings, rows = findings.matrix(report)
    if rows:
        print_table(headings, ([Styled(cell, _STYLES[status]) for cell, status in r] for r in rows))
    lines = []
    for family in report.families:
        for target, outcome in family.outcomes.items():
            if outcome.status != COMPATIBLE:
                lines.append(Styled(f"{family.name} on {target}:", _STYLES[outcome.status]))
                lines += [Styled(f"  {line}") for line in findings.refusals(family, target)]
                continue
            for file in (each for each in family.files if each.path == outcome.chosen):
                guards = findings.guards(file.verdicts[target]) if target in file.verdicts else []
                lines += [Styled(f"{file.path} on {target}: {line}") for line in guards]
    return lines


def _common_folder(paths: list[str]) -> str:
    """With its final separator; or nothing."""
    first = paths[0]
    folders = (first[: at + 1] for at in range(len(first) - 1, 0, -1) if first[at] == os.sep)
    return next((each for each in folders if all(path.startswith(each) for path in paths)), "")


def _needs(file: FileResult, target: Target) -> str:
    """The architecture, or its best level that the file needs, and the two best features beyond."""
    architecture = file.closure.root.library.architecture
    verdict = file.verdicts[target.name]
    if architecture is None or architecture != target.architecture or not verdict.needs:
        return file.arch or ""
    needs = verdict.needs.union(architecture.baseline.split())
    level = named_target(level_of(target.replace(features=needs)))
    beyond = needs - level.features
    names = feature_table(architecture.isa).best_first(beyond)
    more = [f"{len(names) - 2} more"] if len(names) > 3 else names[2:]
    return " + ".join([level.name, *names[:2], *more])
