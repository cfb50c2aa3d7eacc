"""Where a wheel's binaries contradict its tag. Pure."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from cpugate._text import dotted
from cpugate.containers.wheel import Wheel
from cpugate.containers.wheel_tags import Platform
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.formats.library import LIBRARY, Library
from cpugate.gate import platform_rules
from cpugate.gate.judge import judge
from cpugate.gate.verdict import Reason
from cpugate.targets.named import named_target

CODE = "wheel-tag"
# Linkers raise an ARM binary's version to the first that ran on such a CPU.
_FIRST_ON_ARM = {"macos": (11, 0), "ios-simulator": (14, 0)}


def contradictions(
    platforms: Sequence[Platform],
    families: Sequence[Sequence[Closure]],
    binaries: Sequence[Binary],
    targets: Sequence[Target],
) -> Iterator[Reason]:
    """`families` are the wheel's builds, and `binaries` are those and their helpers."""
    for platform in platforms:
        if not platform.architectures:
            yield from _not_pure(binaries)
            continue
        for family in families:
            yield from _lacking(platform, [each.root for each in family if each.root.library.arch])
        # A helper that lacks a slice is not found from that slice of a build.
        for closure in (each for family in families for each in family if each.missing):
            names = {os.path.basename(name) for name in closure.missing}
            helper = [each for each in binaries if os.path.basename(each.path) in names]
            if closure.root.library.arch in platform.architectures:
                yield from _lacking(platform, helper)
        for binary in binaries:
            for message in _too_demanding(platform, binary, targets):
                yield Reason(
                    CODE, f"the wheel is tagged {platform.tag}, but this {message}", binary.path
                )


def cpu_contradictions(wheel: Wheel, families: Sequence[Sequence[Closure]]) -> Iterator[Reason]:
    """Each family must have a build for the CPU that the tag or the variant names."""
    promises = [(f"is the variant {wheel.name.variant}", cpu) for cpu in wheel.least_cpus]
    promises += [
        (f"is tagged {each.tag}", named_target(each.richest_cpu))
        for each in wheel.platforms
        if each.richest_cpu
    ]
    for promise, cpu in promises:
        for family in families:
            own = [each for each in family if each.root.library.architecture == cpu.architecture]
            lacking = {each.root.path: judge(each.on(cpu), cpu).missing for each in own}
            if lacking and all(lacking.values()):
                path = min(lacking, key=lambda path: len(lacking[path]))
                message = f"the wheel {promise}, but this also needs {', '.join(lacking[path])}"
                yield Reason(CODE, message, path, tuple(lacking[path]))


def warnings(wheel: Wheel, binaries: Sequence[Binary]) -> Iterator[Reason]:
    for text in wheel.unchecked:
        yield Reason(CODE, f"{text}, so its binaries are not held to that", wheel.path)
    for place in wheel.collisions:
        message = f"several members install to {place}; each must run, since any may win"
        yield Reason("wheel-collision", message, wheel.path)
    if not binaries and any(platform.architectures for platform in wheel.platforms):
        yield Reason("no-binary", "no binary was found in this wheel for a platform", wheel.path)
    # Apple's systems often load a library that names a later version, so that only warns.
    for platform in wheel.platforms:
        for binary in binaries:
            library, system = binary.library, "macOS" if platform.system.os == "macos" else "iOS"
            first = _FIRST_ON_ARM.get(platform.system.os, ()) if library.arch == "aarch64" else ()
            if platform.minimum_os and library.minimum_os > max(platform.minimum_os, first):
                later = f"{system} {dotted(library.minimum_os)}"
                message = f"the wheel is tagged {platform.tag}, but this is for {later}"
                yield Reason(CODE, message, binary.path)


def _kinds(binaries: Sequence[Binary]) -> list[str]:
    return sorted({f"{binary.library.arch} {binary.library.system.os}" for binary in binaries})


def _not_pure(binaries: Sequence[Binary]) -> Iterator[Reason]:
    """A wheel for any platform may rightly hold libraries for each of several."""
    libraries = [binary for binary in binaries if binary.library.kind == LIBRARY]
    kinds = _kinds(libraries)
    if len(kinds) == 1:
        message = f"the wheel is tagged any, but its libraries are only for {kinds[0]}"
        yield Reason(CODE, message, libraries[0].path)


def _lacking(platform: Platform, family: Sequence[Binary]) -> Iterator[Reason]:
    kinds = _kinds(family)
    if platform.system.os == "android":  # an ELF file that links no C library suits it too
        kinds += [f"{each.library.arch} android" for each in family if _is_bare_elf(each.library)]
    for arch in platform.architectures:
        if family and f"{arch} {platform.system.os}" not in kinds:
            shown = "arm64" if (arch, platform.system.os) == ("aarch64", "macos") else arch
            message = (
                f"the wheel is tagged {platform.tag}, but this has no build or slice for "
                f"{shown} {platform.system.os}, only for {', '.join(kinds)}"
            )
            yield Reason(CODE, message, family[0].path)


def _is_bare_elf(library: Library) -> bool:
    return (library.system.os, library.system.libc, library.stamp.os) == ("linux", "", "")


def _too_demanding(platform: Platform, binary: Binary, targets: Sequence[Target]) -> Iterator[str]:
    library = binary.library
    if library.arch not in platform.architectures:
        return
    for _, message in platform_rules.system_refusals(library.system, platform.system):
        yield f"does not fit it: {message}"
    # A manylinux tag promises every later glibc. A target that names its own decides instead.
    open_ended = any(t.arch == library.arch and not t.system.libc_version for t in targets)
    if library.executable_stack and platform.system.libc == "glibc" and open_ended:
        yield platform_rules.EXECUTABLE_STACK
