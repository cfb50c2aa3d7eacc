"""What an installer knows of a machine: the wheels that fit it, and its markers. Pure."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from packaging import tags
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from cpugate._text import dotted
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError

# A target that names no version gets every wheel that exists.
_NEWEST_GLIBC = (2, 50)
_NEWEST_MUSL = (1, 2)
_NEWEST_MACOS = (26, 0)
_NEWEST_PATCH = 99  # of a Python that is given as 3.12
_OLD_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class _SystemNames(NamedTuple):
    sys_platform: str
    platform_system: str
    platform_release: str
    machines: dict[str, str]  # what `uname -m` says, where that is not our name


_SYSTEMS = {
    "linux": _SystemNames("linux", "Linux", "6.0.0", {"x86": "i686", "arm": "armv7l"}),
    "macos": _SystemNames("darwin", "Darwin", "25.0.0", {"aarch64": "arm64"}),
    "windows": _SystemNames("win32", "Windows", "10", {"x86_64": "AMD64", "aarch64": "ARM64"}),
}


@dataclass(frozen=True)
class Platform:
    """Targets with equal platforms get the same wheels."""

    system: str
    machine: str
    platform_tags: tuple[str, ...]  # best first
    python: tuple[int, ...]
    is_free_threaded: bool = False

    @cached_property
    def ranks(self) -> dict[tags.Tag, int]:
        """Of each tag that fits. The best is first, and has the rank 0."""
        version = self.python[:2]
        interpreter = f"cp{version[0]}{version[1]}"
        abi = interpreter + "m" if version < (3, 8) else interpreter
        if self.is_free_threaded:
            abi += "t"
        native = tags.cpython_tags(version, [abi], self.platform_tags)
        pure = tags.compatible_tags(version, interpreter, self.platform_tags)
        return {tag: rank for rank, tag in enumerate(dict.fromkeys([*native, *pure]))}

    @cached_property
    def markers(self) -> dict[str, str]:
        names = _SYSTEMS[self.system]
        return {
            "implementation_name": "cpython",
            "implementation_version": dotted(self.python),
            "os_name": "nt" if self.system == "windows" else "posix",
            "platform_machine": self.machine,
            "platform_python_implementation": "CPython",
            "platform_release": names.platform_release,
            "platform_system": names.platform_system,
            "platform_version": "",
            "python_full_version": dotted(self.python),
            "python_version": dotted(self.python[:2]),
            "sys_platform": names.sys_platform,
        }

    def needs(self, requirement: Requirement, extra: str = "") -> bool:
        """`extra` is the one that was asked of the package that has this requirement."""
        if requirement.marker is None:
            return True
        try:
            return requirement.marker.evaluate({**self.markers, "extra": extra})
        except (ValueError, LookupError) as error:
            raise ConfigError(f"the marker of {requirement.name} makes no sense: {error}") from None

    def has_python(self, requires_python: str) -> bool:
        try:
            return SpecifierSet(requires_python).contains(dotted(self.python))
        except InvalidSpecifier:
            return True  # pip ignores such a bound


def platform_of(
    target: Target, python: tuple[int, ...], is_free_threaded: bool = False
) -> Platform:
    system = target.system.os or "linux"
    if system not in _SYSTEMS:
        raise ConfigError(f"--requirements knows the wheels of {', '.join(_SYSTEMS)}, not {system}")
    machine = _SYSTEMS[system].machines.get(target.arch, target.arch)
    if machine == "armv7l" and "armv7" not in target.features:
        machine = "armv6l"
    if system == "linux":
        platform_tags = tuple(_linux_tags(target, machine))
    elif system == "macos":
        platform_tags = tuple(tags.mac_platforms(_NEWEST_MACOS, machine))
    else:
        platform_tags = ("win32" if machine == "x86" else f"win_{machine.lower()}",)
    if len(python) < 3:
        python = (*python, _NEWEST_PATCH)
    return Platform(system, machine, platform_tags, python, is_free_threaded)


def _linux_tags(target: Target, machine: str) -> Iterator[str]:
    """In the order of `packaging.tags`, which works them out only for the machine that it is on."""
    yield f"linux_{machine}"
    if target.system.libc == "musl":
        newest_minor = (*target.system.libc_version, *_NEWEST_MUSL)[1]
        for minor in range(newest_minor, -1, -1):
            yield f"musllinux_1_{minor}_{machine}"
        return
    newest_minor = (*target.system.libc_version, *_NEWEST_GLIBC)[1]
    for minor in range(newest_minor, min(_OLD_MANYLINUX) - 1, -1):
        yield f"manylinux_2_{minor}_{machine}"
        if minor in _OLD_MANYLINUX:
            yield f"{_OLD_MANYLINUX[minor]}_{machine}"
