"""Make a project's own build system compile for one target, through `wrapper`."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cpugate.build.compiler import Compiler, chooses_cpu, identify, program_words
from cpugate.build.cpu_flags import NO_UNIQUE_SYMBOLS, cpu_flags
from cpugate.build.flags import get_include, stamp_source
from cpugate.build.plan import PLAIN, PlannedBuild, environment_flags, flatten
from cpugate.build.rust import find_rustc, host_triple, rust_flags
from cpugate.cpu.host import hardware_host
from cpugate.errors import BuildError, ConfigError
from cpugate.wheel.archive import source_date
from cpugate.wheel.build_log import BuildLog, read_build_log
from cpugate.wheel.compilers import CACHES, find_cc, find_cxx, find_fortran, other_names_of
from cpugate.wheel.wrapper.main import RUSTC
from cpugate.wheel.wrapper.settings import Settings, TargetSettings

# It runs with -IS, to start fast, and so must be told where cpugate is.
_START_WRAPPER = "import sys; sys.path[:] = {!a}; import cpugate.wheel.wrapper.main as m; m.main()"
_RUSTC_WRAPPER = "cpugate-rustc"
_CMAKE_LAUNCHERS = [f"CMAKE_{language}_COMPILER_LAUNCHER" for language in ("C", "CXX", "Fortran")]
# The real tools get the user's values of these. sccache's server outlives the build's TMPDIR.
_RESTORED_VARIABLES = ("CCACHE_DISABLE", "TMPDIR")
_MAC_ARCHITECTURES = {"aarch64": "arm64"}


@dataclass(frozen=True)
class _Command:
    """A compiler's command. `ccache gcc -B dir` has the program `ccache gcc`, and two flags."""

    program: list[str]
    flags: list[str]

    @staticmethod
    def of(words: list[str]) -> _Command:
        program = program_words(words)
        return _Command(program, words[len(program) :])

    @property
    def name(self) -> str:
        """Its wrapper gets this name too, since build scripts tell compilers by their names."""
        return os.path.basename(self.program[-1])


class Toolchain:
    def __init__(self, scratch: Path, pythons_cc: str, has_rust: bool) -> None:
        """`pythons_cc` is the compiler that the Python was built with."""
        self._scratch = scratch
        self._has_rust = has_rust
        self._wrappers = scratch / "wrappers"
        self._logs = scratch / "logs"
        cc = find_cc(pythons_cc)
        self._cc = _Command.of(cc)
        self._cxx = _Command.of(find_cxx(cc))
        self.compiler = identify(cc, flatten(environment_flags("CFLAGS", "ARCHFLAGS")))
        if os.name == "nt" and not self.compiler.msvc_syntax:
            raise ConfigError("on Windows, `cpugate wheel` needs cl: run it in a developer prompt")
        fortran = find_fortran(cc)
        self._fortran_compiler = _identify_fortran(fortran, self.compiler)
        self._fortran = _Command.of(fortran) if self._fortran_compiler else None

    def prepare(
        self,
        base: Mapping[str, str],
        build: PlannedBuild,
        plainest: PlannedBuild,
        project_wide: Collection[str],
    ) -> dict[str, str]:
        """Set the wrappers up for one build. Returns its variables, which start from `base`.

        `project_wide` are the features whose flags are replaced wherever they stand.
        """
        shutil.rmtree(self._logs, ignore_errors=True)
        self._logs.mkdir()
        variables = self._common_variables(base)
        if build.target is None:
            return variables
        if self.compiler.msvc_syntax:  # cl appends this variable to every command line
            variables["_CL_"] = f"{base.get('_CL_', '')} {subprocess.list2cmdline(build.flags)}"
            return variables

        search_path = base.get("PATH", os.defpath)
        settings = self._settings(base, build, plainest, project_wide)
        self._write_wrappers(settings)
        variables["PATH"] = os.pathsep.join([str(self._wrappers), search_path])
        variables["CC"] = self._wrapped(self._cc)
        variables["CXX"] = self._wrapped(self._cxx)
        if self._fortran and base.get("FC"):
            variables["FC"] = self._wrapped(self._fortran)
        # A cache that stands before a wrapper can't see the target's flags. Those that we can
        # reach are moved behind it, and any other ccache is turned off.
        variables["CCACHE_DISABLE"] = "1"
        for name in _CMAKE_LAUNCHERS:
            launcher = os.path.basename(base.get(name, ""))
            if launcher in settings["caches"]:
                variables[name] = str(self._wrappers / launcher)
        if self._has_rust:
            variables["RUSTC_WRAPPER"] = str(self._wrappers / _RUSTC_WRAPPER)
            # Only with an explicit target does cargo set the crates apart from its build scripts.
            variables.setdefault("CARGO_BUILD_TARGET", host_triple())
        return variables

    def runs_here(self, build: PlannedBuild) -> bool:
        """Whether the build may run what it compiles. A cross build knows not to try."""
        host = hardware_host()
        is_cross = host.architecture != self.compiler.architecture
        return is_cross or build.target is None or build.target.build_features <= host.features

    def read_log(self) -> BuildLog:
        """What the wrappers saw since the last `prepare`."""
        return read_build_log(self._logs)

    def _common_variables(self, base: Mapping[str, str]) -> dict[str, str]:
        variables = dict(base)
        variables.setdefault("PYTHONHASHSEED", "0")
        variables["SOURCE_DATE_EPOCH"] = str(source_date())
        variables["CPUGATE_TARGETS"] = PLAIN  # for a project that makes several builds itself
        # Each build's objects go to a fresh folder, and to the same one in every run.
        variables["CARGO_TARGET_DIR"] = str(self._scratch / "build" / "cargo")
        variables["SKBUILD_BUILD_DIR"] = str(self._scratch / "build" / "objects")
        if self.compiler.os == "macos":
            arch = self.compiler.architecture.name
            variables.setdefault("ARCHFLAGS", f"-arch {_MAC_ARCHITECTURES.get(arch, arch)}")
        return variables

    def _wrapped(self, command: _Command) -> str:
        return shlex.join([str(self._wrappers / command.name), *command.flags])

    def _settings(
        self,
        base: Mapping[str, str],
        build: PlannedBuild,
        plainest: PlannedBuild,
        project_wide: Collection[str],
    ) -> Settings:
        search_path = base.get("PATH", os.defpath)
        fortran_tools = _real_tools([self._fortran] if self._fortran else [], search_path)
        tools = fortran_tools | _real_tools([self._cc, self._cxx], search_path)
        flags_of_any_cpu = [flag for flag in self._cc.flags if not chooses_cpu(flag)]
        users_rustc_wrapper = os.environ.get("RUSTC_WRAPPER")
        return {
            "folder": str(self._wrappers),
            "logs": str(self._logs),
            "tools": tools,
            "fortran_tools": list(fortran_tools),
            "caches": _installed_caches(base),
            "users_variables": {name: base.get(name) for name in _RESTORED_VARIABLES},
            "compiler": [*tools[self._cc.name], *flags_of_any_cpu],
            "is_x86": self.compiler.architecture.isa == "x86",
            "build": self._target_settings(build),
            "plainest": self._target_settings(plainest),
            "runs_here": self.runs_here(build),
            "project_wide": sorted(project_wide),
            "first_flags": [*self._reproducibility_flags(), *build.float_flags],
            "stamp_flags": list(build.stamp_flags),
            "stamp_source": stamp_source(),
            "rust_flags": self._rust_flags(build) if self._has_rust else [],
            "rustc_wrapper": [users_rustc_wrapper] if users_rustc_wrapper else [],
        }

    def _target_settings(self, build: PlannedBuild) -> TargetSettings:
        fortran = self._fortran_compiler
        fortran_flags: Sequence[str] = build.cpu_flags
        if build.target and fortran and not _is_same_release(fortran, self.compiler):
            fortran_flags = cpu_flags(build.target, fortran)
        return {
            "flags": _sharing_statics(build.cpu_flags),
            "fortran_flags": _sharing_statics(fortran_flags),
            "features": sorted(build.target.features if build.target else ()),
        }

    def _path_mappings(self) -> list[str]:
        """Fixed names for the folders that vary, so that they don't reach the binaries."""
        return [f"{self._scratch}=/cpugate-build", f"{get_include()}=/cpugate-include"]

    def _reproducibility_flags(self) -> list[str]:
        return [f"-ffile-prefix-map={mapping}" for mapping in self._path_mappings()]

    def _rust_flags(self, build: PlannedBuild) -> list[str]:
        flags = rust_flags(build, self.compiler, find_rustc())
        flags += [f"--remap-path-prefix={mapping}" for mapping in self._path_mappings()]
        flags += [f"-Clink-arg={flag}" for flag in self._reproducibility_flags()]
        return flags

    def _write_wrappers(self, settings: Settings) -> None:
        self._wrappers.mkdir(exist_ok=True)
        # A cache that still stands before a wrapper tells compilers apart by their contents. With
        # a new name in them, it never takes one build for another.
        settings_file = self._logs / f"settings-{uuid.uuid4().hex}.json"
        settings_file.write_text(json.dumps(settings), encoding="utf-8")
        code = _START_WRAPPER.format([os.path.abspath(entry) for entry in sys.path])
        command = [sys.executable, "-IS", "-c", code, str(settings_file)]
        for tool in (*settings["tools"], *settings["caches"]):
            write_shell_script(self._wrappers / tool, [*command, tool])
        write_shell_script(self._wrappers / _RUSTC_WRAPPER, [*command, RUSTC])


def write_shell_script(path: Path, command: list[str]) -> None:
    """Write a program that runs `command` with its own arguments added."""
    path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'))
    path.chmod(0o755)


def _real_tools(commands: Sequence[_Command], search_path: str) -> dict[str, list[str]]:
    """The real program behind each wrapper, by the wrapper's name."""
    tools = {}
    for command in commands:
        first, *rest = command.program
        found = shutil.which(first, path=search_path) or first
        tools[command.name] = [os.path.abspath(found), *rest]
        for name, path in other_names_of(command.program[-1], search_path).items():
            tools.setdefault(name, [path])
    return tools


def _installed_caches(variables: Mapping[str, str]) -> dict[str, str]:
    """The path of each compiler cache that is on PATH, or that CMake is told of, by its name."""
    caches = {}
    for program in (*CACHES, *(variables.get(name, "") for name in _CMAKE_LAUNCHERS)):
        name = os.path.basename(program)
        path = shutil.which(program, path=variables.get("PATH")) if name in CACHES else None
        if path:
            caches[name] = os.path.abspath(path)
    return caches


def _identify_fortran(command: list[str], cc: Compiler) -> Compiler | None:
    """None if there is none for the architecture of `cc`, as often in a cross build."""
    if not command:
        return None
    try:
        fortran = identify(program_words(command))
    except BuildError:  # most projects have no Fortran, and must not fail for it
        return None
    return fortran if fortran.architecture == cc.architecture else None


def _is_same_release(compiler: Compiler, other: Compiler) -> bool:
    return (compiler.name, compiler.version) == (other.name, other.version)


def _sharing_statics(flags: Sequence[str]) -> list[str]:
    """A process gets one build of each file, so its libraries share statics as they always do."""
    return [flag for flag in flags if flag != NO_UNIQUE_SYMBOLS]
