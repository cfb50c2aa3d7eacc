"""The error message for when no build can run: what each one needs, and how to fix it."""

from __future__ import annotations

import os

from cpugate._text import printable
from cpugate.targets.named import level_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from cpugate.cpu.target import Target
    from cpugate.gate.verdict import Verdict

# With these reasons the CPU is not the cause, so advising another build would not help.
_LOAD_FAILURES = ("load-failed", "plugin")


def no_build(
    name: str, verdicts: Mapping[str, Verdict], target: Target, other_way: str = ""
) -> str:
    """`other_way` is how the caller could accept an unstamped file, if it can."""
    level = level_of(target)
    folders = {os.path.dirname(path) for path in verdicts}
    shown = {
        path: printable(os.path.basename(path) if len(folders) == 1 else path) for path in verdicts
    }
    width = max(map(len, shown.values()), default=0)
    reasons = [reason for verdict in verdicts.values() for reason in verdict.reasons]
    lacks_features = not any(reason.code in _LOAD_FAILURES for reason in reasons)
    lines = [f"no build of {name!r} {'runs' if lacks_features else 'loads'} on this CPU ({level})"]
    lines += [
        f"  {shown[path]:{width}}  {printable(verdicts[path].summary)}" for path in sorted(verdicts)
    ]
    lines += withheld_lines(target, (name for reason in reasons for name in reason.features))
    if other_way and any(reason.code == "no-stamp" for reason in reasons):
        lines.append(f"To trust a file that has no stamp: {other_way}")
    if lacks_features:
        lines.append(f"To add a build: cpugate build --target {level} ...")
    return "\n".join(lines)


def withheld_lines(target: Target, missing: Iterable[str]) -> list[str]:
    wanted = set(missing)
    causes: dict[str, list[str]] = {}
    for feature, why in target.withheld:
        if feature in wanted:
            causes.setdefault(why, []).append(feature)
    lines = []
    for why, features in causes.items():
        others = f" The same goes for {', '.join(features[1:])}." if features[1:] else ""
        lines.append(f"The CPU has {features[0]}, but {why}.{others}")
    return lines
