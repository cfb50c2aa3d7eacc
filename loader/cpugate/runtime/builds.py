"""The builds of a library or an extension module, asked for by name."""

from __future__ import annotations

import os

from cpugate._files import cause
from cpugate._lock import LOCK
from cpugate.cpu.features import feature_table
from cpugate.cpu.host import host
from cpugate.errors import ConfigError, IncompatibleError
from cpugate.formats.names import is_named_like_a_library
from cpugate.gate.choose import choose
from cpugate.gate.explain import no_build
from cpugate.gate.family import answers_to, split_name
from cpugate.runtime import facts
from cpugate.runtime.admission import binary_at, lacks_only_a_stamp, open_if_fit, verdict_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import TypeVar

    Opened = TypeVar("Opened")


def library_names(folder: str) -> list[str]:
    return sorted(filter(is_named_like_a_library, os.listdir(folder)))


def members(name: str, folder: str) -> list[str]:
    """The paths in `folder` of the family that `name`, or any member's name, stands for."""
    folder = os.path.abspath(folder)
    try:
        names = library_names(folder)
    except (OSError, ValueError) as error:
        raise IncompatibleError(f"no build of {name!r}: {folder}: {cause(error)}") from None
    return [os.path.join(folder, each) for each in names if answers_to(each, name)]


class Builds:
    def __init__(self, name: str, paths: Sequence[str], allow_unstamped: bool) -> None:
        self._name, self._allow_unstamped, self._target = name, allow_unstamped, host()
        with LOCK:
            binaries = [binary_at(path, self._target) for path in paths]
            self.verdicts = {each.path: verdict_of(each, self._target) for each in binaries}
            facts.save()
        self.order = choose(self.verdicts, self._target)
        if allow_unstamped:
            unstamped = [path for path in paths if lacks_only_a_stamp(self.verdicts[path])]
            self.order += sorted(unstamped, key=self._claimed_worth)

    def _claimed_worth(self, path: str) -> tuple[int, ...]:
        """Nothing shows what an unstamped build needs, so the one that claims least is safest."""
        from cpugate.cpu.named import named_target

        label = split_name(os.path.basename(path))[1]
        table = feature_table(self._target.architecture.family)
        feature = table.find(label) or table.find(label.replace("_", "-").partition("-")[0])
        try:
            claimed = [feature] if feature else label and named_target(label).features
        except ConfigError:
            claimed = []
        return table.worth(table.with_prerequisites(each for each in claimed if each in table.rows))

    def open_best(self, opener: Callable[[str], Opened]) -> Opened:
        for path in self.order:
            opened, self.verdicts[path] = open_if_fit(
                path, self._target, opener, self._allow_unstamped
            )
            if opened is not None:
                return opened
        way = "" if self._allow_unstamped else "pass allow_unstamped=True"
        raise IncompatibleError(no_build(self._name, self.verdicts, self._target, way))
