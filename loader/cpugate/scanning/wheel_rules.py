"""Where a wheel's binaries contradict its tag. Pure."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from cpugate._text import dotted
from cpugate.containers.wheel import Platform
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.formats.library import LIBRARY
from cpugate.gate import platform_rules
from cpugate.gate.verdict import Reason

CODE = "wheel-tag"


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


def late_systems(platforms: Sequence[Platform], binaries: Sequence[Binary]) -> Iterator[Reason]:
    """macOS often loads a library that names a later version, so this can only warn."""
    for platform in platforms:
        for binary in binaries:
            # No ARM Mac is older than macOS 11, and from there on tags count major versions.
            oldest = max(platform.minimum_os, (11, 0) if binary.library.arch == "aarch64" else ())
            minimum = binary.library.minimum_os
            if platform.minimum_os and minimum > oldest:
                message = (
                    f"the wheel is tagged {platform.tag}, but this is for macOS {dotted(minimum)}"
                )
                yield Reason(CODE, message, binary.path)


def _kinds(binaries: Sequence[Binary]) -> list[str]:
    return sorted({f"{binary.library.arch} {binary.library.system.os}" for binary in binaries})


def _not_pure(binaries: Sequence[Binary]) -> Iterator[Reason]:
    """Libraries for each of several platforms can be honest in such a wheel."""
    libraries = [binary for binary in binaries if binary.library.kind == LIBRARY]
    kinds = _kinds(libraries)
    if len(kinds) == 1:
        message = f"the wheel is tagged any, but its libraries are only for {kinds[0]}"
        yield Reason(CODE, message, libraries[0].path)


def _lacking(platform: Platform, family: Sequence[Binary]) -> Iterator[Reason]:
    kinds = _kinds(family)
    for arch in platform.architectures:
        if family and f"{arch} {platform.system.os}" not in kinds:
            shown = "arm64" if (arch, platform.system.os) == ("aarch64", "macos") else arch
            message = (
                f"the wheel is tagged {platform.tag}, but this has no build or slice for "
                f"{shown} {platform.system.os}, only for {', '.join(kinds)}"
            )
            yield Reason(CODE, message, family[0].path)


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
