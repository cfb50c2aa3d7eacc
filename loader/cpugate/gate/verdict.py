"""What the gate says of one binary on one target, and how verdicts rank. Pure."""

from __future__ import annotations

import os

from cpugate._frozen import Frozen
from cpugate._text import debug
from cpugate.cpu.features import feature_table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from cpugate.cpu.target import Target
    from cpugate.formats.library import Evidence

COMPATIBLE, INCOMPATIBLE, UNKNOWN = "compatible", "incompatible", "unknown"
EXIT_CODES = {COMPATIBLE: 0, INCOMPATIBLE: 1, UNKNOWN: 2}
STAMP, INFERRED, HEADERS, NOTHING = "stamp", "inferred", "headers", "none"
RUN = "run"  # the basis of what `doctor --try` saw
# How sure the audit is, from best to worst, of the instructions that the target lacks.
ABSENT, UNREACHABLE, PRESUMED, REACHED = "absent", "unreachable", "presumed-guarded", "reached"


class Reason(Frozen):
    """Why a file is refused or doubted, or a warning. Programs go by all but `message`."""

    code: str  # stable; docs/reports.md lists them
    message: str
    file: str = ""  # where it comes from: the binary itself, a dependency or an archive's member
    features: tuple[str, ...] = ()  # that the target lacks
    need: str = ""  # what else the target lacks, such as "glibc 2.34"
    target: str = ""  # the name of the one target that a problem is about
    extra: str = ""  # the extra of cpugate that would have settled a doubt


class Verdict(Frozen):
    status: str
    basis: str
    needs: frozenset[str] = frozenset()  # of the binary and all that it loads
    reasons: tuple[Reason, ...] = ()
    warnings: tuple[Reason, ...] = ()
    # The rest is the audit's, and is about features that the target lacks.
    certainty: str = ""  # empty if some of the code was not audited, and none is reached
    evidence: tuple[tuple[str, Evidence], ...] = ()  # of each reached one, after its file's path
    presumed: frozenset[str] = frozenset()
    behind_checks: frozenset[str] = frozenset()
    was_loaded: bool = False  # `doctor --try` saw it load as the target

    @property
    def missing(self) -> list[str]:
        return sorted({feature for reason in self.reasons for feature in reason.features})

    @property
    def summary(self) -> str:
        return "; ".join(reason.message for reason in self.reasons)

    def log(self, path: str) -> None:
        debug(
            f"{path}: {self.status}: {self.summary}" if self.reasons else f"{path}: {self.status}"
        )
        for warning in self.warnings:
            debug(f"{path}: warning: {warning.message}")


def worst(statuses: Iterable[str]) -> str:
    return max(statuses, key=(COMPATIBLE, UNKNOWN, INCOMPATIBLE).index, default=COMPATIBLE)


def choose(verdicts: Mapping[str, Verdict], target: Target) -> list[str]:
    """The paths of the compatible builds, best first."""
    table = feature_table(target.architecture.isa)
    baseline = target.architecture.baseline.split()

    def rank(path: str) -> tuple[bool, tuple[int, ...]]:
        verdict = verdicts[path]
        # Stamped builds rank first, as in the loader, which never audits machine code.
        return verdict.basis == STAMP, table.rank_key(verdict.needs.union(baseline))

    compatible = [path for path, verdict in verdicts.items() if verdict.status == COMPATIBLE]
    by_name = sorted(compatible, key=os.path.basename)  # settles ties, since sorting is stable
    return sorted(by_name, key=rank, reverse=True)
