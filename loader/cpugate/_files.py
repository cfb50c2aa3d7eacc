"""Open untrusted files, tell when one has changed, and word what went wrong."""

from __future__ import annotations

import io
import os
import stat
import time

from cpugate.errors import FileError, IncompatibleError

MAX_SETTINGS_BYTES = 1 << 20
_MAX_CAUSE_LENGTH = 300  # a parser's message may quote the file
Identity = tuple[int, int, int, int, int]
# Time stamp resolution, for file systems with and without fractions of a second.
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


def identity(status: os.stat_result) -> Identity:
    """Values that change when the file does. The ctime shows a rewrite that kept the mtime."""
    # On Windows `st_ctime` is no change time, and `stat` and `fstat` disagree on it.
    changed = 0 if os.name == "nt" else status.st_ctime_ns
    return (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, changed)


def is_settled(status: os.stat_result) -> bool:
    """Whether the last change is over one clock tick old, so that the next alters `identity`."""
    changed = status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns
    has_fraction = changed % 1_000_000_000 != 0
    tick = _FINE_TICK_NS if has_fraction else _COARSE_TICK_NS
    return abs(time.time_ns() - changed) > tick


def same_file_key(status: os.stat_result | None, path: str) -> object:
    """Equal for all links to one file. Some file systems give every file the inode 0."""
    return (status.st_dev, status.st_ino or path) if status else path


def cause(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def raise_if_exhausted(error: BaseException) -> None:
    """Raise if `error` means no descriptors or memory are left, so the file is not blamed."""
    import errno

    # Compare messages, because `dlopen` gives no error number.
    texts = tuple(map(os.strerror, (errno.EMFILE, errno.ENFILE, errno.ENOMEM)))
    if isinstance(error, MemoryError) or cause(error).endswith(texts):
        raise IncompatibleError(f"nothing can be loaded at the moment: {cause(error)}") from error


def damage(error: Exception) -> str:
    """The message for a parse failure. Third-party parsers raise any exception on bad input."""
    text = cause(error)[:_MAX_CAUSE_LENGTH]
    return text if isinstance(error, FileError | OSError) else f"damaged: {text}"


def open_regular(path: str) -> io.FileIO:
    """Open a regular file. A FIFO would block, and a device may act on being opened."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise FileError("not a regular file")
        nonblocking = getattr(os, "O_NONBLOCK", 0)
        return io.FileIO(path, opener=lambda name, flags: os.open(name, flags | nonblocking))
    except (OSError, ValueError) as error:
        raise FileError(f"can't be read: {cause(error)}") from error


def read_settings(path: str, limit: int = MAX_SETTINGS_BYTES) -> bytes:
    with open_regular(path) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise FileError(f"it is longer than the limit of {limit} bytes")
    return data
