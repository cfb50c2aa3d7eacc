"""What the compiler wrappers saw during one build."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from cpugate.wheel.wrapper import logs


@dataclass(frozen=True)
class UnwrappedUnit:
    """Compiled code that was linked, and that no wrapper gave the target's flags."""

    linked: str  # the name of the file that it was linked into
    path: str  # of the object or the archive that holds it
    source: str  # the name of its source file
    is_new: bool  # this build has written it


@dataclass(frozen=True)
class BuildLog:
    replaced_flags: list[str]  # the project's CPU flags that gave way to the target's
    reordering_flags: list[str]  # such as -ffast-math
    guarded_units: list[str]  # the source files that kept CPU flags beyond the target
    module_needs: dict[str, set[str]]  # by module: the features of guarded units that define it
    lowering_flags: list[str]  # such as -mno-fma
    unwrapped_units: list[UnwrappedUnit]

    def notes(self) -> list[str]:
        return [replacement_note(flag) for flag in self.replaced_flags]

    def warnings(self) -> list[str]:
        effect = "lets the results differ with the width of the vectors"
        return [f"{flag} {effect}" for flag in self.reordering_flags]


def replacement_note(flag: str) -> str:
    return f"{flag} is replaced by each target's own flags"


def read_build_log(folder: Path) -> BuildLog:
    def distinct(log: str) -> list[str]:
        return sorted(set(logs.read_log(str(folder), log)))

    module_needs: dict[str, set[str]] = {}
    for module, features in logs.read_log(str(folder), logs.MODULES_LOG):
        module_needs.setdefault(module, set()).update(features)
    unwrapped = logs.read_log(str(folder), logs.UNWRAPPED_LOG)
    return BuildLog(
        replaced_flags=distinct(logs.REPLACED_LOG),
        reordering_flags=distinct(logs.REORDERING_LOG),
        guarded_units=distinct(logs.GUARDED_LOG),
        module_needs=module_needs,
        lowering_flags=distinct(logs.LOWERING_LOG),
        unwrapped_units=[UnwrappedUnit(*fields) for fields in unwrapped],
    )
