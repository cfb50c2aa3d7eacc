"""What a run has to say: its warnings and its crashes."""

from __future__ import annotations

import json
import os
import sys
from typing import TYPE_CHECKING, Any

from cpugate._text import harmless

if TYPE_CHECKING:
    from cpugate.running.crash import Crash
    from cpugate.running.machine import Machine

VERSION = 1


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
        from cpugate.running.explanation import as_text, describe  # slow, and seldom needed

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
    if sys.stderr is None:
        return  # it was closed, and its number may be another file's now
    try:
        os.write(2, text.encode(errors="backslashreplace"))
    except OSError:
        pass  # the command's own fate must not depend on ours
