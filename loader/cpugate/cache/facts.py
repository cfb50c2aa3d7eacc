"""The stamps and headers of files, read once for as long as a file stays the same.

Callers must hold `LOCK`.
"""

from __future__ import annotations

import marshal
import os

from cpugate._files import raise_if_exhausted, status_of
from cpugate._frozen import Frozen
from cpugate._lock import LOCK
from cpugate.cache.store import Grounds, Page, Section, package_folders
from cpugate.cpu.architectures import Architecture
from cpugate.cpu.target import System
from cpugate.formats.library import Evidence, GlibcMarks, Inference, Library, Linkage, Reach
from cpugate.stamp.facts import OperatorRecord, Stamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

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
# Each file here costs a start a few microseconds, so only what works out a fact is named.
_CODE = package_folders("cache", "cpu", "discovery", "dispatch", "formats", "stamp", "types")
_SECTION = Section("", max_pages=1000, code=_CODE)
_SLICES = "slices"


class _Folder:
    """What is known of one folder's files: for each, a dict of facts by topic."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.page = Page(_SECTION, path)
        self.unwritten_facts = 0
        self.written_facts = 0

    def facts_of(self, name: str, status: os.stat_result | None) -> dict[str, Any] | None:
        """What is known of the file as it is now, or None if it must not be cached."""
        status = status or status_of(os.path.join(self.path, name))
        if status is None:
            return None
        known: dict[str, Any] | None = self.page.get(name, lambda _path: status)
        if known is not None:
            return known
        grounds = Grounds()
        grounds.note(name, status)
        known = {}
        return known if self.page.put(name, known, grounds) else None

    def note_new_fact(self) -> None:
        self.unwritten_facts += 1
        _changed.add(self)

    def write(self) -> None:
        try:
            present = set(os.listdir(self.path))
        except OSError:
            return
        entries = self.page.entries
        for name in entries.keys() - present:
            del entries[name]
        self.page.write()
        self.unwritten_facts = 0
        self.written_facts = sum(len(known) for _, known in entries.values())


_folders: dict[str, _Folder] = {}
_changed: set[_Folder] = set()
_postponed: set[_Folder] = set()
_decoded: dict[bytes, tuple[Library, ...]] = {}  # one load asks for a file's facts several times


def read_facts(path: str) -> tuple[Library, ...]:
    folder_path, name = os.path.split(path if os.path.isabs(path) else os.path.abspath(path))
    folder = _folder_at(folder_path)
    known = folder.facts_of(name, None)
    if known and _SLICES in known:
        data = known[_SLICES]
        if data not in _decoded:
            _decoded[data] = decode_facts(data)
        return _decoded[data]
    from cpugate.formats.read import read_file

    facts = read_file(path, on_error=raise_if_exhausted)
    # A read error may not happen again, so damage is not cached.
    if known is not None and not any(library.damage for library in facts):
        known[_SLICES] = encode_facts(facts)
        folder.note_new_fact()
    return facts


def remembered(
    folder_path: str,
    name: str,
    topic: str,
    work_out: Callable[[], Fact],
    status: os.stat_result | None = None,
) -> Fact:
    """What `work_out` says of a file. It must be the same on every CPU, and plain data."""
    folder = _folder_at(folder_path)
    known = folder.facts_of(name, status)
    if known is None:
        return work_out()
    if topic not in known:
        known[topic] = work_out()
        folder.note_new_fact()
    fact: Fact = known[topic]
    return fact


def save() -> None:
    """Write what has been read since the last call, now or when the process exits."""
    while _changed:
        folder = _changed.pop()
        # Rewriting a large folder's page after every lookup would take quadratic time.
        if 2 * folder.unwritten_facts >= folder.written_facts:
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


def _folder_at(path: str) -> _Folder:
    if path not in _folders:
        _folders[path] = _Folder(path)
    return _folders[path]


def _write_postponed() -> None:
    with LOCK:
        for folder in _postponed:
            if folder.unwritten_facts:
                folder.write()


def _flatten(value: Any) -> Any:
    """`marshal` takes no classes, so a value becomes a list of its class's number and fields."""
    if isinstance(value, Frozen):
        return [_CLASSES.index(type(value)), *map(_flatten, value._values())]
    if isinstance(value, tuple):
        return tuple(map(_flatten, value))
    return value


def _rebuild(flat: Any) -> Any:
    # Most items are plain or empty, and a start would notice a call for each.
    items = [_rebuild(item) if item and type(item) in (list, tuple) else item for item in flat]
    if type(flat) is tuple:
        return tuple(items)
    class_number, *fields = items
    return _CLASSES[class_number](*fields)
