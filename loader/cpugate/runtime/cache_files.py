"""Where the fact cache lives: one file for each folder of binaries. Any failure is a miss."""

from __future__ import annotations

import os
from binascii import crc32

from cpugate._files import cause, open_regular
from cpugate.errors import FileError
from cpugate.runtime.cache_format import decode_entries, encode_entries
from cpugate.runtime.log import debug

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.runtime.cache_format import Entry

MAX_BYTES = 64 << 20
MAX_FILES = 1000
_SUFFIX = ".cpugate-facts"


def load(folder: str) -> dict[str, Entry]:
    path = _path_for(folder)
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


def store(folder: str, entries: dict[str, Entry]) -> None:
    path = _path_for(folder)
    if not path:
        return
    home = os.path.dirname(path)
    draft = os.path.join(home, os.urandom(8).hex() + _SUFFIX)
    try:
        os.makedirs(home, 0o700, exist_ok=True)
        _require_private(os.stat(home))
        present = set(os.listdir(folder))
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(encode_entries({n: e for n, e in entries.items() if n in present}))
        os.replace(draft, path)
        _prune(home)
    except (FileError, OSError) as error:
        debug(f"the cache {path} is not written: {cause(error)}")
        _remove(draft)


def _path_for(folder: str) -> str:
    home = os.environ.get("CPUGATE_CACHE", "")
    if home.strip().lower() == "off":
        return ""
    if not home:
        base = os.environ.get("XDG_CACHE_HOME", "")
        home = os.path.join(
            base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "cpugate"
        )
        if not os.path.isabs(home):  # a user without a home
            return ""
    # Entries are keyed on identity, so two folders that share a file here do no harm.
    return os.path.join(os.path.expanduser(home), f"{crc32(os.fsencode(folder)):08x}{_SUFFIX}")


def _require_private(*statuses: os.stat_result) -> None:
    if any(each.st_uid != os.geteuid() or each.st_mode & 0o022 for each in statuses):
        raise FileError("another user can write to it")


def _prune(home: str) -> None:
    paths = [os.path.join(home, name) for name in os.listdir(home) if name.endswith(_SUFFIX)]
    if len(paths) > MAX_FILES:
        for path in sorted(paths, key=os.path.getmtime)[: MAX_FILES // 2]:
            _remove(path)


def _remove(path: str) -> None:
    try:
        os.remove(path)
    except OSError:
        pass
