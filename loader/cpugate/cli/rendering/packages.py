"""A large report for a terminal: a row for each package, with the failures last."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from cpugate.cli.rendering.matrix import print_matrix
from cpugate.cli.rendering.output import STYLES, Styled
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, UNKNOWN
from cpugate.report import findings
from cpugate.report.model import Report
from cpugate.report.results import ACCEPTED, FamilyResult, PackageResult

MOST_PASSING_ROWS = 12
MOST_FILES_EACH = 3
_ORDER = (COMPATIBLE, ACCEPTED, UNKNOWN, INCOMPATIBLE)
_WORDS = {COMPATIBLE: findings.OK, "": "-"}


def print_packages(report: Report) -> list[Styled]:
    """Print the table. Returns the lines that say why each package fails."""
    targets = [target.name for target in report.targets]

    def rank(package: PackageResult) -> int:
        return max(_ORDER.index(package.status_on(name) or COMPATIBLE) for name in targets)

    packages = sorted(report.by_package(os.path.dirname), key=rank)
    passing = [package for package in packages if rank(package) == 0]
    groups = [[package] for package in packages]
    if len(passing) > MOST_PASSING_ROWS:
        alike: dict[tuple[Styled, ...], list[PackageResult]] = {}
        for package in passing:
            alike.setdefault(_cells(package, targets), []).append(package)
        groups[: len(passing)] = alike.values()
    rows = []
    for group in groups:
        oldest, *statuses = _cells(group[0], targets)
        rows.append(([*_title_cells(group), oldest.text], statuses))
    print_matrix(("package", "version", "oldest CPU"), targets, rows)
    return [line for package in packages for line in _failures(package, targets)]


def _title_cells(group: Sequence[PackageResult]) -> tuple[str, str]:
    if len(group) > 1:
        return f"{len(group)} others", ""
    return group[0].name, group[0].version


def _cells(package: PackageResult, targets: Sequence[str]) -> tuple[Styled, ...]:
    oldest = Styled(", ".join(map(str, package.oldest_cpus)))
    statuses = map(package.status_on, targets)
    return oldest, *(Styled(_WORDS.get(status, status), STYLES[status]) for status in statuses)


def _failures(package: PackageResult, targets: Sequence[str]) -> Iterator[Styled]:
    alike: dict[tuple[str, ...], list[str]] = {}
    for target in targets:
        if reasons := _reasons_on(target, package):
            alike.setdefault(reasons, []).append(target)
    for reasons, names in alike.items():
        style = STYLES[package.status_on(names[0])]
        yield Styled(f"{package.title} on {', '.join(names)}:", style)
        for reason in reasons:
            yield Styled(f"  {reason}")


def _reasons_on(target: str, package: PackageResult) -> tuple[str, ...]:
    """Of the first few families that fail, and of the first with each other kind of fault."""
    failing = [family for family in package.families if family.fails_on(target)]
    failing.sort(key=lambda family: family.outcomes[target].status != INCOMPATIBLE)
    lines: list[str] = []
    kinds_shown = set()
    for index, family in enumerate(failing):
        kind = _codes(family, target)
        if index < MOST_FILES_EACH or kind not in kinds_shown:
            kinds_shown.add(kind)
            lines.append(findings.refusals(family, target)[0])
    if len(failing) > len(lines):
        lines.append(f"and {len(failing) - len(lines)} more; --verbose lists them")
    return tuple(dict.fromkeys(lines))  # copies of a file give one line


def _codes(family: FamilyResult, target: str) -> frozenset[str]:
    verdicts = [file.verdicts[target] for file in family.files if target in file.verdicts]
    return frozenset(reason.code for verdict in verdicts for reason in verdict.reasons)
