"""What a run has to say: its warnings, its crashes, and what would have crashed."""

from __future__ import annotations

import json
import os
import stat
import sys
from typing import TYPE_CHECKING, Any

from cpugate._text import harmless

if TYPE_CHECKING:
    from cpugate.advice.machine import Machine
    from cpugate.running.crash import Crash

VERSION = 1
NATIVE, EMULATED = "native", "emulated"
_TRACER_DIED = "the process that watched the command has died"


class Report:
    """Each crash goes to stderr at once, and all go to the report's file when the command ends."""

    def __init__(self, command: list[str], target: str | None, file: int | None) -> None:
        self.file = file
        self.document: dict[str, Any] = {
            "version": VERSION,
            "command": command,
            "target": target,
            "method": NATIVE,
            "exit_code": None,
            "signal": None,
            "crashes": [],
            "findings": [],
            "warnings": [],
        }

    def begin(self) -> None:
        """Leave in the file what is true if nothing more is ever written to it."""
        if self._can_rewrite():
            self._write({**self.document, "warnings": [*self.document["warnings"], _TRACER_DIED]})

    def warn(self, message: str) -> None:
        if message not in self.document["warnings"]:
            self.document["warnings"].append(message)
            _to_stderr(f"cpugate: {harmless(message)}\n")

    def add_crash(self, crash: Crash, machine: Machine) -> None:
        """A crash at a place that was reported before is only counted, as when workers respawn."""
        from cpugate.running.explanation import as_json, as_text  # slow, and seldom needed

        new = as_json(crash, machine)
        same = ["file", "bytes", "program"]
        if not crash.is_generated:  # which lies elsewhere in each process
            same.append("address")
        for earlier in self.document["crashes"]:
            if all(earlier[key] == new[key] for key in same):
                earlier["count"] += 1
                return
        self.document["crashes"].append({**new, "count": 1})
        _to_stderr(as_text(crash, machine))
        self.begin()

    def add_findings(self, findings: list[Crash], machine: Machine) -> None:
        """The instructions that --keep-going let run."""
        from cpugate.running.explanation import as_json
        from cpugate.running.summary import summary

        self.document["findings"] = [as_json(finding, machine) for finding in findings]
        _to_stderr(summary(findings, machine))

    def finish(self, status: int) -> None:
        """`status` is the exit code, or minus the number of the signal."""
        self.document["exit_code" if status >= 0 else "signal"] = abs(status)
        self._write(self.document)
        if self.file is not None:
            os.close(self.file)
            self.file = None

    def lose_tracer(self, kills_command: bool) -> None:
        fate = "was killed too" if kills_command else "goes on, and a crash can't be explained"
        self.warn(f"{_TRACER_DIED}, so the command {fate}")
        if not self._can_rewrite():
            self._write(self.document)

    def _can_rewrite(self) -> bool:
        return self.file is not None and stat.S_ISREG(os.fstat(self.file).st_mode)

    def _write(self, document: dict[str, Any]) -> None:
        if self.file is None:
            return
        try:
            with open(self.file, "w", closefd=False) as file:
                if self._can_rewrite():
                    file.seek(0)
                    file.truncate()
                file.write(json.dumps(document, indent=2) + "\n")
        except OSError as error:
            self.warn(f"the report could not be written: {error.strerror}")


def _to_stderr(text: str) -> None:
    if sys.stderr is None:
        return  # it was closed, and its number may be another file's now
    try:
        with open(2, "w", errors="backslashreplace", closefd=False) as stream:
            stream.write(text)
    except OSError:
        pass  # the command's own fate must not depend on ours
