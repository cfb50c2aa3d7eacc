"""The cache's files: a dict in each, found by a key. Any failure is a cache miss.

They are written with `marshal`, and hashed as a .pyc is: Python has imported both already.
"""

from __future__ import annotations

import marshal
import os
from _imp import source_hash

from cpugate import __version__
from cpugate._files import cause, open_regular
from cpugate._text import debug
from cpugate.errors import FileError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_BYTES = 64 << 20
MAX_FILES = 1000
_SUFFIX = ".cpugate-facts"
_CHECKSUM_BYTES = 8
# With the version as the hash's key, another release's files fail the checksum.
_HASH_KEY = int.from_bytes(source_hash(0, __version__.encode())[:3], "little")


def load(key: str, folder: str = "") -> dict[str, Any]:
    """What `store` last wrote for `key`. Two keys may share a file, so check each entry."""
    path = _path_for(key, folder)
    if not path:
        return {}
    try:
        with open_regular(path) as file:
            status = os.fstat(file.fileno())
            _require_private(status, os.stat(os.path.dirname(path)))
            return decode_entries(file.read(min(status.st_size, MAX_BYTES)))
    except (FileError, OSError) as error:
        debug(f"the cache {path} is not used: {cause(error)}")
        return {}


def store(key: str, entries: dict[str, Any], folder: str = "", most: int = 0) -> None:
    """`folder` is one within the cache, which may hold `most` files."""
    path = _path_for(key, folder)
    if not path:
        return
    home = os.path.dirname(path)
    draft = os.path.join(home, os.urandom(8).hex() + _SUFFIX)
    try:
        # `makedirs` gives the mode only to the last folder.
        for each in (os.path.dirname(home), home) if folder else (home,):
            os.makedirs(each, 0o700, exist_ok=True)
        _require_private(os.stat(home))
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(encode_entries(entries))
        os.replace(draft, path)
        _prune(home, most or MAX_FILES)
    except (FileError, OSError) as error:
        debug(f"the cache {path} is not written: {cause(error)}")
        _remove(draft)


def encode_entries(entries: dict[str, Any]) -> bytes:
    body = marshal.dumps(entries)
    return _checksum(body) + body


def decode_entries(data: bytes) -> dict[str, Any]:
    """The entries, or none if the bytes are damaged or another release wrote them."""
    # `marshal` is not safe on damaged input, so the checksum comes first.
    body = data[_CHECKSUM_BYTES:]
    if data[:_CHECKSUM_BYTES] != _checksum(body):
        return {}
    try:
        entries = marshal.loads(body)
    except (EOFError, TypeError, ValueError):  # the checksum matched by chance
        return {}
    return entries if isinstance(entries, dict) else {}


def _checksum(body: bytes) -> bytes:
    return source_hash(_HASH_KEY, body)


def _path_for(key: str, folder: str) -> str:
    home = os.environ.get("CPUGATE_CACHE", "")
    if home.strip().lower() == "off":
        return ""
    if not home:
        base = os.environ.get("XDG_CACHE_HOME", "")
        home = os.path.join(
            base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "cpugate"
        )
        if not os.path.isabs(home):  # the user has no home folder
            return ""
    name = source_hash(0, os.fsencode(key)).hex() + _SUFFIX
    return os.path.join(os.path.expanduser(home), folder, name)


def _require_private(*statuses: os.stat_result) -> None:
    if any(each.st_uid != os.geteuid() or each.st_mode & 0o022 for each in statuses):
        raise FileError("another user can write to it")


def _prune(home: str, most: int) -> None:
    paths = [os.path.join(home, name) for name in os.listdir(home) if name.endswith(_SUFFIX)]
    if len(paths) > most:
        for path in sorted(paths, key=os.path.getmtime)[: most // 2]:
            _remove(path)


def _remove(path: str) -> None:
    try:
        os.remove(path)
    except OSError:
        pass
