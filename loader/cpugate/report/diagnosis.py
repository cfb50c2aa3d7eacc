"""What `doctor` makes of a report: the packages that fail, when they do, and the doubts. Pure."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cpugate.cpu.target import Target
from cpugate.gate.hazards import MOMENTS, moment_of_failure
from cpugate.gate.judge import MAY_CRASH
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, RUN, UNKNOWN, Reason, Verdict
from cpugate.report.model import Report
from cpugate.report.oldest import oldest_cpu
from cpugate.report.results import FileResult, PackageResult

_SHOWN_FEATURES = 2


class Refusal(NamedTuple):
    file: FileResult
    verdict: Verdict


class Failure(NamedTuple):
    """One package on one target."""

    name: str
    version: str
    needs: str  # such as "x86-64-v3 + aes", or "glibc 2.34"
    moment: str
    was_seen: bool  # to crash; otherwise it is inferred


def packages_in(report: Report, sites: Sequence[Path]) -> list[PackageResult]:
    """A file that no package lists goes by what it is imported as: its first name in a site."""

    def top_level_name(path: str) -> str:
        name = os.path.basename(path)
        for site in sites:
            if Path(path).is_relative_to(site):
                name = Path(path).relative_to(site).parts[0]
                break
        return name.partition(".")[0]

    return report.by_package(top_level_name)


def failures_on(target: Target, packages: Sequence[PackageResult]) -> tuple[Failure, ...]:
    failures = []
    for package in packages:
        refusals = refusals_of(package, target.name, INCOMPATIBLE)
        if not refusals:
            continue
        moments = [
            moment_of_failure(file.closure.on(target), verdict, target)
            for file, verdict in refusals
        ]
        needs = _needs([refusal.verdict for refusal in refusals], target)
        moment = min(moments, key=MOMENTS.index)
        was_seen = any(refusal.verdict.basis == RUN for refusal in refusals)
        failures.append(Failure(package.name, package.version, needs, moment, was_seen))
    return tuple(failures)


def missing_on(target: Target, packages: Sequence[PackageResult]) -> set[str]:
    """The features that the failing packages need, and the target lacks."""
    missing: set[str] = set()
    for package in packages:
        for refusal in refusals_of(package, target.name, INCOMPATIBLE):
            missing.update(refusal.verdict.missing)
    return missing


def doubts(report: Report, packages: Sequence[PackageResult]) -> Iterator[tuple[str, Reason]]:
    """For each package that can't be judged: its title, and the first reason."""
    for package in packages:
        for target in report.targets:
            if refusals := refusals_of(package, target.name, UNKNOWN):
                file, verdict = refusals[0]
                reason = verdict.reasons[0]
                yield package.title, reason.replace(file=reason.file or file.path)
                break


def loaded_against_inference(package: PackageResult) -> bool:
    files = [file for family in package.families for file in family.files]
    verdicts = [verdict for file in files for verdict in file.verdicts.values()]
    return any(verdict.basis == RUN and verdict.was_loaded for verdict in verdicts)


def possible_crashes(
    report: Report, packages: Sequence[PackageResult]
) -> Iterator[tuple[str, Reason]]:
    """For each package that passes, but may crash: its title, and the first such warning."""
    for package in packages:
        for target in report.targets:
            if package.status_on(target.name) != COMPATIBLE:
                continue
            if warning := next(_may_crash(package, target.name), None):
                yield package.title, warning
                break


def _may_crash(package: PackageResult, target: str) -> Iterator[Reason]:
    for family in package.families:
        chosen = family.outcomes[target].chosen if target in family.outcomes else None
        for file in family.files:
            if file.path == chosen and target in file.verdicts:
                warnings = file.verdicts[target].warnings
                yield from (warning for warning in warnings if warning.code == MAY_CRASH)


def refusals_of(package: PackageResult, target: str, status: str) -> list[Refusal]:
    """Of each family that has this status, the build that comes nearest to running."""
    found = []
    for family in package.families:
        if not family.fails_on(target) or family.outcomes[target].status != status:
            continue
        judged = [
            Refusal(file, file.verdicts[target]) for file in family.files if target in file.verdicts
        ]
        alike = [refusal for refusal in judged if refusal.verdict.status == status]
        seen = [refusal for refusal in alike if refusal.verdict.basis == RUN]
        candidates = seen or alike or judged
        found.append(min(candidates, key=lambda refusal: len(refusal.verdict.missing)))
    return found


def _needs(verdicts: Sequence[Verdict], target: Target) -> str:
    if not any(verdict.missing for verdict in verdicts):
        return verdicts[0].reasons[0].need
    needs = frozenset().union(*(verdict.needs for verdict in verdicts))
    cpu = oldest_cpu(target.architecture, needs)
    lacking = [feature for feature in cpu.features if feature not in target.features]
    parts = [] if cpu.is_level_met_by(target) else [cpu.level]
    parts += lacking[:_SHOWN_FEATURES]
    if len(lacking) > _SHOWN_FEATURES:
        parts.append(f"{len(lacking) - _SHOWN_FEATURES} more")
    return " + ".join(parts)
