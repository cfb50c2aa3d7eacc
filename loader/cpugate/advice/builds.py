"""The loader's error for when no build can run: what each one needs, and the way out."""

from __future__ import annotations

import os
from collections.abc import Mapping

from cpugate._text import printable
from cpugate.advice.causes import withheld_lines
from cpugate.cpu.target import Target
from cpugate.gate.judge import NO_STAMP
from cpugate.gate.verdict import Verdict
from cpugate.targets.named import level_of

# With these reasons the CPU is not the cause, so advising another build would not help.
_LOAD_FAILURES = frozenset({"load-failed", "plugin"})


def no_build(
    name: str, verdicts: Mapping[str, Verdict], target: Target, other_way: str = ""
) -> str:
    """`other_way` is how the caller could accept an unstamped file, if it can."""
    level = level_of(target)
    reasons = [reason for verdict in verdicts.values() for reason in verdict.reasons]
    codes = {reason.code for reason in reasons}
    missing = [feature for reason in reasons for feature in reason.features]
    blames_the_cpu = codes.isdisjoint(_LOAD_FAILURES)
    verb = "runs" if blames_the_cpu else "loads"
    lines = [f"no build of {name!r} {verb} on this CPU ({level})"]
    lines += _rows(verdicts)
    lines += withheld_lines(target, missing)
    if other_way and NO_STAMP in codes:
        lines.append(f"To trust a file that has no stamp: {other_way}")
    if blames_the_cpu:
        lines.append(f"To add a build: cpugate build --target {level} ...")
    return "\n".join(lines)


def _rows(verdicts: Mapping[str, Verdict]) -> list[str]:
    is_one_folder = len(set(map(os.path.dirname, verdicts))) == 1
    shown = {}
    for path in sorted(verdicts):
        shown[path] = printable(os.path.basename(path) if is_one_folder else path)
    width = max(map(len, shown.values()), default=0)
    return [
        f"  {name:{width}}  {printable(verdicts[path].summary)}" for path, name in shown.items()
    ]
