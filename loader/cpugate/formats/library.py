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

# Who calls the first function on a way to an instruction.
BY_LOADER = "loader"  # a constructor, an ifunc resolver, a TLS callback or DllMain
BY_IMPORT = "import"  # a language's runtime, when it imports the file: PyInit_*, JNI_OnLoad
BY_EXEC = "exec"  # the kernel, when it starts a program
BY_CALL = "call"  # anyone, once the file is loaded


# Why a way to an instruction is no proof of a crash.
IS_CHOSEN = "is-chosen"  # its package opens the file only by choice, and asks the CPU
LIBRARY_REPLIES = "library-replies"  # a library tells the file of the CPU, which may guard it
CALLER_ASKS = "caller-asks"  # what links the file asks the CPU, and may call it only if all is well
UNREAD_LIBRARY = "unread-library"  # a library that was not audited may check for it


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
    root: str = ""  # BY_LOADER and so on; empty if no way to it was found
    entry: str = ""  # with BY_IMPORT, the export that the runtime calls first: "PyInit__core"
    doubt: str = ""  # IS_CHOSEN and so on, if it is among the doubtful


# What an export tells of the CPU: its name, its first argument, its result, the known bits, and
# whether that is sure, or holds only until a call changes a setting. A variable has one for each
# byte, whose offset the engine gives in the argument's place.
Reply = tuple[str, int, int, int, bool]


class Reach(Frozen):
    """What becomes of the features that a file uses and one CPU lacks."""

    cpu: str = ""  # the target's name; empty for the architecture's plainest CPU
    needs: tuple[Evidence, ...] = ()  # reached; one for each feature, prerequisites aside
    # Of presumed features: the ways that are reached if no other library tells of the CPU.
    unless_others_ask: tuple[Evidence, ...] = ()
    doubtful: tuple[Evidence, ...] = ()  # likewise: the ways that may crash
    presumed: frozenset[str] = frozenset()  # past something that may be a check
    behind_checks: frozenset[str] = frozenset()  # past checks that were worked out, and are closed
    dead: frozenset[str] = frozenset()  # nothing leads to them
    functions: tuple[int, int] = (0, 0)  # those shown to be unreachable, of all that use them
    causes: tuple[tuple[str, int], ...] = ()  # of presumption, each with its number of functions
    is_complete: bool = True  # False if the evaluation ran out of steps
    replies: tuple[Reply, ...] = ()  # what it tells the files that link it
    has_sure_replies: bool = True  # of those that it was given


class Inference(Frozen):
    """What an audit made of the machine code."""

    problem: str = ""  # why nothing can be concluded
    cause: str = ""  # of the problem: UNSUPPORTED, MISSING_EXTRA or FAILED
    reaches: tuple[Reach, ...] = ()  # on the plainest CPU, then on each target of the audit
    asks: bool = False  # the code has a way of its own to learn of the CPU
    has_several_modules: bool = False  # each with an entry of its own, such as `PyInit_*`
    largest_page: int = 0  # that its start-up accepts; 0 if nothing shows a limit
    page_refuser: str = ""  # the function that refuses a larger one

    @property
    def plainest(self) -> Reach:
        """What holds on the architecture's plainest CPU."""
        return self.reaches[0] if self.reaches else Reach()

    def reach_on(self, target: str) -> Reach:
        """For a target that the audit was not given, what holds of the plainest CPU is presumed."""
        for reach in self.reaches[1:]:
            if reach.cpu == target:
                return reach
        plainest = self.plainest
        presumed = plainest.presumed | plainest.behind_checks
        return Reach(
            target,
            plainest.needs,
            doubtful=plainest.doubtful,
            presumed=presumed,
            dead=plainest.dead,
        )


class Linkage(Frozen):
    """What the platform's loader will open with a binary, and where it will look."""

    needed: tuple[str, ...] = ()
    own_name: str = ""  # SONAME, or the install name
    rpath: tuple[str, ...] = ()  # also serves what this binary's dependencies need
    runpath: tuple[str, ...] = ()
    needed_versions: tuple[tuple[str, str], ...] = ()  # ("libstdc++.so.6", "GLIBCXX_3.4.32")
    defined_versions: tuple[str, ...] = ()
    unversioned_imports: tuple[str, ...] = ()  # of an ELF plugin; weak ones aside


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
    is_cut_short: bool = False  # the damage is a segment past the file's end, which is SIGBUS

    @property
    def arch(self) -> str:
        return self.architecture.name if self.architecture else ""
