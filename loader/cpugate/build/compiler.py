"""Identify a C compiler, and ask it which CPU features a set of flags enables."""

from __future__ import annotations

import functools
import os
import shlex
import subprocess
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cpugate._files import cause
from cpugate.build.processes import started
from cpugate.cpu.architectures import Architecture, architecture_of
from cpugate.cpu.features import ISAS
from cpugate.errors import BuildError, ConfigError
from cpugate.stamp import macros
from cpugate.stamp.facts import Stamp
from cpugate.stamp.reading import isas_in, read_stamp, system_in

_IDENTITY = "__SIZEOF_POINTER__ __GNUC__ __GNUC_MINOR__ __clang_major__ __clang_minor__ __MINGW32__"
# These choose the architecture or the ABI, where other -m flags choose a CPU.
_PLATFORM_FLAGS = ("-m32", "-m64", "-mx32", "-mbig", "-mlittle", "-mabi=", "-mfloat-abi=")
_TARGET_FLAGS = ("--target=", "-EB", "-EL")
_TAKE_A_VALUE = ("-target", "-arch")


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]  # with flags such as -m32, but none such as -march
    architecture: Architecture
    os: str
    name: str  # "gcc", "clang" or "msvc"
    version: tuple[int, ...]
    msvc_syntax: bool
    is_mingw: bool

    def needs(self, flags: Sequence[str]) -> Stamp | None:
        """The stamp that these flags would give, or None if the compiler refuses or ignores one."""
        done = _preprocess((*self.command, *flags))
        if done.returncode or any(flag.removeprefix("/arch:") in done.stderr for flag in flags):
            return None
        records = [f"{name}={value}" for name, value in _definitions(done.stdout).items()]
        return read_stamp(records, self.architecture)

    def assembles_with(self, flag: str) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            command = [*self.command, flag, "-c", "-x", "assembler", "-"]
            return not run([*command, "-o", os.path.join(folder, "empty.o")]).returncode


def identify(command: Sequence[str], flags: Sequence[str] = ()) -> Compiler:
    """Ask `command` what it builds for, given any of `flags` that change that, such as -m32."""
    probe = (*(word for word in command if not chooses_cpu(word)), *_platform_flags(flags))
    done = _preprocess(probe)
    defined = _definitions(done.stdout)
    families = isas_in(defined)
    if done.returncode or len(families) != 1:
        raise BuildError(
            f"{shlex.join(probe)} is no C compiler for one architecture that cpugate knows"
            f"\n{done.stderr}".rstrip()
        )
    size = defined.get("__SIZEOF_POINTER__", "8" if "_WIN64" in defined else "4")
    order = "big" if defined.get("__BYTE_ORDER__") == "4321" else "little"
    name = "clang" if "__clang__" in defined else "gcc" if "__GNUC__" in defined else "msvc"
    parts = {"clang": "__clang_major__ __clang_minor__", "gcc": "__GNUC__ __GNUC_MINOR__"}
    return Compiler(
        probe,
        architecture_of(families[0], 8 * int(size), order),
        system_in(defined),
        name,
        tuple(int(defined[macro]) for macro in parts.get(name, "_MSC_VER").split()),
        name == "msvc" or _is_cl(command),
        "__MINGW32__" in defined,
    )


def find_command(text: str | None) -> list[str]:
    """The compiler that `text` names; else $CC; else `cc`, or `cl` on Windows."""
    usual = "cl" if sysconfig.get_platform().startswith("win") else "cc"
    text = (text or os.environ.get("CC", "")).strip() or usual
    return [text] if os.path.isfile(text) else split(text, "the compiler's command")


def split(text: str, what: str) -> list[str]:
    """Split `text` as a shell would. `what` names it in the error message."""
    try:
        return shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)
    except ValueError as error:
        raise ConfigError(f"{what} can't be split into words: {error}") from None


def chooses_cpu(flag: str) -> bool:
    is_machine_flag = flag.startswith(("-m", "/arch:", "-arch:"))
    return is_machine_flag and not flag.startswith((*_PLATFORM_FLAGS, "-mllvm"))


def run(command: Sequence[str], cwd: str | None = None) -> subprocess.CompletedProcess[str]:
    try:
        with started(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            output, errors = process.communicate()
        return subprocess.CompletedProcess(command, process.returncode, output, errors)
    except OSError as error:
        raise BuildError(f"can't run the compiler {command[0]!r}: {cause(error)}") from None


def _is_cl(command: Sequence[str]) -> bool:
    names = [os.path.basename(word).lower().removesuffix(".exe") for word in command]
    return any(name in ("cl", "--driver-mode=cl") or "clang-cl" in name for name in names)


def _platform_flags(flags: Sequence[str]) -> list[str]:
    return [
        flag
        for before, flag in zip(("", *flags), flags, strict=False)
        if flag.startswith(_PLATFORM_FLAGS + _TARGET_FLAGS) or {before, flag} & {*_TAKE_A_VALUE}
    ]


@functools.cache
def _preprocess(command: tuple[str, ...]) -> subprocess.CompletedProcess[str]:
    """Have the compiler print each macro of interest. MSVC has no -dM."""
    names = set(_IDENTITY.split()).union(*map(macros.known_macros, ISAS))
    lines = [f'#ifdef {name}\nCPUGATE_MACRO "{name}" {name}\n#endif\n' for name in sorted(names)]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "probe.c")
        source.write_text("".join(lines))
        if _is_cl(command):
            return run([*command, "/EP", f"/Tc{source}"])
        return run([*command, "-E", "-P", "-x", "c", str(source)])


def _definitions(output: str) -> dict[str, str]:
    lines = (line.split('"', 2) for line in output.splitlines() if line.startswith("CPUGATE_MACRO"))
    return {name: value.strip() for _, name, value in lines}
