"""The facts of a crash, gathered from the process before it is gone."""

from __future__ import annotations

import linecache
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from cpugate.containers.installed import Package, owner_of, sites_of
from cpugate.cpu.architectures import Architecture
from cpugate.errors import FileError
from cpugate.formats.demangle import demangle
from cpugate.formats.elf_symbols import address_at, function_at
from cpugate.running import instructions
from cpugate.running.instructions import Instruction
from cpugate.running.process import Process, opened_elf
from cpugate.running.programs import architecture_of
from cpugate.running.python_stack import Frame, UnreadableStack, python_stack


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
    frames: list[tuple[Frame, str]] = field(default_factory=list)  # each with its source line
    is_own_thread: bool = True
    notes: list[str] = field(default_factory=list)  # what could not be found out


def examine(process: Process, program: str, argv0: str, signal: int, address: int | None) -> Crash:
    """`address` is the faulting instruction's, or None if the signal was sent."""
    crash = Crash(signal, process.pid, program, architecture_of(program), address is None)
    if address is not None:
        _add_place(crash, process, address)
        _add_instruction(crash, process, address)
    if crash.file:
        crash.package = owner_of(crash.file, _sites(process, program, argv0))
    try:
        frames, crash.is_own_thread = python_stack(process, program) or ([], True)
    except UnreadableStack as error:
        crash.notes.append(f"Python's line is not known: {error}. Try python -X faulthandler.")
    else:
        crash.frames = [(frame, _source(process, frame)) for frame in frames]
    return crash


def _add_instruction(crash: Crash, process: Process, address: int) -> None:
    if crash.architecture is None:
        return
    code = process.read(address, instructions.LONGEST)
    try:
        # At the file's address, so that its operands read as objdump shows them.
        crash.instruction = instructions.decode(code, crash.address or 0, crash.architecture)
    except ImportError:
        crash.instruction = instructions.undecoded(code, crash.architecture)
        crash.notes.append("To have the instruction and its feature named, add the extra `audit`.")


def _add_place(crash: Crash, process: Process, address: int) -> None:
    crash.address = address
    mapping = next(each for each in process.mappings() if each.start <= address < each.end)
    if not mapping.path:
        crash.is_generated = True
        return
    crash.file = mapping.path.removesuffix(" (deleted)")
    crash.address = offset = address - mapping.start + mapping.offset
    if crash.file != mapping.path:
        crash.notes.append("The file was deleted after it was loaded; it may have been generated.")
        return
    try:
        with opened_elf(crash.file) as elf:
            crash.address = address_at(elf, offset)
            crash.function = demangle(function_at(elf, crash.address))
    except FileError as error:
        crash.notes.append(f"The file's symbols are not known: {error}.")


def _sites(process: Process, program: str, argv0: str) -> list[Path]:
    """Where the records of an editable install may be."""
    environment = process.environment
    # The running file is the base interpreter, and only the name it was started by shows a venv.
    started = argv0 if "/" in argv0 else shutil.which(argv0, path=environment.get("PATH", ""))
    folders = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sites = [Path(process.resolve(folder)) for folder in folders]
    return sites + sites_of(process.resolve(started or program))


def _source(process: Process, frame: Frame) -> str:
    if frame.file.startswith("<") or not frame.line:
        return ""
    path = process.resolve(frame.file)
    return linecache.getline(path, frame.line).strip() if os.path.isfile(path) else ""
