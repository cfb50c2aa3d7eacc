"""From the facts of many files to one report. Pure."""

from __future__ import annotations

from collections.abc import Sequence

from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Closure
from cpugate.dependencies.glibc import is_passed_over
from cpugate.formats.library import Library
from cpugate.gate import platform_rules
from cpugate.gate.judge import AUDIT_DOUBTS, judge, slice_for
from cpugate.gate.verdict import (
    COMPATIBLE,
    INCOMPATIBLE,
    NOTHING,
    UNKNOWN,
    Reason,
    Verdict,
    choose,
    worst,
)
from cpugate.scanning import wheel_rules
from cpugate.scanning.group import (
    Group,
    by_family,
    matches,
    platform_text,
    roles_in,
    skipped_variants,
)
from cpugate.scanning.problems import group_problems, plain_imports
from cpugate.scanning.report import (
    BUILD,
    CHOOSER,
    FamilyResult,
    FileResult,
    Outcome,
    Report,
)
from cpugate.scanning.strays import strays_in


def assess(
    groups: Sequence[Group], targets: Sequence[Target], require_stamp: bool, strict: bool = False
) -> Report:
    files: list[FileResult] = []
    families: list[FamilyResult] = []
    problems: list[Reason] = []
    warnings: list[Reason] = []
    matched: set[str] = set()
    skipped = skipped_variants(groups, targets)
    for group in groups:
        own_targets = group.targets_among(targets)
        roles = roles_in(group, strays_in(group, own_targets))
        not_for = skipped[group.wheel.path] if group.wheel else set()
        for name, closures in by_family(group.closures).items():
            takers = [
                t for t in own_targets if t.name not in not_for and not is_passed_over(name, t)
            ]
            served = [t for t in takers if any(matches(c.root, t, group) for c in closures)]
            results = []
            for closure in closures:
                path = closure.root.path
                own = (
                    [t for t in served if matches(closure.root, t, group)] or served or own_targets
                )
                evidence = _without_inference(closure) if require_stamp else closure
                verdicts = {t.name: _verdict(evidence.on(t), t, group, strict) for t in own}
                results.append(
                    FileResult(closure, name, roles[path], verdicts, group.owners.get(path))
                )
            files += results
            # A variant wheel or a glibc-hwcaps copy that no target would get decides nothing.
            is_wanted = served or (len(takers) == len(own_targets) and not group.is_payload)
            if is_wanted and any(result.role in (BUILD, CHOOSER) for result in results):
                outcomes = {each.name: _outcome(results, each) for each in served or own_targets}
                families.append(FamilyResult(name, tuple(results), outcomes))
                warnings += plain_imports(results, outcomes)
                matched.update(target.name for target in served)
                if not served:
                    message = (
                        f"matches no target: it is for {platform_text(closures[0].root, group)}"
                    )
                    problems.append(Reason("no-target", message, closures[0].root.path))
        problems += [*group.problems, *group_problems(group, roles, own_targets)]
        warnings += group.warnings
        if group.wheel and not group.is_payload:
            warnings += wheel_rules.warnings(group.wheel, [each.root for each in group.closures])
            # pip chose it for these targets, so they need no other binary.
            matched |= group.only_for or set()
    for target in targets:
        if families and target.name not in matched:
            message = f"no binary matches the target {target.name} ({target.arch})"
            problems.append(Reason("no-binary-for-target", message, ""))
    may_be_empty = any(group.may_be_empty for group in groups)
    if not (families or may_be_empty):
        warnings.append(Reason("no-binary", "no binary was found", ""))
    return Report(
        tuple(targets),
        tuple(files),
        tuple(families),
        tuple(dict.fromkeys(problems)),
        tuple(dict.fromkeys(warnings)),
        may_be_empty,
    )


def _verdict(closure: Closure, target: Target, group: Group, strict: bool) -> Verdict:
    if group.doubt:
        return Verdict(UNKNOWN, NOTHING, reasons=(group.doubt,))
    return judge(closure, target, strict)


def _without_inference(closure: Closure) -> Closure:
    library = closure.root.library
    if library.stamp.units:
        return closure
    members = tuple((name, member.replace(inference=None)) for name, member in library.members)
    root = closure.root.replace(library=library.replace(inference=None, members=members))
    return closure.replace(root=root)


def _without_doubts(verdict: Verdict) -> Verdict:
    is_doubted = verdict.status == UNKNOWN and all(r.code in AUDIT_DOUBTS for r in verdict.reasons)
    return verdict.replace(status=COMPATIBLE) if is_doubted else verdict


def _outcome(files: Sequence[FileResult], target: Target) -> Outcome:
    # Of a universal binary's slices, the one for the target stands for the file.
    slices: dict[str, list[Library]] = {}
    for file in files:
        slices.setdefault(file.path, []).append(file.closure.root.library)
    verdicts = {}
    for file in files:
        library = file.closure.root.library
        is_taken = library is slice_for(tuple(slices[file.path]), target)
        if is_taken and not platform_rules.foreign(library, target):
            verdicts[file.path] = file.verdicts[target.name]
    # A chooser's own stamp passes nothing, but the import fails if the chooser can't be loaded.
    choosers = {
        f.path: verdicts.pop(f.path) for f in files if f.role == CHOOSER and f.path in verdicts
    }
    status = worst(verdict.status for verdict in choosers.values())
    if status != COMPATIBLE:
        return Outcome(status)
    # The loader reads only stamps, so it takes a build whatever doubts the audit has of it.
    taken = {path: _without_doubts(verdict) for path, verdict in verdicts.items()}
    best = choose(taken, target)
    if best and verdicts[best[0]].status == UNKNOWN:
        return Outcome(UNKNOWN)
    if best:
        return Outcome(COMPATIBLE, best[0])
    # A build that can't be judged may still run, so the family fails only if all are refused.
    may_run = any(verdict.status == UNKNOWN for verdict in verdicts.values())
    return Outcome(UNKNOWN if may_run else INCOMPATIBLE)
