"""Compare a report with an earlier one, through the JSON of both. Only the reading is not pure."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from cpugate.errors import ConfigError
from cpugate.gate.verdict import Reason
from cpugate.report import document
from cpugate.report.forerunners import forerunners
from cpugate.report.model import Report
from cpugate.report.needs import Needs, needs_in, needs_of_problem
from cpugate.report.results import Changes, FamilyResult, Need
from cpugate.report.stored import read_report

_Key = tuple[str, str, str]  # an earlier file's path, its architecture, and what it needed


def read_baseline(path: str) -> Needs:
    try:
        return needs_in(read_report(path))
    except ConfigError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ConfigError(f"{path}: not a report from `cpugate scan --json`: {error!r}") from None


def against(report: Report, earlier: Needs) -> Report:
    """The report with each failure accepted that `earlier` has too, on the same target."""
    comparison = _Comparison(needs_in(report.to_json()), earlier)
    accepted_problems = frozenset(filter(comparison.had_problem, report.problems))
    return replace(
        report,
        families=tuple(map(comparison.accepting, report.families)),
        changes=Changes(comparison.came(), comparison.went(), accepted_problems),
    )


class _Comparison:
    def __init__(self, now: Needs, earlier: Needs) -> None:
        self._now = now
        self._earlier = earlier
        self._forerunners = forerunners(now.packages, earlier.packages)
        self._earlier_needs = _keys(earlier.listed)
        self._earlier_failures = {name: self._failures_on(name) for name in now.targets}

    def came(self) -> tuple[Need, ...]:
        new = [need for need in self._now.listed if self._is_new(need, self._earlier_needs)]
        return _without_repeats(new, self._now)

    def went(self) -> tuple[Need, ...]:
        kept = {
            (self._forerunners.get(need.file), need.arch, need.what) for need in self._now.listed
        }
        gone = [need for need in self._earlier.listed if _key(need) not in kept]
        return _without_repeats(gone, self._earlier)

    def accepting(self, family: FamilyResult) -> FamilyResult:
        outcomes = dict(family.outcomes)
        for target, outcome in family.outcomes.items():
            unmet = self._now.unmet.get((family.name, target))
            failures = self._earlier_failures[target]
            if unmet and not any(self._is_new(need, failures) for need in unmet):
                outcomes[target] = replace(outcome, is_accepted=True)
        return replace(family, outcomes=outcomes)

    def had_problem(self, problem: Reason) -> bool:
        path = self._forerunners.get(problem.file)
        needs = needs_of_problem(document.of_reason(problem))
        return all((path, "", what) in self._earlier_needs for what in needs)

    def _is_new(self, need: Need, known: Collection[_Key]) -> bool:
        if need.file in self._forerunners:
            return (self._forerunners[need.file], need.arch, need.what) not in known
        # A new module may link a library whose needs are accepted.
        return need not in self._now.linked

    def _failures_on(self, target: str) -> set[_Key]:
        """What failed earlier on this target. One that was only renamed is still the same."""
        facts = self._now.targets[target]
        failures: set[_Key] = set()
        for (_family, name), unmet in self._earlier.unmet.items():
            if name == target or self._earlier.targets[name] == facts:
                failures |= _keys(unmet)
        return failures


def _key(need: Need) -> _Key:
    return need.file, need.arch, need.what


def _keys(needs: Iterable[Need]) -> set[_Key]:
    return set(map(_key, needs))


def _without_repeats(changed: list[Need], report: Needs) -> tuple[Need, ...]:
    """What changed in a library is not repeated for each file that links it."""
    own = {(need.package, need.what) for need in changed if need not in report.linked}
    return tuple(
        need
        for need in changed
        if need not in report.linked or (need.package, need.what) not in own
    )
