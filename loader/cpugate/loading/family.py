"""The builds of a plain library or an extension module, found by their file names."""

from __future__ import annotations

import os

from cpugate._files import cause
from cpugate._lock import LOCK
from cpugate.cache import facts
from cpugate.cpu.features import feature_table
from cpugate.errors import ConfigError, IncompatibleError
from cpugate.gate.family import answers_to, split_name
from cpugate.gate.judge import NO_STAMP
from cpugate.gate.verdict import UNKNOWN, Verdict
from cpugate.loading.builds import Builds, binary_at, current_target, library_names, verdict_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import TypeVar

    from cpugate.cpu.target import Target

    Opened = TypeVar("Opened")


class FamilyBuilds(Builds):
    """Builds of which just one is opened. Unlike plugins, they may be allowed to lack a stamp."""

    def __init__(self, name: str, paths: Sequence[str], allow_unstamped: bool) -> None:
        target = current_target()
        with LOCK:
            binaries = [binary_at(path, target) for path in paths]
            builds = [binary for binary in binaries if not binary.library.stamp.chooser]
            verdicts = {build.path: verdict_of(build, target) for build in builds}
            facts.save()
        super().__init__(name, verdicts, target)
        self._allow_unstamped = allow_unstamped
        if allow_unstamped:
            unstamped = [path for path in verdicts if _lacks_only_a_stamp(verdicts[path])]
            # Nothing shows what these need, so the one whose label claims least is safest.
            self.order += sorted(unstamped, key=lambda path: _rank_of_label(path, target))

    def open_best(self, opener: Callable[[str], Opened]) -> Opened:
        for path in self.order:
            opened = self.open(path, opener)
            if opened is not None:
                return opened
        from cpugate.advice.builds import no_build

        way = "" if self._allow_unstamped else "pass allow_unstamped=True"
        raise IncompatibleError(no_build(self.name, self.verdicts, self.target, way))

    def _accepts(self, verdict: Verdict) -> bool:
        return super()._accepts(verdict) or (self._allow_unstamped and _lacks_only_a_stamp(verdict))


def members(name: str, folder: str) -> list[str]:
    """The paths in `folder` of the family that `name`, or any member's name, stands for."""
    folder = os.path.abspath(folder)
    try:
        names = library_names(folder)
    except (OSError, ValueError) as error:
        raise IncompatibleError(f"no build of {name!r}: {folder}: {cause(error)}") from None
    return [os.path.join(folder, file) for file in names if answers_to(file, name)]


def _lacks_only_a_stamp(verdict: Verdict) -> bool:
    return verdict.status == UNKNOWN and all(reason.code == NO_STAMP for reason in verdict.reasons)


def _rank_of_label(path: str, target: Target) -> tuple[int, ...]:
    from cpugate.targets.named import named_target

    label = split_name(os.path.basename(path))[1]
    table = feature_table(target.architecture.isa)
    first_word = label.replace("_", "-").partition("-")[0]
    claimed: set[str] = set()
    if feature := table.find(label) or table.find(first_word):
        claimed.add(feature)
    elif label:
        try:
            claimed = table.rows.keys() & named_target(label).features
        except ConfigError:
            pass  # a word such as `baseline` claims nothing
    return table.rank_key(table.with_prerequisites(claimed))
