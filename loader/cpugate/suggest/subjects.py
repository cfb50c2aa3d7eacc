"""Add suggestions to the report on an environment, or on a file that lists packages."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from cpugate.cpu.target import Target
from cpugate.errors import ConfigError
from cpugate.gate.verdict import INCOMPATIBLE
from cpugate.packages.environment import Environment
from cpugate.packages.interpreters import Location, python_of
from cpugate.packages.package import CONDA, DPKG, NPM, UV, Package
from cpugate.packages.resolving.index import Index
from cpugate.packages.resolving.locks import Lock
from cpugate.packages.resolving.platforms import Platform, platform_of
from cpugate.packages.resolving.reading import read_packages
from cpugate.packages.resolving.requirement_files import RequirementFiles
from cpugate.packages.resolving.settings import Settings, pip_settings
from cpugate.packages.resolving.uv_settings import add_uv_settings
from cpugate.packages.resolving.wanted import Wanted, key_of, pins_in
from cpugate.report import diagnosis
from cpugate.report.model import Report
from cpugate.report.results import PackageResult
from cpugate.report.suggestions import Suggestion
from cpugate.suggest import projects
from cpugate.suggest.bounds import Bound, Bounds
from cpugate.suggest.search import Search
from cpugate.suggest.wheels import WheelJudge
from cpugate.targets.host import host

Announce = Callable[[str], None]
_FOR_ANOTHER_MACHINE = frozenset(["architecture", "word-size", "byte-order", "os"])


def for_environment(
    report: Report, environment: Environment, location: Location, strict: bool, announce: Announce
) -> Report:
    failing = _failing(report)
    if not failing:
        return replace(report, suggestions=())
    settings = pip_settings(location.prefix)
    lock = ""
    if of_uv := [package.key for package in failing if package.installer == UV]:
        lock = projects.lock_of_environment(location.prefix, of_uv)
        add_uv_settings(settings, location.prefix.parent if lock else Path.cwd())
    constraints = RequirementFiles(settings)
    for path in settings.constraint_files:
        constraints.read(path, are_constraints=True)
    own = [Bound("your constraints file", line) for line in constraints.wanted.constraints]
    if lock:
        own += projects.bounds_of(lock)
    python, is_free_threaded = python_of(location)
    targets: dict[Platform, list[Target]] = {}
    for target in report.targets:
        # The installer runs on this machine, and takes the wheel that fits here.
        installs_on = host() if target.arch == host().arch else target
        platform = platform_of(installs_on, python, is_free_threaded)
        targets.setdefault(platform, []).append(target)
    bounds = Bounds(environment.packages, own, targets)
    found = _search(failing, bounds, targets, settings, strict, announce)
    found = [replace(suggestion, listed_in=lock) for suggestion in found]
    return replace(report, suggestions=tuple(found))


def for_requirements(
    report: Report, python: tuple[tuple[int, ...], bool], strict: bool, announce: Announce
) -> Report:
    failing = _failing(report)
    targets: dict[Platform, list[Target]] = {}
    for target in report.targets:
        targets.setdefault(platform_of(target, *python), []).append(target)
    found = []
    for path, packages in report.required.items():
        own_failing = {package: failing.pop(package) for package in packages if package in failing}
        if not own_failing:
            continue
        settings = pip_settings()
        with tempfile.TemporaryDirectory() as scratch:
            listed = read_packages(path, settings, scratch)
        lock = projects.lock_of_file(path)
        if lock.endswith(projects.UV_LOCK):
            add_uv_settings(settings, Path(path).absolute().parent)
        own, pinned = _users_bounds(listed, path)
        if lock:
            own = projects.bounds_of(lock)
        bounds = Bounds(packages, own, targets)
        for suggestion in _search(own_failing, bounds, targets, settings, strict, announce):
            is_pinned = isinstance(listed, Lock) or suggestion.package.key in pinned
            found.append(replace(suggestion, listed_in=lock or path, is_pinned=is_pinned))
    return replace(report, suggestions=tuple(found))


def _users_bounds(listed: Lock | Wanted, path: str) -> tuple[list[Bound], set[str]]:
    """The ranges, which must hold; and the names that are pinned, whose pins are to change."""
    if isinstance(listed, Lock):
        return [], set()
    ranges = []
    pinned = set()
    for line in (*listed.requirements, *listed.constraints):
        if line.url or pins_in([line]):
            pinned.add(key_of(line))
            line = Requirement(f"{line.name}[{','.join(line.extras)}]")
        ranges.append(Bound(path, line))
    return ranges, pinned


def _failing(report: Report) -> dict[Package, str]:
    """Each with the reason why no index can help it, which is mostly empty."""
    failing = {}
    for result in report.by_package():
        statuses = [result.status_on(target.name) for target in report.targets]
        if result.owner and INCOMPATIBLE in statuses:
            failing[result.owner] = _beyond_help(result.owner, result, report.targets)
    return failing


def _beyond_help(package: Package, result: PackageResult, targets: Sequence[Target]) -> str:
    if package.installer in (CONDA, DPKG, NPM):
        return f"{package.installer}'s packages are not searched"
    if package.project or not package.version:
        return "it is not from an index"
    for target in targets:
        for refusal in diagnosis.refusals_of(result, target.name, INCOMPATIBLE):
            if any(reason.code in _FOR_ANOTHER_MACHINE for reason in refusal.verdict.reasons):
                return f"it is for another kind of machine than {target.name}"
    return ""


def _search(
    failing: Mapping[Package, str],
    bounds: Bounds,
    targets: Mapping[Platform, Sequence[Target]],
    settings: Settings,
    strict: bool,
    announce: Announce,
) -> list[Suggestion]:
    found = [Suggestion(package, problem=why) for package, why in failing.items() if why]
    searched = [bounds.packages.get(package.key, package) for package in failing]
    searched = [package for package in searched if not failing.get(package)]
    with tempfile.TemporaryDirectory() as scratch:
        try:
            index = Index(settings, scratch)
        except ConfigError as error:
            return found + [Suggestion(package, problem=str(error)) for package in searched]
        with closing(index):
            search = Search(index, WheelJudge(index, strict, announce), bounds, targets)
            found += search.suggestions(searched)
    return sorted(found, key=lambda suggestion: suggestion.package.key)
