"""The Python frames of a stopped thread, read from its memory.

Nothing is put into the process, so it works with -I and -S, and under QEMU. It knows 64-bit,
little-endian CPython.
"""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from itertools import islice

from cpugate.errors import Error, FileError
from cpugate.formats.elf_symbols import exported_objects
from cpugate.running.process import Process, load_bias, opened_elf

MAX_FRAMES = 200
_MAX_LIST = 100_000  # of interpreters or of threads, in case damaged memory links them in a circle
_MAX_BYTES = 1 << 22
_ENTRY_FRAME = 3  # the lowest `owner` of a frame that stands for a call from C
_THREAD_STRUCT_BYTES = 1024


class UnreadableStack(Error):
    pass


@dataclass(frozen=True)
class Frame:
    file: str
    line: int | None
    function: str


@dataclass(frozen=True)
class _Offsets:
    """Of the fields of CPython's structs, by `offsetof` with each version's headers."""

    interpreters: int  # in _PyRuntimeState
    next_interpreter: int  # in PyInterpreterState
    threads: int
    next_thread: int  # in PyThreadState
    frame: int
    thread_id: int
    previous: int  # in a frame
    code: int
    instruction: int
    owner: int
    filename: int  # in PyCodeObject
    name: int
    line_table: int
    first_line: int
    bytecode: int
    bytes_size: int = 16
    bytes_data: int = 32
    text_state: int = 32
    text_length: int = 16
    ascii_data: int = 48


_PYTHON_3_8 = _Offsets(32, 0, 8, 8, 24, 176, 24, 32, 104, 0, 104, 112, 120, 40, 0)
_OFFSETS = {
    7: _Offsets(24, 0, 8, 8, 24, 176, 24, 32, 104, 0, 96, 104, 112, 36, 0),
    8: _PYTHON_3_8,
    9: _PYTHON_3_8,
    10: replace(_PYTHON_3_8, instruction=96),
    11: _Offsets(40, 0, 16, 8, 56, 160, 48, 32, 56, 69, 112, 120, 136, 72, 184),
    12: _Offsets(40, 0, 72, 8, 56, 144, 8, 0, 56, 70, 112, 120, 136, 68, 192, ascii_data=40),
}
# From 3.13 on, _PyRuntime starts with the offsets, as _Py_DebugOffsets. These are their places.
# fmt: off
_PUBLISHED = {
    13: _Offsets(40, 64, 72, 168, 184, 200, 232, 240, 248, 264, 280, 288, 304, 312, 344,
                 520, 528, 544, 552, 560),
    14: _Offsets(40, 64, 72, 192, 208, 224, 256, 264, 272, 288, 320, 328, 344, 352, 384,
                 600, 608, 624, 632, 640),
    15: _Offsets(40, 64, 72, 192, 208, 248, 320, 328, 336, 352, 384, 392, 408, 416, 448,
                 696, 704, 720, 728, 736),
}
# fmt: on
_FREE_THREADED = 16
# In 3.11 and 3.12 a thread points to a _PyCFrame, which has the frame here.
_IN_CFRAME = {11: 8, 12: 0}


def python_stack(process: Process, program: str) -> tuple[list[Frame], bool] | None:
    """The frames, innermost first, and whether they are this thread's; None if it is no Python.

    A thread that runs no Python, such as a library's worker, gives the main thread's frames.
    """
    mappings = process.mappings()
    libraries = {each.path for each in mappings if "/libpython" in each.path}
    for path in (os.path.realpath(program), *sorted(libraries)):
        try:
            with opened_elf(path) as elf:
                symbols = exported_objects(elf, "_PyRuntime", "Py_Version", "PyType_Type")
                if not symbols or (
                    "_PyRuntime" not in symbols and path not in libraries and libraries
                ):
                    continue
                if "_PyRuntime" not in symbols or (elf.bits, elf.byte_order) != (64, "little"):
                    raise UnreadableStack("only 64-bit, little-endian CPython from 3.7 on is read")
                bias = load_bias(elf, path, mappings)
            if "Py_Version" in symbols:
                minor = process.number(bias + symbols["Py_Version"]) >> 16 & 0xFF
            else:
                minor = int([*re.findall(r"python3\.(\d+)", path), 0][0])
            return _Interpreter(process, bias + symbols["_PyRuntime"], minor).stack()
        except (OSError, ValueError, FileError) as error:
            if "python" in os.path.basename(path):
                raise UnreadableStack(f"its memory makes no sense: {error}") from None
    return None


class _Interpreter:
    def __init__(self, process: Process, runtime: int, minor: int) -> None:
        self.process, self.runtime, self.minor = process, runtime, minor
        # Free-threaded 3.14 gives a string's `interned` a byte, where others give it two bits.
        self.kind_bit = 8 if minor >= 14 and process.number(runtime + _FREE_THREADED) else 2
        if minor in _PUBLISHED:
            self.at = _Offsets(*(process.number(runtime + at) for at in astuple(_PUBLISHED[minor])))
        elif minor in _OFFSETS:
            self.at = _OFFSETS[minor]
        else:
            raise UnreadableStack("only CPython 3.7 to 3.15 is read")

    def stack(self) -> tuple[list[Frame], bool]:
        interpreters = self._linked(self.runtime + self.at.interpreters, self.at.next_interpreter)
        threads = [
            thread
            for interpreter in interpreters
            for thread in self._linked(interpreter + self.at.threads, self.at.next_thread)
        ]
        for thread in filter(self._is_stopped_thread, threads):
            if frames := self._frames(thread):
                return frames, True
        # The newest comes first. After a fork, the only thread may still have its parent's id.
        is_own = self.process.thread == self.process.pid
        return (self._frames(threads[-1]) if threads else []), is_own

    def _linked(self, head: int, link: int) -> Iterator[int]:
        node = self.process.number(head)
        for _ in range(_MAX_LIST):
            if not node:
                return
            yield node
            node = self.process.number(node + link)

    def _is_stopped_thread(self, thread: int) -> bool:
        identity = self.process.number(thread + self.at.thread_id)
        if self.minor >= 11:
            return identity == self.process.thread
        # Only the pthread_t is kept. In glibc and musl it points to a struct with the kernel's id.
        words = memoryview(self.process.read(identity, _THREAD_STRUCT_BYTES)).cast("i")
        return self.process.thread in words.tolist()

    def _frames(self, thread: int) -> list[Frame]:
        head = thread + self.at.frame
        if self.minor in _IN_CFRAME:
            head = self.process.number(head) + _IN_CFRAME[self.minor]
        frames = (
            frame
            for frame in self._linked(head, self.at.previous)
            if self.minor < 12 or self.process.number(frame + self.at.owner, "B") < _ENTRY_FRAME
        )
        return [self._frame(frame) for frame in islice(frames, MAX_FRAMES)]

    def _frame(self, frame: int) -> Frame:
        number, at = self.process.number, self.at
        code = number(frame + at.code) & ~3  # the low bits tag a reference
        table = number(code + at.line_table)
        data = self.process.read(
            table + at.bytes_data, min(number(table + at.bytes_size), _MAX_BYTES)
        )
        first = number(code + at.first_line, "i")
        if self.minor >= 11:
            offset = number(frame + at.instruction) - code - at.bytecode
            line = _line_from_3_11(data, first, offset)
        elif self.minor == 10:
            line = _line_in_3_10(data, first, 2 * number(frame + at.instruction, "i"))
        else:
            line = _line_up_to_3_9(data, first, number(frame + at.instruction, "i"))
        return Frame(
            self._text(number(code + at.filename)), line, self._text(number(code + at.name))
        )

    def _text(self, string: int) -> str:
        state = self.process.number(string + self.at.text_state, "I") >> self.kind_bit
        width, is_ascii = state & 7, state >> 4 & 1
        length = min(self.process.number(string + self.at.text_length), 4096)
        # A string that is not ASCII has its UTF-8 form first, and before 3.12 a wide one too.
        start = self.at.ascii_data + (0 if is_ascii else 16 if self.minor >= 12 else 24)
        data = self.process.read(string + start, length * width)
        encoding = {2: "utf-16-le", 4: "utf-32-le"}.get(width, "latin-1")
        return data.decode(encoding, "surrogatepass")


# The three forms of the line table: CPython's Objects/lnotab_notes.txt and Objects/locations.md.


def _line_up_to_3_9(table: bytes, line: int, offset: int) -> int:
    for size, step in struct.iter_unpack("Bb", table[: len(table) & ~1]):
        offset -= size
        if offset < 0:
            break
        line += step
    return line


def _line_in_3_10(table: bytes, line: int, offset: int) -> int | None:
    for size, step in struct.iter_unpack("Bb", table[: len(table) & ~1]):
        line += step if step != -128 else 0
        offset -= size
        if offset < 0:
            return line
    return None


def _line_from_3_11(table: bytes, line: int, offset: int) -> int | None:
    """None where the offset is outside, as in a free-threaded thread's own copy of the code."""
    for entry in re.findall(rb"[\x80-\xff][\0-\x7f]*", table) if offset >= 0 else ():
        form = entry[0] >> 3 & 15
        if form in (13, 14):  # a signed number follows, in groups of six bits
            value = 0
            for index, byte in enumerate(entry[1:]):
                value |= (byte & 63) << 6 * index
                if not byte & 64:
                    break
            line += -(value >> 1) if value & 1 else value >> 1
        elif 10 <= form <= 12:
            line += form - 10
        offset -= 2 * ((entry[0] & 7) + 1)
        if offset < 0:
            return line
    return None
