"""The builds to make, and the checks before and after each. Every build system uses these."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cpugate.build.compiler import Compiler, chooses_cpu, split
from cpugate.build.cpu_flags import cpu_flags, surplus
from cpugate.build.flags import stamp_flags
from cpugate.cpu.target import Target
from cpugate.errors import BuildError, ConfigError
from cpugate.gate.verdict import COMPATIBLE
from cpugate.targets.labels import label_for
from cpugate.targets.models import DEFAULT_BUILDS
from cpugate.targets.resolve import resolve_name

# The user's own flags, by where they came from: "CFLAGS", "extra_compile_args".
GivenFlags = Mapping[str, Sequence[str]]

# `pkg/_core.py`, which makes `import pkg._core` choose among the builds beside it.
IMPORT_SHIM = '"""Written by cpugate."""\n\nimport cpugate\n\ncpugate.import_module(__name__)\n'


@dataclass(frozen=True)
class PlannedBuild:
    target: Target
    label: str
    flags: tuple[str, ...]  # to follow the user's, so that a lower -march there can't win


def environment_flags(*variables: str) -> dict[str, list[str]]:
    return {variable: split(os.environ.get(variable, ""), variable) for variable in variables}


def flatten(given: GivenFlags) -> list[str]:
    return [flag for flags in given.values() for flag in flags]


def default_targets(compiler: Compiler) -> tuple[str, ...]:
    arch = compiler.architecture.name
    return DEFAULT_BUILDS.get(f"{arch}/{compiler.os}") or DEFAULT_BUILDS.get(arch, (arch,))


def targets_for(compiler: Compiler, names: Sequence[str]) -> list[str]:
    """Those of a package's targets that `compiler` builds for; if none is, its defaults."""
    own = [name for name in names if resolve_name(name).architecture == compiler.architecture]
    return own or list(default_targets(compiler))


def plan(compiler: Compiler, names: Sequence[str], given: GivenFlags) -> list[PlannedBuild]:
    """One build for each distinct target. Fails if a given flag would raise one."""
    targets = {target.name: target for target in map(resolve_name, names)}
    planned_builds = []
    for target in targets.values():
        if target.architecture != compiler.architecture:
            raise ConfigError(
                f"{target.name} is {target.arch}, and {compiler.command[0]} builds for "
                f"{compiler.architecture.name}; name a cross compiler with --cc"
            )
        flags = cpu_flags(target, compiler)
        _refuse_raising_flags(target, compiler, flags, given)
        flags += stamp_flags(compiler.msvc_syntax)
        planned_builds.append(PlannedBuild(target, label_for(target.name), tuple(flags)))
    return planned_builds


def verify(path: str, target: Target, shown_as: str = "") -> None:
    """Read a finished build back. Fails unless it, and all that it links, runs on `target`."""
    from cpugate.scanning.scan import verdict_on  # slow to import, and `flags` has no use for it

    verdict = verdict_on(path, target)
    if verdict.status == COMPATIBLE:
        return
    name = shown_as or os.path.basename(path)
    lines = [f"{name} was built for {target.name}, and would be refused there:"]
    lines += [f"  {reason.message}" for reason in verdict.reasons]
    if verdict.missing:
        lines.append("Look for a CPU flag on one of its files, or on a library that it links.")
    raise BuildError("\n".join(lines))


def _refuse_raising_flags(
    target: Target, compiler: Compiler, ours: Sequence[str], given: GivenFlags
) -> None:
    for origin, flags in given.items():
        for flag in filter(chooses_cpu, flags):
            stamp = compiler.needs([*ours, flag])
            extra = surplus(stamp, target) if stamp else []
            if extra:
                more = f" and {len(extra) - 4} more" if len(extra) > 4 else ""
                raise BuildError(
                    f"{flag} in {origin} raises the build for {target.name} above its target: "
                    f"it would need {', '.join(extra[:4])}{more}\n"
                    "Remove that flag; cpugate chooses the CPU flags of each build."
                )
