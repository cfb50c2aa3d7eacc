"""One crash as JSON, and as text, which is made from the JSON."""

from __future__ import annotations

import os
import re
import signal
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from cpugate._text import harmless
from cpugate.running.crash import Crash
from cpugate.running.diagnosis import diagnose
from cpugate.running.machine import Machine
from cpugate.targets.named import level_of

_WIDTH = 96
_IMPORT_MACHINERY = "<frozen importlib."
_INSTALLED = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3|^<frozen ")


def describe(crash: Crash, machine: Machine) -> dict[str, Any]:
    diagnosis, instruction, package = diagnose(crash, machine), crash.instruction, crash.package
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
        "package": package
        and {
            "name": package.name,
            "version": package.version,
            "installer": package.installer or None,
            "editable": package.project is not None,
        },
        "python": {
            "own_thread": crash.is_own_thread,
            "frames": [{**asdict(frame), "source": text or None} for frame, text in crash.frames],
        }
        if crash.frames
        else None,
        "cause": diagnosis.cause,
        "way_out": diagnosis.way_out,
        "notes": crash.notes,
    }


def as_text(crash: dict[str, Any]) -> str:
    rows = dict(_rows(crash))
    lines = [f"{os.path.basename(crash['program'])} died of {crash['signal']}{_culprit(crash)}", ""]
    lines += [f"  {label:{max(map(len, rows))}}  {value}" for label, value in rows.items()]
    for paragraph in (crash["way_out"], *crash["notes"]):
        # A command to copy follows a colon, and gets a line of its own.
        words, _, command = paragraph.partition("here: ")
        lines += [
            "",
            *textwrap.wrap(words + "here:" * bool(command), _WIDTH, break_on_hyphens=False),
        ]
        lines += [f"  {command}"] * bool(command)
    return "cpugate: " + "\n".join(map(harmless, lines)) + "\n"


def _culprit(crash: dict[str, Any]) -> str:
    if crash["cause"] == "deliberate-trap":
        return ": a deliberate trap"
    if not crash["missing"]:
        return ""
    package = crash["package"]
    who = os.path.basename(crash["file"] or "generated code")
    who = f"{package['name']} {package['version']}" if package else who
    return f": {who} needs {', '.join(crash['missing'])}"


def _rows(crash: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if crash["bytes"]:
        yield "instruction", f"{crash['instruction'] or 'not decoded'}  ({crash['bytes']})"
    if crash["missing"]:
        yield "needs", ", ".join(crash["missing"])
    cpu = crash["cpu"]
    yield "CPU", cpu["name"] + f" ({cpu['level']})" * (cpu["level"] != cpu["name"])
    if crash["generated"]:
        yield "file", f"none: generated code at {crash['address']:#x}"
    elif crash["file"]:
        yield "file", f"{crash['file']} at {crash['address']:#x}"
        yield "function", crash["function"] or "unknown: the file has no symbol for it"
    if package := crash["package"]:
        how = ", ".join(filter(None, [package["installer"], "editable" * package["editable"]]))
        yield "package", f"{package['name']} {package['version']}" + f" ({how})" * bool(how)
    if python := crash["python"]:
        frames = [f for f in python["frames"] if not f["file"].startswith(_IMPORT_MACHINERY)]
        label = "Python" if python["own_thread"] else "main thread"
        # The line that was running, and the user's own line that led there.
        own = [frame for frame in frames if not _INSTALLED.search(frame["file"])]
        shown = frames[:1] + [frame for frame in own[:1] if frame is not frames[0]]
        for name, frame in zip((label, "called from"), shown, strict=False):
            place = f"{frame['file']}:{frame['line'] or '?'} in {frame['function']}"
            yield name, place + f": {frame['source']}" * bool(frame["source"])
