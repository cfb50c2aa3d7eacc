"""A thread that is stopped under ptrace, as /proc shows it."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.formats.elf_file import ElfFile

_LONGEST_PATH = 4096
_HANDLER_STACK_BYTES = 1 << 18
_DELETED = " (deleted)"
# Shared anonymous memory shows as one of these.
_MEMORY_WITH_A_PATH = ("/memfd:", "/dev/zero", "/SYSV")


@dataclass(frozen=True)
class Mapping:
    start: int
    end: int
    permissions: str  # such as "r-xp"
    offset: int
    inode: int
    name: str  # a path, a word such as "[vdso]", or nothing

    @property
    def path(self) -> str:
        return self.name.removesuffix(_DELETED)

    @property
    def is_deleted(self) -> bool:
        return self.name.endswith(_DELETED)

    @property
    def is_file(self) -> bool:
        return self.name.startswith("/") and not self.name.startswith(_MEMORY_WITH_A_PATH)

    @property
    def is_executable(self) -> bool:
        return "x" in self.permissions

    @property
    def is_shared(self) -> bool:
        return "s" in self.permissions

    def offset_of(self, address: int) -> int:
        return address - self.start + self.offset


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

    @property
    def thread_count(self) -> int:
        return int(self._status("Threads"))

    def has_another_stopped_thread(self) -> bool:
        """One that its tracer holds, or soon will, since it has a signal of its own pending."""
        for name in os.listdir(self.file("task")):
            other = Process(int(name))
            with suppress(OSError):  # it has ended
                is_stopped = other._status("State") == "t" or int(other._status("SigPnd"), 16)
                if is_stopped and other.thread != self.thread:
                    return True
        return False

    def catches(self, signal: int) -> bool:
        return self._is_among("SigCgt", signal)

    def ignores(self, signal: int) -> bool:
        return self._is_among("SigIgn", signal)

    @cached_property
    def command(self) -> list[str]:
        return os.fsdecode(self.file("cmdline").read_bytes()).split("\0")[:-1]

    @cached_property
    def environment(self) -> dict[str, str]:
        """As it was when the program started."""
        variables = {}
        for entry in os.fsdecode(self.file("environ").read_bytes()).split("\0"):
            name, _, value = entry.partition("=")
            variables[name] = value
        return variables

    @property
    def stack_pointer(self) -> int:
        *_, stack_pointer, _counter = self.file("syscall").read_text().split()
        return int(stack_pointer, 16)

    def is_handling_fault_at(self, address: int) -> bool:
        """Whether the fault's handler is still running: the kernel's record is on the stack."""
        try:
            stack = self.read(self.stack_pointer, _HANDLER_STACK_BYTES)
        except (OSError, ValueError):
            return True  # the thread is running, so another raises the signal on its behalf
        return struct.pack("P", address) in stack

    def resolve(self, path: str) -> str:
        """A path of the process's, as one that means the same here."""
        if path.startswith("/proc/self/"):
            return str(self.file(path.removeprefix("/proc/self/")))
        return os.path.join(os.readlink(self.file("cwd")), path)

    def mappings(self) -> list[Mapping]:
        return list(map(self._mapping, self._mapping_lines()))

    def mapping_at(self, address: int) -> Mapping | None:
        for line in self._mapping_lines():  # in the order of their addresses
            end = line.partition(" ")[0].partition("-")[2]
            if address + self.guest_base < int(end, 16):
                mapping = self._mapping(line)
                return mapping if mapping.start <= address else None
        return None

    def read(self, address: int, size: int) -> bytes:
        """Fewer bytes where the mapping ends."""
        if not 0 <= address + self.guest_base < 1 << 63:
            raise OSError(f"no memory at {address:#x}")
        with open(f"/proc/{self.thread}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address + self.guest_base)

    def write(self, address: int, data: bytes | bytearray) -> None:
        """Also to memory that the process itself can't write. A file's pages are copied first."""
        with open(f"/proc/{self.thread}/mem", "r+b", buffering=0) as memory:
            if os.pwrite(memory.fileno(), data, address) < len(data):
                raise OSError(f"no memory at {address:#x}")

    def number(self, address: int, form: str = "Q") -> int:
        size = struct.calcsize(form)
        (value,) = struct.unpack(form, self.read(address, size).ljust(size, b"\0"))
        return int(value)

    def path_at(self, address: int) -> str:
        return os.fsdecode(self.read(address, _LONGEST_PATH).partition(b"\0")[0])

    def _mapping_lines(self) -> list[str]:
        return os.fsdecode(self.file("maps").read_bytes()).split("\n")[:-1]

    def _mapping(self, line: str) -> Mapping:
        span, permissions, offset, _device, inode, *name = line.split(maxsplit=5)
        start, end = (int(bound, 16) - self.guest_base for bound in span.split("-"))
        return Mapping(start, end, permissions, int(offset, 16), int(inode), "".join(name))

    def _is_among(self, key: str, signal: int) -> bool:
        return bool(int(self._status(key), 16) & signal_bit(signal))

    def _status(self, key: str) -> str:
        _, _, rest = self.file("status").read_bytes().partition(f"\n{key}:".encode())
        return rest.split()[0].decode()


def signal_bit(signal: int) -> int:
    """In a set of signals."""
    return 1 << (signal - 1)


@contextmanager
def opened_elf(path: str) -> Iterator[ElfFile]:
    with open_regular(path) as file:
        yield ElfFile(Region.of(file))


def first_address(elf: ElfFile) -> int:
    """The address that the file's first byte has, before the loader moves it."""
    first = elf.segments_of("PT_LOAD")[0]
    return int(first.p_vaddr - first.p_offset)


def start_in_memory(path: str, mappings: list[Mapping]) -> int:
    return min(mapping.start for mapping in mappings if mapping.path == path and not mapping.offset)
