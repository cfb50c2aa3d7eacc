"""Add to a scan the wheels that a requirements file, a lock or a project asks for."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from cpugate.check.bundle import Bundle
from cpugate.check.opening import Opener
from cpugate.check.request import ScanRequest
from cpugate.gate.verdict import Reason
from cpugate.inputs.files import UNREADABLE, File, file_on_disk
from cpugate.inputs.tree import DISK
from cpugate.packages.extra import require_index_extra
from cpugate.packages.package import Package

if TYPE_CHECKING:
    from cpugate.packages.resolving.releases import Release


def add_requirements(
    file: str, request: ScanRequest, opener: Opener, scratch: str
) -> list[Package]:
    """Returns the packages. A report shows each wheel as if it lay in a folder named `file`."""
    require_index_extra("--requirements")
    from packaging.utils import canonicalize_name

    from cpugate.packages.resolving.installation import installation

    ignored_packages = set(map(canonicalize_name, request.ignore))

    def keeps(release: Release) -> bool:
        # A project may be ignored by its folder's name too.
        folder_name = release.source.file_name if release.source else release.name
        is_ignored = ignored_packages & {release.name, canonicalize_name(folder_name)}
        return not is_ignored and request.keeps(_path_of(release, file))

    python, is_free_threaded = request.wheels_python
    installed = installation(file, request.targets, python, keeps, scratch, is_free_threaded)
    for release, target_names, wheel_path in installed:
        path = _path_of(release, file)
        if wheel_path:
            opener.add_fetched_wheel(path, file_on_disk(str(wheel_path)), target_names)
        elif release.hides_needs:
            message = "what it requires is not examined; list that in the file too"
            opener.bundles.append(Bundle(DISK, warnings=[Reason("not-examined", message, path)]))
        else:
            opener.bundles.append(_not_judged(path, release, target_names))
    return [found.package for found in installed if not found.release.hides_needs]


def _path_of(release: Release, file: str) -> str:
    name = release.wheel.file_name if release.wheel else release.name
    return os.path.join(file, name) if name else file


def _not_judged(path: str, release: Release, target_names: frozenset[str]) -> Bundle:
    message = f"not judged: {release.problem}"
    return Bundle(
        DISK,
        files={path: File(UNREADABLE, problem=message)},
        owners={path: Package(release.name, release.version)} if release.name else {},
        only_for=target_names,
        doubt=Reason("no-wheel", message, path),
    )
