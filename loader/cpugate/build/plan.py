"""The builds to make, and the checks before and after each. Every build system uses these."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cpugate._text import some_of
from cpugate.build.compiler import Compiler, chooses_cpu, split
from cpugate.build.cpu_flags import cpu_flags, surplus
from cpugate.build.flags import stamp_flags
from cpugate.cpu.target import Target
from cpugate.errors import BuildError, ConfigError
from cpugate.targets.host import host
from cpugate.targets.labels import label_for
from cpugate.targets.models import DEFAULT_BUILDS
from cpugate.targets.named import level_of
from cpugate.targets.resolve import resolve_name

# The user's own flags, by where they came from: "CFLAGS", "extra_compile_args".
GivenFlags = Mapping[str, Sequence[str]]

# In place of a target: one build under the usual name, with no CPU flags but the user's own.
PLAIN = "plain"
_MOST_FEATURES_NAMED = 4
_CHOOSE_CONTRACTION = ("-ffp-contract=", "-ffast-math", "-Ofast", "fp:contract", "fp:fast")


@dataclass(frozen=True)
class PlannedBuild:
    target: Target | None  # None for a plain build
    cpu_flags: tuple[str, ...]
    stamp_flags: tuple[str, ...]
    float_flags: tuple[str, ...] = ()  # they make all builds round alike

    @property
    def name(self) -> str:
        return self.target.name if self.target else PLAIN

    @property
    def label(self) -> str:
        return label_for(self.name)

    @property
    def flags(self) -> tuple[str, ...]:
        """They go after the user's flags, so that they override a lower -march there."""
        return self.cpu_flags + self.float_flags + self.stamp_flags

    def file_name(self, stem: str, suffix: str) -> str:
        return f"{stem}.{self.label}{suffix}" if self.target else stem + suffix


def environment_flags(*variables: str) -> dict[str, list[str]]:
    return {variable: split(os.environ.get(variable, ""), variable) for variable in variables}


def flatten(given: GivenFlags) -> list[str]:
    return [flag for flags in given.values() for flag in flags]


def default_targets(compiler: Compiler) -> tuple[str, ...]:
    arch = compiler.architecture.name
    return DEFAULT_BUILDS.get(f"{arch}/{compiler.os}") or DEFAULT_BUILDS.get(arch, (arch,))


def targets_for(compiler: Compiler, names: Sequence[str]) -> list[str]:
    """The targets to build: those of CPUGATE_TARGETS, or else `names`, or else the defaults.

    A list may mix architectures, and counts only if it has a target that `compiler` builds for.
    """
    return (
        targets_of_the_variable(compiler)
        or of_its_architecture(compiler, names)
        or list(default_targets(compiler))
    )


def requested_targets(compiler: Compiler, names: Sequence[str]) -> list[str]:
    """As `targets_for`, but for a command line, where `plan` refuses another architecture's CPU."""
    return targets_of_the_variable(compiler) or list(names or default_targets(compiler))


def targets_of_the_variable(compiler: Compiler) -> list[str]:
    # A comma before - or + belongs to the target, as in `haswell,-fma`.
    names = re.split(r"[\s;]+|,(?![-+])", os.environ.get("CPUGATE_TARGETS", ""))
    try:
        return of_its_architecture(compiler, [name for name in names if name])
    except ConfigError as error:
        raise ConfigError(f"CPUGATE_TARGETS: {error}") from None


def of_its_architecture(compiler: Compiler, names: Sequence[str]) -> list[str]:
    if _is_plain(names):
        return [PLAIN]
    return [name for name in names if build_target(name).architecture == compiler.architecture]


def build_target(name: str) -> Target:
    """`host` is this machine's level, so it replaces that build of an earlier, whole set."""
    return resolve_name(level_of(host()) if name.lower() == "host" else name)


def _is_plain(names: Sequence[str]) -> bool:
    lowered = {name.lower() for name in names}
    if PLAIN in lowered and len(lowered) > 1:
        raise ConfigError(f"{PLAIN!r} asks for one build, so no other target can stand beside it")
    return PLAIN in lowered


def plan(compiler: Compiler, names: Sequence[str], given: GivenFlags) -> list[PlannedBuild]:
    """One build for each distinct target. Fails if a given flag needs more than a target has."""
    stamp = tuple(stamp_flags(compiler.msvc_syntax))
    if _is_plain(names):
        return [PlannedBuild(None, (), stamp)]
    targets = {target.name: target for target in map(build_target, names)}
    float_flags = _float_flags(compiler, flatten(given))
    planned_builds = []
    for target in targets.values():
        if target.architecture != compiler.architecture:
            raise ConfigError(
                f"{target.name} is {target.arch}, and {compiler.command[0]} builds for "
                f"{compiler.architecture.name}; name a cross compiler with --cc or CC"
            )
        flags = cpu_flags(target, compiler)
        _refuse_raising_flags(target, compiler, flags, given)
        planned_builds.append(PlannedBuild(target, tuple(flags), stamp, float_flags))
    return planned_builds


def _float_flags(compiler: Compiler, given: Sequence[str]) -> tuple[str, ...]:
    """x86's baseline has no FMA, so contracting a * b + c would round differently on some CPUs."""
    has_chosen = any(mark in flag for flag in given for mark in _CHOOSE_CONTRACTION)
    # MSVC's own default is not to contract.
    if has_chosen or compiler.architecture.isa != "x86" or compiler.name == "msvc":
        return ()
    return ("/clang:-ffp-contract=off" if compiler.msvc_syntax else "-ffp-contract=off",)


def plainest_first(builds: Sequence[PlannedBuild]) -> list[PlannedBuild]:
    return sorted(builds, key=lambda build: build.target.rank if build.target else ())


def _refuse_raising_flags(
    target: Target, compiler: Compiler, target_flags: Sequence[str], given: GivenFlags
) -> None:
    for origin, flags in given.items():
        for flag in filter(chooses_cpu, flags):
            stamp = compiler.needs([*target_flags, flag])
            extra = surplus(stamp, target) if stamp else []
            if extra:
                raise BuildError(
                    f"{flag} in {origin} raises the build for {target.name} above its target: "
                    f"it would need {some_of(extra, _MOST_FEATURES_NAMED)}\n"
                    "Remove that flag; cpugate chooses the CPU flags of each build."
                )
