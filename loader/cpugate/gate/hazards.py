"""What a verdict means for a process that opens the file anyway: does it die, and when? Pure.

`protect()` and `doctor` both go by this, so they can't disagree.
"""

from __future__ import annotations

from cpugate._frozen import Frozen
from cpugate.cpu.features import feature_table
from cpugate.formats.library import BY_IMPORT, BY_LOADER, EXECUTABLE, LIBRARY
from cpugate.gate.judge import declared_needs
from cpugate.gate.verdict import RUN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cpugate.cpu.target import Target
    from cpugate.dependencies.closure import Binary, Closure
    from cpugate.formats.library import Evidence
    from cpugate.gate.verdict import Verdict

    # Given an export such as "PyInit__core", whether the one who opens the file goes on to call it.
    CallsEntry = Callable[[str], bool]

# When a file fails, from the soonest on. These are also `doctor`'s words.
AT_IMPORT = "at import"
PERHAPS_AT_IMPORT = "perhaps at import"
IN_A_CALL = "in a call"
WHEN_RUN = "when run"
MOMENTS = (AT_IMPORT, PERHAPS_AT_IMPORT, IN_A_CALL, WHEN_RUN)

_CPU_CODES = ("features", "inferred-features")


class Hazard(Frozen):
    """One file that may kill the process."""

    file: str
    moment: str
    features: tuple[str, ...] = ()  # that the CPU lacks, the most telling first
    evidence: Evidence | None = None  # None if only a stamp or a header says so
    damage: str = ""

    @property
    def is_fatal(self) -> bool:
        return self.moment == AT_IMPORT


def hazards(
    closure: Closure, verdict: Verdict, target: Target, calls_entry: CallsEntry
) -> list[Hazard]:
    """Those of a library and of what it links. No entry of a dependency is ever called."""
    found = [_hazard(closure.root, verdict, target, calls_entry)]
    for dependency in closure.dependencies:
        found.append(_hazard(dependency, verdict, target, lambda _entry: False))
    return [hazard for hazard in found if hazard]


def moment_of_failure(closure: Closure, verdict: Verdict, target: Target) -> str:
    """When an incompatible file fails, if it is imported, loaded or run, as its kind asks."""
    if closure.root.library.kind == EXECUTABLE and verdict.basis != RUN:
        return WHEN_RUN
    if any(reason.code not in _CPU_CODES for reason in verdict.reasons):
        return AT_IMPORT  # the system's loader refuses it, or it was seen to crash
    if verdict.was_loaded:
        return IN_A_CALL
    moments = [hazard.moment for hazard in hazards(closure, verdict, target, lambda _entry: True)]
    return min(moments, key=MOMENTS.index, default=IN_A_CALL)


def _hazard(
    part: Binary, verdict: Verdict, target: Target, calls_entry: CallsEntry
) -> Hazard | None:
    library = part.library
    if library.is_cut_short:  # other damage, such as lost section headers, may load
        return Hazard(part.path, AT_IMPORT, damage=library.damage)
    # The system's loader refuses the rest by itself: another architecture, a newer C library.
    own_reasons = [reason for reason in verdict.reasons if reason.file == part.path]
    missing = {feature for reason in own_reasons for feature in reason.features}
    if not missing or library.kind != LIBRARY:
        return None
    ranked = feature_table(target.architecture.isa).best_first(missing)
    claimed = missing & (library.stamp.features | declared_needs(library))

    def hazard(moment: str, evidence: Evidence) -> Hazard:
        features = dict.fromkeys([evidence.feature, *ranked])
        return Hazard(part.path, moment, tuple(features), evidence)

    reached = [evidence for path, evidence in verdict.evidence if path == part.path]
    at_load = [evidence for evidence in reached if _runs_at_load(evidence, calls_entry)]
    for evidence in at_load:
        # A path that some loads avoid is firm only if the whole file was compiled for the
        # feature. Then the other paths have it too.
        if evidence.is_certain or evidence.share or evidence.feature in claimed:
            return hazard(AT_IMPORT, evidence)
    # Only an audit can show that start-up avoids what a stamp demands.
    if claimed and not _is_audited(part, target):
        return Hazard(part.path, AT_IMPORT, tuple(ranked))
    if at_load:
        return hazard(PERHAPS_AT_IMPORT, at_load[0])
    if reached:
        return hazard(IN_A_CALL, reached[0])
    return Hazard(part.path, IN_A_CALL, tuple(ranked))


def _runs_at_load(evidence: Evidence, calls_entry: CallsEntry) -> bool:
    if evidence.root == BY_IMPORT:
        return calls_entry(evidence.entry)
    return evidence.root == BY_LOADER


def _is_audited(part: Binary, target: Target) -> bool:
    inference = part.library.inference
    if inference is None or inference.problem:
        return False
    return inference.reach_on(target.name).is_complete
