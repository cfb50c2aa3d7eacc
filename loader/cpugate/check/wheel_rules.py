"""Where a wheel's binaries contradict its tag, and who gets which variant. Pure."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cpugate._text import dotted
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.formats.library import LIBRARY, Library
from cpugate.gate import platform_rules
from cpugate.gate.judge import judge
from cpugate.gate.verdict import Reason
from cpugate.inputs.manylinux import policy_of
from cpugate.inputs.wheel_tags import Platform
from cpugate.inputs.wheels import Wheel
from cpugate.report.model import WHEEL_TAG
from cpugate.targets.named import named_target

# Linkers raise an ARM binary's version to the first that ran on such a CPU.
_FIRST_ON_ARM = {"macos": (11, 0), "ios-simulator": (14, 0)}

_Families = Sequence[Sequence[Closure]]


def served_by_a_sibling(
    wheel: Wheel, wheels: Sequence[Wheel], targets: Sequence[Target]
) -> set[str]:
    """The names of the targets that can't take this variant, and would get another of `wheels`."""
    release = replace(wheel.name, variant="")
    names = set()
    for target in targets:
        if _installs(wheel, target):
            continue
        siblings = (other for other in wheels if replace(other.name, variant="") == release)
        if any(_installs(sibling, target) for sibling in siblings):
            names.add(target.name)
    return names


def contradictions(
    wheel: Wheel, families: _Families, binaries: Sequence[Binary], targets: Sequence[Target]
) -> Iterator[Reason]:
    """`families` are the wheel's builds, and `binaries` are those and their helpers."""
    own_names = {os.path.basename(binary.path) for binary in binaries}
    for platform in wheel.platforms:
        if not platform.architectures:
            yield from _not_pure(binaries)
            continue
        for family in families:
            builds = [closure.root for closure in family if closure.root.library.arch]
            yield from _lacking_architectures(platform, builds)
        for family in families:
            for closure in family:
                yield from _helpers_lacking_a_slice(platform, closure, binaries)
        for binary in binaries:
            for fault in _too_demanding(platform, binary.library, own_names, targets):
                yield _contradiction(platform, fault, binary)


def cpu_contradictions(wheel: Wheel, families: _Families) -> Iterator[Reason]:
    """Each family must have a build for the CPU that the tag or the variant names."""
    promises = [(f"is the variant {wheel.name.variant}", cpu) for cpu in wheel.least_cpus]
    for platform in wheel.platforms:
        if platform.richest_cpu:
            promises.append((f"is tagged {platform.tag}", named_target(platform.richest_cpu)))
    for promise, cpu in promises:
        for family in families:
            missing = {
                closure.root.path: judge(closure.on(cpu), cpu).missing
                for closure in family
                if closure.root.library.architecture == cpu.architecture
            }
            if missing and all(missing.values()):
                path = min(missing, key=lambda path: len(missing[path]))
                message = f"the wheel {promise}, but this also needs {', '.join(missing[path])}"
                yield Reason(WHEEL_TAG, message, path, tuple(missing[path]))


def empty_entry_points(wheel: Wheel) -> Iterator[Reason]:
    for package in wheel.empty_plugin_packages:
        folder = package.replace(".", "/")
        message = f"its cpugate.plugins entry point names {package!r}, but {folder}/ has no library"
        yield Reason("entry-point", message, wheel.path)


def warnings(wheel: Wheel, binaries: Sequence[Binary]) -> Iterator[Reason]:
    for text in wheel.unchecked:
        yield Reason(WHEEL_TAG, f"{text}, so its binaries are not held to that", wheel.path)
    for place in wheel.collisions:
        message = f"several members install to {place}; each must run, since any may win"
        yield Reason("wheel-collision", message, wheel.path)
    if not binaries and any(platform.architectures for platform in wheel.platforms):
        yield Reason("no-binary", "no binary was found in this wheel for a platform", wheel.path)
    for platform in wheel.platforms:
        for binary in binaries:
            yield from _for_a_later_system(platform, binary)


def _installs(wheel: Wheel, target: Target) -> bool:
    own = (cpu for cpu in wheel.least_cpus if cpu.arch == target.arch)
    return all(cpu.build_features <= target.features for cpu in own)


def _contradiction(platform: Platform, fault: str, binary: Binary) -> Reason:
    return Reason(WHEEL_TAG, f"the wheel is tagged {platform.tag}, but this {fault}", binary.path)


def _for_a_later_system(platform: Platform, binary: Binary) -> Iterator[Reason]:
    """Apple's systems often load a library that names a later version, so that only warns."""
    if not platform.minimum_os:
        return
    allowed = platform.minimum_os
    if binary.library.arch == "aarch64":
        allowed = max(allowed, _FIRST_ON_ARM.get(platform.system.os, ()))
    if binary.library.minimum_os > allowed:
        system = "macOS" if platform.system.os == "macos" else "iOS"
        fault = f"is for {system} {dotted(binary.library.minimum_os)}"
        yield _contradiction(platform, fault, binary)


def _platform_names(binaries: Sequence[Binary]) -> list[str]:
    return sorted({f"{binary.library.arch} {binary.library.system.os}" for binary in binaries})


def _not_pure(binaries: Sequence[Binary]) -> Iterator[Reason]:
    """A wheel for any platform may rightly hold libraries for each of several."""
    libraries = [binary for binary in binaries if binary.library.kind == LIBRARY]
    platforms = _platform_names(libraries)
    if len(platforms) == 1:
        message = f"the wheel is tagged any, but its libraries are only for {platforms[0]}"
        yield Reason(WHEEL_TAG, message, libraries[0].path)


def _helpers_lacking_a_slice(
    platform: Platform, closure: Closure, binaries: Sequence[Binary]
) -> Iterator[Reason]:
    """Such a helper is in the wheel, but is not found from that slice of a build."""
    if closure.missing and closure.root.library.arch in platform.architectures:
        names = set(map(os.path.basename, closure.missing))
        helpers = [binary for binary in binaries if os.path.basename(binary.path) in names]
        yield from _lacking_architectures(platform, helpers)


def _lacking_architectures(platform: Platform, family: Sequence[Binary]) -> Iterator[Reason]:
    if not family:
        return
    system = platform.system.os
    present = _platform_names(family)
    if system == "android":  # an ELF file that links no C library suits it too
        bare = [binary.library for binary in family if _is_bare_elf(binary.library)]
        present += [f"{library.arch} android" for library in bare]
    for arch in platform.architectures:
        if f"{arch} {system}" not in present:
            shown = "arm64" if (arch, system) == ("aarch64", "macos") else arch
            fault = f"has no build or slice for {shown} {system}, only for {', '.join(present)}"
            yield _contradiction(platform, fault, family[0])


def _is_bare_elf(library: Library) -> bool:
    return library.system.os == "linux" and not library.system.libc and not library.stamp.os


def _too_demanding(
    platform: Platform, library: Library, own_names: set[str], targets: Sequence[Target]
) -> Iterator[str]:
    """`own_names` are those of the wheel's own binaries."""
    if library.arch not in platform.architectures:
        return
    system = platform.system
    policy = policy_of(system.libc_version, platform.machine) if system.libc == "glibc" else None
    if policy and library.system.libc_version <= policy.glibc:
        system = system.replace(libc_version=policy.glibc)
    for refusal in platform_rules.system_refusals(library.system, system):
        yield f"does not fit it: {refusal.message}"
    forbidden = [
        version
        for name, version in library.linkage.needed_versions
        if policy and policy.forbids(name, version) and name not in own_names
    ]
    if forbidden:
        yield f"does not fit it: needs {', '.join(sorted(forbidden))}"
    # A manylinux tag promises every later glibc. A target that names its own decides instead.
    is_open_ended = any(
        target.arch == library.arch and not target.system.libc_version for target in targets
    )
    if library.executable_stack and platform.system.libc == "glibc" and is_open_ended:
        yield platform_rules.EXECUTABLE_STACK.message
