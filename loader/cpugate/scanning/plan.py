"""Open the wheels, archives and images that a walk found, and list the binaries to read."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from cpugate.containers import images
from cpugate.containers.archives import is_named_like_an_archive
from cpugate.containers.owners import Owner, owners_in
from cpugate.containers.tree import ARCHIVE, BINARY, DAMAGED, LINK, UNOPENED, Tree
from cpugate.containers.unpacking import Budget, Unpacker, tree_of_folder
from cpugate.containers.wheel import Wheel, read_wheel
from cpugate.cpu.target import Target
from cpugate.errors import FileError
from cpugate.formats.library import Library
from cpugate.formats.names import is_named_like_a_library
from cpugate.gate.verdict import Reason
from cpugate.scanning.walk import Found, Selection
from cpugate.scanning.workers import Facts, Job, wheel_jobs

MAX_NESTING = 4  # archives within archives. An image and its layers count as one.


@dataclass
class Container:
    """The loose files, or one wheel, archive, image or root. Paths are those of the report."""

    depth: int = 0
    tree: Tree | None = None
    wheel: Wheel | None = None
    files: dict[str, Job] = field(default_factory=dict)
    batches: list[Job] = field(default_factory=list)  # of a wheel's members
    damaged: dict[str, Facts] = field(default_factory=dict)
    owners: dict[str, Owner] = field(default_factory=dict)
    owner: Owner | None = None  # of the files that have none of their own
    only_for: frozenset[str] | None = None  # the names of the targets that would get it
    is_payload: bool = False  # it lies in a package or a system, which may never open it
    warnings: list[Reason] = field(default_factory=list)
    problems: list[Reason] = field(default_factory=list)

    def not_examined(self, path: str, why: str) -> None:
        self.warnings.append(Reason("not-examined", f"not examined: {why}", path))

    def within(self, path: str) -> Container:
        """An empty container for the archive at `path`, which lies in this one."""
        owner = self.owners.get(path, self.owner)
        is_payload = bool(owner or self.is_payload or (self.tree and self.tree.is_system))
        return Container(self.depth + 1, owner=owner, only_for=self.only_for, is_payload=is_payload)


class Planner:
    def __init__(
        self, selection: Selection, targets: Sequence[Target], scratch: Callable[[], str]
    ) -> None:
        self._selection, self._targets, self._unpacker = selection, targets, Unpacker(scratch)
        self._jobs: dict[str, Job] = {}  # links to one file share a job
        self.loose = Container()
        self.containers = [self.loose]

    def add_found(self, found: Found) -> None:
        path, loose = found.path, self.loose
        try:
            if found.problem:
                raise FileError(found.problem)
            if found.kind == UNOPENED:
                loose.not_examined(path, found.what)
            elif found.kind == ARCHIVE:
                self.add_archive(path, path, loose, found.named)
            else:
                job = Job(path, os.path.getsize(path))
                loose.files[path] = self._jobs.setdefault(os.path.realpath(path), job)
        except (FileError, OSError) as error:
            loose.damaged[path] = (Library(damage=str(error)),)

    def add_root(self, tree: Tree, names: Sequence[str]) -> None:
        """Only `names` are judged. Their dependencies may be anywhere in the tree."""
        self._add_tree(Container(tree=tree), tree, names, None)

    def add_archive(
        self,
        source: str,
        path: str,
        parent: Container,
        is_named: bool = False,
        budget: Budget | None = None,
    ) -> None:
        """`source` is where on this machine the bytes of `path` are."""
        container = parent.within(path)
        try:
            if container.depth > MAX_NESTING:
                raise FileError(f"archives are nested deeper than the limit of {MAX_NESTING}")
            self._open(source, path, container, budget or Budget(_size(source)))
        except FileError as error:
            if budget and budget.is_spent:
                raise
            # Packages ship damaged and odd archives as data for their tests.
            if is_named or (is_named_like_an_archive(path) and not container.is_payload):
                parent.damaged[path] = (Library(damage=str(error)),)
            else:
                parent.not_examined(path, str(error))

    def _open(self, source: str, path: str, container: Container, budget: Budget) -> None:
        is_folder = os.path.isdir(source)
        if not is_folder and (wheel := read_wheel(source, path)):
            self._add_wheel(container, wheel, source, budget)
            return
        tree = tree_of_folder(source) if is_folder else self._unpacker.tree(source, path, budget)
        if found := images.images_in(tree):
            self._add_images(container, tree, found, budget)
        else:
            self._add_tree(container, tree, list(tree.nodes), budget)

    def _add_wheel(self, container: Container, wheel: Wheel, source: str, budget: Budget) -> None:
        members = [info for info, _ in wheel.members]
        if container.depth > 1:
            budget.spend(sum(info.file_size for info in members))
        container.wheel, container.batches = wheel, list(wheel_jobs(source, members))
        if wheel.name.project and not container.is_payload:
            container.owner = Owner(wheel.name.project, wheel.name.version)
        self.containers.append(container)
        if wheel.packed:
            tree = self._unpacker.tree(source, wheel.path, budget, only=wheel.packed)
            self._add_members(container, tree, list(tree.nodes), budget)

    def _add_images(
        self, parent: Container, layout: Tree, found: Sequence[images.Image], budget: Budget
    ) -> None:
        self.containers.append(parent)
        skipped, platforms = [], [image.platform for image in found]
        for number, image in enumerate(found, 1):
            label = image.platform.replace("/", "-")
            label += f"-{number}" * (platforms.count(image.platform) > 1)
            path = layout.shown(label) if len(found) > 1 else layout.path
            takers = frozenset(each.name for each in self._targets if image.runs_on(each))
            if takers:
                tree = images.file_system(image, layout, path, self._unpacker, budget)
                container = Container(parent.depth, only_for=takers, is_payload=parent.is_payload)
                self._add_tree(container, tree, list(tree.nodes), budget)
            else:
                skipped.append((path, image.platform))
        if len(skipped) == len(found) and not parent.is_payload:
            message = f"matches no target: it is for {', '.join(platforms)}"
            parent.problems.append(Reason("no-target", message, layout.path))
        else:
            for path, platform in skipped:
                parent.not_examined(path, f"no target is {platform}")

    def _add_tree(
        self, container: Container, tree: Tree, names: Sequence[str], budget: Budget | None
    ) -> None:
        container.tree = tree
        container.owners = {tree.shown(n): owner for n, owner in owners_in(tree, names).items()}
        self.containers.append(container)
        self._add_members(container, tree, names, budget)

    def _add_members(
        self, container: Container, tree: Tree, names: Sequence[str], budget: Budget | None
    ) -> None:
        """Without a budget, the tree is a folder, and each archive in it gets its own."""
        for name in names:
            node, path = tree.nodes[name], tree.shown(name)
            if not self._selection.keeps(path):
                continue
            if node.kind == BINARY:
                job = Job(node.value, os.path.getsize(node.value))
                job = job if node.value == path else replace(job, name=name)
                container.files[path] = self._jobs.setdefault(node.value, job)
            elif node.kind == ARCHIVE:
                self.add_archive(node.value, path, container, budget=budget)
            elif node.kind == UNOPENED:
                container.not_examined(path, node.value)
            elif node.kind == DAMAGED:
                container.damaged[path] = (Library(damage=node.value),)
            elif node.kind == LINK and is_named_like_a_library(name) and not tree.has(name):
                container.not_examined(path, "it is a link to a file that is not there")


def _size(source: str) -> int:
    if not os.path.isdir(source):
        return os.path.getsize(source)
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(source) for name in names)
    return sum(os.lstat(path).st_size for path in paths)
