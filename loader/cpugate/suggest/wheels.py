"""Download one wheel and judge it, or recall how it was judged."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from unearth import Link

from cpugate.cache.engine import audit_code
from cpugate.cache.store import Grounds, Page, Section, package_folders
from cpugate.check.request import ScanRequest
from cpugate.check.scan import run_scan
from cpugate.cpu.target import Target
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE
from cpugate.packages.resolving.index import Index, metadata_in
from cpugate.packages.resolving.releases import Distribution
from cpugate.report import diagnosis
from cpugate.report.model import Report
from cpugate.targets.recorded import record

_MOST_PACKAGES_KEPT = 512
_CODE = [*audit_code(), *package_folders("check", "packages", "report", "suggest")]
_WHEELS = Section("wheels", _MOST_PACKAGES_KEPT, _CODE)


class JudgedWheel(NamedTuple):
    fault: str  # empty if it passes
    requires: tuple[str, ...]
    binaries: tuple[str, ...]  # by their paths in the wheel


class WheelJudge:
    def __init__(self, index: Index, strict: bool, announce: Callable[[str], None]) -> None:
        self._index = index
        self._strict = strict
        self._announce = announce

    def judge(self, wheel: Distribution, targets: Sequence[Target]) -> JudgedWheel:
        """Raises ConfigError if it can't be fetched."""
        machines = [(target.name, record(target)) for target in targets]
        project, _, _ = wheel.file_name.partition("-")
        page = Page(_WHEELS, json.dumps([project, machines, self._strict]))
        link = Link(wheel.url)
        # The URL may hold a password, or a signature that expires. A hash says more anyway.
        key = " ".join([wheel.file_name, *(wheel.hashes or [link.redacted])])
        if kept := page.get(key):
            return JudgedWheel(*kept)
        grounds = Grounds()
        if link.is_file:
            grounds.note(str(link.file_path))
        self._announce(f"trying {wheel.file_name}")
        judged, is_certain = self._fetch_and_judge(wheel, targets)
        if is_certain and page.put(key, tuple(judged), grounds):
            page.write()
        return judged

    def _fetch_and_judge(
        self, wheel: Distribution, targets: Sequence[Target]
    ) -> tuple[JudgedWheel, bool]:
        """Also whether the result will hold, as it may not after a full disk."""
        copy = self._index.fetch(wheel)
        name = os.path.basename(wheel.file_name)
        request = ScanRequest((), tuple(targets), strict=self._strict, wheels={name: str(copy)})
        report = run_scan(request, parallel=True)
        about = metadata_in(copy, name)
        fault = _fault(report) if about else "has no metadata"
        binaries = tuple(file.path.removeprefix(name + os.sep) for file in report.files)
        statuses = {report.status_on(target.name) for target in targets}
        is_certain = statuses == {COMPATIBLE} or INCOMPATIBLE in statuses
        return JudgedWheel(fault, about.requires if about else (), binaries), is_certain


def _fault(report: Report) -> str:
    packages = report.by_package(os.path.dirname)
    for target in report.targets:
        if failures := diagnosis.failures_on(target, packages):
            return f"needs {failures[0].needs}"
    for _title, reason in diagnosis.doubts(report, packages):
        return f"can't be judged: {reason.message}"
    for target in report.targets:
        if report.status_on(target.name) != COMPATIBLE:
            return f"fails on {target.name}"
    return ""
