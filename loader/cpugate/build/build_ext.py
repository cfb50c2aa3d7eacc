"""What cpugate mixes into a project's `build_ext` command."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from setuptools import Extension
from setuptools.errors import CompileError

from cpugate.build.chooser.compile import write_module_chooser
from cpugate.build.compiler import Compiler, identify, program_words
from cpugate.build.plan import PlannedBuild, environment_flags, plan, targets_for
from cpugate.build.read_back import closure_of, require_agreement, verify
from cpugate.build.stale import remove_stale
from cpugate.errors import Error

if TYPE_CHECKING:
    from setuptools.command.build_ext import build_ext as Base
else:
    Base = object  # at run time the project's own build_ext follows this mixin in the MRO


class BuildsForEachTarget(Base):
    _made: dict[str, list[str]]  # the output file names, by extension name
    _stand_ins: dict[str, str] = {}  # an output file's name, by the last part of a made-up name

    def build_extensions(self) -> None:
        self._made = {}
        super().build_extensions()
        self._stand_ins = {}
        extensions = []
        for extension in self.extensions:
            if extension.name in self._made:
                file_names = self._made[extension.name]
                extensions += [self._stand_in(extension, name) for name in file_names]
            else:
                extensions.append(extension)
        self.extensions = extensions

    def _stand_in(self, extension: Extension, file_name: str) -> Extension:
        """A copy of the extension with a made-up name, which `get_ext_filename` maps to the file.

        setuptools lists, installs and copies only one file for each extension.
        """
        stand_in = copy.copy(extension)
        stand_in.name = f"{extension.name}@{len(self._stand_ins)}"
        self._stand_ins[stand_in.name.rpartition(".")[2]] = file_name
        return stand_in

    def get_ext_filename(self, fullname: str) -> str:
        *package, last = fullname.split(".")
        if last in self._stand_ins:
            return os.path.join(*package, self._stand_ins[last])
        return str(super().get_ext_filename(fullname))  # type: ignore[no-untyped-call]

    def build_extension(self, ext: Extension) -> None:
        names = getattr(ext, "cpugate_targets", None)
        if names is None:
            super().build_extension(ext)
            return
        try:
            compiler = self._identify_compiler(ext)
            given = environment_flags("CC", "CXX", "CPPFLAGS", "CFLAGS", "CXXFLAGS")
            given["extra_compile_args"] = ext.extra_compile_args
            planned_builds = plan(compiler, targets_for(compiler, names), given)
            paths = [self._build_for_target(ext, planned) for planned in planned_builds]
            require_agreement(list(map(str, paths)))
            paths += self._make_importable(ext, compiler, planned_builds, paths)
        except Error as error:
            raise CompileError(f"{ext.name}: {error}") from None
        self._made[ext.name] = [path.name for path in paths]
        remove_stale(paths[0].parent, self._made[ext.name])

    def _identify_compiler(self, ext: Extension) -> Compiler:
        backend: Any = self.compiler
        if backend.compiler_type == "msvc":
            if not backend.initialized:
                backend.initialize()
            return identify([backend.cc])
        command = program_words(backend.compiler_so)
        return identify(command, [*backend.compiler_so, *ext.extra_compile_args])

    def _build_for_target(self, ext: Extension, planned: PlannedBuild) -> Path:
        path = self._output_path(ext, planned)
        # A copy of the command, because others may be running on this one in other threads.
        command = copy.copy(self)
        vars(command)["get_ext_fullpath"] = lambda _name: str(path)
        if _is_plain_library(ext):  # it has no PyInit function to export
            vars(command)["get_export_symbols"] = lambda library: library.export_symbols
        command.build_temp = self._object_folder(ext, planned)
        # The file under the usual name may be a chooser, which would look up to date.
        command.force = self.force or planned.target is None
        with_our_flags = copy.copy(ext)
        with_our_flags.extra_compile_args = [*ext.extra_compile_args, *planned.flags]
        super(BuildsForEachTarget, command).build_extension(with_our_flags)
        try:
            verify(str(path), planned.target)
        except Error:
            path.unlink(missing_ok=True)
            raise
        return path

    def _output_path(self, ext: Extension, planned: PlannedBuild) -> Path:
        usual = Path(self.get_ext_fullpath(ext.name))
        stem, _, suffix = usual.name.partition(".")
        if _is_plain_library(ext):
            suffix = "dll" if os.name == "nt" else "so"
        return usual.with_name(planned.file_name(stem, f".{suffix}"))

    def _object_folder(self, ext: Extension, planned: PlannedBuild) -> str:
        # Nest one folder for each ".." in a source path, or all targets would share its object.
        depth = max((Path(source).parts.count("..") for source in ext.sources), default=0)
        padding = ["_"] * depth
        return os.path.join(self.build_temp, ext.name, planned.label, *padding)

    def _make_importable(
        self, ext: Extension, compiler: Compiler, builds: list[PlannedBuild], paths: list[Path]
    ) -> list[Path]:
        """Write the chooser, unless the project chooses a build in its own `<module>.py`."""
        targets = [build.target for build in builds if build.target]
        if _is_plain_library(ext) or not targets:
            return []
        usual = Path(self.get_ext_fullpath(ext.name))
        if self._has_own_chooser(ext.name, ext.sources):
            usual.unlink(missing_ok=True)  # left by an earlier build, it would be imported instead
            return []
        pairs = zip(paths, targets, strict=True)
        closures = [closure_of(str(path), target) for path, target in pairs]
        module = self.get_ext_fullname(ext.name).removesuffix(".__init__")
        write_module_chooser(usual, module, closures, compiler, targets)
        return [usual]

    def _has_own_chooser(self, name: str, sources: Iterable[Any] = ()) -> bool:
        package, _, stem = self.get_ext_fullname(name).rpartition(".")
        build_py: Any = self.get_finalized_command("build_py")
        own = Path(build_py.get_package_dir(package), f"{stem}.py")
        # A `.py` file that Cython compiles is the module's source, not a chooser.
        python_sources = [Path(source).with_suffix(".py").resolve() for source in sources]
        return own.is_file() and own.resolve() not in python_sources

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        for name, made in getattr(self, "_made", {}).items():
            usual = Path(self.get_ext_fullpath(name))
            remove_stale(usual.parent, made)
            if usual.name not in made and self._has_own_chooser(name):
                usual.unlink(missing_ok=True)


def _is_plain_library(extension: Extension) -> bool:
    return getattr(extension, "cpugate_is_library", False)
