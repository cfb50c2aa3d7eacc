"""A report for a terminal."""

from __future__ import annotations

import os

from cpugate.cli.rendering import findings
from cpugate.cli.rendering.output import STYLES, Styled, print_line, print_table
from cpugate.cli.rendering.packages import print_packages
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.gate.explain import withheld_lines
from cpugate.gate.verdict import COMPATIBLE, PRESUMED, UNREACHABLE
from cpugate.scanning.report import ACCEPTED, BUILD, FileResult, Report
from cpugate.targets.named import level_of, named_target

MOST_FILES, MOST_WARNINGS = 40, 10
# Nothing is said where the code has no instruction that the target lacks.
_CERTAINTIES = {UNREACHABLE: "what the target lacks is unreachable", PRESUMED: "presumed guarded"}


def print_report(report: Report, verbose: bool = False) -> None:
    warnings = [
        Styled(f"warning: {findings.cited(w)}", "yellow") for w in findings.warnings(report)
    ]
    if len(report.files) <= MOST_FILES or verbose:
        lines = _files(report) if len(report.targets) == 1 else _fleet(report)
        lines += warnings + list(map(Styled, findings.packages_oldest_cpus(report)))
    else:
        if len(warnings) > MOST_WARNINGS:
            more = f"and {len(warnings) - MOST_WARNINGS} more warnings; --verbose lists them"
            warnings[MOST_WARNINGS:] = [Styled(more, "yellow")]
        for line in warnings + [Styled("")] * bool(warnings):
            print_line(line)
        lines = print_packages(report)
    lines += map(Styled, findings.changes(report))
    lines += [Styled(f"error: {findings.cited(each)}", "red") for each in report.new_problems]
    lines += map(Styled, findings.oldest_cpus(report))
    lines.append(Styled(findings.conclusion(report), f"bold {STYLES[report.status]}"))
    for line in ([Styled("")] if report.files else []) + lines:
        print_line(line)


def _files(report: Report) -> list[Styled]:
    """One target: a row for each file."""
    if not report.files:
        return []
    (target,) = report.targets
    chosen = {family.outcomes[target.name].chosen for family in report.families}
    folder = _common_folder([file.path for file in report.files])
    accepted = {each.name for each in report.families if each.outcomes[target.name].is_accepted}
    rows, lines, missing = [], [], set[str]()
    for file in report.files:
        verdict, name = file.verdicts[target.name], file.path.removeprefix(folder)
        note = "chosen" if file.path in chosen and verdict.status == COMPATIBLE else verdict.summary
        if verdict.status == COMPATIBLE and verdict.certainty in _CERTAINTIES:
            note = "; ".join(filter(None, (note, _CERTAINTIES[verdict.certainty])))
        if file.role != BUILD:
            note = f"({file.role}) {note}"
        elif file.family in accepted:
            note = f"({ACCEPTED}) {note}"
        status = Styled(verdict.status, STYLES[verdict.status])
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
        print_table(headings, ([Styled(cell, STYLES[status]) for cell, status in r] for r in rows))
    lines = []
    for family in report.families:
        for target, outcome in family.outcomes.items():
            if outcome.fails:
                lines.append(Styled(f"{family.name} on {target}:", STYLES[outcome.status]))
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
