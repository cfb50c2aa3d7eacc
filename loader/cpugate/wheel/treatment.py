"""Decide what becomes of each binary in a merge: which builds it keeps, and what chooses."""

from __future__ import annotations

import filecmp
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cpugate.build.chooser.compile import entry_points
from cpugate.build.chooser.serving import service_for, why_no_program_chooser
from cpugate.build.compiler import Compiler
from cpugate.formats.contents import contents_digest
from cpugate.formats.exports import Export
from cpugate.formats.library import EXECUTABLE, LIBRARY, PE, Library
from cpugate.formats.names import split_suffix
from cpugate.inputs.wheels import installed_path
from cpugate.wheel.agreement import first_different
from cpugate.wheel.inputs import Input
from cpugate.wheel.musl import musls_symbols
from cpugate.wheel.obstacles import neighbours_of, why_not_opened_apart
from cpugate.wheel.selection import Selection


@dataclass
class Treatment:
    # Equal files, such as `libk.so` and `libk.so.1`. The builds are named after the first.
    names: list[str]
    module: str = ""  # as Python imports it
    # The inputs whose builds are kept, plainest first. Empty if it can't have builds.
    sources: list[Input] = field(default_factory=list)
    has_labels: bool = False
    has_chooser: bool = False
    entry_points: Sequence[str] = ()
    exports: Sequence[Export] = ()
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.names[0]


def treatments(
    inputs: Sequence[Input], selection: Selection, find_compiler: Callable[[Library], Compiler]
) -> list[Treatment]:
    """`inputs` are plainest first."""
    decider = _Decider(inputs, selection, find_compiler)
    return [decider.decide(names) for names in _equal_files(inputs)]


def is_wholly_guarded(library: Library) -> bool:
    return bool(library.stamp.guarded) and not library.stamp.units


def _equal_files(inputs: Sequence[Input]) -> list[list[str]]:
    """The binaries, in groups of one library's names. A wheel holds no links, but copies."""
    plainest = inputs[0]
    groups: list[list[str]] = []
    for name in sorted(plainest.binaries, key=lambda name: (len(name), name)):
        # Otherwise it is a bundled library that only some targets' wheels have.
        if not all(name in source.binaries for source in inputs):
            continue
        for group in groups:
            if _is_copy(name, group[0], inputs):
                group.append(name)
                break
        else:
            groups.append([name])
    return sorted(groups)


def _is_copy(name: str, other: str, inputs: Sequence[Input]) -> bool:
    library = inputs[0].binaries[name]
    if split_suffix(name)[0] != split_suffix(other)[0] or library.stamp.plugin_abi:
        return False
    pairs = ((source.wheel.files[name], source.wheel.files[other]) for source in inputs)
    return all(filecmp.cmp(first, second, shallow=False) for first, second in pairs)


class _Decider:
    def __init__(
        self,
        inputs: Sequence[Input],
        selection: Selection,
        find_compiler: Callable[[Library], Compiler],
    ) -> None:
        self._inputs = inputs
        self._plainest = inputs[0]
        self._selection = selection
        self._find_compiler = find_compiler

    def decide(self, names: list[str]) -> Treatment:
        treatment = Treatment(names)
        name = treatment.name
        library = self._plainest.binaries[name]
        self._find_module(treatment)
        if any(map(self._selection.is_left_alone, names)):
            return treatment
        obstacle = self._why_no_builds(name)
        if obstacle:
            if treatment.module or first_different(name, self._inputs):
                self._say_it_stays(treatment, obstacle)
            return treatment
        self._find_distinct_builds(treatment)
        is_plugin = bool(library.stamp.plugin_abi)
        baseline = self._plainest.target.architecture.baseline_features
        # Its only build can keep its name, if nothing need test the CPU first.
        if len(treatment.sources) == 1 and (library.stamp.features <= baseline or is_plugin):
            return treatment
        treatment.has_chooser = bool(treatment.module) or not is_plugin  # cpugate loads a plugin
        obstacle = self._plan_chooser(treatment) if treatment.has_chooser else ""
        if obstacle:
            treatment = Treatment(names, treatment.module)
            self._say_it_stays(treatment, obstacle)
        else:
            treatment.has_labels = True
        return treatment

    def _say_it_stays(self, treatment: Treatment, obstacle: str) -> None:
        if len(self._inputs) == 1:
            return
        library = self._plainest.binaries[treatment.name]
        is_expected = library.kind not in (LIBRARY, EXECUTABLE) or is_wholly_guarded(library)
        remarks = treatment.notes if is_expected else treatment.warnings
        target = self._plainest.target.name
        remarks.append(f"{treatment.name} stays at the build for {target}: {obstacle}")

    def _find_module(self, treatment: Treatment) -> None:
        *packages, file = installed_path(treatment.name).split("/")
        stem = split_suffix(file)[0]
        is_library = self._plainest.binaries[treatment.name].kind == LIBRARY
        if is_library and file.endswith((".so", ".pyd")) and "." not in stem:
            module = ".".join([*packages, stem]).removesuffix(".__init__")
            path = self._plainest.wheel.files[treatment.name]
            treatment.entry_points = entry_points(module, path)
            treatment.module = module if treatment.entry_points else ""

    def _why_no_builds(self, name: str) -> str:
        library = self._plainest.binaries[name]
        if library.kind not in (LIBRARY, EXECUTABLE):
            return "only a module, a shared library or a program can go behind a chooser"
        if is_wholly_guarded(library):
            return "the project compiles all of it with CPU flags of its own"
        if not all(source.binaries[name].stamp.units for source in self._inputs):
            return "it has no stamp, so it was prebuilt, or not compiled through CC, CXX or rustc"
        if library.stamp.plugin_abi and self._plainest.is_linked(name):
            return "it is a plugin, and another binary links it by its name"
        return ""

    def _plan_chooser(self, treatment: Treatment) -> str:
        """Fills in what its chooser serves. Returns why it can have none, or ""."""
        name = treatment.name
        library = self._plainest.binaries[name]
        msvc_syntax = self._find_compiler(library).msvc_syntax
        is_linked = any(map(self._plainest.is_linked, treatment.names))
        if library.kind == EXECUTABLE:
            if is_linked or self._lends_symbols(name):
                return "a library takes symbols from this program"
            return why_no_program_chooser(library, msvc_syntax)
        exports = [source.symbols(name).exports for source in treatment.sources]
        neighbours = neighbours_of(name, self._inputs)
        service = service_for(exports, library, treatment.entry_points, neighbours, msvc_syntax)
        is_only_imported = bool(treatment.module) and not is_linked
        if not is_only_imported:
            served = {export.name for export in service.exports}
            of_libc = musls_symbols() if library.system.libc == "musl" else frozenset()
            for source in treatment.sources:
                for copy in treatment.names:
                    if obstacle := why_not_opened_apart(copy, source, served, of_libc):
                        return obstacle
        treatment.exports = service.exports
        # Only on Windows is a module's every export meant. Elsewhere most are there by default.
        if service.lack and is_only_imported and library.format != PE:
            treatment.notes.append(f"{name}: ctypes won't find all its symbols: {service.lack}")
            return ""
        if not (service.exports or treatment.module):
            return service.lack or "it exports nothing"
        return service.lack

    def _lends_symbols(self, program: str) -> bool:
        """A Windows library names the program's file for that, which a build's name is not."""
        file = posixpath.basename(program).lower()
        libraries = self._plainest.binaries.values()
        return any(file == name.lower() for user in libraries for name in user.linkage.needed)

    def _find_distinct_builds(self, treatment: Treatment) -> None:
        """Keeps each input whose build is wanted, and differs from every plainer one."""
        name = treatment.name
        kept_by_code: dict[object, list[Input]] = {}
        for source in self._inputs:
            library = source.binaries[name]
            target = source.target.name
            wanted = (self._selection.wants(copy, library.kind, target) for copy in treatment.names)
            if source is not self._plainest and not any(wanted):
                if library.kind == EXECUTABLE and target in self._selection.not_for_programs:
                    cause = "this machine can't run that, and a build may run its programs"
                    treatment.warnings.append(f"{name} has no build for {target}: {cause}")
                continue
            same_code = kept_by_code.setdefault(_code_of(name, source), [])
            twins = [other for other in same_code if _needs_no_more(other.binaries[name], library)]
            if not twins:
                treatment.sources.append(source)
                same_code.append(source)
            # The targets of a wheel that we split may share one file, and then nothing is dropped.
            elif source.wheel.files[name] != twins[0].wheel.files[name]:
                treatment.notes.append(
                    f"{name}: the build for {source.target.name} is dropped, "
                    f"since its code equals that for {twins[0].target.name}"
                )


def _code_of(name: str, source: Input) -> object:
    """Equal for two builds that have the same code and data, and link the same libraries."""
    digest = contents_digest(str(source.wheel.files[name]), source.binaries[name].format)
    return digest, tuple(source.linked_by(name))


def _needs_no_more(library: Library, other: Library) -> bool:
    has_no_more_features = library.stamp.features <= other.stamp.features
    return has_no_more_features and set(library.stamp.sve_bits) <= set(other.stamp.sve_bits)
