"""What a verdict means for a process that opens the file anyway: does it die, and when? Pure."""

from __future__ import annotations

from cpugate._frozen import Frozen
from cpugate.cpu.features import feature_table
from cpugate.formats.library import LIBRARY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container

    from cpugate.cpu.target import Target
    from cpugate.dependencies.closure import Binary, Closure
    from cpugate.formats.library import Evidence
    from cpugate.gate.verdict import Verdict

# A segment past the file's end is SIGBUS. Other damage, such as lost section headers, may load.
_CUT_SEGMENT = "truncated or damaged: a segment ends"


class Hazard(Frozen):
    """One file that may kill the process."""

    file: str
    is_fatal: bool  # while it loads, on firm evidence; otherwise perhaps, or in a later call
    features: tuple[str, ...] = ()  # that the CPU lacks, the most telling first
    evidence: Evidence | None = None  # None if only a stamp or a header says so
    damage: str = ""


def hazards(
    closure: Closure, verdict: Verdict, target: Target, not_run: Container[tuple[str, str]] = ()
) -> list[Hazard]:
    """`not_run` has each file and first function of a chain that this kind of load never calls."""
    parts = (closure.root, *closure.dependencies)
    return list(filter(None, (_hazard(part, verdict, target, not_run) for part in parts)))


def _hazard(
    part: Binary, verdict: Verdict, target: Target, not_run: Container[tuple[str, str]]
) -> Hazard | None:
    path, library = part.path, part.library
    if library.damage.startswith(_CUT_SEGMENT):
        return Hazard(path, True, damage=library.damage)
    # The system's loader refuses the rest by itself: another architecture, a newer C library.
    missing = {name for each in verdict.reasons if each.file == path for name in each.features}
    if not missing or library.kind != LIBRARY:
        return None
    ranked = feature_table(target.architecture.isa).best_first(missing)
    claimed = missing & library.stamp.features.union(dict(library.declared))
    audit = library.inference
    found = [each for file, each in verdict.evidence if file == path]
    for each in found:
        starts = bool(each.chain) and (path, each.chain[0]) not in not_run
        # A path that some loads avoid is firm only if the whole file was compiled for the
        # feature. Then the other paths have it too.
        if starts and (each.is_certain or each.share or each.feature in claimed):
            return Hazard(path, True, tuple(dict.fromkeys([each.feature, *ranked])), each)
    # Only an audit can show that start-up avoids what a stamp demands.
    is_audited = bool(audit and not audit.problem and audit.reach_on(target.name).is_complete)
    if claimed and not is_audited:
        return Hazard(path, True, tuple(ranked))
    first = [each.feature for each in found[:1]]
    return Hazard(path, False, tuple(dict.fromkeys([*first, *ranked])), next(iter(found), None))
