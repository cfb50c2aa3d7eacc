"""What is known of one binary, whatever its format."""

from __future__ import annotations

from cpugate._frozen import Frozen
from cpugate.cpu.architectures import Architecture
from cpugate.cpu.target import System
from cpugate.stamp.facts import Stamp

ELF, PE, MACH_O = "elf", "pe", "mach-o"
LIBRARY, EXECUTABLE, OBJECT, ARCHIVE = "library", "executable", "object", "archive"
ARM_ATTRIBUTES = "ARM attributes"
NO_BINARY = "not an ELF, PE or Mach-O binary, a static archive or a wheel"


class Evidence(Frozen):
    """Why machine code is held to need a feature."""

    feature: str
    address: int
    instruction: str
    symbol: str = ""
    chain: tuple[str, ...] = ()  # the calls from an initialiser, if it must run at load
    share: tuple[int, ...] = ()  # or else: so many functions, of so many that could show it
    unchecked: bool = False  # with a share: any use counts, as nothing in the file checks the CPU
    callers: tuple[str, ...] = ()  # or else: the calls from an export, with no branch between


class Inference(Frozen):
    """What an audit made of the machine code."""

    needs: tuple[Evidence, ...] = ()  # one for each feature, prerequisites aside
    behind_checks: frozenset[str] = frozenset()
    problem: str = ""  # why nothing can be concluded


class Linkage(Frozen):
    """What the platform's loader will open with a binary, and where it will look."""

    needed: tuple[str, ...] = ()
    own_name: str = ""  # SONAME, or the install name
    rpath: tuple[str, ...] = ()  # also serves what this binary's dependencies need
    runpath: tuple[str, ...] = ()


class Library(Frozen):
    """A binary, or one slice of a universal one. With `damage`, nothing else is known."""

    format: str = ""
    kind: str = ""
    architecture: Architecture | None = None
    # The least that it needs. `page_size` is the largest page that it can be mapped with.
    system: System = System()
    executable_stack: bool = False
    declared: tuple[tuple[str, str], ...] = ()  # (feature, the header or note that demands it)
    minimum_os: tuple[int, ...] = ()
    linkage: Linkage = Linkage()
    stamp: Stamp = Stamp()
    inference: Inference | None = None  # None: not audited
    members: tuple[tuple[str, Library], ...] = ()  # of a static archive
    damage: str = ""

    @property
    def arch(self) -> str:
        return self.architecture.name if self.architecture else ""
