"""One crash in words, and as JSON."""

from __future__ import annotations

import os
import re
import signal
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from cpugate._text import harmless
from cpugate.advice.machine import Machine
from cpugate.packages.package import Package
from cpugate.running.crash import Crash
from cpugate.running.diagnosis import DELIBERATE_TRAP, WRONG_RESULT, Diagnosis, diagnose
from cpugate.running.python_stack import Frame
from cpugate.targets.named import level_of

_WIDTH = 96
_IMPORT_MACHINERY = "<frozen importlib."
_INSTALLED = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3|^<frozen ")


def as_json(crash: Crash, machine: Machine) -> dict[str, Any]:
    diagnosis = diagnose(crash, machine)
    instruction = crash.instruction
    return {
        "signal": signal.Signals(crash.signal).name,
        "pid": crash.pid,
        "program": crash.program,
        "cpu": {
            "name": machine.brand or machine.cpu.name,
            "arch": machine.cpu.arch,
            "level": level_of(machine.cpu),
        },
        "instruction": instruction and (instruction.text or None),
        "bytes": instruction and instruction.code.hex(" "),
        "missing": list(diagnosis.missing),
        "file": crash.file or None,
        "address": crash.address,
        "function": crash.function or None,
        "generated": crash.is_generated,
        "package": crash.package and _package_as_json(crash.package),
        "python": _stack_as_json(crash) if crash.frames else None,
        "cause": diagnosis.advice.cause,
        "way_out": str(diagnosis.advice),
        "notes": crash.notes,
    }


def as_text(crash: Crash, machine: Machine) -> str:
    diagnosis = diagnose(crash, machine)
    rows = dict(_rows(crash, machine, diagnosis))
    label_width = max(map(len, rows))
    lines = [_headline(crash, diagnosis), ""]
    lines += [f"  {label:{label_width}}  {value}" for label, value in rows.items()]
    lines += _paragraph(diagnosis.advice.words)
    lines += [f"  {command}" for command in diagnosis.advice.commands]
    for note in crash.notes:
        lines += _paragraph(note)
    return "cpugate: " + "\n".join(map(harmless, lines)) + "\n"


def _package_as_json(package: Package) -> dict[str, Any]:
    return {
        "name": package.name,
        "version": package.version,
        "installer": package.installer or None,
        "editable": package.project is not None,
    }


def _stack_as_json(crash: Crash) -> dict[str, Any]:
    frames = [{**asdict(frame), "source": source or None} for frame, source in crash.frames]
    return {"own_thread": crash.is_own_thread, "frames": frames}


def _paragraph(words: str) -> list[str]:
    return ["", *textwrap.wrap(words, _WIDTH, break_on_hyphens=False)]


def _headline(crash: Crash, diagnosis: Diagnosis) -> str:
    program = os.path.basename(crash.program)
    death = f"{program} died of {signal.Signals(crash.signal).name}"
    if diagnosis.advice.cause == WRONG_RESULT:
        death = f"{program} was stopped before a wrong result"
    if diagnosis.advice is DELIBERATE_TRAP:
        return f"{death}: a deliberate trap"
    if not diagnosis.missing:
        return death
    culprit = os.path.basename(crash.file) or "generated code"
    if crash.package:
        culprit = crash.package.title
    if crash.forced_by:
        culprit = f"the code that {'='.join(crash.forced_by)} asks for"
    return f"{death}: {culprit} needs {', '.join(diagnosis.missing)}"


def _rows(crash: Crash, machine: Machine, diagnosis: Diagnosis) -> Iterator[tuple[str, str]]:
    if instruction := crash.instruction:
        yield "instruction", f"{instruction.text or 'not decoded'}  ({instruction.code.hex(' ')})"
    if diagnosis.missing:
        yield "needs", ", ".join(diagnosis.missing)
    cpu = machine.brand or machine.cpu.name
    level = level_of(machine.cpu)
    yield "CPU", cpu if cpu == level else f"{cpu} ({level})"
    if crash.is_generated:
        yield "file", f"none: generated code at {crash.address:#x}"
    elif crash.file:
        yield "file", f"{crash.file} at {crash.address:#x}"
        yield "function", crash.function or "unknown: the file has no symbol for it"
    if crash.package:
        yield "package", _package_row(crash.package)
    labels = ("Python" if crash.is_own_thread else "main thread", "called from")
    yield from zip(labels, telling_lines(crash), strict=False)


def _package_row(package: Package) -> str:
    remarks = [package.installer] if package.installer else []
    if package.project:
        remarks.append("editable")
    return f"{package.title} ({', '.join(remarks)})" if remarks else package.title


def telling_lines(crash: Crash) -> list[str]:
    """The line of Python that was running, and then the user's own line that led there."""
    lines: list[str] = []
    for frame, source in crash.frames:
        is_users_own = not _INSTALLED.search(frame.file)
        if is_users_own or not (lines or frame.file.startswith(_IMPORT_MACHINERY)):
            lines.append(_frame_line(frame, source))
        if is_users_own:
            break
    return lines


def _frame_line(frame: Frame, source: str) -> str:
    place = f"{frame.file}:{frame.line or '?'} in {frame.function}"
    return f"{place}: {source}" if source else place
