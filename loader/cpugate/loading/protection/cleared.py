"""Loads that were found harmless, kept between processes, so that a warm start reads no binary.

An entry lists all that the judgement rested on, and holds for as long as none of it changes.
"""

from __future__ import annotations

import os

from cpugate._files import identity, is_settled, status_of
from cpugate.cache import files
from cpugate.loading.protection.opened import is_open

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate._files import Identity

FOLDER, MAX_FILES = "cleared", 20_000


class Grounds:
    """What one judgement looked at."""

    def __init__(self) -> None:
        self.paths: dict[str, Identity | None] = {}  # None where a search found nothing
        self.open_names: set[str] = set()  # dependencies that were open, and so were not judged
        self.unsettled: set[str] = set()  # changed so lately that another change might not show
        # Windows has no change time, so a rewritten file could look the same.
        self.are_lasting = os.name != "nt"

    def note(self, path: str) -> Identity | None:
        """Call this before reading `path`, so that a change during the reading shows later."""
        if path not in self.paths:
            status = status_of(path)
            self.paths[path] = status and identity(status)
            if status and not is_settled(status):
                self.unsettled.add(path)
        return self.paths[path]


def is_cleared(key: str) -> bool:
    entry = files.load(key, FOLDER) if os.name != "nt" else {}
    if entry.get("key") != key:
        return False
    statuses = ((status_of(path), then) for path, then in entry["paths"].items())
    is_unchanged = all((now and identity(now)) == then for now, then in statuses)
    return is_unchanged and all(map(is_open, entry["open"]))


def clear(key: str, grounds: Grounds) -> None:
    if grounds.are_lasting and not grounds.unsettled:
        entry = {"key": key, "paths": grounds.paths, "open": grounds.open_names}
        files.store(key, entry, FOLDER, MAX_FILES)
