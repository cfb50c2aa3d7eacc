"""Which of the targets each file of a wheel gets builds for."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from cpugate.build.compiler import Compiler
from cpugate.build.plan import (
    PLAIN,
    PlannedBuild,
    build_target,
    of_its_architecture,
    plainest_first,
    plan,
    requested_targets,
    targets_for,
    targets_of_the_variable,
)
from cpugate.errors import ConfigError
from cpugate.formats.library import EXECUTABLE
from cpugate.wheel.settings import WheelSettings, matches


@dataclass(frozen=True)
class Selection:
    """Every file also gets the plainest target's build."""

    usual: Collection[str] | None = None  # the names of the targets; None for all
    by_glob: Mapping[str, Collection[str]] = field(default_factory=dict)  # the first match counts
    leave_alone: Collection[str] = ()  # globs
    # A build may run its programs, so they get plainer code for a target that this machine lacks.
    not_for_programs: Collection[str] = ()

    def is_left_alone(self, name: str) -> bool:
        return matches(name, self.leave_alone)

    def wants(self, name: str, kind: str, target: str) -> bool:
        """Whether the file `name` is to have a build for the target of that name."""
        if self.is_left_alone(name) or (kind == EXECUTABLE and target in self.not_for_programs):
            return False
        for glob, targets in self.by_glob.items():
            if matches(name, [glob]):
                return target in targets
        return self.usual is None or target in self.usual

    def unmatched_globs(self, names: Collection[str]) -> list[str]:
        globs = (*self.by_glob, *self.leave_alone)
        return [glob for glob in globs if not any(matches(name, [glob]) for name in names)]


def plan_builds(
    compiler: Compiler, given: Sequence[str], settings: WheelSettings
) -> tuple[list[PlannedBuild], Selection]:
    """The builds to make, plainest first. `given` are the targets of the command line."""
    if given or targets_of_the_variable(compiler):
        builds = plan(compiler, requested_targets(compiler, given), {})
        return plainest_first(builds), Selection(leave_alone=settings.leave_alone)
    try:
        names = targets_for(compiler, settings.targets)
        if PLAIN in names:
            return plan(compiler, names, {}), Selection()
        usual = _canonical(names)
        by_glob = {}
        for glob, listed in settings.file_targets.items():
            # As for the whole wheel, a list counts only if it has a target of this architecture.
            by_glob[glob] = _canonical(of_its_architecture(compiler, listed)) or usual
    except ConfigError as error:
        raise ConfigError(f"pyproject.toml: [tool.cpugate.wheel]: {error}") from None
    all_names = [*usual, *(name for listed in by_glob.values() for name in listed)]
    selection = Selection(usual, by_glob, settings.leave_alone)
    return plainest_first(plan(compiler, all_names, {})), selection


def _canonical(names: Sequence[str]) -> list[str]:
    return [build_target(name).name for name in names]
