"""Read the facts of all binaries that were selected, and resolve their dependencies."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache

from cpugate._files import same_file_key, status_of
from cpugate.containers.owners import is_environment, owners_on_disk
from cpugate.containers.tree import Tree
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.dependencies.resolve import merged, resolve_closure
from cpugate.dependencies.search import ArchiveSearch, DiskSearch, LibrarySearch
from cpugate.formats.library import NO_BINARY, Library
from cpugate.formats.read import read_file
from cpugate.gate.verdict import Reason
from cpugate.scanning.choosers import listed_paths
from cpugate.scanning.group import Group
from cpugate.scanning.plan import Container, Planner
from cpugate.scanning.required import add_requirements
from cpugate.scanning.tree_search import TreeSearch, system_of
from cpugate.scanning.walk import Selection, walk, walk_root
from cpugate.scanning.workers import Facts, Job

# Runs jobs. Each gives the facts of its file, or of each of its members.
Runner = Callable[[Sequence[Job]], Mapping[Job, list[Facts]]]
Reader = Callable[[Job], Facts]


def gather(
    selection: Selection, targets: Sequence[Target], run: Runner, read: Reader
) -> list[Group]:
    """The loose files as one group, then one for each container. `read` reads one further file."""
    with ExitStack() as cleanup:

        @cache
        def scratch() -> str:
            """Made on first use, so that loose files can be judged on a read-only system."""
            return cleanup.enter_context(tempfile.TemporaryDirectory(prefix="cpugate-"))

        planner = Planner(selection, targets, scratch)
        found = [] if selection.root else walk(selection)
        listed = dict(selection.listed)
        unlisted = (each.path for each in found if each.path not in listed)
        planner.loose.owners = owners_on_disk(unlisted) | listed
        for each in found:
            planner.add_found(each)
        if selection.root:
            planner.add_root(*walk_root(selection))
        without_wheel = add_requirements(planner, selection, targets, scratch)
        jobs = (job for each in planner.containers for job in (*each.files.values(), *each.batches))
        results = run(list(dict.fromkeys(jobs)))
        named = {each.path for each in found if each.named}
        groups: list[Group] = []
        for container in planner.containers:
            files = _facts(container, results, named)
            if container.warnings or container.problems or files or container.wheel or not groups:
                groups.append(_group(container, files, selection, targets, read))
    groups += without_wheel
    is_pure = bool(selection.requirements or selection.is_environment)
    groups[0] = replace(
        groups[0],
        warnings=groups[0].warnings + _empty_folders(selection, groups),
        may_be_empty=is_pure or any(map(is_environment, selection.paths)),
    )
    return groups


def _facts(
    container: Container, results: Mapping[Job, list[Facts]], named: set[str]
) -> dict[str, Facts]:
    files = dict(container.damaged)
    for path, job in container.files.items():
        files[path] = results[job][0] or (Library(damage=NO_BINARY),) * (path in named)
    if wheel := container.wheel:
        batches = container.batches
        facts = {i: f for job in batches for i, f in zip(job.members, results[job], strict=True)}
        files |= {os.path.join(wheel.path, place): facts[info] for info, place in wheel.members}
    return files


def _group(
    container: Container,
    files: dict[str, Facts],
    selection: Selection,
    targets: Sequence[Target],
    read: Reader,
) -> Group:
    """An ignored file counts neither by itself nor as a dependency."""
    search, identify = _search(container, files, read)
    is_system = container.tree and container.tree.is_system
    group = Group(
        wheel=container.wheel,
        warnings=tuple(container.warnings),
        problems=tuple(container.problems),
        only_for=container.only_for,
        system=system_of(container.tree) if container.tree and is_system else None,
        top=container.tree.path if container.tree else "",
        is_payload=container.is_payload,
    )

    def closure(root: Binary, target: Target) -> Closure:
        whole = resolve_closure(root, search, target)
        kept = tuple(each for each in whole.dependencies if selection.keeps(each.path))
        return whole.replace(dependencies=kept)

    closures, targets = [], group.targets_among(targets)
    for path in filter(selection.keeps, files):
        for library in files[path]:
            own = [each for each in targets if each.architecture == library.architecture]
            root = Binary(path, library)
            closures.append(merged({each.name: closure(root, each) for each in own or targets[:1]}))
    paths = {each.path for c in closures for each in (c.root, *c.dependencies)}
    listed = (path for each in closures for path in listed_paths(each.root))
    owners = {path: container.owners.get(path, container.owner) for path in files}
    return replace(
        group,
        closures=tuple(closures),
        identities={path: identify(path) for path in paths},
        ignored=frozenset(path for path in listed if not selection.keeps(path)),
        owners={path: owner for path, owner in owners.items() if owner},
    )


def _search(
    container: Container, files: dict[str, Facts], read: Reader
) -> tuple[LibrarySearch, Callable[[str], object]]:
    """Where the files' dependencies are found, and what is equal for two paths of one file."""
    if container.wheel:
        return ArchiveSearch(files), os.path.normpath
    if container.tree:
        search = _tree_search(container.tree, files, read)
        return search, search.identity
    known = {os.path.realpath(path): facts for path, facts in files.items()}

    def read_once(path: str) -> Facts:
        real = os.path.realpath(path)
        if real not in known:
            known[real] = read(Job(path, 0))
        return known[real]

    # A chooser stands for its builds, even if it alone was named.
    for path, facts in list(files.items()):
        for build in (each for library in facts for each in listed_paths(Binary(path, library))):
            if build not in files and os.path.isfile(build):
                files[build] = read_once(build)
    return DiskSearch(read_once, cache(read_file), scanned=files), _inode


def _tree_search(tree: Tree, files: Mapping[str, Facts], read: Reader) -> TreeSearch:
    @cache
    def read_once(name: str) -> Facts:
        path, source = tree.shown(name), tree.nodes[name].value
        return files[path] if path in files else read(Job(source, 0, name=name * (source != path)))

    return TreeSearch(tree, read_once)


def _inode(path: str) -> object:
    return same_file_key(status_of(path), path)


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
        if not (selection.root or selection.is_environment)
    )
