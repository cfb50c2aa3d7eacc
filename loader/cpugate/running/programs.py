"""What the kernel would run for a file, since QEMU neither searches PATH nor reads `#!`."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.cpu.architectures import Architecture
from cpugate.errors import ConfigError, FileError
from cpugate.formats.elf import read_elf

# Linux's limits: the length of a `#!` line, and how many scripts may lead to the program.
_LINE_BYTES, _MAX_SCRIPTS = 256, 4


def on_path(program: str) -> str:
    path = shutil.which(program)
    if path is None:
        is_file = os.sep in program and os.path.exists(program)
        raise ConfigError(f"{program}: {'not executable' if is_file else 'no such program'}")
    return os.path.abspath(path)


def interpreters(path: str, resolve: Callable[[str], str] = str) -> list[str]:
    """The words that come before a script's path when it is run; none for any other file."""
    words: list[str] = []
    for _ in range(_MAX_SCRIPTS):
        try:
            with open_regular(resolve(words[0] if words else path)) as file:
                line = re.match(rb"#![ \t]*([^ \t\n]+)[ \t]*(.*)", file.read(_LINE_BYTES))
        except FileError:
            break
        if not line:
            break
        words[:0] = [os.fsdecode(word) for word in (line[1], line[2].rstrip(b" \t")) if word]
    return words


def architecture_of(path: str) -> Architecture | None:
    """None if the file is not ELF."""
    try:
        with open_regular(path) as file:
            library = read_elf(Region.of(file)) if file.read(4) == b"\x7fELF" else None
    except FileError:
        return None
    return library.architecture if library else None
