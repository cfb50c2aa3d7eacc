"""`doctor`'s report: only what fails, in words for someone who knows nothing of cpugate."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterator, Sequence

from cpugate.cli.rendering import findings
from cpugate.cli.rendering.output import Styled, print_line, print_table
from cpugate.containers.environment import Environment
from cpugate.containers.installed import Package
from cpugate.cpu.target import Target
from cpugate.formats.library import EXECUTABLE
from cpugate.gate.platform_rules import need_in
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, INFERRED, UNKNOWN, Verdict
from cpugate.running.diagnosis import advice_on
from cpugate.running.machine import target_machine, this_machine
from cpugate.scanning.oldest import oldest_cpu
from cpugate.scanning.report import FileResult, PackageResult, Report
from cpugate.targets.named import level_of

_WIDTH, _MOST_NAMED = 79, 8
_PLAIN_WORDS = {
    "damaged": "is damaged or can't be read",
    "no-stamp": "has machine code that could not be examined",
    "audit-failed": "has machine code that could not be examined",
}
Refusal = tuple[FileResult, Verdict]


def print_diagnosis(
    report: Report, environment: Environment, packages: Sequence[Package], verbose: bool
) -> None:
    results = report.by_package(findings.top_folder(environment.sites))
    total = len(packages) + sum(not each.is_package for each in results)
    # Machines with the same failures share a table.
    alike: dict[tuple[tuple[str, ...], ...], list[Target]] = {}
    for target in report.targets:
        failing = [each for each in results if each.status_on(target.name) == INCOMPATIBLE]
        alike.setdefault(tuple(_row(each, target) for each in failing), []).append(target)
    fine = alike.pop((), [])
    for rows, targets in alike.items():
        _say(f"{len(rows)} of {_count(total)} can't run on {_names(targets)}", "bold red")
        _say("")
        print_table(("package", "version", "needs", "when"), rows)
        _say("")
        _say(_dependents({row[0] for row in rows}, environment, packages), is_optional=True)
    notes = [*_doubts(results), *(f"Note: {findings.cited(each)}" for each in report.problems)]
    if fine and not notes:
        passing = f"All {_count(total)}" if total > 1 else _count(total)
        unread = sum(each.code == "not-examined" for each in report.warnings)
        remark = f"; {unread} packed files were not examined (see --verbose)" * bool(unread)
        _say(f"{passing} can run on {_names(fine)}{remark}", "green")
    for line in (*notes, *_ways_out(results, [t for each in alike.values() for t in each])):
        _say(line)
    if verbose:
        _print_evidence(report, results)
    elif alike or notes:
        _say("For the files and instructions, add --verbose.")


def _row(package: PackageResult, target: Target) -> tuple[str, ...]:
    refusals = _refusals(package, target.name, INCOMPATIBLE)
    verdicts = [verdict for _, verdict in refusals]
    if any(verdict.missing for verdict in verdicts):
        cpu = oldest_cpu(target.architecture, frozenset().union(*(v.needs for v in verdicts)))
        lacking = [name for name in cpu.features if name not in target.features]
        level = [cpu.level] * (not cpu.is_level_met_by(target))
        parts = [*level, *lacking[:2], *[f"{len(lacking) - 2} more"] * (len(lacking) > 2)]
        needs = " + ".join(parts)
    else:
        needs = need_in(verdicts[0].reasons[0].message)
    return package.name, package.version, needs, _when(refusals)


def _refusals(package: PackageResult, target: str, status: str) -> list[Refusal]:
    """Of each family that fails, the build that comes nearest to running."""
    found = []
    for family in package.families:
        if target in family.outcomes and family.outcomes[target].status == status:
            judged = [(f, f.verdicts[target]) for f in family.files if target in f.verdicts]
            failing = [pair for pair in judged if pair[1].status == status] or judged
            found.append(min(failing, key=lambda pair: len(pair[1].missing)))
    return found


def _when(refusals: Sequence[Refusal]) -> str:
    libraries = [v for file, v in refusals if file.closure.root.library.kind != EXECUTABLE]
    if not libraries:
        return "when run"
    # Without a way to an instruction, the whole file was compiled for the newer CPU.
    if any(v.basis != INFERRED and not v.evidence for v in libraries):
        return "at import"
    return "at import" if any(e.chain for v in libraries for _, e in v.evidence) else "in a call"


def _dependents(failing: set[str], environment: Environment, packages: Sequence[Package]) -> str:
    names = [
        each.name
        for each in packages
        if each.name not in failing
        and any(other.name in failing for other in environment.with_dependencies([each]))
    ]
    return f"These need one of them, and may crash too: {_some(names)}." if names else ""


def _doubts(results: Sequence[PackageResult]) -> Iterator[str]:
    for package in results:
        targets = dict.fromkeys(name for family in package.families for name in family.outcomes)
        for file, verdict in [r for t in targets for r in _refusals(package, t, UNKNOWN)][:1]:
            reason = verdict.reasons[0]
            why = _PLAIN_WORDS.get(reason.code) or f"is in doubt: {reason.message}"
            if "[audit]" in reason.message or "`audit`" in reason.message:
                why += ": install cpugate's extra `audit`"
            name = os.path.basename(reason.file or file.path)
            yield f"Can't tell for {f'{package.name} {package.version}'.strip()}: {name} {why}."


def _ways_out(results: Sequence[PackageResult], targets: Sequence[Target]) -> Iterator[str]:
    advice: dict[str, list[str]] = {}
    for target in targets:
        refusals = [r for each in results for r in _refusals(each, target.name, INCOMPATIBLE)]
        missing = {name for _, verdict in refusals for name in verdict.missing}
        machine = this_machine() if target.is_host else target_machine(target)
        if missing and (text := advice_on(machine, missing)):
            advice.setdefault(text, []).append(target.name)
    for text, names in advice.items():
        yield f"{_some(names)}: {text}" if len(targets) > 1 else text
    if targets:
        start = "Or install" if advice else "Install"
        yield f"{start} another release of each, or compile it on that machine:"
        yield "  pip install --force-reinstall --no-binary NAME NAME"


def _print_evidence(report: Report, results: Sequence[PackageResult]) -> None:
    for package in results:
        lines: dict[str, list[str]] = {}
        for target in (
            each for each in report.targets if package.status_on(each.name) != COMPATIBLE
        ):
            for status in (INCOMPATIBLE, UNKNOWN):
                for file, verdict in _refusals(package, target.name, status):
                    found = findings.evidence(file, verdict) or [verdict.summary]
                    lines.setdefault(file.path, []).extend(found)
        if lines:
            _say("")
            _say(f"{package.name} {package.version}", "bold")
        said: set[str] = set()  # many modules link one library
        for path, found in lines.items():
            print_line(Styled(f"  {path}"))
            new = [line for line in dict.fromkeys(found) if line not in said]
            said.update(new)
            for line in new or ["as above"]:
                _say(f"    {line}")
    for warning in findings.warnings(report):
        if warning.code == "not-examined":
            print_line(Styled(findings.cited(warning)))


def _names(targets: Sequence[Target]) -> str:
    def name(target: Target) -> str:
        title, level = "this machine" if target.name == "host" else target.name, level_of(target)
        return title if level == title or len(targets) > 1 else f"{title} ({level})"

    return ", ".join(map(name, targets))


def _count(packages: int) -> str:
    return f"{packages} package{'s' * (packages != 1)}"


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)


def _say(text: str, style: str = "", is_optional: bool = False) -> None:
    indent = " " * (len(text) - len(text.lstrip()))
    lines = textwrap.wrap(text, _WIDTH, subsequent_indent=indent * 2, break_on_hyphens=False)
    for line in lines or [""] * (not is_optional):
        print_line(Styled(line, style))
