"""The Python frames of a stopped thread, read from its memory.

Nothing is put into the process, so it works with -I and -S, and under QEMU. It knows 64-bit,
little-endian CPython.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from functools import cache
from itertools import islice

from cpugate.errors import Error, FileError
from cpugate.formats.elf_symbols import exported_objects
from cpugate.running import python_lines
from cpugate.running.process import Process, first_address, opened_elf, start_in_memory
from cpugate.running.python_layouts import (
    FREE_THREADED_FLAG,
    IN_CFRAME,
    OFFSETS,
    PUBLISHED,
    Offsets,
)

MAX_FRAMES = 200
_MAX_LIST = 100_000  # of interpreters or of threads, in case damaged memory links them in a circle
_MAX_BYTES = 1 << 22
_MAX_TEXT_LENGTH = 4096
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
class _Runtime:
    """Of the file that holds an interpreter. Its addresses count from the file's start."""

    state: int  # _PyRuntime
    version: int | None  # Py_Version, which came with 3.11


def python_stack(process: Process, program: str) -> tuple[list[Frame], bool] | None:
    """The frames, innermost first, and whether they are this thread's; None if it is no Python.

    A thread that runs no Python, such as a library's worker, gives the main thread's frames.
    """
    mappings = process.mappings()
    libraries = sorted({mapping.path for mapping in mappings if "/libpython" in mapping.path})
    for path in (os.path.realpath(program), *libraries):
        try:
            may_be_elsewhere = bool(libraries) and path not in libraries
            runtime = _runtime_in(path, may_be_elsewhere)
            if runtime:
                start = start_in_memory(path, mappings)
                minor = _minor_version(process, path, start, runtime)
                return _Interpreter(process, start + runtime.state, minor).stack()
        except (OSError, ValueError, FileError) as error:
            if "python" in os.path.basename(path):
                raise UnreadableStack(f"its memory makes no sense: {error}") from None
    return None


@cache
def _runtime_in(path: str, may_be_elsewhere: bool) -> _Runtime | None:
    with opened_elf(path) as elf:
        symbols = exported_objects(elf, "_PyRuntime", "Py_Version", "PyType_Type")
        has_runtime = "_PyRuntime" in symbols
        if not symbols or (may_be_elsewhere and not has_runtime):
            return None
        if not has_runtime or (elf.bits, elf.byte_order) != (64, "little"):
            raise UnreadableStack("only 64-bit, little-endian CPython from 3.7 on is read")
        offsets = {name: address - first_address(elf) for name, address in symbols.items()}
    return _Runtime(offsets["_PyRuntime"], offsets.get("Py_Version"))


def _minor_version(process: Process, path: str, start: int, runtime: _Runtime) -> int:
    if runtime.version is not None:
        return (process.number(start + runtime.version) >> 16) & 0xFF
    in_name = re.search(r"python3\.(\d+)", path)
    return int(in_name[1]) if in_name else 0


class _Interpreter:
    def __init__(self, process: Process, runtime: int, minor: int) -> None:
        self._process = process
        self._number = process.number
        self._runtime = runtime
        self._minor = minor
        # Free-threaded 3.14 gives a string's `interned` a byte, where others give it two bits.
        self._kind_bit = 8 if minor >= 14 and self._number(runtime + FREE_THREADED_FLAG) else 2
        if minor in PUBLISHED:
            places = astuple(PUBLISHED[minor])
            self._at = Offsets(*(self._number(runtime + place) for place in places))
        elif minor in OFFSETS:
            self._at = OFFSETS[minor]
        else:
            raise UnreadableStack("only CPython 3.7 to 3.15 is read")

    def stack(self) -> tuple[list[Frame], bool]:
        at = self._at
        threads: list[int] = []
        for interpreter in self._linked(self._runtime + at.interpreters, at.next_interpreter):
            threads += self._linked(interpreter + at.threads, at.next_thread)
        for thread in filter(self._is_stopped_thread, threads):
            if frames := self._frames(thread):
                return frames, True
        # The newest comes first. After a fork, the only thread may still have its parent's id.
        main_frames = self._frames(threads[-1]) if threads else []
        return main_frames, self._process.thread == self._process.pid

    def _linked(self, head: int, link: int) -> Iterator[int]:
        node = self._number(head)
        for _ in range(_MAX_LIST):
            if not node:
                return
            yield node
            node = self._number(node + link)

    def _is_stopped_thread(self, thread: int) -> bool:
        identity = self._number(thread + self._at.thread_id)
        if self._minor >= 11:
            return identity == self._process.thread
        # Only the pthread_t is kept. In glibc and musl it points to a struct with the kernel's id.
        words = memoryview(self._process.read(identity, _THREAD_STRUCT_BYTES)).cast("i")
        return self._process.thread in words.tolist()

    def _frames(self, thread: int) -> list[Frame]:
        head = thread + self._at.frame
        if self._minor in IN_CFRAME:
            head = self._number(head) + IN_CFRAME[self._minor]
        frames = filter(self._runs_python, self._linked(head, self._at.previous))
        return [self._frame(frame) for frame in islice(frames, MAX_FRAMES)]

    def _runs_python(self, frame: int) -> bool:
        return self._minor < 12 or self._number(frame + self._at.owner, "B") < _ENTRY_FRAME

    def _frame(self, frame: int) -> Frame:
        code = self._number(frame + self._at.code) & ~3  # the low bits tag a reference
        file = self._text(self._number(code + self._at.filename))
        function = self._text(self._number(code + self._at.name))
        return Frame(file, self._line(frame, code), function)

    def _line(self, frame: int, code: int) -> int | None:
        at = self._at
        table_object = self._number(code + at.line_table)
        size = min(self._number(table_object + at.bytes_size), _MAX_BYTES)
        table = self._process.read(table_object + at.bytes_data, size)
        first_line = self._number(code + at.first_line, "i")
        if self._minor >= 11:
            offset = self._number(frame + at.instruction) - code - at.bytecode
            return python_lines.line_from_3_11(table, first_line, offset)
        last_instruction = self._number(frame + at.instruction, "i")
        if self._minor == 10:
            return python_lines.line_in_3_10(table, first_line, last_instruction)
        return python_lines.line_up_to_3_9(table, first_line, last_instruction)

    def _text(self, string: int) -> str:
        state = self._number(string + self._at.text_state, "I") >> self._kind_bit
        width = state & 7
        is_ascii = (state >> 4) & 1
        length = min(self._number(string + self._at.text_length), _MAX_TEXT_LENGTH)
        start = self._at.ascii_data
        if not is_ascii:  # it has its UTF-8 form first, and before 3.12 a wide one too
            start += 16 if self._minor >= 12 else 24
        data = self._process.read(string + start, length * width)
        encoding = {2: "utf-16-le", 4: "utf-32-le"}.get(width, "latin-1")
        return data.decode(encoding, "surrogatepass")
