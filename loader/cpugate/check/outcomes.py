"""What becomes of a family on one target: the build that it gets, or that it gets none. Pure."""

from __future__ import annotations

from collections.abc import Sequence

from cpugate.cpu.target import Target
from cpugate.formats.library import Library
from cpugate.gate import platform_rules
from cpugate.gate.judge import AUDIT_DOUBTS, slice_for
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, UNKNOWN, Verdict, choose, worst
from cpugate.report.results import CHOOSER, FileResult, Outcome


def outcome_on(target: Target, family: Sequence[FileResult]) -> Outcome:
    chooser_statuses = []
    builds: dict[str, Verdict] = {}
    for file in _slices_for(target, family):
        if file.role == CHOOSER:
            chooser_statuses.append(file.verdicts[target.name].status)
        else:
            builds[file.path] = file.verdicts[target.name]
    # A chooser's own stamp passes nothing, but the import fails if the chooser can't be loaded.
    if worst(chooser_statuses) != COMPATIBLE:
        return Outcome(worst(chooser_statuses))
    ranked = choose(
        {path: _as_the_loader_sees(verdict) for path, verdict in builds.items()}, target
    )
    if ranked:
        best = ranked[0]
        return Outcome(UNKNOWN) if builds[best].status == UNKNOWN else Outcome(COMPATIBLE, best)
    # A build that can't be judged may still run, so the family fails only if all are refused.
    may_run = any(verdict.status == UNKNOWN for verdict in builds.values())
    return Outcome(UNKNOWN if may_run else INCOMPATIBLE)


def _slices_for(target: Target, family: Sequence[FileResult]) -> list[FileResult]:
    """Of a universal binary's slices, the one for the target stands for the file."""
    slices: dict[str, list[Library]] = {}
    for file in family:
        slices.setdefault(file.path, []).append(file.library)
    return [
        file
        for file in family
        if file.library is slice_for(tuple(slices[file.path]), target)
        and not platform_rules.foreign(file.library, target)
    ]


def _as_the_loader_sees(verdict: Verdict) -> Verdict:
    """The loader reads only stamps, so it takes a build whatever doubts the audit has of it."""
    if verdict.status == UNKNOWN and all(reason.code in AUDIT_DOUBTS for reason in verdict.reasons):
        return verdict.replace(status=COMPATIBLE)
    return verdict
