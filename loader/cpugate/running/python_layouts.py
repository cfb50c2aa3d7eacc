"""Where each version of 64-bit CPython keeps the fields that lead to a thread's frames."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Offsets:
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


_PYTHON_3_8 = Offsets(32, 0, 8, 8, 24, 176, 24, 32, 104, 0, 104, 112, 120, 40, 0)
OFFSETS = {
    7: Offsets(24, 0, 8, 8, 24, 176, 24, 32, 104, 0, 96, 104, 112, 36, 0),
    8: _PYTHON_3_8,
    9: _PYTHON_3_8,
    10: replace(_PYTHON_3_8, instruction=96),
    11: Offsets(40, 0, 16, 8, 56, 160, 48, 32, 56, 69, 112, 120, 136, 72, 184),
    12: Offsets(40, 0, 72, 8, 56, 144, 8, 0, 56, 70, 112, 120, 136, 68, 192, ascii_data=40),
}
# From 3.13 on, _PyRuntime starts with the offsets, as _Py_DebugOffsets. These are their places.
# fmt: off
PUBLISHED = {
    13: Offsets(40, 64, 72, 168, 184, 200, 232, 240, 248, 264, 280, 288, 304, 312, 344,
                 520, 528, 544, 552, 560),
    14: Offsets(40, 64, 72, 192, 208, 224, 256, 264, 272, 288, 320, 328, 344, 352, 384,
                 600, 608, 624, 632, 640),
    15: Offsets(40, 64, 72, 192, 208, 248, 320, 328, 336, 352, 384, 392, 408, 416, 448,
                 696, 704, 720, 728, 736),
}
# fmt: on
FREE_THREADED_FLAG = 16  # in _Py_DebugOffsets
# In 3.11 and 3.12 a thread points to a _PyCFrame, which has the frame here.
IN_CFRAME = {11: 8, 12: 0}
