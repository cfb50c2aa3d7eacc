"""Text that is safe to print, the debug log, and version numbers."""

from __future__ import annotations

import os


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


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def parse_version(text: str) -> tuple[int, ...]:
    """The numbers of '2.17', or nothing if `text` is not a version."""
    parts = text.split(".")
    if all(part.isdecimal() and len(part) < 10 for part in parts):
        return tuple(map(int, parts))
    return ()
