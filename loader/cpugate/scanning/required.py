"""Add to a scan the wheels that requirements files ask for."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from cpugate.containers.owners import Owner
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.formats.library import Library
from cpugate.gate.verdict import Reason
from cpugate.scanning.group import Group
from cpugate.scanning.plan import Container, Planner
from cpugate.scanning.walk import Selection


def add_requirements(
    planner: Planner, selection: Selection, targets: Sequence[Target], scratch: Callable[[], str]
) -> list[Group]:
    """Returns a group for each package of which some target gets no wheel."""
    groups, ignored = [], set(map(canonicalize_name, selection.ignore))

    def keeps(path: str, package: str) -> bool:
        return selection.keeps(path) and canonicalize_name(package) not in ignored

    for file in selection.requirements:
        wheels, without_wheel = _fetch(file, selection, targets, scratch())
        for name, (source, takers) in wheels.items():
            parent = Container(only_for=frozenset(takers))
            planner.containers.append(parent)
            if keeps(path := os.path.join(file, name), name.partition("-")[0]):
                planner.add_archive(str(source), path, parent, is_named=True)
        for owner, takers in without_wheel.items():
            if keeps(path := os.path.join(file, owner.name), owner.name):
                groups.append(_not_judged(path, owner, frozenset(takers)))
    return groups


def _fetch(
    file: str, selection: Selection, targets: Sequence[Target], scratch: str
) -> tuple[dict[str, tuple[Path, set[str]]], dict[Owner, set[str]]]:
    """Each wheel by its name, and each package that has none, with the targets that it is for."""
    from cpugate.containers.fetching import Installer, fetch, installer_of
    from cpugate.containers.requirements import read_requirements

    requirements, python = read_requirements(file), selection.python or sys.version_info[:3]
    installers: dict[Installer, set[str]] = {}
    for target in targets:
        installers.setdefault(installer_of(target, python), set()).add(target.name)
    wheels: dict[str, tuple[Path, set[str]]] = {}
    without_wheel: dict[Owner, set[str]] = {}
    for installer, takers in installers.items():
        fetched = fetch(requirements, installer, Path(scratch))
        for wheel in fetched.wheels:
            wheels.setdefault(wheel.name, (wheel, set()))[1].update(takers)
        for owner in fetched.without_wheel:
            without_wheel.setdefault(owner, set()).update(takers)
    return wheels, without_wheel


def _not_judged(path: str, owner: Owner, takers: frozenset[str]) -> Group:
    message = "not judged: pip finds no wheel of it for this platform and Python"
    return Group(
        (Closure(Binary(path, Library())),),
        {path: path},
        only_for=takers,
        owners={path: owner},
        doubt=Reason("no-wheel", message, path),
    )
