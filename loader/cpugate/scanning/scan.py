"""Scan files, folders and wheels: gather their facts, then have them assessed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from cpugate._files import same_file_key
from cpugate.containers.wheel import Wheel, read_wheel
from cpugate.cpu.target import System, Target
from cpugate.dependencies.closure import Binary, Closure, resolve_closure
from cpugate.dependencies.search import DiskSearch, LibrarySearch, WheelSearch
from cpugate.errors import ConfigError, FileError
from cpugate.formats.library import NO_BINARY, Library
from cpugate.formats.read import read_file
from cpugate.gate.judge import judge, slice_for
from cpugate.gate.verdict import Verdict
from cpugate.scanning.assess import assess
from cpugate.scanning.group import Group
from cpugate.scanning.report import Report
from cpugate.scanning.walk import is_ignored, walk
from cpugate.scanning.workers import Facts, Job, Progress, audit, run_jobs, wheel_jobs
from cpugate.targets.host import host
from cpugate.targets.resolve import masked, resolve_targets

Given = str | os.PathLike[str] | Target
_UNKNOWN_SYSTEM = System()


@dataclass(frozen=True)
class ScanRequest:
    paths: tuple[str, ...]
    targets: tuple[Target, ...]
    ignore: tuple[str, ...] = ()
    require_stamp: bool = False
    audited: bool = True

    def keeps(self, path: str) -> bool:
        return not is_ignored(path, self.ignore, self._tops)

    @cached_property
    def _tops(self) -> frozenset[str]:
        return frozenset(map(os.path.abspath, self.paths))


def scan(*paths: str | os.PathLike[str], target: Given | Iterable[Given] | None = None) -> Report:
    """Judge binaries without running them.

    Args:
        paths: Files, folders and wheels.
        target: A named CPU, a recorded host or a folder of them, or a list of those. The default
            is this machine.

    Returns:
        The report. A damaged or unreadable file is a verdict in it, not an error.

    Raises:
        ConfigError: A path does not exist, or a target is unknown.
    """
    given = [target] if isinstance(target, str | os.PathLike | Target) else list(target or ())
    targets = [each if isinstance(each, Target) else os.fspath(each) for each in given]
    return run_scan(ScanRequest(tuple(map(os.fsdecode, paths)), gather_targets(targets)))


def gather_targets(
    given: Sequence[str | Target],
    system: System = _UNKNOWN_SYSTEM,
    folder: str = "",
) -> tuple[Target, ...]:
    """The targets that users' words mean, once each, with what `system` says of them."""
    targets: dict[str, Target] = {}
    for each in given or ["host"]:
        if isinstance(each, Target):
            found = [each]
        elif each.partition(",")[0].strip().lower() == "host":
            found = [masked(host(), each)]
        else:
            found = resolve_targets(each, folder)
        for target in found:
            target = target.replace(system=system.over(target.system))
            if targets.setdefault(target.name, target) != target:
                raise ConfigError(
                    f"two different targets are called {target.name!r}; rename a file"
                )
    return tuple(targets.values())


def verdict_on(path: str, target: Target) -> Verdict:
    """One file's verdict from its stamps and headers, as the loader would reach it."""
    library = slice_for(read_file(path), target)
    search = DiskSearch(read_file, read_file if target.is_host else None)
    return judge(resolve_closure(Binary(path, library), search), target)


def run_scan(
    request: ScanRequest, parallel: bool = False, progress: Progress = lambda *_: None
) -> Report:
    """Only the CLI sets `parallel`, because workers may import `__main__` again."""
    loose: dict[str, Facts] = {}
    files: dict[str, Job] = {}
    by_real_path: dict[str, Job] = {}
    wheels: list[tuple[Wheel, list[Job]]] = []
    found = walk(request.paths, request.ignore)
    for each in found:
        try:
            if each.problem:
                raise FileError(each.problem)
            wheel = read_wheel(each.path) if each.may_be_wheel else None
            if wheel:
                wheels.append((wheel, list(wheel_jobs(wheel.path, [i for i, _ in wheel.members]))))
            else:
                job = Job(each.path, os.path.getsize(each.path))
                files[each.path] = by_real_path.setdefault(os.path.realpath(each.path), job)
        except (FileError, OSError) as error:
            loose[each.path] = (Library(damage=str(error)),)
    jobs = [*by_real_path.values(), *(job for _, batches in wheels for job in batches)]
    results = run_jobs(jobs, request.audited, parallel, progress)
    for each in found:
        if each.path in files:
            nothing = (Library(damage=NO_BINARY),) if each.named else ()
            loose[each.path] = results[files[each.path]][0] or nothing
    groups = [_loose_group(loose, request)]
    for wheel, batches in wheels:
        facts = {i: f for job in batches for i, f in zip(job.members, results[job], strict=True)}
        members = {os.path.join(wheel.path, place): facts[info] for info, place in wheel.members}
        groups.append(_wheel_group(members, wheel, request))
    return assess(groups, request.targets, request.require_stamp)


def _loose_group(files: dict[str, Facts], request: ScanRequest) -> Group:
    known = {os.path.realpath(path): facts for path, facts in files.items()}

    def read(path: str) -> Facts:
        real = os.path.realpath(path)
        if real not in known:
            known[real] = read_file(path, audit if request.audited else None)
        return known[real]

    on_host = any(target.is_host for target in request.targets)
    closures = _closures(files, DiskSearch(read, cache(read_file) if on_host else None), request)
    return Group(closures, {path: _inode(path) for path in _paths(closures)})


def _inode(path: str) -> object:
    try:
        return same_file_key(os.stat(path), path)
    except OSError:
        return path


def _wheel_group(members: dict[str, Facts], wheel: Wheel, request: ScanRequest) -> Group:
    closures = _closures(members, WheelSearch(members), request)
    return Group(closures, {p: os.path.normpath(p) for p in _paths(closures)}, wheel.platforms)


def _closures(
    files: dict[str, Facts], search: LibrarySearch, request: ScanRequest
) -> tuple[Closure, ...]:
    """An ignored file counts neither by itself nor as a dependency."""

    closures = (
        resolve_closure(Binary(path, library), search)
        for path in filter(request.keeps, files)
        for library in files[path]
    )
    return tuple(
        closure.replace(
            dependencies=tuple(d for d in closure.dependencies if request.keeps(d.path))
        )
        for closure in closures
    )


def _paths(closures: Sequence[Closure]) -> set[str]:
    return {each.path for closure in closures for each in (closure.root, *closure.dependencies)}
