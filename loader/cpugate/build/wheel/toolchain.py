"""Make a project's own build system compile for one target, through `wrapper.py`."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

from cpugate.build.commands import cc_beside, cxx_beside
from cpugate.build.compiler import chooses_cpu, find_command, identify, split
from cpugate.build.flags import get_include
from cpugate.build.plan import PLAIN, PlannedBuild, environment_flags, flatten
from cpugate.build.rust import find_rustc, host_triple, rust_flags, stamp_arguments
from cpugate.build.wheel import wrapper
from cpugate.build.wheel.archive import source_date
from cpugate.cpu.host import hardware_host
from cpugate.errors import ConfigError

# Makefiles and scripts name these without looking at CC.
_USUAL_NAMES = ("cc", "gcc", "clang", "c++", "g++", "clang++")
_MAC_ARCHITECTURES = {"aarch64": "arm64"}


class Toolchain:
    def __init__(self, scratch: Path, pythons_own: Mapping[str, str], has_rust: bool) -> None:
        """`pythons_own` has the CC and CXX that the Python was built with."""
        self._scratch, self._has_rust = scratch, has_rust
        self._folder, self._logs = scratch / "wrappers", scratch / "logs"
        cc, cxx = (os.environ.get(name, "").strip() for name in ("CC", "CXX"))
        if cxx and not cc:  # both must be of one make, since they get the same flags
            cc = shlex.join(cc_beside(_parts(find_command(cxx))[0]))
        default = split(pythons_own["CC"], "Python's CC")[:1]
        self._cc = find_command(cc or (default and shutil.which(default[0]) and default[0]) or None)
        self._cxx = find_command(cxx) if cxx else list(cxx_beside(self._cc))
        self.compiler = identify(self._cc, flatten(environment_flags("CFLAGS", "ARCHFLAGS")))
        if os.name == "nt" and not self.compiler.msvc_syntax:
            raise ConfigError("on Windows, `cpugate wheel` needs cl: run it in a developer prompt")

    def variables(
        self,
        base: Mapping[str, str],
        build: PlannedBuild,
        plainest: PlannedBuild,
        project_wide: Collection[str],
    ) -> dict[str, str]:
        """The environment of one build. `project_wide` are the features that all units ask for."""
        shutil.rmtree(self._logs, ignore_errors=True)
        self._logs.mkdir()
        variables = {
            "PYTHONHASHSEED": "0",
            **base,
            "SOURCE_DATE_EPOCH": str(source_date()),
            "CPUGATE_TARGETS": PLAIN,  # for a project that makes several builds itself
            "CARGO_TARGET_DIR": str(self._scratch / "build" / "cargo"),
        }
        if self.compiler.os == "macos":
            arch = self.compiler.architecture.name
            variables.setdefault("ARCHFLAGS", f"-arch {_MAC_ARCHITECTURES.get(arch, arch)}")
        if build.target is None:
            return variables
        if self.compiler.msvc_syntax:  # cl appends this variable to every command line
            return {
                **variables,
                "_CL_": f"{base.get('_CL_', '')} {subprocess.list2cmdline(build.flags)}",
            }
        tools = self._tools(base.get("PATH", os.defpath))
        self._write_wrappers(tools, self._settings(tools, build, plainest, project_wide))
        variables["PATH"] = os.pathsep.join([str(self._folder), base.get("PATH", os.defpath)])
        for name, command in (("CC", self._cc), ("CXX", self._cxx)):
            variables[name] = shlex.join(
                [str(self._folder / _name_of(command)), *_parts(command)[1]]
            )
        if self._has_rust:
            variables["RUSTC_WRAPPER"] = str(self._folder / "cpugate-rustc")
            variables.setdefault("CARGO_BUILD_TARGET", host_triple(find_rustc()[:1]))
        return variables

    def runs_here(self, build: PlannedBuild) -> bool:
        """Whether the build may run what it compiles. A cross build knows not to try."""
        host = hardware_host()
        is_cross = host.architecture != self.compiler.architecture
        return is_cross or build.target is None or build.target.features <= host.features

    def logged(self, name: str) -> list[str]:
        """The distinct "notes", or the names of the "guarded" units, of the last build."""
        return sorted(set(wrapper.read_log(str(self._logs), name)))

    def module_entries(self) -> dict[str, set[str]]:
        """By module, the features of the guarded units of the last build that define it."""
        entries: dict[str, set[str]] = {}
        for module, features in wrapper.read_log(str(self._logs), "entries"):
            entries.setdefault(module, set()).update(features)
        return entries

    def _tools(self, path: str) -> dict[str, list[str]]:
        """The real command behind each wrapper."""
        tools = {}
        for command in (self._cc, self._cxx):
            words = _parts(command)[0]
            real = [os.path.abspath(shutil.which(word, path=path) or word) for word in words[:1]]
            tools[_name_of(command)] = real + words[1:]
            for name in _USUAL_NAMES:
                found, own = shutil.which(name, path=path), shutil.which(words[-1], path=path)
                if found and own and os.path.samefile(found, own):
                    tools.setdefault(name, [found])
        return tools

    def _settings(
        self,
        tools: dict[str, list[str]],
        build: PlannedBuild,
        plainest: PlannedBuild,
        project_wide: Collection[str],
    ) -> dict[str, object]:
        def described(planned: PlannedBuild) -> dict[str, object]:
            features = planned.target.features if planned.target else ()
            return {"flags": planned.cpu_flags, "features": sorted(features)}

        compiler = self.compiler
        renamed = {str(self._scratch): "/cpugate-build", get_include(): "/cpugate-include"}
        first = [f"-ffile-prefix-map={old}={new}" for old, new in renamed.items()]
        if compiler.architecture.isa == "x86":
            # The baseline has no FMA, so contracting a*b+c would round differently on some CPUs.
            first.append("-ffp-contract=off")
        rust = []
        if self._has_rust:
            rust = rust_flags(build, compiler, find_rustc()) + stamp_arguments(build, compiler)
            rust += [f"--remap-path-prefix={old}={new}" for old, new in renamed.items()]
            rust += [f"-Clink-arg={flag}" for flag in first]
        return {
            "folder": str(self._folder),
            "logs": str(self._logs),
            "sys_path": [os.path.abspath(entry) for entry in sys.path],
            "tools": tools,
            "compiler": [
                *tools[_name_of(self._cc)],
                *(word for word in _parts(self._cc)[1] if not chooses_cpu(word)),
            ],
            "build": described(build),
            "plainest": described(plainest),
            "runs_here": self.runs_here(build),
            "project_wide": sorted(project_wide),
            "first_flags": first,
            "stamp_flags": build.stamp_flags,
            "rust_flags": rust,
            "rustc_wrapper": list(filter(None, [os.environ.get("RUSTC_WRAPPER")])),
        }

    def _write_wrappers(self, tools: Collection[str], settings: dict[str, object]) -> None:
        self._folder.mkdir(exist_ok=True)
        file = self._scratch / "wrapper.json"
        file.write_text(json.dumps(settings), encoding="utf-8")
        for name, tool in {**{each: each for each in tools}, "cpugate-rustc": "rustc"}.items():
            command = shlex.join([sys.executable, "-IS", wrapper.__file__, str(file), tool])
            (self._folder / name).write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
            (self._folder / name).chmod(0o755)


def _parts(command: list[str]) -> tuple[list[str], list[str]]:
    """`ccache gcc -B dir` gives `ccache gcc` and `-B dir`."""
    first_flag = next((at for at, word in enumerate(command) if word[0] == "-"), len(command))
    return command[:first_flag], command[first_flag:]


def _name_of(command: list[str]) -> str:
    """A wrapper has its compiler's name, since build scripts tell compilers by their names."""
    return os.path.basename(_parts(command)[0][-1])
