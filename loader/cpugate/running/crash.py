"""The facts of a crash, gathered from the process before it is gone."""

from __future__ import annotations

import linecache
import os
import shutil
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from cpugate._files import Identity, identity, open_regular
from cpugate.advice.variables import asks_for_more
from cpugate.cpu.architectures import Architecture
from cpugate.cpu.target import Target
from cpugate.errors import FileError
from cpugate.formats.demangle import demangle
from cpugate.formats.elf_symbols import FunctionNames, address_at
from cpugate.packages.interpreters import sites_of
from cpugate.packages.owners import owner_of
from cpugate.packages.package import Package
from cpugate.running import instructions
from cpugate.running.instructions import Instruction
from cpugate.running.process import Process, opened_elf
from cpugate.running.programs import architecture_of
from cpugate.running.python_stack import Frame, UnreadableStack, python_stack
from cpugate.running.stand_in import CrashSite, StandIn


@dataclass
class Crash:
    signal: int
    pid: int
    program: str
    architecture: Architecture | None = None
    was_sent: bool = False  # by kill or raise, and by no instruction
    instruction: Instruction | None = None
    file: str = ""
    address: int | None = None  # as objdump shows it; in generated code, in memory
    function: str = ""
    is_generated: bool = False
    package: Package | None = None
    forced_by: tuple[str, str] | None = None  # a variable that chose the code, and its value
    frames: list[tuple[Frame, str]] = field(default_factory=list)  # each with its source line
    is_own_thread: bool = True
    notes: list[str] = field(default_factory=list)  # what could not be found out


def examine(process: Process, site: CrashSite, signal: int, stand_in: StandIn) -> Crash:
    architecture = architecture_of(site.program)
    crash = Crash(signal, process.pid, site.program, architecture, was_sent=site.address is None)
    if site.address is not None:
        _add_place(crash, process, site.address)
        _add_instruction(crash, stand_in.code_at(process, site.address, instructions.LONGEST))
    if crash.file:
        crash.package = _owner(crash.file, _sites(process, site))
        cpu = stand_in.machine(process).cpu
        crash.forced_by = _forcing_variable(crash.file, process.environment, cpu)
    _add_frames(crash, process)
    return crash


def _add_instruction(crash: Crash, code: bytes) -> None:
    if crash.architecture is None:
        return
    try:
        # At the file's address, so that its operands read as objdump shows them.
        crash.instruction = instructions.decode(code, crash.address or 0, crash.architecture)
    except ImportError:
        crash.instruction = instructions.undecoded(code, crash.architecture)
        crash.notes.append("To have the instruction and its feature named, add the extra `audit`.")


def _add_place(crash: Crash, process: Process, address: int) -> None:
    crash.address = address
    mapping = process.mapping_at(address)
    if not mapping or not mapping.is_file:
        crash.is_generated = True
        return
    crash.file = mapping.path
    offset = mapping.offset_of(address)
    crash.address = offset
    if mapping.is_deleted:
        crash.notes.append("The file was deleted after it was loaded; it may have been generated.")
        return
    try:
        with opened_elf(crash.file) as elf:
            crash.address = address_at(elf, offset)
        names = _function_names(crash.file, identity(os.stat(crash.file)))
        crash.function = demangle(names.at(crash.address))
    except (FileError, OSError) as error:
        crash.notes.append(f"The file's symbols are not known: {error}.")


def _add_frames(crash: Crash, process: Process) -> None:
    try:
        stack = python_stack(process, crash.program)
    except UnreadableStack as error:
        crash.notes.append(f"Python's line is not known: {error}. Try python -X faulthandler.")
        return
    if stack:
        frames, crash.is_own_thread = stack
        crash.frames = [(frame, _source(process, frame)) for frame in frames]


# --keep-going may ask about one file thousands of times.
@lru_cache(maxsize=16)
def _function_names(path: str, _identity: Identity) -> FunctionNames:
    with opened_elf(path) as elf:
        return FunctionNames(elf)


@lru_cache(maxsize=1024)
def _owner(file: str, sites: tuple[Path, ...]) -> Package | None:
    return owner_of(file, sites)


def _forcing_variable(
    path: str, environment: dict[str, str], cpu: Target
) -> tuple[str, str] | None:
    """One that asks for more than the CPU has, and whose name is in the file."""
    for name, value in environment.items():
        if asks_for_more(name, value, cpu) and _holds_text(path, name):
            return name, value
    return None


@lru_cache(maxsize=64)
def _holds_text(path: str, text: str) -> bool:
    try:
        with open_regular(path) as file:
            return os.fsencode(text) in file.readall()
    except (FileError, OSError):
        return False  # `_add_place` has said so


def _sites(process: Process, site: CrashSite) -> tuple[Path, ...]:
    """Where the records of an editable install may be."""
    environment = process.environment
    # The running file is the base interpreter, and only the name it was started by shows a venv.
    started: str | None = site.argv0
    if "/" not in site.argv0:
        started = shutil.which(site.argv0, path=environment.get("PATH", ""))
    folders = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    python_path = [Path(process.resolve(folder)) for folder in folders]
    return (*python_path, *sites_of(process.resolve(started or site.program)))


def _source(process: Process, frame: Frame) -> str:
    if frame.file.startswith("<") or not frame.line:
        return ""
    path = process.resolve(frame.file)
    return linecache.getline(path, frame.line).strip() if os.path.isfile(path) else ""
