"""A report for a terminal."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from cpugate._text import counted, some_of
from cpugate.advice.causes import withheld_lines
from cpugate.advice.installers import Pip
from cpugate.cli.rendering.layout import WIDTH, column_widths, table_width
from cpugate.cli.rendering.matrix import print_matrix
from cpugate.cli.rendering.output import (
    STYLES,
    Styled,
    print_fitted_table,
    print_item,
    print_paragraph,
)
from cpugate.cli.rendering.packages import print_packages
from cpugate.cli.rendering.suggestions import print_suggestions
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, PRESUMED, UNREACHABLE, Reason
from cpugate.report import findings
from cpugate.report.model import Report
from cpugate.report.results import ACCEPTED, BUILD, FamilyResult, FileResult, Outcome
from cpugate.targets.models import bare
from cpugate.targets.named import level_of, named_target

MOST_FILES = 40  # beyond either, a row stands for a package
MOST_PACKAGES = 3
MOST_WARNINGS = 10
MOST_GUARDED_FILES = 3  # beyond that, they are only counted
MOST_EVIDENCE = 3  # lines for one file
_MOST_NAMED = 8
_SHOWN_FEATURES = 2
# Nothing is said where the code has no instruction that the target lacks.
_CERTAINTIES = {UNREACHABLE: "what the target lacks is unreachable", PRESUMED: "presumed guarded"}


def print_report(report: Report, verbose: bool = False) -> None:
    folder = _common_folder([file.path for file in report.files])
    warnings = [_cited("warning", warning, folder) for warning in findings.warnings(report)]
    is_small = len(report.files) <= MOST_FILES and len(report.by_package()) <= MOST_PACKAGES
    if is_small or verbose:
        most_evidence = None if verbose else MOST_EVIDENCE
        print_rows = _print_files if len(report.targets) == 1 else _print_fleet
        lines = print_rows(report, most_evidence)
        lines += map(Styled, _guards(report, len(report.files) if verbose else MOST_GUARDED_FILES))
        lines += _first_warnings(warnings, None if verbose else MOST_WARNINGS)
        lines += map(Styled, _packages_oldest_cpus(report, verbose))
    else:
        if warnings:
            _print_lines([*_first_warnings(warnings, MOST_WARNINGS), Styled("")])
        lines = print_packages(report)
        lines += map(Styled, _guards(report, most_files=0))
    lines += map(Styled, findings.changes(report))
    for problem in report.new_problems:
        lines.append(Styled(_cited("error", problem, folder), "red"))
    lines += map(Styled, findings.oldest_cpus(report))
    lines.append(Styled(findings.conclusion(report, WIDTH), f"bold {STYLES[report.status]}"))
    if report.files:
        lines.insert(0, Styled(""))
    if report.required and report.suggestions is None and report.status == INCOMPATIBLE:
        lines.insert(-1, Styled("To look for releases that pass, add --suggest."))
    _print_lines(lines)
    print_suggestions(report, Pip(), WIDTH)


def _cited(level: str, reason: Reason, folder: str) -> str:
    """Its file's path is shortened only if the line would be too long."""
    line = f"{level}: {findings.cited(reason)}"
    if len(line) <= WIDTH:
        return line
    return f"{level}: {findings.cited(reason.replace(file=reason.file.removeprefix(folder)))}"


def _print_lines(lines: list[Styled]) -> None:
    for line in lines:
        print_item(line)


def _first_warnings(warnings: list[str], most: int | None) -> list[Styled]:
    shown = warnings[:most]
    if len(warnings) > len(shown):
        shown.append(f"and {len(warnings) - len(shown)} more warnings; --verbose lists them")
    return [Styled(warning, "yellow") for warning in shown]


def _packages_oldest_cpus(report: Report, verbose: bool) -> Iterator[str]:
    """Packages that need no more than their architecture are left out."""
    for package in findings.telling_packages(report):
        for cpu in package.oldest_cpus:
            is_plainest = not cpu.features and cpu.level == level_of(bare(cpu.arch))
            if verbose or not is_plainest:
                yield f"oldest CPU for {package.title}: {cpu}"


def _guards(report: Report, most_files: int) -> list[str]:
    """What the passes rest on, once for all targets on which it is the same."""
    lines = []
    guarded = set()
    is_any_presumed = False
    folder = _common_folder([file.path for file in report.files])
    for family, *_copies in findings.copies(report):
        for file in family.files:
            by_guard: dict[str, list[str]] = {}
            for target, verdict in file.verdicts.items():
                outcome = family.outcomes.get(target)
                if len(report.targets) == 1 or (outcome and outcome.chosen == file.path):
                    is_any_presumed |= bool(verdict.presumed)
                    for guard in findings.guards(verdict):
                        by_guard.setdefault(guard, []).append(target)
            for guard, targets in by_guard.items():
                guarded.add(file.path)
                where = f" on {some_of(targets, _MOST_NAMED)}" if len(report.targets) > 1 else ""
                lines.append(f"{file.path.removeprefix(folder)}{where}: {guard}")
    if len(guarded) <= most_files:
        return lines
    how = "behind checks or presumed guarded" if is_any_presumed else "behind checks"
    return [f"code for newer CPUs in {counted(len(guarded), 'file')} is {how}; see --verbose"]


def _print_files(report: Report, most_evidence: int | None) -> list[Styled]:
    """One target: a row for each file. Returns the lines that go below the table."""
    if not report.files:
        return []
    (target,) = report.targets
    outcomes = {family.name: family.outcomes[target.name] for family in report.families}
    counts = {}  # by a file's path: how many copies its row stands for
    for first, *others in findings.copies(report):
        counts.update({file.path: 1 + len(others) for file in first.files})
        counts.update({file.path: 0 for family in others for file in family.files})
    folder = _common_folder([file.path for file in report.files])
    rows = []
    lines = []
    missing: set[str] = set()
    for file in report.files:
        count = 1 if most_evidence is None else counts.get(file.path, 1)
        if not count:
            continue
        verdict = file.verdicts[target.name]
        name = file.path.removeprefix(folder)
        status = Styled(verdict.status, STYLES[verdict.status])
        note = _note(file, target, outcomes.get(file.family))
        title = findings.with_copies(name, count)
        built_for = _built_for(file, target)
        rows.append([*map(Styled, (title, built_for, verdict.basis)), status, Styled(note)])
        lines += [f"{name}: {line}" for line in findings.evidence(file, verdict)[:most_evidence]]
        missing.update(verdict.missing)
    headings = [f"in {folder}" if folder else "file", "built for", "basis", "verdict", "note"]
    if folder and not _fits(headings, rows):
        print_paragraph(headings[0])
        headings[0] = "file"
    if not _fits(headings, rows):
        # Only the notes that say why a file fails are kept, below the table.
        failing = [row for row in rows if row[3].text != COMPATIBLE]
        lines[:0] = [f"{title.text}: {note.text}" for title, *_, note in failing]
        headings = headings[:-1]
    print_fitted_table(headings, [row[: len(headings)] for row in rows])
    return list(map(Styled, [*lines, *withheld_lines(target, missing)]))


def _fits(headings: Sequence[str], rows: list[list[Styled]]) -> bool:
    texts = [[cell.text for cell in row] for row in rows]
    return table_width(column_widths([headings, *texts])) <= WIDTH


def _note(file: FileResult, target: Target, outcome: Outcome | None) -> str:
    verdict = file.verdicts[target.name]
    note = verdict.summary
    if verdict.status == COMPATIBLE:
        chosen = "chosen" if outcome and outcome.chosen == file.path else ""
        note = "; ".join(filter(None, (chosen, _CERTAINTIES.get(verdict.certainty))))
    if file.role != BUILD:
        return f"({file.role}) {note}"
    if outcome and outcome.is_accepted:
        return f"({ACCEPTED}) {note}"
    return note


def _print_fleet(report: Report, most_evidence: int | None) -> list[Styled]:
    """Several targets: which build each gets. Returns the lines that say why some get none."""
    (heading, *targets), rows = findings.matrix(report)
    folder = _common_folder([family.name for family in report.families])
    if _fits([heading, *targets], [[Styled(text) for text, _status in row] for row in rows]):
        folder = ""
    if folder:
        print_paragraph(f"in {folder}")
    styled_rows = []
    for (name, _), *cells in rows:
        styled_rows.append(
            ([name.removeprefix(folder)], [Styled(text, STYLES[status]) for text, status in cells])
        )
    if styled_rows:
        print_matrix([heading], targets, styled_rows)
    lines: list[Styled] = []
    for family, *_copies in findings.copies(report):
        lines += _refusals(family, most_evidence)
    return lines


def _refusals(family: FamilyResult, most_evidence: int | None) -> Iterator[Styled]:
    """Targets share a heading if they are refused alike, and no evidence is given twice."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for target, outcome in family.outcomes.items():
        if outcome.fails:
            reasons = findings.refusals(family, target, most_evidence)
            alike.setdefault(tuple(reasons), []).append(target)
    said = set()
    for lines, targets in alike.items():
        style = STYLES[family.outcomes[targets[0]].status]
        yield Styled(f"{family.name} on {', '.join(targets)}:", style)
        for line in lines:
            is_evidence = line.startswith(" ")
            if not (is_evidence and line in said):
                yield Styled(f"  {line}")
            said.add(line)


def _common_folder(paths: list[str]) -> str:
    """With its final separator; or nothing."""
    folder = os.path.dirname(paths[0]) if paths else ""
    while folder.strip(os.sep):
        if all(path.startswith(folder + os.sep) for path in paths):
            return folder + os.sep
        folder = folder.rpartition(os.sep)[0]
    return ""


def _built_for(file: FileResult, target: Target) -> str:
    """The architecture, or its best level that the file needs, and the best features beyond."""
    architecture = target.architecture
    verdict = file.verdicts[target.name]
    if file.library.architecture != architecture or not verdict.needs:
        return file.arch or ""
    needs = verdict.needs.union(architecture.baseline.split())
    level = named_target(level_of(target.replace(features=needs)))
    beyond = feature_table(architecture.isa).best_first(needs - level.features)
    omitted = len(beyond) - _SHOWN_FEATURES
    if omitted > 1:
        beyond = [*beyond[:_SHOWN_FEATURES], f"{omitted} more"]
    return " + ".join([level.name, *beyond])
