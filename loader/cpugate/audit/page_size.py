"""The largest page that a file's start-up accepts. The engine's policy/page_size.c has the rule."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cpugate.audit.columns import table
from cpugate.audit.program import Program
from cpugate.formats.library import ELF

_SUBJECT = re.compile(rb"age size")  # with either initial, since a plain text is quick to find
_REFUSAL = re.compile(rb"(?i)unsupported|not supported")
_CONTEXT_BYTES = 32


def page_limit(program: Program) -> tuple[int, str]:
    """With the function that refuses a larger one. 0 if nothing shows a limit."""
    library = program.library
    if (library.format, library.arch) != (ELF, "aarch64"):  # the others have one size of page
        return 0, ""
    largest, function = program.code.page_limit(program.roots.table, table(_complaints(program)))
    if not largest:
        return 0, ""
    return largest, program.image.names_of([function]).get(function, hex(function))


def _complaints(program: Program) -> Iterator[int]:
    """Where a string says that a page size is not supported."""
    for segment, data in zip(program.segments, program.contents, strict=True):
        for subject in _SUBJECT.finditer(data):
            before = data[max(subject.start() - _CONTEXT_BYTES, 0) : subject.start()]
            after = data[subject.end() : subject.end() + _CONTEXT_BYTES]
            if _REFUSAL.search(before.rpartition(b"\0")[2] + after.partition(b"\0")[0]):
                yield segment.address + subject.start()
