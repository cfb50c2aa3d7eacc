"""The oldest CPU that runs some builds. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cpugate.cpu.architectures import Architecture
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Closure
from cpugate.gate.judge import declared_needs, inferred_needs, parts_of
from cpugate.targets.named import level_of, named_target


class OldestCpu(NamedTuple):
    arch: str
    level: str
    features: tuple[str, ...]  # beyond the level, best first, less those that others imply
    needs: frozenset[str]

    def __str__(self) -> str:
        return " + ".join([self.level, *self.features])

    def is_level_met_by(self, target: Target) -> bool:
        return self.needs & named_target(self.level).features <= target.features


def needs_of(closure: Closure) -> frozenset[str]:
    """What a binary and all that it loads need, whatever the target."""
    needs: set[str] = set()
    for part in parts_of(closure):
        if not part.from_system:
            library = part.library
            needs |= library.stamp.features | declared_needs(library) | inferred_needs(library)
    return frozenset(needs)


def oldest_cpus(families: Iterable[Sequence[Closure]]) -> tuple[OldestCpu, ...]:
    """One for each architecture. Of a family's builds, the plainest is enough."""
    needs: dict[Architecture, frozenset[str]] = {}
    for builds in families:
        choices: dict[Architecture, list[frozenset[str]]] = {}
        for build in builds:
            if architecture := build.root.library.architecture:
                choices.setdefault(architecture, []).append(needs_of(build))
        for architecture, builds_needs in choices.items():
            plainest = min(builds_needs, key=len)
            needs[architecture] = plainest.union(needs.get(architecture, ()))
    return tuple(sorted(oldest_cpu(architecture, needs[architecture]) for architecture in needs))


def oldest_cpu(architecture: Architecture, needs: frozenset[str]) -> OldestCpu:
    table = feature_table(architecture.isa)
    if not table.rows:
        return OldestCpu(architecture.name, architecture.name, (), needs)
    known_needs = needs & table.rows.keys()
    cpu = Target("", architecture, frozenset())
    cpu = cpu.adding([*architecture.baseline.split(), *known_needs])
    level = _level_for(cpu)
    beyond = cpu.features - level.features
    implied: set[str] = set()
    for feature in beyond:
        implied |= table.with_prerequisites([feature]) - {feature}
    further = (*table.best_first(beyond - implied), *sorted(needs - known_needs))
    return OldestCpu(architecture.name, level.name, further, needs)


def _level_for(cpu: Target) -> Target:
    if cpu.arch == "x86_64":
        # Code seldom uses all of a level, but every CPU with a level's best feature has the rest.
        for level in map(named_target, ("x86-64-v4", "x86-64-v3", "x86-64-v2")):
            if feature_table("x86").best_first(level.features)[0] in cpu.features:
                return level
    return named_target(level_of(cpu))
