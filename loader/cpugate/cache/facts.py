"""The stamps and headers of files, read once for as long as a file stays the same.

Callers must hold `LOCK`.
"""

from __future__ import annotations

import marshal
import os

from cpugate._files import identity, is_settled, raise_if_exhausted, status_of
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
    from typing import Any, TypeVar

    from cpugate._files import Identity

    Entry = tuple[Identity, dict[str, Any]]  # of one file: what is known of it so far, by topic
    Fact = TypeVar("Fact")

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
_SLICES = "slices"


class _Folder:
    """The entries for one folder of binaries, which share one cache file."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.entries: dict[str, Entry] = files.load(LAYOUT + path)
        self.changes = self.written = 0  # the numbers of facts since, and in, our last write

    def write(self) -> None:
        try:
            present = set(os.listdir(self.path))
        except OSError:
            return
        files.store(LAYOUT + self.path, {n: e for n, e in self.entries.items() if n in present})
        self.changes, self.written = 0, sum(len(known) for _, known in self.entries.values())


_folders: dict[str, _Folder] = {}
_changed: set[_Folder] = set()
_postponed: set[_Folder] = set()
_decoded: dict[bytes, tuple[Library, ...]] = {}  # one load asks for a file's facts several times


def read_facts(path: str) -> tuple[Library, ...]:
    folder, name = os.path.split(path if os.path.isabs(path) else os.path.abspath(path))
    entry = _entry(folder, name)
    if entry and _SLICES in entry[1]:
        data = entry[1][_SLICES]
        if data not in _decoded:
            _decoded[data] = decode_facts(data)
        return _decoded[data]
    from cpugate.formats.read import read_file

    facts = read_file(path, on_error=raise_if_exhausted)
    # A read error may not happen again, so damage is not cached.
    if entry and not any(library.damage for library in facts):
        _keep(folder, name, entry, _SLICES, encode_facts(facts))
    return facts


def remembered(
    folder: str,
    name: str,
    topic: str,
    work_out: Callable[[], Fact],
    status: os.stat_result | None = None,
) -> Fact:
    """What `work_out` says of a file. It must be the same on every CPU, and plain data."""
    entry = _entry(folder, name, status)
    if entry is None:
        return work_out()
    if topic not in entry[1]:
        _keep(folder, name, entry, topic, work_out())
    fact: Fact = entry[1][topic]
    return fact


def save() -> None:
    """Write what has been read since the last call, now or when the process exits."""
    while _changed:
        folder = _changed.pop()
        # Rewriting a large folder's file after every lookup would take quadratic time.
        if 2 * folder.changes >= folder.written:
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


def _entry(folder: str, name: str, status: os.stat_result | None = None) -> Entry | None:
    """What is known of the file as it is now, or None if it must not be cached."""
    if os.name == "nt":  # Windows has no change time, so a rewritten file could look the same
        return None
    status = status or status_of(os.path.join(folder, name))
    if status is None:
        return None
    if folder not in _folders:
        _folders[folder] = _Folder(folder)
    known, now = _folders[folder].entries.get(name), identity(status)
    if known and known[0] == now:
        return known
    return (now, {}) if is_settled(status) else None


def _keep(folder: str, name: str, entry: Entry, topic: str, fact: object) -> None:
    entry[1][topic] = fact
    _folders[folder].entries[name] = entry
    _folders[folder].changes += 1
    _changed.add(_folders[folder])


def _flatten(value: Any) -> Any:
    """`marshal` takes no classes, so a value becomes a list of its class's number and fields."""
    if isinstance(value, Frozen):
        return [_CLASSES.index(type(value)), *map(_flatten, value._values())]
    return tuple(map(_flatten, value)) if isinstance(value, tuple) else value


def _rebuild(value: Any) -> Any:
    items = [_rebuild(each) if each and type(each) in (list, tuple) else each for each in value]
    return _CLASSES[items[0]](*items[1:]) if type(value) is list else tuple(items)
