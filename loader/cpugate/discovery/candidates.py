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
from cpugate.discovery.resolve import Resolution, resolve
from cpugate.discovery.sources import read_catalogs
from cpugate.gate.verdict import Verdict
from cpugate.loading.builds import Builds
from cpugate.loading.libraries import library_builds
from cpugate.loading.modules import module_builds

FATES = CHOSEN, FALLBACK, SHADOWED, REFUSED = "chosen", "fallback", "shadowed", "refused"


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
        catalogs = [Catalog(os.path.abspath(each), "named") for each in folders] or read_catalogs()
        operator, by_operator = name.replace(".", "::"), catalogs_by_operator(catalogs)
        readable = [each for each in catalogs if not each.problem]
        found = (
            _of_resolution(resolve(operator, by_operator.get(operator, ())))
            or _of_module(name)
            or _of_resolution(Resolution(lambda: readable, lambda each: _library(name, each)))
            or _of_namespace(name, by_operator)
        )
        facts.save()
        if not found:
            raise not_found(operator, catalogs)
    return found


def _library(name: str, catalog: Catalog) -> Builds:
    builds = library_builds(name, catalog.folder)
    names = map(os.path.basename, builds.verdicts)
    operator = next((each for name in names for each in catalog.operators.get(name, ())), None)
    if operator:  # it is a plugin too
        builds.refuse_all(catalog.plugins_with(operator, builds.target).clash)
    return builds


def _of_resolution(resolution: Resolution) -> list[Candidate]:
    winner = resolution.next_winner()
    while resolution.next_winner():  # judge the shadowed sources too
        pass
    return [
        candidate
        for origin, builds in resolution.judged.values()
        for candidate in _of_builds(builds, origin, winner)
    ]


def _of_module(name: str) -> list[Candidate]:
    package = name.rpartition(".")[0]
    builds = module_builds(name, package_folders(package) if package else [])
    return list(_of_builds(builds, f"the package {package}", builds))


def _of_namespace(name: str, by_operator: dict[str, list[Catalog]]) -> list[Candidate]:
    operators = sorted(each for each in by_operator if each.startswith(f"{name}::"))
    found = [c for each in operators for c in _of_resolution(resolve(each, by_operator[each]))]
    # Report each file once, with its best outcome over all of the operators.
    best: dict[str, Candidate] = {}
    for each in sorted(found, key=lambda each: FATES.index(each.fate)):
        best.setdefault(each.path, each)
    return list(best.values())


def _of_builds(builds: Builds, source: str, winner: Builds | None) -> Iterator[Candidate]:
    verdicts, order = builds.verdicts, builds.order
    for path in order:
        fate, why = FALLBACK, f"runs here, but {os.path.basename(order[0])} is better"
        if winner and winner is not builds:
            fate, why = SHADOWED, f"{winner.folder} comes first"
        elif path == order[0]:
            fate, why = CHOSEN, "the best build that runs here"
        yield Candidate(path, source, fate, verdicts[path], why)
    for path in sorted(verdicts.keys() - order):
        why = verdicts[path].summary or builds.clash
        yield Candidate(path, source, REFUSED, verdicts[path], why)
