"""Merge one wheel for each target into one wheel with choosers."""

from __future__ import annotations

import posixpath
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.build.chooser.compile import write_chooser
from cpugate.build.chooser.model import Chooser
from cpugate.build.compiler import Compiler
from cpugate.cpu.target import Target
from cpugate.errors import BuildError
from cpugate.formats.elf_file import ElfFile
from cpugate.formats.exports import weaken_unique_symbols
from cpugate.formats.library import ELF, EXECUTABLE, Library
from cpugate.formats.names import split_suffix
from cpugate.inputs.wheels import installed_path
from cpugate.targets.labels import label_for
from cpugate.wheel import debug_files, nuitka
from cpugate.wheel.agreement import require_agreement
from cpugate.wheel.archive import write_wheel
from cpugate.wheel.freezing import Family, importers
from cpugate.wheel.inputs import Input, closures_in, plainest_first
from cpugate.wheel.pyinstaller import hook_files, hook_package
from cpugate.wheel.repairing import repair_warnings
from cpugate.wheel.selection import Selection
from cpugate.wheel.treatment import Treatment, is_wholly_guarded, treatments

FindCompiler = Callable[[Library], Compiler]  # one that can make the chooser of this build


@dataclass(frozen=True)
class Build:
    name: str  # in the merged wheel
    target: Target
    library: Library


@dataclass
class Merged:
    path: Path
    targets: list[Target]  # of all inputs, plainest first
    files: dict[str, Path] = field(default_factory=dict)  # its contents, by name
    # By the name of the file that they stand for; plainest first.
    builds: dict[str, list[Build]] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)  # of those, packed, by target's name
    # By the file's name: each module's own, and "" for each library that has a chooser.
    loadable: dict[str, str] = field(default_factory=dict)
    # Installed paths of the modules that the project imports only after a CPU check of its own.
    guarded_modules: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def merge(
    inputs: Sequence[Input], folder: Path, find_compiler: FindCompiler, selection: Selection
) -> Merged:
    """Write the wheel into `folder`, which must not exist yet."""
    inputs = plainest_first(inputs)
    require_agreement(inputs, selection)
    folder.mkdir()
    merger = _Merger(inputs, folder)
    chosen = treatments(inputs, selection, find_compiler)
    for treatment in chosen:
        merger.add_builds(treatment)
    with_choosers = [treatment for treatment in chosen if treatment.has_chooser]
    merger.add_files_for_freezing(with_choosers)
    merger.add_choosers(with_choosers, find_compiler)
    return merger.write()


class _Merger:
    """Starts from the plainest target's wheel, and adds the other targets' builds to it."""

    def __init__(self, inputs: Sequence[Input], folder: Path) -> None:
        self._inputs = inputs
        self._plainest = inputs[0]
        self._folder = folder
        self._nuitka_file = f"{hook_package(self._plainest.wheel)}/{nuitka.FILE_NAME}"
        self._made = 0  # files so far
        self._binaries = dict(self._plainest.binaries)
        targets = [source.target for source in inputs]
        self._result = Merged(folder / self._plainest.wheel.file_name, targets)
        self._files = self._result.files
        # A file of debugging symbols that is named by a hash is in one input only.
        for source in inputs[1:]:
            for name in filter(debug_files.holds_debug_symbols, source.wheel.files):
                self._files[name] = source.wheel.files[name]
        self._files.update(self._plainest.wheel.files)

    def add_builds(self, treatment: Treatment) -> None:
        name = treatment.name
        result = self._result
        result.notes += treatment.notes
        result.warnings += treatment.warnings
        library = self._plainest.binaries[name]
        if treatment.module or (treatment.has_chooser and library.kind != EXECUTABLE):
            result.loadable[name] = treatment.module
        if is_wholly_guarded(library):
            result.guarded_modules += map(installed_path, treatment.names)
        for source in treatment.sources:
            self._add_bundled_libraries(name, source)
        if not treatment.has_labels:
            if treatment.sources:
                result.builds[name] = [Build(name, self._plainest.target, library)]
            return
        for copy in treatment.names:
            del self._files[copy]
            del self._binaries[copy]
        result.builds[name] = [self._add_build(name, source) for source in treatment.sources]

    def add_choosers(self, chosen: Sequence[Treatment], find_compiler: FindCompiler) -> None:
        closures = closures_in(self._binaries, self._plainest.target)
        for treatment in chosen:
            builds = self._result.builds[treatment.name]
            library = builds[0].library
            for name in treatment.names:
                file = posixpath.basename(name)
                chooser = Chooser(
                    treatment.module or file,
                    [closures[installed_path(build.name)] for build in builds],
                    self._files[builds[0].name],
                    treatment.entry_points,
                    treatment.exports,
                    library.linkage.own_name,
                    self._result.targets,
                    is_in_wheel=True,
                    nuitka_file=self._nuitka_file if self._nuitka_file in self._files else "",
                )
                self._files[name] = self._new_path(file)
                write_chooser(self._files[name], chooser, find_compiler(library))
        names = [name for treatment in chosen for name in treatment.names]
        self._result.warnings += repair_warnings(self._plainest, names)

    def add_files_for_freezing(self, chosen: Sequence[Treatment]) -> None:
        families = []
        for treatment in chosen:
            builds = self._result.builds[treatment.name]
            paths = tuple(installed_path(build.name) for build in builds)
            library = builds[0].library
            is_program = library.kind == EXECUTABLE
            is_static = is_program and not library.linkage.needed
            for name in map(installed_path, treatment.names):
                families.append(Family(name, paths, bool(treatment.module), is_program, is_static))
        modules = {name: module for name, module in self._result.loadable.items() if module}
        found = importers(self._plainest, modules, families)
        if not found:
            return
        by_import = {importer.module: importer.builds for importer in found}
        texts = hook_files(self._plainest.wheel, by_import)
        texts[self._nuitka_file] = nuitka.configuration(found)
        for name, text in texts.items():
            self._files[name] = self._new_path("hook")
            self._files[name].write_text(text, encoding="utf-8", newline="\n")

    def write(self) -> Merged:
        result = self._result
        write_wheel(result.path, self._plainest.wheel.dist_info, self._files)
        with zipfile.ZipFile(result.path) as archive:
            for target in result.targets:
                builds = (build for family in result.builds.values() for build in family)
                names = [build.name for build in builds if build.target is target]
                if names:
                    packed = sum(archive.getinfo(name).compress_size for name in names)
                    result.sizes[target.name] = packed
        return result

    def _new_path(self, file: str) -> Path:
        self._made += 1
        folder = self._folder / str(self._made)
        folder.mkdir()
        return folder / file

    def _add_bundled_libraries(self, name: str, source: Input) -> None:
        """Add what this build links, and the plainest target's wheel lacks."""
        linked = source.linked_by(name)
        for other, library in source.binaries.items():
            if installed_path(other) in linked and other not in self._plainest.binaries:
                self._files[other] = source.wheel.files[other]
                self._binaries[other] = library

    def _add_build(self, name: str, source: Input) -> Build:
        stem, suffix = split_suffix(name)
        label = label_for(source.target.name)
        build = Build(f"{stem}.{label}{suffix}", source.target, source.binaries[name])
        if build.name in self._files:
            raise BuildError(
                f"two different builds would be called {build.name}: is a target given twice?"
            )
        self._files[build.name] = source.wheel.files[name]
        self._binaries[build.name] = build.library
        if build.library.stamp.plugin_abi and build.library.format == ELF:
            self._keep_statics_apart(build.name)
        # The plainest build's keep their names, so its link to them holds.
        if source is not self._plainest:
            for debug_file in debug_files.debug_files_of(name, source.wheel.files):
                new_name = debug_files.labelled(debug_file, name, label)
                self._add_debug_file(new_name, source.wheel.files[debug_file], build)
        return build

    def _keep_statics_apart(self, name: str) -> None:
        """A plugin's builds, unlike any other file's, may be open side by side."""
        data = bytearray(self._files[name].read_bytes())
        with open_regular(str(self._files[name])) as file:
            weaken_unique_symbols(data, ElfFile(Region.of(file)))
        mode = self._files[name].stat().st_mode
        self._files[name] = self._new_path("plugin")
        self._files[name].write_bytes(data)
        self._files[name].chmod(mode)

    def _add_debug_file(self, name: str, original: Path, build: Build) -> None:
        copy = self._files[name] = self._new_path(posixpath.basename(name))
        copy.write_bytes(original.read_bytes())
        binary = self._files[build.name]
        if debug_files.links_to(binary, build.library, copy):
            relinked = self._new_path("build")
            if debug_files.relink(binary, copy, relinked):
                self._files[build.name] = relinked
            else:
                text = f"no objcopy can link {build.name} to {name}; a debugger must be given that"
                self._result.warnings.append(text)
