"""Walk the inputs, and open the archives among them. Each of those becomes a bundle."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cpugate.check.bundle import Bundle
from cpugate.check.request import ScanRequest
from cpugate.errors import ConfigError, FileError
from cpugate.gate.verdict import Reason
from cpugate.inputs import images, layers, limits
from cpugate.inputs.archive_formats import is_named_like_an_archive
from cpugate.inputs.enclosed import ArchiveTree, RootFolder
from cpugate.inputs.files import ARCHIVE, OTHER, UNOPENED, UNREADABLE, File
from cpugate.inputs.limits import Budget, BudgetError, LimitError
from cpugate.inputs.systems import system_of
from cpugate.inputs.tree import DISK, Tree
from cpugate.inputs.unpacking import Unpacker
from cpugate.inputs.walk import walk
from cpugate.inputs.wheels import is_wheel, read_wheel
from cpugate.packages.owners import Owners
from cpugate.packages.package import Package
from cpugate.packages.search_path import walk_with_environments
from cpugate.report.model import NO_TARGET

_TEST_DATA_FOLDER = re.compile(r"_*(tests?|testing|test[-_]?data|\w+_tests?|fixtures?)_*")


@dataclass(frozen=True)
class _Place:
    """Where an archive lies, which all that it holds inherits."""

    depth: int = 0
    budget: Budget | None = None  # of the outermost archive
    owner: Package | None = None  # of the files that have none of their own
    only_for: frozenset[str] | None = None
    is_payload: bool = False
    is_test_data: bool = False


class Opener:
    """Collects `bundles`. Their files can be read for as long as the unpacker lives."""

    def __init__(self, request: ScanRequest, unpacker: Unpacker) -> None:
        self._request = request
        self._unpacker = unpacker
        self.bundles: list[Bundle] = []

    def add_loose_files(self) -> None:
        request = self._request
        for path in request.paths:
            if not os.path.lexists(path):
                raise ConfigError(f"{path}: no such file or folder")
        starts = list(map(_tidy, request.paths))
        sites: list[Path] = []
        files = dict(walk_with_environments(DISK, starts, request.keeps, sites))
        for path in request.installed:
            if path in files or not request.keeps(path):
                continue
            file = DISK.file_at(path)
            if file and file.kind != OTHER:
                files[path] = file
        self._add(Bundle(DISK, named=frozenset(starts)), files.items(), _Place(), sites)

    def add_root(self) -> None:
        """Only the paths that were named are judged. Their dependencies may be anywhere."""
        if not os.path.isdir(self._request.root):
            raise ConfigError(f"{self._request.root}: no such folder")
        tree = RootFolder(_tidy(self._request.root), is_system=True)
        starts = [_path_in_root(path, tree) for path in self._request.paths or ("/",)]
        sites: list[Path] = []
        files = list(walk_with_environments(tree, starts, self._request.keeps, sites))
        self._add(Bundle(tree, system=system_of(tree)), files, _Place(), sites)

    def add_fetched_wheel(self, path: str, file: File, target_names: frozenset[str]) -> None:
        holder = Bundle(DISK, named=frozenset([path]), only_for=target_names)
        self.bundles.append(holder)
        self._add_archive(path, file, holder, _Place(only_for=target_names))

    def _add(
        self,
        bundle: Bundle,
        files: Iterable[tuple[str, File]],
        place: _Place,
        sites: Iterable[Path] = (),
    ) -> None:
        self.bundles.append(bundle)
        owners = Owners(bundle.tree, sites)
        for path, file in files:
            if file.kind == UNOPENED:
                _note_unexamined(bundle, path, file.problem)
                continue
            owner = self._request.installed.get(path) or owners.of(path) or place.owner
            if owner:
                bundle.owners[path] = owner
            if file.kind == ARCHIVE:
                self._add_archive(path, file, bundle, place)
            else:
                bundle.files[path] = file

    def _add_archive(self, path: str, file: File, holder: Bundle, holders_place: _Place) -> None:
        place = _place_of(path, file, holder, holders_place)
        try:
            limits.require_shallow(place.depth)
            self._open(path, file, holder, place)
        except FileError as error:
            if isinstance(error, BudgetError) and holders_place.budget:
                raise  # it is the outermost archive that unpacks to too much
            # Many a file only begins as an archive does, and tests are given damaged ones.
            is_real = isinstance(error, LimitError) or is_named_like_an_archive(path)
            if path in holder.named or (is_real and not place.is_test_data):
                holder.files[path] = File(UNREADABLE, problem=str(error))
            else:
                _note_unexamined(holder, path, str(error))

    def _open(self, path: str, file: File, holder: Bundle, place: _Place) -> None:
        assert place.budget
        tree: Tree
        if file.content is None:
            tree = RootFolder(path, is_system=False)
        else:
            members = self._unpacker.members(file.content, path, place.budget)
            if is_wheel(path, members):
                wheel, tree = read_wheel(path, members, self._unpacker)
                if wheel.name.project and not place.is_payload:
                    place = replace(place, owner=Package(wheel.name.project, wheel.name.version))
                self._add_whole(Bundle(tree, wheel=wheel), place)
                return
            tree = ArchiveTree(path, self._unpacker, members)
        if found := images.images_in(tree):
            self._add_images(found, tree, holder, place)
        else:
            self._add_whole(Bundle(tree), place)

    def _add_whole(self, bundle: Bundle, place: _Place) -> None:
        bundle.only_for = place.only_for
        bundle.is_payload = place.is_payload
        self._add(bundle, walk(bundle.tree, [bundle.tree.top], self._request.keeps), place)

    def _add_images(
        self, found: Sequence[images.Image], layout: Tree, holder: Bundle, place: _Place
    ) -> None:
        assert place.budget
        target_names: dict[images.Image, set[str]] = {}
        for target in self._request.targets:
            for image in images.images_for(target, found):
                target_names.setdefault(image, set()).add(target.name)
        if not place.is_payload:
            served = set().union(*target_names.values())
            holder.lacks_image_for |= {target.name for target in self._request.targets} - served
        if not (target_names or place.is_payload):
            platforms = ", ".join(image.platform for image in found)
            message = f"matches no target: it is for {platforms}"
            holder.problems.append(Reason(NO_TARGET, message, layout.top))
            return
        for image, top in zip(found, _image_paths(found, layout.top), strict=True):
            if image not in target_names:
                _note_unexamined(holder, top, f"no target is {image.platform}")
                continue
            tree = layers.file_system(image, layout, top, self._unpacker, place.budget)
            bundle = Bundle(tree, system=system_of(tree, image.os))
            self._add_whole(bundle, replace(place, only_for=frozenset(target_names[image])))


def _place_of(path: str, archive: File, holder: Bundle, holders_place: _Place) -> _Place:
    owner = holder.owners.get(path)
    is_payload = bool(owner or holder.is_payload or holder.tree.is_system)
    return replace(
        holders_place,
        depth=holders_place.depth + 1,
        budget=holders_place.budget or Budget(_packed_size(path, archive)),
        owner=owner,
        is_payload=is_payload,
        is_test_data=holders_place.is_test_data or (is_payload and _is_test_data(path, holder)),
    )


def _is_test_data(path: str, holder: Bundle) -> bool:
    """The folders above a package, or above an archive, are the user's own and don't count."""
    owner = holder.owners.get(path)
    top = str(owner.project or owner.root) if owner else holder.tree.top
    if not Path(top).is_relative_to(holder.tree.top or top):
        top = holder.tree.top  # its owner is that of the archive around it
    folders = Path(os.path.relpath(path, top)).parts[:-1]
    if holder.tree.is_system and not owner:
        # No record tells where a package begins. But /testing and /home/test are no part of one.
        folders = folders[2:] if folders[:1] == ("home",) else folders[1:]
    return any(map(_TEST_DATA_FOLDER.fullmatch, folders))


def _packed_size(path: str, archive: File) -> int:
    if archive.content:
        return archive.content.size
    return sum(os.lstat(file).st_size for file in RootFolder(path, is_system=False).paths())


def _image_paths(found: Sequence[images.Image], layout_path: str) -> list[str]:
    """Where a report shows each image: `app.tar`, or `app.tar/linux-arm64` if there are several."""
    if len(found) == 1:
        return [layout_path]
    platforms = [image.platform for image in found]
    paths = []
    for number, platform in enumerate(platforms, 1):
        label = platform.replace("/", "-")
        if platforms.count(platform) > 1:
            label += f"-{number}"
        paths.append(os.path.join(layout_path, label))
    return paths


def _path_in_root(given: str, root: RootFolder) -> str:
    """`given` is a path on this machine, or one as a program in the root would write it."""
    top = Path(os.path.abspath(root.top))
    on_this_machine = Path(os.path.abspath(given))
    name = given
    if on_this_machine.is_relative_to(top):
        name = on_this_machine.relative_to(top).as_posix()
    path = root.path_of(root.resolve(name))
    if not os.path.lexists(path):
        raise ConfigError(f"{given}: no such file or folder under {root.top}")
    return path


def _note_unexamined(bundle: Bundle, path: str, why: str) -> None:
    bundle.warnings.append(Reason("not-examined", f"not examined: {why}", path))


def _tidy(path: str) -> str:
    # `link/..` is not the folder that its text suggests.
    return path if ".." in path.split(os.sep) else os.path.normpath(path)
