"""The report of a run: its JSON, and the text, which is made from the JSON."""

from __future__ import annotations

import json
import os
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

VERSION = 1
_WIDTH = 96
_IMPORT_MACHINERY = "<frozen importlib."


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
        ends = frames[:1] + frames[1:][-1:]
        for name, frame in zip((label, "called from"), ends, strict=False):
            place = f"{frame['file']}:{frame['line'] or '?'} in {frame['function']}"
            yield name, place + f": {frame['source']}" * bool(frame["source"])


class Report:
    """Each crash goes to stderr at once, and all go to the report's file when the command ends."""

    def __init__(self, command: list[str], target: str | None, file: int | None) -> None:
        self.file = file
        self.document: dict[str, Any] = {
            "version": VERSION,
            "command": command,
            "target": target,
            "exit_code": None,
            "signal": None,
            "crashes": [],
            "warnings": [],
        }

    def warn(self, message: str) -> None:
        if message not in self.document["warnings"]:
            self.document["warnings"].append(message)
            _to_stderr(f"cpugate: {harmless(message)}\n")

    def add(self, crash: Crash, machine: Machine) -> None:
        """A crash at a place that was reported before is only counted, as when workers respawn."""
        new = describe(crash, machine)
        same = ("file", "bytes", "program", *["address"] * (not crash.is_generated))
        for earlier in self.document["crashes"]:
            if all(earlier[key] == new[key] for key in same):
                earlier["count"] += 1
                return
        self.document["crashes"].append({**new, "count": 1})
        _to_stderr(as_text(new))

    def finish(self, status: int) -> None:
        """`status` is the exit code, or minus the number of the signal."""
        self.document["exit_code" if status >= 0 else "signal"] = abs(status)
        if self.file is not None:
            try:
                with open(self.file, "w") as file:
                    file.write(json.dumps(self.document, indent=2) + "\n")
            except OSError as error:
                self.warn(f"the report could not be written: {error.strerror}")
            self.file = None


def _to_stderr(text: str) -> None:
    try:
        os.write(2, text.encode(errors="backslashreplace"))
    except OSError:
        pass  # the command's own fate must not depend on ours
