"""What cpugate mixes into a project's `build_ext` command."""

from __future__ import annotations

import copy
import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from setuptools import Extension
from setuptools.errors import CompileError

from cpugate.build.compiler import Compiler, identify
from cpugate.build.plan import (
    IMPORT_SHIM,
    PlannedBuild,
    environment_flags,
    plan,
    targets_for,
    verify,
)
from cpugate.errors import Error

if TYPE_CHECKING:
    from setuptools.command.build_ext import build_ext as Base
else:
    Base = object  # the project's own class comes next in the order of resolution


class BuildsForEachTarget(Base):
    _made: dict[str, list[str]]  # the names of the files that each extension gave
    _stand_ins: dict[str, str] = {}

    def build_extensions(self) -> None:
        self._made = {}
        super().build_extensions()
        # setuptools lists, installs and copies one file for each extension. So from here on an
        # extension stands in for each file.
        self._stand_ins, extensions = {}, []
        for extension in self.extensions:
            if extension.name not in self._made:
                extensions.append(extension)
            for file_name in self._made.get(extension.name, ()):
                tag = f"@{len(self._stand_ins)}"
                self._stand_ins[extension.name.rpartition(".")[2] + tag] = file_name
                extensions.append(copy.copy(extension))
                extensions[-1].name += tag
        self.extensions = extensions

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
            made = [self._build_for_target(ext, planned) for planned in planned_builds]
        except Error as error:
            raise CompileError(f"{ext.name}: {error}") from None
        self._made[ext.name] = made + self._make_importable(ext)

    def _identify_compiler(self, ext: Extension) -> Compiler:
        backend: Any = self.compiler
        if backend.compiler_type == "msvc":
            if not backend.initialized:
                backend.initialize()
            return identify([backend.cc])
        command = list(itertools.takewhile(lambda word: word[0] != "-", backend.compiler_so))
        return identify(command, [*backend.compiler_so, *ext.extra_compile_args])

    def _build_for_target(self, ext: Extension, planned: PlannedBuild) -> str:
        usual = Path(self.get_ext_fullpath(ext.name))
        stem, _, suffix = usual.name.partition(".")
        # A copy of the command, because others may be running on this one in other threads.
        command = copy.copy(self)
        if _is_plain_library(ext):
            suffix = "dll" if os.name == "nt" else "so"
            vars(command)["get_export_symbols"] = lambda library: library.export_symbols
        path = usual.with_name(f"{stem}.{planned.label}.{suffix}")
        vars(command)["get_ext_fullpath"] = lambda _name: str(path)
        # One level for each "..", or a source outside the project would share its object.
        depth = max((Path(source).parts.count("..") for source in ext.sources), default=0)
        command.build_temp = os.path.join(self.build_temp, ext.name, planned.label, *"_" * depth)
        own = copy.copy(ext)
        own.extra_compile_args = [*ext.extra_compile_args, *planned.flags]
        super(BuildsForEachTarget, command).build_extension(own)
        try:
            verify(str(path), planned.target)
        except Error:
            path.unlink(missing_ok=True)
            raise
        return path.name

    def _make_importable(self, ext: Extension) -> list[str]:
        """Write the module that chooses among the builds, unless the project has its own."""
        if _is_plain_library(ext):
            return []
        usual = Path(self.get_ext_fullpath(ext.name))
        package, _, stem = self.get_ext_fullname(ext.name).rpartition(".")
        build_py: Any = self.get_finalized_command("build_py")
        own = Path(build_py.get_package_dir(package), f"{stem}.py")
        usual.unlink(missing_ok=True)  # left by a build without cpugate, it would be found first
        if own.is_file() and own.read_text(errors="replace") != IMPORT_SHIM:
            return []
        usual.with_name(own.name).write_text(IMPORT_SHIM)
        return [own.name]

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        for name in getattr(self, "_made", ()):
            Path(self.get_ext_fullpath(name)).unlink(missing_ok=True)  # as in _make_importable


def _is_plain_library(extension: Extension) -> bool:
    return getattr(extension, "cpugate_is_library", False)
