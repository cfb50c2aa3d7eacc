"""The files of a package or an archive that a target never loads. Pure."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence

from cpugate.check.bundle import Bundle
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary
from cpugate.formats.library import ARCHIVE, EXECUTABLE, OBJECT, PE, Library
from cpugate.formats.names import is_named_like_a_module
from cpugate.gate import platform_rules
from cpugate.packages.package import Package

# A file that is shipped for one of several platforms says so in the last few names of its path.
_PLATFORM_WORD = re.compile(
    r"(?<![a-z])(arm|aarch|amd64|x86|x64|ia32|i?[36]86|ppc|powerpc|s390|riscv|mips|loong|prebuil)",
    re.IGNORECASE,
)
_NAMES_WITH_A_PLATFORM_WORD = 4
# npm's custom, as in `@scope/thing-linux-arm64`.
_PLATFORM_PACKAGE = re.compile(r"(.+?)[-/](linux|linuxmusl|darwin|win32|android|freebsd)-\w")

_Platform = tuple[str, str]  # an architecture and a system


def unloaded_in(bundle: Bundle, target: Target) -> set[str]:
    """The paths of static code, Windows launchers, and what is prebuilt for another platform.

    A file that is in no package or archive is none of these: the user put it there to be judged.
    """
    binaries = [closure.root for closure in bundle.closures]
    packaged = [binary for binary in binaries if bundle.tree.top or binary.path in bundle.owners]
    wheel = bundle.wheel_to_install
    systems = [platform.system.os for platform in wheel.platforms] if wheel else [target.system.os]
    inert = {binary.path for binary in packaged if _is_inert(binary.library, "windows" in systems)}
    # A stamp shows that a file is meant to be gated all the same.
    unloaded = inert - {binary.path for binary in packaged if _has_stamp(binary.library)}
    if wheel:  # its tags promise one platform, so a file for another is a fault
        return unloaded
    loadable = [
        binary for binary in packaged if binary.path not in inert and binary.library.architecture
    ]
    unloaded |= _Prebuilt(loadable, bundle, target).for_other_platforms()
    if bundle.is_payload:
        fitting = {binary.path for binary in packaged if bundle.is_for(binary, target)}
        unloaded |= {binary.path for binary in packaged} - fitting
    return unloaded


class _Prebuilt:
    """Binaries that may have been shipped for several platforms at once."""

    def __init__(self, binaries: Sequence[Binary], bundle: Bundle, target: Target) -> None:
        self._binaries = binaries
        self._bundle = bundle
        self._target = target
        counts = Counter(map(_platform, binaries))
        highest_count = max(counts.values(), default=0)
        self._usual_platforms = {key for key, count in counts.items() if count == highest_count}
        self._usual_systems = {system for _arch, system in self._usual_platforms}
        self._platforms_of: dict[Package | None, set[_Platform]] = {}
        self._libcs_of: dict[tuple[Package | None, str], set[str]] = {}  # by owner and architecture
        for binary in binaries:
            owner = self._owner(binary)
            library = binary.library
            self._platforms_of.setdefault(owner, set()).add(_platform(binary))
            self._libcs_of.setdefault((owner, library.arch), set()).add(library.system.libc)
        usable = list(filter(self._is_usable, binaries))
        self._served = set(map(self._purpose, usable))
        self._served_projects = {_project_of(self._owner(binary)) for binary in usable} - {""}

    def for_other_platforms(self) -> set[str]:
        """One slice that counts is enough for a universal binary."""
        counting = {binary.path for binary in self._binaries if self._counts(binary)}
        return {binary.path for binary in self._binaries} - counting

    def _counts(self, binary: Binary) -> bool:
        """Whether its verdict decides. Nobody installed a payload for the target in particular."""
        if self._is_usable(binary):
            return not self._is_spare(binary)
        return not self._bundle.is_payload and self._was_meant_to_run(binary)

    def _is_usable(self, binary: Binary) -> bool:
        """Whether it is for the target's platform."""
        if platform_rules.foreign(binary.library, self._target):
            return False
        # A named CPU has no system, so that of the installed packages stands in for it.
        system = binary.library.system.os
        is_usual = not (self._owner(binary) and system) or system in self._usual_systems
        return bool(self._target.system.os) or is_usual

    def _is_spare(self, binary: Binary) -> bool:
        """Whether it is a copy for the other C library."""
        own_libc = binary.library.system.libc
        wanted_libc = self._target.system.libc
        if not own_libc or not wanted_libc or own_libc == wanted_libc:
            return False
        owner = self._owner(binary)
        has_twin = owner is not None and wanted_libc in self._libcs_of[owner, binary.library.arch]
        # npm installs an addon's packages for both, and the addon picks one.
        return has_twin or binary.path.endswith(".node") or self._bundle.is_payload

    def _was_meant_to_run(self, binary: Binary) -> bool:
        """For a file that the target can't use: whether it was shipped for it by mistake."""
        if _project_of(self._owner(binary)) in self._served_projects:
            return False  # a sibling package serves the target, as npm's do
        is_module = is_named_like_a_module(binary.path)
        has_one_platform = len(self._platforms_of[self._owner(binary)]) == 1
        if has_one_platform and (is_module or _platform(binary) in self._usual_platforms):
            return True  # the whole package was installed for another machine
        if not (is_module or binary.library.kind == EXECUTABLE):
            return False  # a plain library may be data, such as a debugger's helper
        if binary.library.system.os not in self._usual_systems:
            return False
        # What is left is a mistake, unless its path names its platform or it has a usable twin.
        names = binary.path.removeprefix(self._bundle.tree.top).split(os.sep)
        names = names[-_NAMES_WITH_A_PLATFORM_WORD:]
        if is_module:  # every module's own name has its platform
            del names[-1]
        is_labelled = bool(_PLATFORM_WORD.search("/".join(names)))
        return not is_labelled and self._purpose(binary) not in self._served

    def _purpose(self, binary: Binary) -> tuple[Package | None, str]:
        """Equal for one program's or module's builds for several platforms."""
        return self._owner(binary), os.path.basename(binary.path).partition(".")[0]

    def _owner(self, binary: Binary) -> Package | None:
        return self._bundle.owners.get(binary.path)


def _project_of(package: Package | None) -> str:
    """Equal for the packages that each hold one platform's part of a project; else empty."""
    named = _PLATFORM_PACKAGE.match(package.name) if package else None
    return named[1] if named else ""


def _platform(binary: Binary) -> _Platform:
    return binary.library.arch, binary.library.system.os


def _is_inert(library: Library, is_for_windows: bool) -> bool:
    is_launcher = library.kind == EXECUTABLE and library.format == PE
    return library.kind in (ARCHIVE, OBJECT) or (is_launcher and not is_for_windows)


def _has_stamp(library: Library) -> bool:
    parts = [member for _name, member in library.members] or [library]
    return any(part.stamp.units for part in parts)
