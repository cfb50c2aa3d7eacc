"""The one store of what is kept between processes. Any failure is a cache miss.

One rule says how long a value holds: until a file that it rests on changes, or the code that worked
it out does. Values are written with `marshal`, and hashed as a .pyc is, since Python has imported
both already.
"""

from __future__ import annotations

import marshal
import os
from _imp import source_hash

from cpugate import __version__
from cpugate._files import cause, identity, is_settled, open_regular, status_of
from cpugate._text import debug
from cpugate.errors import FileError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from cpugate._files import Identity

    States = dict[str, Identity | None]  # by path; None where there was no file
    Entry = tuple[States, Any]

MAX_PAGE_BYTES = 64 << 20
_SUFFIX = ".cpugate-facts"
_CHECKSUM_BYTES = 8
_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__))
_CODE_SUFFIXES = (".py", ".so")
# Windows has no change time, so a rewritten file could look the same.
_IS_POSSIBLE = os.name != "nt"


class Grounds:
    """The files that a value rests on."""

    def __init__(self) -> None:
        self.states: States = {}
        self.unsettled: set[str] = set()  # changed so lately that another change might not show

    def note(self, path: str, status: os.stat_result | None = None) -> Identity | None:
        """Call this before reading `path`, so that a change during the reading shows later."""
        if path not in self.states:
            status = status or status_of(path)
            self.states[path] = status and identity(status)
            if status and not is_settled(status):
                self.unsettled.add(path)
        return self.states[path]


class Section:
    """One kind of value: its folder in the cache, and the code that works it out."""

    def __init__(self, folder: str, max_pages: int, code: Iterable[str]) -> None:
        """`code` are the folders of cpugate's packages, or other packages' files."""
        self.folder = folder
        self.max_pages = max_pages
        states = [(__version__, _code_states(path)) for path in code]
        self.engine = source_hash(0, marshal.dumps(states, 0))


class Page:
    """The values that share one file of the cache."""

    def __init__(self, section: Section, key: str) -> None:
        self._section = section
        # Each installation has pages of its own, so that several can share one cache.
        self._key = section.engine + os.fsencode(key)
        self._path = _path_for(self._key, section.folder)
        self.entries: dict[str, Entry] = self._read()

    def get(self, name: str, stat: Callable[[str], os.stat_result | None] = status_of) -> Any:
        """The value, or None if there is none that still holds."""
        if name not in self.entries:
            return None
        states, value = self.entries[name]
        for path, state in states.items():
            status = stat(path)
            if (status and identity(status)) != state:
                return None
        return value

    def put(self, name: str, value: object, grounds: Grounds) -> bool:
        """Whether the value may be kept. It must be plain data, and is not written yet."""
        if grounds.unsettled or not _IS_POSSIBLE:
            return False
        self.entries[name] = (grounds.states, value)
        return True

    def write(self) -> None:
        if not self._path:
            return
        folder = os.path.dirname(self._path)
        draft = os.path.join(folder, os.urandom(8).hex() + _SUFFIX)
        try:
            # `makedirs` gives the mode only to the last folder.
            if self._section.folder:
                os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
            os.makedirs(folder, 0o700, exist_ok=True)
            _require_private(os.stat(folder))
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(encode_entries({"key": self._key, "entries": self.entries}))
            os.replace(draft, self._path)
            _prune(folder, self._section.max_pages)
        except (FileError, OSError) as error:
            debug(f"the cache {self._path} is not written: {cause(error)}")
            _remove(draft)

    def _read(self) -> dict[str, Entry]:
        if not self._path:
            return {}
        try:
            with open_regular(self._path) as file:
                status = os.fstat(file.fileno())
                _require_private(status)
                _require_private(os.stat(os.path.dirname(self._path)))
                page = decode_entries(file.read(min(status.st_size, MAX_PAGE_BYTES)))
        except (FileError, OSError) as error:
            debug(f"the cache {self._path} is not used: {cause(error)}")
            return {}
        # Two keys may have one hash.
        entries: dict[str, Entry] = page["entries"] if page.get("key") == self._key else {}
        return entries


def package_folders(*names: str) -> list[str]:
    """The folders of these packages of cpugate, and its own."""
    return [_PACKAGE_FOLDER, *(os.path.join(_PACKAGE_FOLDER, name) for name in names)]


def encode_entries(entries: dict[str, Any]) -> bytes:
    body = marshal.dumps(entries)
    return checksum(body) + body


def decode_entries(data: bytes) -> dict[str, Any]:
    """The entries, or none if the bytes are damaged."""
    # `marshal` is not safe on damaged input, so the checksum comes first.
    body = data[_CHECKSUM_BYTES:]
    if data[:_CHECKSUM_BYTES] != checksum(body):
        return {}
    try:
        entries = marshal.loads(body)
    except (EOFError, TypeError, ValueError):  # the checksum matched by chance
        return {}
    return entries if isinstance(entries, dict) else {}


def _code_states(path: str) -> list[tuple[str, Identity]]:
    """Of a file, or of the code in a folder. A version number does not show an upgrade from git."""
    try:
        with os.scandir(path) as listing:
            files = [file for file in listing if file.name.endswith(_CODE_SUFFIXES)]
            return sorted((file.name, identity(file.stat())) for file in files)
    except OSError:
        status = status_of(path)
        return [(path, identity(status))] if status else []


def checksum(body: bytes) -> bytes:
    return source_hash(0, body)


def _path_for(key: bytes, folder: str) -> str:
    """Empty if there is no cache."""
    home = os.environ.get("CPUGATE_CACHE", "")
    if home.strip().lower() == "off" or not _IS_POSSIBLE:
        return ""
    if not home:
        base = os.environ.get("XDG_CACHE_HOME", "")
        if not os.path.isabs(base):
            base = os.path.expanduser("~/.cache")
        if not os.path.isabs(base):  # the user has no home folder
            return ""
        home = os.path.join(base, "cpugate")
    return os.path.join(os.path.expanduser(home), folder, source_hash(0, key).hex() + _SUFFIX)


def _require_private(status: os.stat_result) -> None:
    is_writable_by_others = status.st_mode & 0o022
    if status.st_uid != os.geteuid() or is_writable_by_others:
        raise FileError("another user can write to it")


def _prune(folder: str, max_pages: int) -> None:
    """Past the limit, the older half goes."""
    paths = [os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(_SUFFIX)]
    if len(paths) > max_pages:
        for path in sorted(paths, key=os.path.getmtime)[: max_pages // 2]:
            _remove(path)


def _remove(path: str) -> None:
    try:
        os.remove(path)
    except OSError:
        pass
