"""The result of a scan. Every output format renders this one value."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cpugate.cpu.target import Target
from cpugate.gate.verdict import EXIT_CODES, INCOMPATIBLE, UNKNOWN, Reason, worst
from cpugate.packages.package import Package
from cpugate.report import document
from cpugate.report.oldest import OldestCpu, oldest_cpus
from cpugate.report.results import Attempt, Changes, FamilyResult, FileResult, PackageResult
from cpugate.report.suggestions import Suggestion
from cpugate.targets.recorded import record

# These problems fail the gate, and are no target's fault.
WHEEL_TAG, NO_TARGET = "wheel-tag", "no-target"


@dataclass(frozen=True)
class Report:
    targets: tuple[Target, ...]
    files: tuple[FileResult, ...]
    families: tuple[FamilyResult, ...]
    problems: tuple[Reason, ...]  # each fails the gate, whatever the families' verdicts
    warnings: tuple[Reason, ...]
    may_be_empty: bool = False  # as an environment with only pure Python is
    changes: Changes | None = None
    attempts: tuple[Attempt, ...] | None = None  # of `doctor --try`
    required: Mapping[str, Sequence[Package]] = field(default_factory=dict)  # by the file
    suggestions: tuple[Suggestion, ...] | None = None  # of `--suggest`

    @property
    def status(self) -> str:
        if self.new_problems:
            return INCOMPATIBLE
        return worst(self.status_on(target.name) for target in self.targets)

    def status_on(self, target: str) -> str:
        """It is the same whichever other targets there are."""
        for problem in self.new_problems:
            if problem.target in ("", target) and problem.code not in (WHEEL_TAG, NO_TARGET):
                return INCOMPATIBLE
        own = [
            family
            for family in self.families
            if target in family.outcomes and not family.is_for_no_target
        ]
        # A baseline may have accepted that nothing is for it.
        is_explained = any(problem.target == target for problem in self.problems)
        if not (own or is_explained or self.may_be_empty):
            return UNKNOWN
        failing = (family for family in own if family.fails_on(target))
        return worst(family.outcomes[target].status for family in failing)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    @property
    def new_problems(self) -> list[Reason]:
        accepted = self.changes.accepted_problems if self.changes else frozenset()
        return [problem for problem in self.problems if problem not in accepted]

    @property
    def oldest_cpus(self) -> tuple[OldestCpu, ...]:
        """The least that runs all of it, for each architecture."""
        return oldest_cpus(family.builds for family in self.families)

    def by_package(self, place: Callable[[str], str] | None = None) -> list[PackageResult]:
        """`place` names a group for a file that no package lists. Without it, those are omitted."""
        groups: dict[tuple[str, str, bool], list[FamilyResult]] = {}
        for family in self.families:
            if owner := family.owner:
                groups.setdefault((owner.name, owner.version, True), []).append(family)
            elif place:
                groups.setdefault((place(family.name) or ".", "", False), []).append(family)
        packages = [
            PackageResult(name, version, tuple(families))
            for (name, version, _is_package), families in sorted(groups.items())
        ]
        return sorted(packages, key=lambda package: package.name.lower())

    def to_json(self) -> dict[str, Any]:
        """The document that `cpugate scan --json` prints. report.schema.json describes it."""
        return {
            "version": document.VERSION,
            "verdict": self.status,
            "targets": [{"name": target.name, **record(target)} for target in self.targets],
            "oldest_cpus": list(map(document.of_oldest_cpu, self.oldest_cpus)),
            "packages": [document.of_package(found, self.targets) for found in self.by_package()],
            "families": list(map(document.of_family, self.families)),
            "files": list(map(document.of_file, self.files)),
            "problems": list(map(document.of_reason, self.problems)),
            "warnings": list(map(document.of_reason, self.warnings)),
            "baseline": self.changes and document.of_changes(self.changes),
            "attempts": list(map(document.of_attempt, self.attempts or ())),
            "suggestions": list(map(document.of_suggestion, self.suggestions or ())),
        }
