"""Text that is safe to print, the debug log, and version numbers."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


def printable(text: str) -> str:
    """Escape newlines and control characters, so that a file's text can't control a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def harmless(content: str) -> str:
    """One line that neither a terminal nor a CI runner reading the log will take as a command."""
    line = printable(content).replace("##[", "#\\x23[").replace("##vso[", "#\\x23vso[")
    return line.replace("::", "\\x3a:", 1) if line.lstrip().startswith("::") else line


def debug(message: str) -> None:
    """Log a decision if CPUGATE_DEBUG is set. `logging` is otherwise never imported."""
    if os.environ.get("CPUGATE_DEBUG", "").strip().lower() in ("", "0", "off", "false", "no"):
        return
    import logging

    logger = logging.getLogger("cpugate")
    logger.setLevel(logging.DEBUG)
    if not logger.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("cpugate: %(message)s"))
        logger.addHandler(handler)
    logger.debug("%s", printable(message))


def some_of(names: Sequence[str], most: int) -> str:
    """The first few, as in "avx2, fma and 3 more"."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def counted(number: int, singular: str, plural: str = "") -> str:
    """As in "1 family" and "2 families"."""
    if number == 1:
        return f"1 {singular}"
    return f"{number} {plural or singular + 's'}"


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def parse_version(text: str) -> tuple[int, ...]:
    """The numbers of '2.17', or nothing if `text` is not a version."""
    parts = text.split(".")
    if all(part.isdecimal() and len(part) < 10 for part in parts):
        return tuple(map(int, parts))
    return ()


def plugin_packages(entry_points: str) -> list[str]:
    """The module of each `name = module:attribute [extra]` in our group of an entry_points.txt.

    The format is that of PyPA's "Entry points specification".
    """
    group = "cpugate.plugins"
    if group not in entry_points:
        return []
    modules = []
    section = ""
    for line in map(str.strip, entry_points.splitlines()):
        if line.startswith("["):
            section = line.strip("[]")
        elif section == group and line and not line.startswith(("#", ";")):
            _, _, value = line.partition("=")
            reference, _, _extras = value.partition("[")
            modules.append(reference.partition(":")[0].strip())
    return modules
