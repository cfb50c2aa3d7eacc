"""The result of a scan. Every output format renders this one value."""

from __future__ import annotations

from typing import Any

from cpugate._frozen import Frozen
from cpugate.cpu.target import Target
from cpugate.gate.closure import Closure
from cpugate.gate.verdict import EXIT_CODES, INCOMPATIBLE, UNKNOWN, Reason, Verdict, worst

BUILD, DEPENDENCY, UNLOADED = "build", "dependency", "unloaded"


class FileResult(Frozen):
    """One binary, or one slice of a universal one."""

    closure: Closure
    family: str
    role: str  # only a build decides: a dependency counts through the builds that link it
    verdicts: dict[str, Verdict]  # by the name of the target

    @property
    def path(self) -> str:
        return self.closure.root.path

    @property
    def arch(self) -> str | None:
        return self.closure.root.library.arch or None


class Outcome(Frozen):
    status: str
    chosen: str | None = None  # the path of the build that the target gets


class FamilyResult(Frozen):
    name: str  # the path of its files, less the label
    files: tuple[FileResult, ...]
    outcomes: dict[str, Outcome]  # by the name of each target that it was judged on

    @property
    def status(self) -> str:
        return worst(outcome.status for outcome in self.outcomes.values())


class Report(Frozen):
    targets: tuple[Target, ...]
    files: tuple[FileResult, ...]
    families: tuple[FamilyResult, ...]
    problems: tuple[Reason, ...]  # each fails the gate, whatever the families' verdicts
    warnings: tuple[Reason, ...]

    @property
    def status(self) -> str:
        if self.problems:
            return INCOMPATIBLE
        return worst(family.status for family in self.families) if self.families else UNKNOWN

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    def to_json(self) -> dict[str, Any]:
        """The document of `cpugate scan --json`."""
        from cpugate.gate.report_json import document

        return document(self)
