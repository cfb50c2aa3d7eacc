"""Write the suggested pins into a constraints file, and keep what else it holds."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from cpugate._files import cause
from cpugate.errors import ConfigError
from cpugate.packages.records import dependency_in
from cpugate.report.suggestions import Pin


def write_constraints(path: str, pins: Sequence[Pin]) -> None:
    try:
        text = Path(path).read_text("utf-8-sig") if os.path.isfile(path) else ""
        Path(path).write_text(_with_pins(text, pins), "utf-8")
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"{path}: the pins can't be written: {cause(error)}") from None


def _with_pins(text: str, pins: Sequence[Pin]) -> str:
    """An earlier line on one of their packages becomes a comment."""
    new_lines = {canonicalize_name(pin.name): str(pin) for pin in pins}
    lines = []
    # A backslash continues a line, as before each `--hash`.
    for line in re.split(r"(?<!\\)\n", text.rstrip()) if text.strip() else ():
        key = canonicalize_name(dependency_in(line.strip()).name)
        if key not in new_lines:
            lines.append(line)
        elif line.strip() != new_lines[key]:
            lines += [f"# {part}" for part in line.splitlines()]
    return "".join(f"{line}\n" for line in (*lines, *new_lines.values()))
