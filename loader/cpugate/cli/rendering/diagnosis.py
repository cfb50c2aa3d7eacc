"""`doctor`'s report: only what fails, in words for someone who knows nothing of cpugate."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cpugate._text import counted, some_of
from cpugate.advice.causes import advice_on_machine
from cpugate.advice.installers import Pip
from cpugate.advice.machine import machine_of
from cpugate.advice.packages import advice_on_packages
from cpugate.cli.rendering.output import print_advice, print_fitted_table, print_paragraph
from cpugate.cli.rendering.suggestions import print_suggestions
from cpugate.cpu.target import Target
from cpugate.gate.verdict import INCOMPATIBLE, UNKNOWN, Reason
from cpugate.packages.environment import Environment
from cpugate.packages.package import Package
from cpugate.report import diagnosis, findings
from cpugate.report.diagnosis import Failure
from cpugate.report.model import Report
from cpugate.report.results import PackageResult
from cpugate.targets.named import level_of

_PROSE_WIDTH = 79
_MOST_NAMED = 8
MOST_FILES_EACH = 3  # of a package, under --verbose
MOST_EVIDENCE = 2  # lines for one file
_PLAIN_WORDS = {
    "damaged": "is damaged or can't be read",
    "presumed-guarded": "has code for newer CPUs, behind a check that could not be worked out",
    "no-stamp": "has machine code that could not be examined",
    "audit-failed": "has machine code that could not be examined",
}


@dataclass(frozen=True)
class Subject:
    """What `doctor` was asked about."""

    environment: Environment
    packages: Sequence[Package]  # all that were judged, with or without binaries
    ignored: Sequence[Package]
    pip: Pip
    suggest: str  # the command that looks for other releases


def print_diagnosis(report: Report, subject: Subject, verbose: bool) -> None:
    environment = subject.environment
    packages = subject.packages
    results = diagnosis.packages_in(report, environment.search_path)
    total = len(packages) + sum(result.owner is None for result in results)
    # Machines with the same failures share a table.
    alike: dict[tuple[Failure, ...], list[Target]] = {}
    for target in report.targets:
        alike.setdefault(diagnosis.failures_on(target, results), []).append(target)
    healthy = alike.pop((), [])
    for failures, targets in alike.items():
        _print_failures(failures, targets, total, was_tried=report.attempts is not None)
        names = {failure.name for failure in failures}
        if dependents := environment.dependents(names, packages):
            _say(f"These need one of them, and may crash too: {some_of(dependents, _MOST_NAMED)}.")
    notes = [_doubt(title, reason) for title, reason in diagnosis.doubts(report, results)]
    notes += [f"Note: {findings.cited(problem)}" for problem in report.problems]
    if healthy and not notes:
        _print_success(report, healthy, total)
    for note in (*notes, *_notes_on_attempts(report, results)):
        _say(note)
    for title, warning in diagnosis.possible_crashes(report, results):
        _say(f"{title}, in {os.path.basename(warning.file)}, {warning.message}")
    if subject.ignored:
        _say(f"Ignored: {some_of([package.name for package in subject.ignored], _MOST_NAMED)}.")
    if verbose:
        _print_evidence(report, results, environment.search_path)
    elif alike or notes:
        _say("For the files and instructions, add --verbose.")
    if alike:
        sick = [target for target in report.targets if target not in healthy]
        on_machines = list(_advice_on_machines(results, sick))
        if on_machines or report.suggestions is None:  # a suggestion has its own blank line
            _say("")
        for words in on_machines:
            _say(words)
        if report.suggestions is None:
            _print_advice_on_packages(results, sick, subject)
        print_suggestions(report, subject.pip, _PROSE_WIDTH)


def _print_failures(
    failures: Sequence[Failure], targets: Sequence[Target], total: int, was_tried: bool
) -> None:
    heading = f"{len(failures)} of {counted(total, 'package')} can't run on {_names(targets)}"
    _say(heading, "bold red")
    _say("")
    rows = []
    for name, version, needs, moment, was_seen in failures:
        if was_tried:
            moment += " (seen)" if was_seen else " (inferred)"
        rows.append((name, version, needs, moment))
    print_fitted_table(("package", "version", "needs", "when"), rows)
    _say("")


def _print_success(report: Report, targets: Sequence[Target], total: int) -> None:
    line = f"{counted(total, 'package')} can run on {_names(targets)}"
    if total > 1:
        line = f"All {line}"
    if unread := sum(warning.code == findings.NOT_EXAMINED for warning in report.warnings):
        line += f"; {unread} packed files were not examined (see --verbose)"
    _say(line, "green")


def _notes_on_attempts(report: Report, results: Sequence[PackageResult]) -> Iterator[str]:
    if report.attempts is None:
        return
    clean = [attempt for attempt in report.attempts if not (attempt.crash or attempt.problem)]
    yield f"Tried {counted(len(report.attempts), 'import')}; {len(clean)} went well."
    for attempt in report.attempts:
        if attempt.problem:
            subject = f"{attempt.package.title} on {attempt.target}"
            yield f"Only inferred for {subject}, whose import failed: {attempt.problem}"
    for package in results:
        if diagnosis.loaded_against_inference(package):
            yield f"{package.title} was inferred to crash at import, but was seen to load."


def _doubt(title: str, reason: Reason) -> str:
    why = _PLAIN_WORDS.get(reason.code) or f"is in doubt: {reason.message}"
    if reason.extra:
        why += f": install cpugate's extra `{reason.extra}`"
    return f"Can't tell for {title}: {os.path.basename(reason.file)} {why}."


def _advice_on_machines(
    results: Sequence[PackageResult], targets: Sequence[Target]
) -> Iterator[str]:
    targets_by_advice: dict[str, list[str]] = {}
    for target in targets:
        missing = sorted(diagnosis.missing_on(target, results))
        if missing and (advice := advice_on_machine(machine_of(target), missing)):
            targets_by_advice.setdefault(advice.words, []).append(target.name)
    for words, names in targets_by_advice.items():
        yield f"{some_of(names, _MOST_NAMED)}: {words}" if len(targets) > 1 else words


def _print_advice_on_packages(
    results: Sequence[PackageResult], targets: Sequence[Target], subject: Subject
) -> None:
    failing = []
    for result in results:
        if result.owner and any(
            result.status_on(target.name) == INCOMPATIBLE for target in targets
        ):
            failing.append(result.owner)
    suggest = subject.suggest if len(f"  {subject.suggest}") <= _PROSE_WIDTH else ""
    for advice in advice_on_packages(failing, targets, subject.pip, suggest):
        print_advice(advice, _PROSE_WIDTH)


def _print_evidence(
    report: Report, results: Sequence[PackageResult], sites: Sequence[Path]
) -> None:
    for package in results:
        evidence = _evidence_by_file(package, report.targets)
        if evidence:
            _say("")
            _say(package.title, "bold")
        said: set[str] = set()  # many modules link one library
        shown = 0
        for path, lines in evidence.items():
            new_lines = [line for line in dict.fromkeys(lines) if line not in said]
            said.update(new_lines)
            if new_lines and shown < MOST_FILES_EACH:
                shown += 1
                print_paragraph(f"  {_below_a_site(path, sites)}")
                for line in new_lines[:MOST_EVIDENCE]:
                    print_paragraph(f"    {line}")
        if len(evidence) > shown:
            _say(f"  and {counted(len(evidence) - shown, 'more file')}; --json has all")
    for warning in findings.warnings(report):
        if warning.code == findings.NOT_EXAMINED:
            print_paragraph(findings.cited(warning))


def _below_a_site(path: str, sites: Sequence[Path]) -> str:
    for site in sites:
        if Path(path).is_relative_to(site):
            return str(Path(path).relative_to(site))
    return path


def _evidence_by_file(package: PackageResult, targets: Sequence[Target]) -> dict[str, list[str]]:
    by_file: dict[str, list[str]] = {}
    for target in targets:
        for status in (INCOMPATIBLE, UNKNOWN):
            for file, verdict in diagnosis.refusals_of(package, target.name, status):
                lines = findings.evidence(file, verdict) or [verdict.summary]
                by_file.setdefault(file.path, []).extend(lines)
    return by_file


def _names(targets: Sequence[Target]) -> str:
    names = ["this machine" if target.name == "host" else target.name for target in targets]
    if len(targets) == 1 and names[0] != level_of(targets[0]):
        return f"{names[0]} ({level_of(targets[0])})"
    return ", ".join(names)


def _say(text: str, style: str = "") -> None:
    print_paragraph(text, style, _PROSE_WIDTH)
