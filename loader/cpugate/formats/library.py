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


# Why there is no audit: of such a file there never is; a package is missing; it went wrong.
UNSUPPORTED, MISSING_EXTRA, FAILED = "unsupported", "missing-extra", "failed"


class Evidence(Frozen):
    """Why machine code is held to need a feature."""

    feature: str
    address: int
    instruction: str
    symbol: str = ""
    chain: tuple[str, ...] = ()  # the calls from an initialiser, if it is reached at load
    share: tuple[int, ...] = ()  # in the baseline: so many functions, of so many that could show it
    unchecked: bool = False  # nothing in the file asks the CPU
    callers: tuple[str, ...] = ()  # the calls from an entry point, if it is reached in a call
    check: str = ""  # what the check on the way does wrong, such as "tests avx"
    is_certain: bool = False  # every load that does not fail runs it


class Reach(Frozen):
    """What becomes of the features that a file uses and one CPU lacks."""

    cpu: str = ""  # the target's name; empty for the architecture's plainest CPU
    needs: tuple[Evidence, ...] = ()  # reached; one for each feature, prerequisites aside
    presumed: frozenset[str] = frozenset()  # past something that may be a check
    behind_checks: frozenset[str] = frozenset()  # past checks that were worked out, and are closed
    dead: frozenset[str] = frozenset()  # nothing leads to them
    functions: tuple[int, int] = (0, 0)  # those shown to be unreachable, of all that use them
    is_complete: bool = True  # False if the evaluation ran out of steps


class Inference(Frozen):
    """What an audit made of the machine code. The first two fields are for the plainest CPU."""

    needs: tuple[Evidence, ...] = ()
    behind_checks: frozenset[str] = frozenset()
    problem: str = ""  # why nothing can be concluded
    cause: str = ""  # of the problem: UNSUPPORTED, MISSING_EXTRA or FAILED
    reaches: tuple[Reach, ...] = ()  # on the plainest CPU, then on each target of the audit

    def reach_on(self, target: str) -> Reach:
        """For a target that the audit was not given, what holds of the plainest CPU is presumed."""
        for reach in self.reaches[1:]:
            if reach.cpu == target:
                return reach
        plainest = self.reaches[0] if self.reaches else Reach()
        return Reach(target, self.needs, plainest.presumed | self.behind_checks, dead=plainest.dead)


class Linkage(Frozen):
    """What the platform's loader will open with a binary, and where it will look."""

    needed: tuple[str, ...] = ()
    own_name: str = ""  # SONAME, or the install name
    rpath: tuple[str, ...] = ()  # also serves what this binary's dependencies need
    runpath: tuple[str, ...] = ()


class GlibcMarks(Frozen):
    """The GLIBC_ABI_* versions that may be backported: those a binary needs, or libc defines."""

    names: frozenset[str]
    release_otherwise: tuple[int, ...]  # that the binary needs of a glibc that has them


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
    glibc_marks: GlibcMarks | None = None

    @property
    def arch(self) -> str:
        return self.architecture.name if self.architecture else ""
