"""Tell a CPU flag of the whole project from one that the project's own CPU check guards.

The wrapper sees one unit at a time, and takes any unit with flags beyond the target to be guarded.
Only a finished build shows where that can't be true.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from cpugate.formats.library import EXECUTABLE, LIBRARY, Library
from cpugate.gate.family import family_name
from cpugate.wheel.archive import Unpacked
from cpugate.wheel.build_log import BuildLog
from cpugate.wheel.inputs import binaries_in, stamps_by_unit
from cpugate.wheel.machine_code import may_ask_the_cpu
from cpugate.wheel.settings import matches


def project_wide_features(wheel: Unpacked, log: BuildLog, ignore: Sequence[str]) -> frozenset[str]:
    """The features that units of this build asked for, although nothing can check for them.

    `ignore` are the globs of the files that the user says are behind a check.
    """
    binaries = binaries_in(wheel)
    binaries = {name: binaries[name] for name in binaries if not matches(name, ignore)}
    return (
        _asked_by_every_unit(wheel, binaries)
        | _asked_at_import(binaries, log)
        | _asked_without_a_check(wheel, binaries)
    )


def _asked_without_a_check(wheel: Unpacked, binaries: Mapping[str, Library]) -> frozenset[str]:
    """All features of guarded units, if none of the wheel's code can ask the CPU."""
    features: set[str] = set()
    for name, library in binaries.items():
        if not _has_cpu_label(name):
            features.update(library.stamp.guarded)
    if not features:
        return frozenset()
    for name, library in binaries.items():
        if library.kind in (LIBRARY, EXECUTABLE) and may_ask_the_cpu(wheel.files[name], library):
            return frozenset()
    return frozenset(features)


def _has_cpu_label(path: str) -> bool:
    """As in `_core_avx2`. Python code chooses such a file."""
    *packages, file = path.split("/")
    names = [*packages[1:], file.partition(".")[0]]  # the top package's name is the project's
    return any(family_name(name) != name for name in names)


def _asked_at_import(binaries: Mapping[str, Library], log: BuildLog) -> frozenset[str]:
    """The features of the units that define modules, which run as soon as Python imports them."""
    features: set[str] = set()
    for path in binaries:
        if not _has_cpu_label(path):
            module = path.rpartition("/")[2].partition(".")[0]
            features.update(log.module_needs.get(module, ()))
    return frozenset(features)


def _asked_by_every_unit(wheel: Unpacked, binaries: Mapping[str, Library]) -> frozenset[str]:
    """The features that all units ask for, if no unit is without CPU flags of its own."""
    if any(_has_unguarded_unit(library) for library in binaries.values()):
        return frozenset()
    by_unit: list[frozenset[str]] = []
    for name, library in binaries.items():
        if library.stamp.guarded:
            by_unit += [unit.guarded for unit in stamps_by_unit(wheel.files[name], library)]
    return frozenset.intersection(*by_unit) if by_unit else frozenset()


def _has_unguarded_unit(library: Library) -> bool:
    members = [member for _name, member in library.members]  # of a static library
    return any(part.stamp.units for part in (library, *members))
