"""The dependency closure: every library that the system's loader would open with a binary."""

from __future__ import annotations

from cpugate._frozen import Frozen
from cpugate.formats.library import ELF, MACH_O, Library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from cpugate.cpu.target import Target

# Every process has these open already.
_ALWAYS_OPEN = ("libc.so.", "libc.musl-", "ld-linux", "ld-musl-", "ld.so.", "ld64.so.")
# musl answers to these names itself.
_PART_OF_MUSL = tuple(f"lib{name}." for name in ("c", "pthread", "rt", "m", "dl", "util", "xnet"))
# Every system has these, so only a copy that comes with the binary is judged.
RUNTIME = tuple(
    f"lib{name}.so."
    for name in ("m", "dl", "rt", "pthread", "util", "resolv", "mvec", "gcc_s", "stdc++")
)


class Binary(Frozen):
    path: str
    library: Library
    from_system: bool = False  # found among this machine's own libraries, which are not audited


class LackingVersions(Frozen):
    """Symbol versions that one file asks of a library, which does not define them."""

    user: str
    provider: str
    versions: tuple[str, ...]
    spare: str = ""  # a copy that has them, where the loader would not look by itself


class Closure(Frozen):
    root: Binary
    dependencies: tuple[Binary, ...] = ()
    missing: tuple[str, ...] = ()
    problem: str = ""
    # If targets load different files: each one's own closure. The fields above are their union.
    by_target: tuple[tuple[str, Closure], ...] = ()
    lacking_versions: tuple[LackingVersions, ...] = ()  # a load itself is left to find these

    @property
    def binaries(self) -> tuple[Binary, ...]:
        return (self.root, *self.dependencies)

    def on(self, target: Target) -> Closure:
        own = dict(self.by_target).get(target.name)
        return own.replace(root=self.root) if own else self


def is_musl(root: Library, target: Target) -> bool:
    return root.format == ELF and (root.system.libc or target.system.libc) == "musl"


def is_the_systems(name: str, root: Library, on_musl: bool) -> bool:
    if root.format == MACH_O:
        return name.startswith(("/usr/lib/", "/System/"))
    if on_musl and name.startswith(_PART_OF_MUSL):
        return True
    return name == "libc.so" or name.startswith(_ALWAYS_OPEN)


def is_left_to_the_system(name: str, users: Iterable[Library], library_path: str) -> bool:
    """Whether `name` is a runtime library, and no search path could lead to a bundled copy."""
    has_paths = library_path or any(user.linkage.rpath or user.linkage.runpath for user in users)
    return name.startswith(RUNTIME) and not has_paths


def stands_alone(library: Library, target: Target, library_path: str) -> bool:
    """Whether the closure is sure to hold nothing else, so that no search is needed."""
    on_musl = is_musl(library, target)
    return not library.glibc_marks and all(
        is_the_systems(name, library, on_musl)
        or is_left_to_the_system(name, [library], library_path)
        for name in library.linkage.needed
    )
