"""Find the records in a file's bytes. The format is that of TensorFlow's platform_strings.h."""

from __future__ import annotations

import os
import sys

from cpugate import _native
from cpugate._files import cause, open_regular
from cpugate._region import Region
from cpugate.errors import FileError

MAGIC = b'\0S\\s":^p*L}'
MAX_RECORD_BYTES = 65536
MAX_RECORDS = 2_000_000
MAX_TOTAL_BYTES = 64 << 20
_BYTES_PER_THREAD = 32 << 20
_MAX_THREADS = 4  # more would only queue for the memory bus
_BLOCK_BYTES = 4 * MAX_RECORD_BYTES


def platform_strings(path: str | os.PathLike[str]) -> list[str]:
    """Read the raw records of a file's stamp, as TensorFlow's reader does.

    Args:
        path: Any file.

    Returns:
        Each `NAME=VALUE` in file order, duplicates included. An unstamped file has none.

    Raises:
        FileError: The file can't be read, or its records pass a limit.
    """
    name = os.fsdecode(path)
    try:
        with open_regular(name) as file:
            return find_records(Region.of(file))
    except (FileError, OSError) as error:
        raise FileError(f"{name}: {cause(error)}") from None


def find_records(region: Region) -> list[str]:
    records: list[str] = []
    distinct: dict[bytes, str] = {}  # every translation unit repeats the same few
    total = 0
    # Records lie close together, so one block that is read holds many of them.
    block = b""
    block_start = 0
    for offset in _magic_offsets(region):
        start = offset + len(MAGIC)
        end = block.find(b"\0", start - block_start)
        if end < 0:
            block = region.peek(start, _BLOCK_BYTES)
            block_start = start
            end = (block + b"\0").find(b"\0")  # the file's end ends a record too
        raw = block[start - block_start : end]
        total += len(raw)
        if len(raw) > MAX_RECORD_BYTES:
            raise FileError(f"a record is longer than the limit of {MAX_RECORD_BYTES} bytes")
        if total > MAX_TOTAL_BYTES:
            raise FileError(f"its records pass the limit of {MAX_TOTAL_BYTES} bytes in all")
        if raw:
            records.append(distinct.setdefault(raw, raw.decode("utf-8", "backslashreplace")))
    return records


def _magic_offsets(region: Region) -> list[int]:
    handle = region.file.fileno()
    if sys.platform == "win32":
        import msvcrt

        handle = msvcrt.get_osfhandle(handle)
    end = region.start + region.size

    def search(start: int, size: int) -> list[int]:
        """The magics that begin in this range."""
        stop = min(start + size + len(MAGIC) - 1, end)
        try:
            return _native.search(handle, start, stop, MAGIC, MAX_RECORDS + 1)
        except EOFError:
            raise FileError("the file shrank while it was read") from None

    threads = min(region.size // _BYTES_PER_THREAD, os.cpu_count() or 1, _MAX_THREADS)
    if threads < 2:
        found = search(region.start, region.size)
    else:
        from concurrent.futures import ThreadPoolExecutor

        share = (region.size + threads - 1) // threads
        found = []
        with ThreadPoolExecutor(threads) as pool:
            starts = range(region.start, end, share)
            for offsets in pool.map(lambda start: search(start, share), starts):
                found += offsets
    if len(found) > MAX_RECORDS:
        raise FileError(f"it has more than the limit of {MAX_RECORDS} records")
    return [offset - region.start for offset in found]
