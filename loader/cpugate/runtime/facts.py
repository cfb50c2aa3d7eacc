"""Facts about files, read once for as long as a file stays the same. Hold the lock."""

from __future__ import annotations

import os
import time

from cpugate._files import identity
from cpugate.errors import FileError
from cpugate.runtime import cache_files
from cpugate.runtime.cache_format import decode_facts, encode_facts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.formats.library import Library
    from cpugate.runtime.cache_format import Entry

# A second change within one tick of the file system's clock would leave the identity as it was.
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000

_folders: dict[str, dict[str, Entry]] = {}
_unsaved: set[str] = set()


def read_facts(path: str) -> tuple[Library, ...]:
    folder, name = os.path.split(path if os.path.isabs(path) else os.path.abspath(path))
    try:
        entry = _entry(folder, name, os.stat(path))
    except (OSError, ValueError):
        entry = None
    if entry and entry[2]:
        return decode_facts(entry[2])
    from cpugate.formats.read import read_file

    facts = read_file(path)
    # Damage may be a passing error, such as too many open files.
    if entry and not any(library.damage for library in facts):
        _keep(folder, name, (entry[0], entry[1], encode_facts(facts)))
    return facts


def read_operator_names(folder: str, name: str, status: os.stat_result) -> tuple[str, ...]:
    """All that discovery needs of most files, which takes no parsing of their headers."""
    entry = _entry(folder, name, status)
    if entry and entry[1] is not None:
        return entry[1]
    from cpugate.stamp.operators import operator_names
    from cpugate.stamp.search import platform_strings

    try:
        names = operator_names(platform_strings(os.path.join(folder, name)))
    except FileError:
        return ()
    if entry:
        _keep(folder, name, (entry[0], names, entry[2]))
    return names


def save() -> None:
    while _unsaved:
        folder = _unsaved.pop()
        cache_files.store(folder, _folders[folder])


def _entry(folder: str, name: str, status: os.stat_result) -> Entry | None:
    """What is known of the file as it is now; None if a change to it could go unseen."""
    if os.name == "nt":  # which has no change time to give
        return None
    if folder not in _folders:
        _folders[folder] = cache_files.load(folder)
    known, now = _folders[folder].get(name), identity(status)
    if known and known[0] == now:
        return known
    tick = _FINE_TICK_NS if status.st_ctime_ns % 1_000_000_000 else _COARSE_TICK_NS
    return (now, None, None) if time.time_ns() - status.st_ctime_ns > tick else None


def _keep(folder: str, name: str, entry: Entry) -> None:
    _folders[folder][name] = entry
    _unsaved.add(folder)
