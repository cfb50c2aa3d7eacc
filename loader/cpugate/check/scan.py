"""The one way from inputs to a report: open, read, link, assess."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cpugate.check.assess import assess
from cpugate.check.bundle import Bundle
from cpugate.check.choices import find_choices
from cpugate.check.linking import link
from cpugate.check.opening import Opener
from cpugate.check.reading import Progress, Reader
from cpugate.check.request import ScanRequest
from cpugate.check.required import add_requirements
from cpugate.cpu.target import System, Target
from cpugate.errors import ConfigError
from cpugate.gate.verdict import Reason
from cpugate.inputs.files import file_on_disk
from cpugate.inputs.unpacking import Unpacker
from cpugate.packages.interpreters import is_environment
from cpugate.packages.package import Package
from cpugate.report.model import Report
from cpugate.targets.host import host
from cpugate.targets.resolve import masked, resolve_targets

Given = str | os.PathLike[str] | Target
_UNKNOWN_SYSTEM = System()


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
    targets = gather_targets(
        [name if isinstance(name, Target) else os.fspath(name) for name in given]
    )
    return run_scan(ScanRequest(tuple(map(os.fsdecode, paths)), targets, strict=strict))


def run_scan(
    request: ScanRequest, parallel: bool = False, progress: Progress = lambda *_: None
) -> Report:
    """Only the CLI sets `parallel`, because workers may import `__main__` again."""
    reader = Reader(request.targets if request.audited else None)
    with Unpacker() as unpacker:
        bundles, required = _open_inputs(request, unpacker)
        reader.read_ahead(bundles, parallel, progress)
        for bundle in bundles:
            link(bundle, request, reader)
            find_choices(bundle)
    is_about_packages = bool(request.requirements or request.wheels or request.is_environment)
    may_be_empty = is_about_packages or any(map(is_environment, request.paths))
    report = assess(bundles, request, may_be_empty)
    warnings = (*_empty_folders(request, report), *report.warnings)
    return replace(report, warnings=warnings, required=required)


def gather_targets(
    given: Sequence[str | Target], system: System = _UNKNOWN_SYSTEM, folder: str = ""
) -> tuple[Target, ...]:
    """The targets that the user named, once each. `system` overrides what each says of its own."""
    targets: dict[str, Target] = {}
    for spelling in given or ["host"]:
        for target in _targets_meant(spelling, folder):
            target = target.replace(system=system.over(target.system))
            if targets.setdefault(target.name, target) != target:
                raise ConfigError(
                    f"two different targets are called {target.name!r}; rename a file"
                )
    return tuple(targets.values())


def _targets_meant(spelling: str | Target, folder: str) -> Sequence[Target]:
    if isinstance(spelling, Target):
        return [spelling]
    name, _, _mask = spelling.partition(",")
    if name.strip().lower() == "host":
        return [masked(host(), spelling)]
    return resolve_targets(spelling, folder)


def _open_inputs(
    request: ScanRequest, unpacker: Unpacker
) -> tuple[list[Bundle], dict[str, list[Package]]]:
    """Also the packages that each requirements file comes to."""
    opener = Opener(request, unpacker)
    if request.root:
        opener.add_root()
    else:
        opener.add_loose_files()
    target_names = frozenset(target.name for target in request.targets)
    for name, path in request.wheels.items():
        opener.add_fetched_wheel(name, file_on_disk(path), target_names)
    required = {}
    for path in request.requirements:
        required[path] = add_requirements(path, request, opener, unpacker.scratch)
    return opener.bundles, required


def _empty_folders(request: ScanRequest, report: Report) -> list[Reason]:
    """A named folder with no binary may be a build step that failed, so it is pointed out."""
    if request.root or request.is_environment or not report.files:
        return []
    holders: set[str] = set()
    for file in report.files:
        folder = os.path.dirname(os.path.abspath(file.path))
        while folder not in holders:
            holders.add(folder)
            folder = os.path.dirname(folder)
    # A folder that two named paths lead to is walked under only one of them.
    real_holders = set(map(os.path.realpath, holders))
    folders = filter(os.path.isdir, dict.fromkeys(request.paths))
    return [
        Reason("no-binary", "no binary was found in this folder", folder)
        for folder in folders
        if os.path.realpath(folder) not in real_holders
    ]
