"""From the facts of many files to one report: who is judged on what, and what fails. Pure."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from cpugate._frozen import Frozen
from cpugate.cpu.target import Target
from cpugate.formats.library import ARCHIVE, EXECUTABLE, OBJECT, PE, Library
from cpugate.formats.names import is_named_like_a_module
from cpugate.formats.wheel import Platform
from cpugate.gate import platform_rules, wheel_rules
from cpugate.gate.choose import choose
from cpugate.gate.clashes import find_clashes
from cpugate.gate.closure import Binary, Closure
from cpugate.gate.family import family_name, split_name
from cpugate.gate.judge import inferred_needs, judge, slice_for
from cpugate.gate.report import (
    BUILD,
    DEPENDENCY,
    UNLOADED,
    FamilyResult,
    FileResult,
    Outcome,
    Report,
)
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, UNKNOWN, Reason


class Group(Frozen):
    """The loose files, or the members of one wheel."""

    closures: tuple[Closure, ...]
    identities: dict[str, object]  # by the path of each binary; equal for links to one file
    platforms: tuple[Platform, ...] | None = None  # of a wheel


def assess(groups: Sequence[Group], targets: Sequence[Target], require_stamp: bool) -> Report:
    files: list[FileResult] = []
    families: list[FamilyResult] = []
    problems: list[Reason] = []
    warnings: list[Reason] = []
    matched: set[str] = set()
    for group in groups:
        roles = _roles(group)
        for name, closures in _by_family(group.closures).items():
            served = [t for t in targets if any(_matches(c.root, t, group) for c in closures)]
            results = []
            for closure in closures:
                own = [t for t in served if _matches(closure.root, t, group)] or served or targets
                evidence = _without_inference(closure) if require_stamp else closure
                verdicts = {target.name: judge(evidence, target) for target in own}
                results.append(FileResult(closure, name, roles[closure.root.path], verdicts))
            files += results
            if any(result.role == BUILD for result in results):
                outcomes = {target.name: _outcome(results, target) for target in served or targets}
                families.append(FamilyResult(name, tuple(results), outcomes))
                warnings += _plain_imports(results, outcomes)
                matched.update(target.name for target in served)
                if not served:
                    message = f"matches no target: it is for {_platform(closures[0].root, group)}"
                    problems.append(Reason("no-target", message, closures[0].root.path))
        problems += _group_problems(group, roles, targets)
        roots = [closure.root for closure in group.closures]
        warnings += wheel_rules.late_systems(group.platforms or (), roots)
    for target in targets:
        if families and target.name not in matched:
            message = f"no binary matches the target {target.name} ({target.arch})"
            problems.append(Reason("no-binary-for-target", message, ""))
    if not families:
        warnings.append(Reason("no-binary", "no binary was found", ""))
    return Report(
        tuple(targets),
        tuple(files),
        tuple(families),
        tuple(dict.fromkeys(problems)),
        tuple(dict.fromkeys(warnings)),
    )


def _by_family(closures: Sequence[Closure]) -> dict[str, list[Closure]]:
    families: dict[str, list[Closure]] = {}
    for closure in sorted(closures, key=lambda each: each.root.path):
        folder, name = os.path.split(closure.root.path)
        families.setdefault(os.path.join(folder, family_name(name)), []).append(closure)
    return families


def _roles(group: Group) -> dict[str, str]:
    real = group.identities

    def linked(closures: Sequence[Closure]) -> set[object]:
        return {real[each.path] for closure in closures for each in closure.dependencies}

    # Libraries that link each other, and that nothing else links, are builds.
    by_anything = linked(group.closures)
    by_a_build = linked([c for c in group.closures if real[c.root.path] not in by_anything])
    roles = {}
    for closure in group.closures:
        path, library = closure.root.path, closure.root.library
        is_entry = library.stamp.plugin_abi or is_named_like_a_module(path)
        parts = [member for _, member in library.members] or [library]
        if real[path] in by_a_build and not is_entry:
            roles[path] = DEPENDENCY
        elif group.platforms is not None and _is_cargo(library, group.platforms):
            # A stamp shows that it is meant to be gated all the same.
            roles[path] = BUILD if any(part.stamp.units for part in parts) else UNLOADED
        else:
            roles[path] = BUILD
    return roles


def _is_cargo(library: Library, platforms: Sequence[Platform]) -> bool:
    """What a wheel carries and never runs: static code, and another system's launchers."""
    is_launcher = library.kind == EXECUTABLE and library.format == PE
    is_foreign = all(platform.system.os != "windows" for platform in platforms)
    return library.kind in (ARCHIVE, OBJECT) or (is_launcher and is_foreign)


def _libcs(group: Group) -> set[str]:
    return {platform.system.libc for platform in group.platforms or ()}


def _matches(binary: Binary, target: Target, group: Group) -> bool:
    """An installer takes a wheel only for its own C library, so a wheel matches by that too."""
    libcs = _libcs(group)
    installs = not (target.system.libc and libcs and libcs.isdisjoint(("", target.system.libc)))
    return installs and not platform_rules.foreign(binary.library, target)


def _platform(binary: Binary, group: Group) -> str:
    library = binary.library
    arch = library.architecture.name if library.architecture else ""
    return " ".join(filter(None, (arch, library.system.os, *sorted(_libcs(group)))))


def _without_inference(closure: Closure) -> Closure:
    library = closure.root.library
    if library.stamp.units:
        return closure
    members = tuple((name, member.replace(inference=None)) for name, member in library.members)
    root = closure.root.replace(library=library.replace(inference=None, members=members))
    return closure.replace(root=root)


def _outcome(files: Sequence[FileResult], target: Target) -> Outcome:
    # Of a universal binary's slices, the one for the target stands for the file.
    verdicts = {}
    for file in files:
        library = file.closure.root.library
        slices = tuple(each.closure.root.library for each in files if each.path == file.path)
        if library is slice_for(slices, target) and not platform_rules.foreign(library, target):
            verdicts[file.path] = file.verdicts[target.name]
    best = choose(verdicts, target)
    if best:
        return Outcome(COMPATIBLE, best[0])
    # A build that can't be judged may yet run, so only refusing them all is a refusal.
    is_open = any(verdict.status == UNKNOWN for verdict in verdicts.values())
    return Outcome(UNKNOWN if is_open else INCOMPATIBLE)


def _plain_imports(files: Sequence[FileResult], outcomes: dict[str, Outcome]) -> Iterator[Reason]:
    """Python takes `_core.abi3.so` before `_core.py`, so that no chooser there is asked."""
    for file in files:
        name = os.path.basename(file.path)
        if is_named_like_a_module(name) and not split_name(name)[1]:
            for target, verdict in file.verdicts.items():
                if verdict.missing and target in outcomes and outcomes[target].chosen:
                    message = f"a plain import takes this build, which {target} can't run; label it"
                    yield Reason("plain-import", message, file.path)


def _group_problems(
    group: Group, roles: dict[str, str], targets: Sequence[Target]
) -> Iterator[Reason]:
    closures = [closure for closure in group.closures if roles[closure.root.path] != UNLOADED]
    for closure in closures:
        for binary in (closure.root, *closure.dependencies):
            yield from _understatement(binary)
    folders: dict[str, dict[str, list[Binary]]] = {}
    seen: dict[object, str] = {}
    for name, members in _by_family(closures).items():
        # The same plugin, reached by two paths, is no clash.
        roots = [
            c.root
            for c in members
            if seen.setdefault(group.identities[c.root.path], c.root.path) == c.root.path
        ]
        folders.setdefault(os.path.dirname(name), {})[name] = roots
    for families in folders.values():
        yield from (clash.reason for clash in find_clashes(families))
    if group.platforms:
        builds = _by_family([c for c in closures if roles[c.root.path] == BUILD]).values()
        yield from wheel_rules.contradictions(
            group.platforms,
            list(builds),
            [closure.root for closure in closures],
            targets,
        )


def _understatement(binary: Binary) -> Iterator[Reason]:
    library = binary.library
    if library.stamp.units and library.architecture:
        stated = library.stamp.features.union(library.architecture.baseline.split())
        beyond = tuple(sorted(inferred_needs(library) - stated))
        if beyond:
            message = f"its stamp understates: its machine code also needs {', '.join(beyond)}"
            yield Reason("understated", message, binary.path, beyond)
