"""Scan files, folders and wheels: gather their facts, then have them assessed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

from cpugate.containers.owners import Owner
from cpugate.cpu.target import System, Target
from cpugate.dependencies.closure import Binary
from cpugate.dependencies.resolve import resolve_closure
from cpugate.dependencies.search import DiskSearch
from cpugate.errors import ConfigError
from cpugate.formats.read import read_file
from cpugate.gate.judge import judge, slice_for
from cpugate.gate.verdict import Verdict
from cpugate.scanning.assess import assess
from cpugate.scanning.gather import gather
from cpugate.scanning.report import Report
from cpugate.scanning.walk import Selection
from cpugate.scanning.workers import Progress, run_job, run_jobs
from cpugate.targets.host import host
from cpugate.targets.resolve import masked, resolve_targets

Given = str | os.PathLike[str] | Target
_UNKNOWN_SYSTEM = System()


@dataclass(frozen=True)
class ScanRequest:
    paths: tuple[str, ...]
    targets: tuple[Target, ...]
    ignore: tuple[str, ...] = ()
    require_stamp: bool = False
    audited: bool = True
    strict: bool = False
    # `Selection` explains these.
    root: str = ""
    requirements: tuple[str, ...] = ()
    python: tuple[int, ...] = ()
    listed: tuple[tuple[str, Owner], ...] = ()
    is_environment: bool = False


def scan(
    *paths: str | os.PathLike[str],
    target: Given | Iterable[Given] | None = None,
    strict: bool = False,
) -> Report:
    """Judge binaries without running them.

    Args:
        paths: Files, folders, wheels, archives and images.
        target: A named CPU, a recorded host or a folder of them, or a list of those. The default
            is this machine.
        strict: Pass only what is shown to be safe. What is presumed to be guarded is `unknown`.

    Returns:
        The report. A damaged or unreadable file is a verdict in it, not an error.

    Raises:
        ConfigError: A path does not exist, or a target is unknown.
    """
    given = [target] if isinstance(target, str | os.PathLike | Target) else list(target or ())
    targets = [each if isinstance(each, Target) else os.fspath(each) for each in given]
    return run_scan(
        ScanRequest(tuple(map(os.fsdecode, paths)), gather_targets(targets), strict=strict)
    )


def gather_targets(
    given: Sequence[str | Target],
    system: System = _UNKNOWN_SYSTEM,
    folder: str = "",
) -> tuple[Target, ...]:
    """The targets that the user named, once each. `system` overrides what each says of its own."""
    targets: dict[str, Target] = {}
    for each in given or ["host"]:
        if isinstance(each, Target):
            found = [each]
        elif each.partition(",")[0].strip().lower() == "host":
            found = [masked(host(), each)]
        else:
            found = resolve_targets(each, folder)
        for target in found:
            target = target.replace(system=system.over(target.system))
            if targets.setdefault(target.name, target) != target:
                raise ConfigError(
                    f"two different targets are called {target.name!r}; rename a file"
                )
    return tuple(targets.values())


def verdict_on(path: str, target: Target) -> Verdict:
    """One file's verdict from its stamps and headers, as the loader would reach it."""
    library = slice_for(read_file(path), target)
    search = DiskSearch(read_file, read_file)
    return judge(resolve_closure(Binary(path, library), search, target), target)


def run_scan(
    request: ScanRequest, parallel: bool = False, progress: Progress = lambda *_: None
) -> Report:
    """Only the CLI sets `parallel`, because workers may import `__main__` again."""
    audit_for = request.targets if request.audited else None
    groups = gather(
        Selection(**{each.name: getattr(request, each.name) for each in fields(Selection)}),
        request.targets,
        lambda jobs: run_jobs(jobs, audit_for, parallel, progress),
        lambda job: run_job(job, audit_for)[0],
    )
    return assess(groups, request.targets, request.require_stamp, request.strict)
