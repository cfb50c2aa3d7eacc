"""Check a merged wheel on each of its targets. This is the pipeline's only use of `check`."""

from __future__ import annotations

import importlib.util
from collections.abc import Sequence

from cpugate.check.request import ScanRequest
from cpugate.check.scan import run_scan
from cpugate.errors import BuildError
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE
from cpugate.report import findings
from cpugate.wheel.merge import Merged
from cpugate.wheel.progress import Progress


def require_compatible(merged: Merged, ignore: Sequence[str], progress: Progress) -> None:
    """Raise BuildError if the wheel would not run on one of its targets."""
    if not importlib.util.find_spec("iced_x86"):
        progress.warning("without the extra `audit`, code that has no stamp is not judged")
    guarded = [f"{merged.path.name}/{path}" for path in merged.guarded_modules]
    request = ScanRequest((str(merged.path),), tuple(merged.targets), ignore=(*ignore, *guarded))
    report = run_scan(request)

    faults = [findings.cited(problem) for problem in report.problems]
    for family in report.families:
        for target, outcome in family.outcomes.items():
            if outcome.status == INCOMPATIBLE:
                faults.append(f"on {target}:")
                faults += [f"  {line}" for line in findings.refusals(family, target)]
            elif outcome.status != COMPATIBLE and target == merged.targets[0].name:
                progress.warning(f"not judged: {findings.refusals(family, target)[0]}")
    if faults:
        raise _refusal(merged, faults)


def _refusal(merged: Merged, faults: Sequence[str]) -> BuildError:
    lines = ["the wheel would not run on all of its targets, and is not written:"]
    for fault in faults:
        # The wheel's own path is in a temporary folder, and would tell the user nothing.
        lines.append("  " + fault.replace(f"{merged.path}/", ""))
    lines.append(
        "If the project checks the CPU before it uses such a file, pass --ignore with its name."
    )
    return BuildError("\n".join(lines))
