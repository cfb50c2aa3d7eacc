"""A large report for a terminal: a row for each package, with the failures last."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from cpugate.cli.rendering import findings
from cpugate.cli.rendering.output import STYLES, Styled, print_table
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, UNKNOWN
from cpugate.scanning.report import ACCEPTED, FamilyResult, PackageResult, Report

MOST_PASSING_ROWS, MOST_FILES_EACH = 12, 3
_ORDER = (COMPATIBLE, ACCEPTED, UNKNOWN, INCOMPATIBLE)


def print_packages(report: Report) -> list[Styled]:
    """Print the table. Returns the lines that say why each package fails."""
    names = [target.name for target in report.targets]

    def rank(package: PackageResult) -> int:
        return max(_ORDER.index(package.status_on(name) or COMPATIBLE) for name in names)

    packages = sorted(report.by_package(os.path.dirname), key=rank)
    passing = [each for each in packages if not rank(each)]
    alike: dict[tuple[str, ...], list[PackageResult]] = {}
    for each in packages:
        is_folded = not rank(each) and len(passing) > MOST_PASSING_ROWS
        cells = ", ".join(map(str, each.oldest_cpus)), *(each.status_on(n) for n in names)
        alike.setdefault((*cells, "" if is_folded else f"{each.name} {each.version}"), []).append(
            each
        )
    rows: list[list[Styled | str]] = []
    for (oldest, *statuses, _), members in alike.items():
        first = members[0]
        title = (first.name, first.version) if len(members) == 1 else (f"{len(members)} others", "")
        rows.append([*title, oldest, *(Styled(s or "-", STYLES[s]) for s in statuses)])
    print_table(("package", "version", "oldest CPU", *names), rows)
    return [line for each in packages for line in _failures(each, names)]


def _failures(package: PackageResult, targets: Sequence[str]) -> Iterator[Styled]:
    alike: dict[tuple[str, ...], list[str]] = {}
    for target in targets:
        failing = [f for f in package.families if target in f.outcomes and f.outcomes[target].fails]
        failing.sort(key=lambda family: family.outcomes[target].status != INCOMPATIBLE)
        # The first few, and the first of each other kind of fault.
        kinds = {_codes(each, target): each for each in reversed(failing)}
        shown = {each.name for each in (*failing[:MOST_FILES_EACH], *kinds.values())}
        lines = [findings.refusals(each, target)[0] for each in failing if each.name in shown]
        if len(failing) > len(lines):
            lines.append(f"and {len(failing) - len(lines)} more; --verbose lists them")
        if lines:
            alike.setdefault(tuple(lines), []).append(target)
    for reasons, names in alike.items():
        title = f"{package.name} {package.version}".strip()
        yield Styled(f"{title} on {', '.join(names)}:", STYLES[package.status_on(names[0])])
        yield from (Styled(f"  {line}") for line in reasons)


def _codes(family: FamilyResult, target: str) -> frozenset[str]:
    verdicts = (each.verdicts[target] for each in family.files if target in each.verdicts)
    return frozenset(reason.code for verdict in verdicts for reason in verdict.reasons)
