"""What `doctor --try` saw when it imported a package, and how that outranks inference. Pure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cpugate.dependencies.closure import Binary, Closure
from cpugate.formats.library import BY_CALL, BY_IMPORT, Library
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, RUN, Reason, Verdict
from cpugate.report.model import Report
from cpugate.report.results import BUILD, Attempt, FamilyResult, FileResult, Outcome, SeenCrash

CRASHED_AT_IMPORT = "crashed-at-import"


def with_attempts(report: Report, attempts: Sequence[Attempt]) -> Report:
    """Each attempt names its files by the paths that `report` has for them."""
    files = list(report.files)
    outcomes = {family.name: dict(family.outcomes) for family in report.families}
    for attempt in attempts:
        for index, file in enumerate(files):
            if attempt.target in file.verdicts and _has_started(file, attempt):
                files[index] = _after_loading(file, attempt.target, outcomes.get(file.family, {}))
    for attempt in attempts:
        if attempt.crash:
            family = _add_crash(attempt.crash, attempt, files)
            outcomes.setdefault(family, {})[attempt.target] = Outcome(INCOMPATIBLE)
    members: dict[str, list[FileResult]] = {}
    for file in files:
        members.setdefault(file.family, []).append(file)
    families = [FamilyResult(name, tuple(members[name]), outcomes[name]) for name in outcomes]
    return replace(report, files=tuple(files), families=tuple(families), attempts=tuple(attempts))


def _has_started(file: FileResult, attempt: Attempt) -> bool:
    """A module's file may be open as a mere library, with its PyInit never called."""
    roots = [use.root for _path, use in file.verdicts[attempt.target].evidence]
    return file.path in (attempt.imported if BY_IMPORT in roots else attempt.loaded)


def _after_loading(file: FileResult, target: str, outcomes: dict[str, Outcome]) -> FileResult:
    """The file was loaded as the target, and its process lived. `outcomes` are its family's."""
    verdict = file.verdicts[target].replace(was_loaded=True)
    if verdict.status == INCOMPATIBLE and _rests_only_on_start_up(verdict):
        message = f"it was inferred to need {', '.join(verdict.missing)} at load, but it loaded"
        warnings = (*verdict.warnings, Reason("loaded-anyway", message, file.path))
        needs = verdict.needs.difference(verdict.missing)
        verdict = Verdict(COMPATIBLE, RUN, needs, warnings=warnings, was_loaded=True)
        if target in outcomes:
            outcomes[target] = Outcome(COMPATIBLE, file.path)
    return replace(file, verdicts={**file.verdicts, target: verdict})


def _rests_only_on_start_up(verdict: Verdict) -> bool:
    """A load says nothing of a later call, of a file that was all compiled so, or of a system."""
    if any(reason.code != "inferred-features" for reason in verdict.reasons):
        return False
    return all(use.root not in ("", BY_CALL) and not use.share for _path, use in verdict.evidence)


def _add_crash(crash: SeenCrash, attempt: Attempt, files: list[FileResult]) -> str:
    """Returns the family of the file to blame."""
    message = f"importing {attempt.package.name} crashed at `{crash.instruction}`"
    if crash.function:
        message += f" in {crash.function}"
    reason = Reason(CRASHED_AT_IMPORT, message, crash.file, crash.missing, need="a newer CPU")
    paths = [file.path for file in files]
    if crash.file not in paths:  # the system's library, or generated code
        closure = Closure(Binary(crash.file, Library()))
        files.append(FileResult(closure, crash.file, BUILD, {}, attempt.package))
        paths.append(crash.file)
    index = paths.index(crash.file)
    file = files[index]
    earlier = file.verdicts.get(attempt.target)
    needs = frozenset(crash.missing).union(earlier.needs if earlier else ())
    verdict = Verdict(INCOMPATIBLE, RUN, needs, (reason,))
    files[index] = replace(file, verdicts={**file.verdicts, attempt.target: verdict})
    return file.family
