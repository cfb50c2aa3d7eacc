"""The order in which a family's compatible builds are tried. Pure."""

from __future__ import annotations

import os

from cpugate.cpu.features import feature_table
from cpugate.gate.verdict import COMPATIBLE, STAMP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from cpugate.cpu.target import Target
    from cpugate.gate.verdict import Verdict


def choose(verdicts: Mapping[str, Verdict], target: Target) -> list[str]:
    """The paths of the compatible builds, best first."""
    table = feature_table(target.architecture.isa)
    baseline = target.architecture.baseline.split()

    def rank(path: str) -> tuple[bool, tuple[int, ...]]:
        verdict = verdicts[path]
        # Stamped builds rank first, as in the loader, which never audits machine code.
        return verdict.basis == STAMP, table.rank_key(verdict.needs.union(baseline))

    compatible = [path for path, verdict in verdicts.items() if verdict.status == COMPATIBLE]
    return sorted(sorted(compatible, key=os.path.basename), key=rank, reverse=True)
