"""The stamps and headers of files, read once for as long as a file stays the same.

Callers must hold `LOCK`.
"""

from __future__ import annotations

import marshal
import os

from cpugate._files import identity, is_settled, raise_if_exhausted
from cpugate._frozen import Frozen
from cpugate._lock import LOCK
from cpugate.cache import files
from cpugate.cpu.architectures import Architecture
from cpugate.cpu.target import System
from cpugate.formats.library import Evidence, GlibcMarks, Inference, Library, Linkage, Reach
from cpugate.stamp.facts import OperatorRecord, Stamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from cpugate._files import Identity

    Summary = tuple[str, str, tuple[str, ...]]  # a file's family, its label, and its operators
    # A file's identity, summary and facts; None where not yet read.
    Entry = tuple[Identity, Summary | None, bytes | None]

_CLASSES = (
    Library,
    Architecture,
    System,
    Linkage,
    Stamp,
    OperatorRecord,
    Inference,
    Reach,
    Evidence,
    GlibcMarks,
)
# Part of each key, so that entries with other fields are never decoded.
LAYOUT = str([each._fields for each in _CLASSES])


class _Folder:
    """The entries for one folder of binaries, which share one cache file."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.entries: dict[str, Entry] = files.load(LAYOUT + path)
        self.changes = 0
        self.was_written = False

    def write(self) -> None:
        try:
            present = set(os.listdir(self.path))
        except OSError:
            return
        files.store(LAYOUT + self.path, {n: e for n, e in self.entries.items() if n in present})
        self.changes, self.was_written = 0, True


_folders: dict[str, _Folder] = {}
_changed: set[_Folder] = set()
_postponed: set[_Folder] = set()


def read_facts(path: str) -> tuple[Library, ...]:
    folder, name = os.path.split(path if os.path.isabs(path) else os.path.abspath(path))
    try:
        entry = _entry(folder, name, os.stat(path))
    except (OSError, ValueError):
        entry = None
    if entry and entry[2]:
        return decode_facts(entry[2])
    from cpugate.formats.read import read_file

    facts = read_file(path, on_error=raise_if_exhausted)
    # A read error may not happen again, so damage is not cached.
    if entry and not any(library.damage for library in facts):
        _keep(folder, name, (entry[0], entry[1], encode_facts(facts)))
    return facts


def read_summary(
    folder: str, name: str, status: os.stat_result, summarise: Callable[[str], Summary]
) -> Summary:
    """What `summarise` makes of the file. It is all that discovery needs of most files."""
    entry = _entry(folder, name, status)
    if entry and entry[1] is not None:
        return entry[1]
    summary = summarise(os.path.join(folder, name))
    if entry:
        _keep(folder, name, (entry[0], summary, entry[2]))
    return summary


def save() -> None:
    """Write what has been read since the last call, now or when the process exits."""
    while _changed:
        folder = _changed.pop()
        # Rewriting a large folder's file after every lookup would take quadratic time.
        if not folder.was_written or 4 * folder.changes >= len(folder.entries):
            folder.write()
            continue
        if not _postponed:
            import atexit

            atexit.register(_write_postponed)
        _postponed.add(folder)


def encode_facts(facts: tuple[Library, ...]) -> bytes:
    return marshal.dumps(_flatten(facts))


def decode_facts(data: bytes) -> tuple[Library, ...]:
    facts: tuple[Library, ...] = _rebuild(marshal.loads(data))
    return facts


def _write_postponed() -> None:
    with LOCK:
        for folder in _postponed:
            if folder.changes:
                folder.write()


def _entry(folder: str, name: str, status: os.stat_result) -> Entry | None:
    """What is known of the file as it is now, or None if it must not be cached."""
    if os.name == "nt":  # Windows has no change time, so a rewritten file could look the same
        return None
    if folder not in _folders:
        _folders[folder] = _Folder(folder)
    known, now = _folders[folder].entries.get(name), identity(status)
    if known and known[0] == now:
        return known
    return (now, None, None) if is_settled(status) else None


def _keep(folder: str, name: str, entry: Entry) -> None:
    _folders[folder].entries[name] = entry
    _folders[folder].changes += 1
    _changed.add(_folders[folder])


def _flatten(value: Any) -> Any:
    """`marshal` takes no classes, so a value becomes a list of its class's number and fields."""
    if isinstance(value, Frozen):
        return [_CLASSES.index(type(value)), *map(_flatten, value._values())]
    return tuple(map(_flatten, value)) if isinstance(value, tuple) else value


def _rebuild(value: Any) -> Any:
    if type(value) is list:
        return _CLASSES[value[0]](*map(_rebuild, value[1:]))
    return tuple(map(_rebuild, value)) if type(value) is tuple else value
