"""A thread that is stopped under ptrace, as /proc shows it."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.formats.elf_file import ElfFile

_LONGEST_PATH = 4096


@dataclass(frozen=True)
class Mapping:
    start: int
    end: int
    offset: int
    path: str  # empty for memory that no file backs


@dataclass
class Process:
    thread: int
    # QEMU may keep its guest's memory at other addresses than the guest sees.
    guest_base: int = 0

    def file(self, name: str) -> Path:
        return Path(f"/proc/{self.thread}/{name}")

    @cached_property
    def pid(self) -> int:
        return int(self._status("Tgid"))

    def catches(self, signal: int) -> bool:
        return bool(int(self._status("SigCgt"), 16) >> signal - 1 & 1)

    @cached_property
    def command(self) -> list[str]:
        return os.fsdecode(self.file("cmdline").read_bytes()).split("\0")[:-1]

    @cached_property
    def environment(self) -> dict[str, str]:
        entries = os.fsdecode(self.file("environ").read_bytes()).split("\0")
        return dict(entry.partition("=")[::2] for entry in entries)

    @property
    def stack_pointer(self) -> int:
        return int(self.file("syscall").read_text().split()[-2], 16)

    def resolve(self, path: str) -> str:
        """A path of the process's, as one that means the same here."""
        if path.startswith("/proc/self/"):
            return str(self.file(path.removeprefix("/proc/self/")))
        return os.path.join(os.readlink(self.file("cwd")), path)

    def mappings(self) -> list[Mapping]:
        found = []
        for line in os.fsdecode(self.file("maps").read_bytes()).split("\n")[:-1]:
            span, _, offset, _, _, *rest = line.split(maxsplit=5)
            start, end = (int(each, 16) - self.guest_base for each in span.split("-"))
            path = "".join(rest)
            # Shared anonymous memory shows as one of these.
            is_memory = not path.startswith("/") or path.startswith(
                ("/memfd:", "/dev/zero", "/SYSV")
            )
            found.append(Mapping(start, end, int(offset, 16), "" if is_memory else path))
        return found

    def read(self, address: int, size: int) -> bytes:
        """Fewer bytes where the mapping ends."""
        if not 0 <= address + self.guest_base < 1 << 63:
            raise OSError(f"no memory at {address:#x}")
        with self.file("mem").open("rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address + self.guest_base)

    def write(self, address: int, data: bytes) -> None:
        with self.file("mem").open("r+b", buffering=0) as memory:
            if os.pwrite(memory.fileno(), data, address) < len(data):
                raise OSError(f"no memory at {address:#x}")

    def number(self, address: int, form: str = "Q") -> int:
        size = struct.calcsize(form)
        return int(struct.unpack(form, self.read(address, size).ljust(size, b"\0"))[0])

    def path_at(self, address: int) -> str:
        return os.fsdecode(self.read(address, _LONGEST_PATH).partition(b"\0")[0])

    def _status(self, key: str) -> str:
        return (
            self.file("status").read_bytes().partition(f"\n{key}:".encode())[2].split()[0].decode()
        )


@contextmanager
def opened_elf(path: str) -> Iterator[ElfFile]:
    with open_regular(path) as file:
        yield ElfFile(Region.of(file))


def load_bias(elf: ElfFile, path: str, mappings: list[Mapping]) -> int:
    """How far the loader has moved the file's addresses."""
    first = elf.segments_of("PT_LOAD")[0]
    start = min(
        each.start - each.offset for each in mappings if each.path == path and not each.offset
    )
    return int(start - (first.p_vaddr - first.p_offset))
