"""Merge one wheel for each target into one wheel with choosers."""

from __future__ import annotations

import filecmp
import os
import posixpath
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cpugate.build.chooser.compile import entry_points, write_chooser
from cpugate.build.compiler import Compiler
from cpugate.build.wheel.archive import write_wheel
from cpugate.build.wheel.inputs import Input, plainest_first
from cpugate.build.wheel.pyinstaller import hook_files
from cpugate.containers.wheel import installed_path
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.dependencies.resolve import resolve_closure
from cpugate.dependencies.search import ArchiveSearch
from cpugate.errors import BuildError
from cpugate.formats.contents import contents_digest
from cpugate.formats.library import LIBRARY, Library
from cpugate.formats.names import split_suffix
from cpugate.targets.labels import label_for

_MOST_FILES_NAMED = 20
_DEBUG_SYMBOLS = (".pdb", ".dSYM/", ".debug", ".dwp", ".exp")


@dataclass
class Merged:
    path: Path
    targets: list[Target]  # of all inputs, plainest first
    sizes: dict[str, int] = field(default_factory=dict)  # of the builds kept, by target's name
    own_dispatch: list[str] = field(default_factory=list)  # modules that the project guards
    notes: list[str] = field(default_factory=list)


def merge(
    inputs: Sequence[Input], folder: Path, compiler_for: Callable[[Library], Compiler]
) -> Merged:
    """Write the wheel into the empty `folder`. `compiler_for` names one that can make choosers."""
    inputs = plainest_first(inputs)
    if len({each.wheel.file_name for each in inputs}) > 1:
        names = "".join(f"\n  {each.wheel.origin}: {each.wheel.file_name}" for each in inputs)
        raise BuildError(f"the wheels must have one name, version and set of tags:{names}")
    merger = _Merger(inputs, folder, compiler_for)
    merger.require_equal_files()
    for name in inputs[0].binaries:
        merger.add_binary(name)
    return merger.finish()


class _Merger:
    def __init__(
        self, inputs: Sequence[Input], folder: Path, compiler_for: Callable[[Library], Compiler]
    ) -> None:
        self._inputs, self._plainest, self._compiler_for = inputs, inputs[0], compiler_for
        self._folder, self._files = folder, dict(inputs[0].wheel.files)
        self._binaries = dict(inputs[0].binaries)
        self._builds: dict[str, list[tuple[str, Input]]] = {}  # by the chooser's name
        self._result = Merged(folder / inputs[0].wheel.file_name, [i.target for i in inputs])
        self._closures = [_closures(each.binaries, each.target) for each in inputs]
        self._linked = [
            {d.path for c in each.values() for d in c.dependencies} for each in self._closures
        ]

    def require_equal_files(self) -> None:
        faults = []
        for name in sorted({name for each in self._inputs for name in each.wheel.files}):
            holders = [each for each in self._inputs if name in each.wheel.files]
            if len(holders) < len(self._inputs):
                # auditwheel names the libraries that it bundles by their hash.
                if not any(installed_path(name) in linked for linked in self._linked):
                    faults.append(f"{name} is only in {', '.join(h.wheel.origin for h in holders)}")
            elif all(name in each.binaries for each in holders) or _is_symbols(name):
                continue
            elif other := self._first_different(name):
                pair = f"{self._plainest.wheel.origin} and {other.wheel.origin}"
                faults.append(f"{name} differs between {pair}")
        if faults:
            more = [f"and {len(faults) - _MOST_FILES_NAMED} more"] * (
                len(faults) > _MOST_FILES_NAMED
            )
            lines = "".join(f"\n  {each}" for each in faults[:_MOST_FILES_NAMED] + more)
            raise BuildError(f"files that are no builds must be equal for all targets:{lines}")

    def add_binary(self, name: str) -> None:
        library, note = self._plainest.binaries[name], self._result.notes.append
        if not all(name in each.binaries for each in self._inputs):
            return  # a bundled library that only some targets' wheels have
        why_not = self._why_it_stays(name, library)
        if why_not:
            if library.stamp.guarded and not library.stamp.units:
                self._result.own_dispatch.append(installed_path(name))
            if len(self._inputs) > 1 and (self._first_different(name) or self._module(name)):
                note(f"{name} stays at the build for {self._plainest.target.name}: {why_not}")
            return
        kept = self._distinct_builds(name)
        for each in kept:
            size, sizes = each.wheel.files[name].stat().st_size, self._result.sizes
            sizes[each.target.name] = sizes.get(each.target.name, 0) + size
            self._add_bundled(name, each)
        runs_anywhere = library.stamp.features <= {*kept[0].target.architecture.baseline.split()}
        if len(kept) == 1 and (runs_anywhere or library.stamp.plugin_abi):
            return
        del self._files[name], self._binaries[name]
        stem, suffix = split_suffix(name)
        builds = [(f"{stem}.{label_for(each.target.name)}{suffix}", each) for each in kept]
        for build, each in builds:
            if build in self._files:
                raise BuildError(
                    f"two different builds would be called {build}: is a target given twice?"
                )
            self._files[build], self._binaries[build] = each.wheel.files[name], each.binaries[name]
        if self._module(name):  # a plugin needs no chooser: cpugate loads it
            self._builds[name] = builds

    def finish(self) -> Merged:
        closures = _closures(self._binaries, self._plainest.target)
        for name, builds in self._builds.items():
            own = [closures[installed_path(build)] for build, _ in builds]
            self._files[name] = path = self._folder / f"chooser-{len(self._files)}"
            first, compiler = self._files[builds[0][0]], self._compiler_for(own[0].root.library)
            targets = self._result.targets
            write_chooser(path, self._module(name), first, own, compiler, targets)
        by_module = {
            self._module(name): [installed_path(build) for build, _ in builds]
            for name, builds in self._builds.items()
        }
        added = hook_files(self._plainest.wheel, by_module) if by_module else {}
        for index, (name, text) in enumerate(added.items()):
            self._files[name] = path = self._folder / f"added-{index}"
            path.write_text(text, encoding="utf-8", newline="\n")
        write_wheel(self._result.path, self._plainest.wheel.dist_info, self._files)
        return self._result

    def _module(self, name: str) -> str:
        """The name under which Python imports the file; "" if it is no extension module."""
        *package, file = installed_path(name).split("/")
        module = ".".join([*package, split_suffix(file)[0]]).removesuffix(".__init__")
        is_library = self._plainest.binaries[name].kind == LIBRARY and file.endswith(
            (".so", ".pyd")
        )
        is_module = is_library and "." not in split_suffix(file)[0]
        return (
            module if is_module and entry_points(module, self._plainest.wheel.files[name]) else ""
        )

    def _why_it_stays(self, name: str, library: Library) -> str:
        if not (self._module(name) or library.stamp.plugin_abi):
            return "only an extension module can go behind a chooser"
        if installed_path(name) in self._linked[0]:
            return "another binary links it by its name"
        if library.stamp.guarded and not library.stamp.units:
            return "the project compiles all of it with CPU flags of its own"
        if not all(each.binaries[name].stamp.units for each in self._inputs):
            return "it has no stamp, so it was prebuilt, or not compiled through CC, CXX or rustc"
        return ""

    def _distinct_builds(self, name: str) -> list[Input]:
        kept: list[tuple[Input, object]] = []
        for each, closures in zip(self._inputs, self._closures, strict=True):
            library = each.binaries[name]
            linked = [one.path for one in closures[installed_path(name)].dependencies]
            code = contents_digest(str(each.wheel.files[name]), library.format), linked
            twins = [
                k for k, other in kept if other == code and _is_plainer(k.binaries[name], library)
            ]
            if not twins:
                kept.append((each, code))
            elif twins[0].wheel.files[name] != each.wheel.files[name]:
                self._result.notes.append(
                    f"{name}: the build for {each.target.name} is dropped, "
                    f"since its code equals that for {twins[0].target.name}"
                )
        return [each for each, _ in kept]

    def _add_bundled(self, name: str, source: Input) -> None:
        closure = self._closures[self._inputs.index(source)][installed_path(name)]
        linked = {each.path for each in closure.dependencies}
        for other, library in source.binaries.items():
            if installed_path(other) in linked and other not in self._plainest.binaries:
                self._files[other], self._binaries[other] = source.wheel.files[other], library

    def _first_different(self, name: str) -> Input | None:
        first = self._plainest.wheel.files[name]
        others = (i for i in self._inputs if not filecmp.cmp(first, i.wheel.files[name], False))
        return next(others, None)


def publish(wheel: Path, out: str) -> Path:
    """Move a finished wheel into `out` in one step, so that no part of one is ever there."""
    os.makedirs(out, exist_ok=True)
    partial = Path(out, f".{wheel.name}.{os.getpid()}.partial")
    try:
        shutil.copyfile(wheel, partial)
        return partial.replace(Path(out, wheel.name))
    finally:
        partial.unlink(missing_ok=True)


def _closures(binaries: dict[str, Library], target: Target) -> dict[str, Closure]:
    """By installed path."""
    members = {installed_path(name): (library,) for name, library in binaries.items()}
    search = ArchiveSearch(members)
    found = {
        p: resolve_closure(Binary(p, facts[0]), search, target) for p, facts in members.items()
    }
    return {
        path: each.replace(
            dependencies=tuple(
                d.replace(path=posixpath.normpath(d.path)) for d in each.dependencies
            )
        )
        for path, each in found.items()
    }


def _is_plainer(one: Library, other: Library) -> bool:
    return one.stamp.features <= other.stamp.features and {*one.stamp.sve_bits} <= {
        *other.stamp.sve_bits
    }


def _is_symbols(name: str) -> bool:
    return name.endswith(_DEBUG_SYMBOLS) or ".dSYM/" in name
