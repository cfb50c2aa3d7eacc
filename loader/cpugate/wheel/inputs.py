"""The wheels to merge, one for each target. One that has choosers is split into its targets."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.dependencies.resolve import resolve_closure
from cpugate.dependencies.search import LibrarySearch
from cpugate.errors import BuildError, ConfigError
from cpugate.formats.exports import Symbols, read_symbols
from cpugate.formats.library import EXECUTABLE, LIBRARY, Library
from cpugate.formats.names import split_suffix
from cpugate.formats.read import read_file
from cpugate.gate.chooser_rows import read_rows
from cpugate.gate.family import split_name
from cpugate.inputs.archives import FILE
from cpugate.inputs.enclosed import ArchiveTree
from cpugate.inputs.files import BINARY, File
from cpugate.inputs.unpacking import Member, Unpacker
from cpugate.inputs.wheels import installed_path
from cpugate.stamp.facts import Stamp
from cpugate.stamp.macros import TF_VERSION_RECORD
from cpugate.stamp.reading import read_stamp, split_by_unit
from cpugate.stamp.search import platform_strings
from cpugate.targets.labels import label_for, target_name_for
from cpugate.targets.models import LEVELS
from cpugate.targets.named import named_target, target_names
from cpugate.targets.resolve import resolve_name
from cpugate.wheel.archive import Unpacked
from cpugate.wheel.debug_files import holds_debug_symbols
from cpugate.wheel.pyinstaller import without_hooks


@dataclass(frozen=True)
class Input:
    """A wheel that was built for one target."""

    wheel: Unpacked
    target: Target
    binaries: dict[str, Library]  # by the name in the wheel

    def linked_by(self, name: str) -> list[str]:
        """The installed paths of the wheel's libraries that the binary `name` links."""
        closure = self._closures[installed_path(name)]
        return [dependency.path for dependency in closure.dependencies]

    def is_linked(self, name: str) -> bool:
        """Whether a binary of the wheel links the file `name`."""
        return installed_path(name) in self._all_linked

    def symbols(self, name: str) -> Symbols:
        if name not in self._symbols:
            library = self.binaries[name]
            self._symbols[name] = Symbols()
            if library.kind in (LIBRARY, EXECUTABLE):
                self._symbols[name] = read_symbols(str(self.wheel.files[name]), library.format)
        return self._symbols[name]

    @cached_property
    def _symbols(self) -> dict[str, Symbols]:
        return {}

    @cached_property
    def _closures(self) -> dict[str, Closure]:
        return closures_in(self.binaries, self.target)

    @cached_property
    def _all_linked(self) -> set[str]:
        paths = set()
        for name in self.binaries:
            paths.update(self.linked_by(name))
        return paths


def built_for(wheel: Unpacked, target: Target) -> Input:
    return Input(wheel, target, binaries_in(wheel))


def binaries_in(wheel: Unpacked) -> dict[str, Library]:
    binaries = {}
    for name, path in wheel.files.items():
        slices = () if holds_debug_symbols(name) else read_file(str(path))
        if len(slices) > 1 and any(library.stamp.units for library in slices):
            raise BuildError(f"{name} is a universal binary; build one architecture at a time")
        if slices:
            binaries[name] = slices[0]
    return binaries


def stamps_by_unit(path: Path, library: Library) -> Iterator[Stamp]:
    """What each distinct table of the binary says by itself."""
    for records in split_by_unit(platform_strings(path)):
        # Records that stand before the first unit's belong to none.
        if library.architecture and records[0].startswith(TF_VERSION_RECORD):
            yield read_stamp(records, library.architecture)


def closures_in(binaries: Mapping[str, Library], target: Target) -> dict[str, Closure]:
    """Each of a wheel's binaries with those of the others that it links, by installed path."""
    installed = {installed_path(name): library for name, library in binaries.items()}
    members = [Member(name, FILE, file=File(BINARY)) for name in installed]
    tree = ArchiveTree("wheel", Unpacker(), members)

    def with_installed_path(binary: Binary) -> Binary:
        return binary.replace(path=tree.name_of(binary.path))

    def read(path: str, _from_system: bool) -> tuple[Library, ...]:
        return (installed[tree.name_of(path) or ""],)

    search = LibrarySearch(tree, read, scanned=tree.paths())
    closures = {}
    for name, library in installed.items():
        closure = resolve_closure(Binary(tree.path_of(name), library), search, target)
        root, *dependencies = map(with_installed_path, closure.binaries)
        closures[name] = closure.replace(root=root, dependencies=tuple(dependencies))
    return closures


def inputs_from_stamps(wheels: Sequence[Unpacked]) -> list[Input]:
    """For wheels built elsewhere, whose targets only their stamps and labels tell."""
    inputs = []
    for wheel in wheels:
        for label, part in _split_by_label(wheel).items():
            inputs.append(_input_from_stamps(part, label))
    return inputs


def plainest_first(inputs: Sequence[Input]) -> list[Input]:
    if len({source.target.arch for source in inputs}) > 1:
        kinds = ", ".join(f"{source.wheel.origin} is {source.target.arch}" for source in inputs)
        raise BuildError(f"a wheel is for one architecture, but {kinds}")
    return sorted(inputs, key=lambda source: (source.target.rank, source.target.name))


def _split_by_label(wheel: Unpacked) -> dict[str, Unpacked]:
    """Undo a merge: the plain wheel of each label. A wheel without labelled builds has only ""."""
    shared = without_hooks(wheel)
    own_files: dict[str, dict[str, Path]] = {}  # by label, then by the name without a label
    for name, library in binaries_in(wheel).items():
        if library.stamp.chooser:
            builds = _builds_behind_chooser(name, library)
            for label, build in builds.items():
                if build not in wheel.files:
                    file = posixpath.basename(build)
                    raise BuildError(f"{wheel.origin}: {name} lists {file}, which is missing")
                own_files.setdefault(label, {})[name] = wheel.files[build]
                shared.pop(build, None)  # another name of the library may list it too
            if builds:
                # A target for which a file has no build of its own gets the plainest one.
                plainest_build = next(iter(builds.values()))
                shared[name] = wheel.files[plainest_build]
        elif library.stamp.plugin_abi:
            stem, label, suffix = split_name(name)
            if label:
                path = shared.pop(name)
                own_files.setdefault(label, {})[stem + suffix] = path
                shared.setdefault(stem + suffix, path)
    if not own_files:
        return {"": replace(wheel, files=shared)}
    return {label: replace(wheel, files=shared | own) for label, own in own_files.items()}


def _builds_behind_chooser(name: str, chooser: Library) -> dict[str, str]:
    """The builds' names in the wheel, by label, plainest first."""
    folder, file = posixpath.split(name)
    stem = split_suffix(file)[0]
    builds = {}
    for row in reversed(read_rows(chooser.stamp)):
        label = split_suffix(row.file)[0].removeprefix(f"{stem}.")
        builds[label] = posixpath.join(folder, row.file)
    return builds


def _input_from_stamps(wheel: Unpacked, label: str) -> Input:
    binaries = binaries_in(wheel)
    stamped = [library for library in binaries.values() if library.stamp.units]
    if not stamped:
        raise BuildError(
            f"{wheel.origin} has no stamped binary, so nothing tells which CPU it is for.\n"
            "Build it with `cpugate wheel --target T`, or with the flags of `cpugate flags`."
        )
    return Input(wheel, _target_of(stamped, label), binaries)


def _target_of(stamped: Sequence[Library], label: str) -> Target:
    """The target of that label; else the plainest level, or named CPU, that runs all of these."""
    needs: set[str] = set()
    sve_bits = 0  # for any width
    for library in stamped:
        needs.update(library.stamp.features)
        sve_bits = max([sve_bits, *library.stamp.sve_bits])

    def runs_all(target: Target) -> bool:
        return (
            target.architecture == stamped[0].architecture
            and needs <= target.features
            and sve_bits in (0, target.sve_bits)
        )

    if label:
        with suppress(ConfigError):  # a label need not be a target's name
            labelled = resolve_name(target_name_for(label))
            if runs_all(labelled):
                return labelled
    cpus_with_a_label = [name for name in target_names() if label_for(name) == name]
    for names in (LEVELS, cpus_with_a_label):
        fitting = [target for target in map(named_target, names) if runs_all(target)]
        if fitting:
            return min(fitting, key=lambda target: len(target.build_features))
    raise BuildError(f"no CPU that cpugate knows has all of {', '.join(sorted(needs))}")
