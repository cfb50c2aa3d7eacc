"""Identify a C compiler, and ask it which CPU features a set of flags enables."""

from __future__ import annotations

import functools
import itertools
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

# The macros that tell compilers apart, beyond those of a stamp.
_IDENTITY = "__SIZEOF_POINTER__ __GNUC__ __GNUC_MINOR__ __clang_major__ __clang_minor__ __MINGW32__"
_VERSION_MACROS = {
    "clang": ("__clang_major__", "__clang_minor__"),
    "gcc": ("__GNUC__", "__GNUC_MINOR__"),
    "msvc": ("_MSC_VER",),
}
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
        # A compiler that ignores a flag names it in a warning.
        is_ignored = any(flag.removeprefix("/arch:") in done.stderr for flag in flags)
        if done.returncode or is_ignored:
            return None
        records = [f"{name}={value}" for name, value in _definitions(done.stdout).items()]
        return read_stamp(records, self.architecture)

    def assembles_with(self, flag: str) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            output = os.path.join(folder, "empty.o")
            done = run([*self.command, flag, "-c", "-x", "assembler", "-", "-o", output])
        return done.returncode == 0


def identify(command: Sequence[str], flags: Sequence[str] = ()) -> Compiler:
    """Ask `command` what it builds for, given any of `flags` that change that, such as -m32."""
    without_cpu_flags = [word for word in command if not chooses_cpu(word)]
    probe = (*without_cpu_flags, *_platform_flags(flags))
    done = _preprocess(probe)
    defined = _definitions(done.stdout)
    isas = isas_in(defined)
    if done.returncode or len(isas) != 1:
        complaint = f"{shlex.join(probe)} is no C compiler for one architecture that cpugate knows"
        raise BuildError(f"{complaint}\n{done.stderr}".rstrip())
    name = _compiler_name(defined)
    byte_order = "big" if defined.get("__BYTE_ORDER__") == "4321" else "little"
    return Compiler(
        command=probe,
        architecture=architecture_of(isas[0], _pointer_bits(defined), byte_order),
        os=system_in(defined),
        name=name,
        version=tuple(int(defined[macro]) for macro in _VERSION_MACROS[name]),
        msvc_syntax=name == "msvc" or _is_cl(command),
        is_mingw="__MINGW32__" in defined,
    )


def find_command(text: str | None) -> list[str]:
    """The compiler that `text` names; else $CC; else `cc`, or `cl` on Windows."""
    usual = "cl" if sysconfig.get_platform().startswith("win") else "cc"
    text = (text or os.environ.get("CC", "")).strip() or usual
    return [text] if os.path.isfile(text) else split(text, "the compiler's command")


def split(text: str, what: str) -> list[str]:
    """Split `text` as a shell would. `what` names it in the error message."""
    if os.name == "nt":  # there a backslash parts folders, and escapes nothing
        text = text.replace("\\", "\\\\")
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ConfigError(f"{what} can't be split into words: {error}") from None


def program_words(command: Sequence[str]) -> list[str]:
    """The words before the first flag: `ccache gcc`, of `ccache gcc -B dir`."""
    return list(itertools.takewhile(lambda word: not word.startswith("-"), command))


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


def _compiler_name(defined: dict[str, str]) -> str:
    if "__clang__" in defined:  # it defines __GNUC__ too
        return "clang"
    return "gcc" if "__GNUC__" in defined else "msvc"


def _pointer_bits(defined: dict[str, str]) -> int:
    if "__SIZEOF_POINTER__" in defined:
        return 8 * int(defined["__SIZEOF_POINTER__"])
    return 64 if "_WIN64" in defined else 32


def _is_cl(command: Sequence[str]) -> bool:
    names = [os.path.basename(word).lower().removesuffix(".exe") for word in command]
    return any(name in ("cl", "--driver-mode=cl") or "clang-cl" in name for name in names)


def _platform_flags(flags: Sequence[str]) -> list[str]:
    found = []
    previous = ""
    for flag in flags:
        is_option_or_value = flag in _TAKE_A_VALUE or previous in _TAKE_A_VALUE
        if is_option_or_value or flag.startswith(_PLATFORM_FLAGS + _TARGET_FLAGS):
            found.append(flag)
        previous = flag
    return found


@functools.cache
def _preprocess(command: tuple[str, ...]) -> subprocess.CompletedProcess[str]:
    """Have the compiler print each macro of interest. MSVC has no -dM."""
    names = set(_IDENTITY.split())
    for isa in ISAS:
        names.update(macros.known_macros(isa))
    lines = [f'#ifdef {name}\nCPUGATE_MACRO "{name}" {name}\n#endif\n' for name in sorted(names)]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "probe.c")
        source.write_text("".join(lines))
        if _is_cl(command):
            return run([*command, "/EP", f"/Tc{source}"])
        return run([*command, "-E", "-P", "-x", "c", str(source)])


def _definitions(output: str) -> dict[str, str]:
    """Each macro's value, from `_preprocess`'s lines such as `CPUGATE_MACRO "__AVX__" 1`."""
    values = {}
    for line in output.splitlines():
        if line.startswith("CPUGATE_MACRO"):
            _, name, value = line.split('"', 2)
            values[name] = value.strip()
    return values
