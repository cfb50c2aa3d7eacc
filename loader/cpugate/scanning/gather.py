"""Read the facts of all binaries under some paths, and resolve their dependencies."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from cpugate._files import same_file_key
from cpugate.containers.wheel import Wheel, read_wheel
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure, merged, resolve_closure
from cpugate.dependencies.search import ArchiveSearch, DiskSearch, LibrarySearch
from cpugate.errors import FileError
from cpugate.formats.library import NO_BINARY, Library
from cpugate.formats.read import read_file
from cpugate.gate.verdict import Reason
from cpugate.scanning.choosers import listed_paths
from cpugate.scanning.group import Group
from cpugate.scanning.walk import Found, is_ignored, walk
from cpugate.scanning.workers import Facts, Job, wheel_jobs

# Runs jobs. Each gives the facts of its file, or of each of its members.
Runner = Callable[[Sequence[Job]], Mapping[Job, list[Facts]]]


@dataclass(frozen=True)
class Selection:
    """Which files to scan."""

    paths: tuple[str, ...]
    ignore: tuple[str, ...] = ()

    def keeps(self, path: str) -> bool:
        return not is_ignored(path, self.ignore, self._tops)

    @cached_property
    def _tops(self) -> frozenset[str]:
        return frozenset(map(os.path.abspath, self.paths))


@dataclass
class _Plan:
    """What the walk found, sorted by how it will be read."""

    files: dict[str, Job] = field(default_factory=dict)  # links to one file share a job
    damaged: dict[str, Facts] = field(default_factory=dict)
    wheels: list[tuple[Wheel, list[Job]]] = field(default_factory=list)


def gather(
    selection: Selection, targets: Sequence[Target], run: Runner, read: Callable[[str], Facts]
) -> list[Group]:
    """The loose files as one group, then a group for each wheel. `read` reads one further file."""
    found = walk(selection.paths, selection.ignore)
    plan = _plan(found)
    batches = (job for _, jobs in plan.wheels for job in jobs)
    results = run([*dict.fromkeys(plan.files.values()), *batches])
    loose = dict(plan.damaged)
    for each in found:
        if each.path in plan.files:
            nothing = (Library(damage=NO_BINARY),) if each.named else ()
            loose[each.path] = results[plan.files[each.path]][0] or nothing
    groups = [_loose_group(loose, selection, targets, read)]
    for wheel, jobs in plan.wheels:
        facts = {i: f for job in jobs for i, f in zip(job.members, results[job], strict=True)}
        members = {os.path.join(wheel.path, place): facts[info] for info, place in wheel.members}
        group = _group(members, ArchiveSearch(members), os.path.normpath, selection, targets)
        groups.append(replace(group, wheel=wheel))
    groups[0] = replace(groups[0], warnings=_empty_folders(selection, groups))
    return groups


def _plan(found: Sequence[Found]) -> _Plan:
    plan, by_real_path = _Plan(), dict[str, Job]()
    for each in found:
        try:
            if each.problem:
                raise FileError(each.problem)
            wheel = read_wheel(each.path) if each.may_be_wheel else None
            if wheel:
                members = [info for info, _ in wheel.members]
                plan.wheels.append((wheel, list(wheel_jobs(wheel.path, members))))
            else:
                job = Job(each.path, os.path.getsize(each.path))
                plan.files[each.path] = by_real_path.setdefault(os.path.realpath(each.path), job)
        except (FileError, OSError) as error:
            plan.damaged[each.path] = (Library(damage=str(error)),)
    return plan


def _loose_group(
    files: dict[str, Facts],
    selection: Selection,
    targets: Sequence[Target],
    read: Callable[[str], Facts],
) -> Group:
    known = {os.path.realpath(path): facts for path, facts in files.items()}

    def read_once(path: str) -> Facts:
        real = os.path.realpath(path)
        if real not in known:
            known[real] = read(path)
        return known[real]

    # A chooser stands for its builds, even if it alone was named.
    for path, facts in list(files.items()):
        for build in (each for library in facts for each in listed_paths(Binary(path, library))):
            if build not in files and os.path.isfile(build):
                files[build] = read_once(build)
    search = DiskSearch(read_once, cache(read_file), scanned=files)
    return _group(files, search, _inode, selection, targets)


def _group(
    files: Mapping[str, Facts],
    search: LibrarySearch,
    identify: Callable[[str], object],
    selection: Selection,
    targets: Sequence[Target],
) -> Group:
    """An ignored file counts neither by itself nor as a dependency."""

    def closure(root: Binary, target: Target) -> Closure:
        whole = resolve_closure(root, search, target)
        kept = tuple(each for each in whole.dependencies if selection.keeps(each.path))
        return whole.replace(dependencies=kept)

    closures = []
    for path in filter(selection.keeps, files):
        for library in files[path]:
            own = [each for each in targets if each.architecture == library.architecture]
            root = Binary(path, library)
            closures.append(merged({each.name: closure(root, each) for each in own or targets[:1]}))
    paths = {each.path for c in closures for each in (c.root, *c.dependencies)}
    listed = (path for each in closures for path in listed_paths(each.root))
    ignored = frozenset(path for path in listed if not selection.keeps(path))
    return Group(tuple(closures), {path: identify(path) for path in paths}, ignored=ignored)


def _inode(path: str) -> object:
    try:
        return same_file_key(os.stat(path), path)
    except OSError:
        return path


def _empty_folders(selection: Selection, groups: Sequence[Group]) -> tuple[Reason, ...]:
    """A named folder with no binary may be a build step that failed, so it is pointed out."""
    holders: set[str] = set()
    for path in (closure.root.path for group in groups for closure in group.closures):
        folder = os.path.abspath(path)
        while (folder := os.path.dirname(folder)) not in holders:
            holders.add(folder)
    # A folder that two named paths lead to is walked only once.
    real = set(map(os.path.realpath, holders))
    return tuple(
        Reason("no-binary", "no binary was found in this folder", path)
        for path in dict.fromkeys(selection.paths)
        if holders and os.path.isdir(path) and os.path.realpath(path) not in real
    )
