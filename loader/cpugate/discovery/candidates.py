"""`cpugate why`: every file that could serve a name, and what the loader would do with it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cpugate._lock import LOCK
from cpugate.cache import facts
from cpugate.discovery.catalog import Catalog
from cpugate.discovery.entry_points import package_folders
from cpugate.discovery.listing import catalogs_by_operator, not_found
from cpugate.discovery.resolve import OperatorResolution, Resolution
from cpugate.discovery.sources import read_catalogs
from cpugate.gate.verdict import Verdict
from cpugate.loading.builds import Builds
from cpugate.loading.libraries import library_builds
from cpugate.loading.modules import module_builds

CHOSEN = "chosen"
FALLBACK = "fallback"
SHADOWED = "shadowed"
REFUSED = "refused"
FATES = (CHOSEN, FALLBACK, SHADOWED, REFUSED)  # best first


@dataclass(frozen=True)
class Candidate:
    path: str
    source: str
    fate: str
    verdict: Verdict
    why: str


def candidates(name: str, folders: Sequence[str] = ()) -> list[Candidate]:
    """`name` is an operator, an extension module, a library or a namespace. Nothing is opened."""
    with LOCK:
        if folders:
            catalogs = [Catalog(os.path.abspath(folder), "named") for folder in folders]
        else:
            catalogs = read_catalogs()
        operator = name.replace(".", "::")
        by_operator = catalogs_by_operator(catalogs)
        found = (
            _of_operator(operator, by_operator.get(operator, ()))
            or _of_module(name)
            or _of_library(name, catalogs)
            or _of_namespace(name, by_operator)
        )
        facts.save()
        if not found:
            raise not_found(operator, catalogs)
    return found


def _of_operator(name: str, catalogs: Sequence[Catalog]) -> list[Candidate]:
    resolution = OperatorResolution(name, catalogs)
    line_up = resolution.whole_line_up()
    if not any(builds.clash for builds in resolution.builds):
        for builds in resolution.builds:  # the sources disagree, or there is no clash at all
            builds.refuse_all(line_up.clash)
    winner = next((builds for builds in resolution.builds if builds.order or builds.clash), None)
    found: list[Candidate] = []
    for origin, builds in resolution.judged.values():
        is_fallback = builds in line_up.serving and not line_up.clash
        found += _of_builds(builds, origin, winner, FALLBACK if is_fallback else SHADOWED)
    return found


def _of_library(name: str, catalogs: list[Catalog]) -> list[Candidate]:
    readable = [catalog for catalog in catalogs if not catalog.problem]
    resolution = Resolution(lambda: readable, lambda catalog: _library_builds(name, catalog))
    return _of_resolution(resolution)


def _library_builds(name: str, catalog: Catalog) -> Builds:
    builds = library_builds(name, catalog.folder)
    for path in builds.verdicts:
        operators = catalog.operators.get(os.path.basename(path))
        if operators:  # it is a plugin too, and so may clash with another
            builds.refuse_all(catalog.plugins_with(operators[0], builds.target).clash)
            break
    return builds


def _of_resolution(resolution: Resolution) -> list[Candidate]:
    winner = resolution.next_winner()
    resolution.judge_all()
    found: list[Candidate] = []
    for origin, builds in resolution.judged.values():
        found += _of_builds(builds, origin, winner)
    return found


def _of_module(name: str) -> list[Candidate]:
    package = name.rpartition(".")[0]
    builds = module_builds(name, package_folders(package) if package else [])
    return list(_of_builds(builds, f"the package {package}", builds))


def _of_namespace(name: str, by_operator: dict[str, list[Catalog]]) -> list[Candidate]:
    found = []
    for operator in sorted(by_operator):
        if operator.startswith(f"{name}::"):
            found += _of_operator(operator, by_operator[operator])
    # Report each file once, with its best outcome over all of the operators.
    found.sort(key=lambda candidate: FATES.index(candidate.fate))
    best: dict[str, Candidate] = {}
    for candidate in found:
        best.setdefault(candidate.path, candidate)
    return list(best.values())


def _of_builds(
    builds: Builds, source: str, winner: Builds | None, fate_behind_winner: str = SHADOWED
) -> Iterator[Candidate]:
    verdicts = builds.verdicts
    order = builds.order
    for path in order:
        if winner and winner is not builds:
            fate = fate_behind_winner
            why = f"{winner.folder} comes first"
        elif path == order[0]:
            fate = CHOSEN
            why = "the best build that runs here"
        else:
            fate = FALLBACK
            why = f"runs here, but {os.path.basename(order[0])} is better"
        yield Candidate(path, source, fate, verdicts[path], why)
    for path in sorted(verdicts.keys() - order):
        why = verdicts[path].summary or builds.clash
        yield Candidate(path, source, REFUSED, verdicts[path], why)
