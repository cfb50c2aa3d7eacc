"""Every candidate for a name, with what the loader would do with it. Nothing is opened."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

from cpugate._frozen import Frozen
from cpugate._lock import LOCK
from cpugate.cpu.host import host
from cpugate.gate.verdict import Verdict
from cpugate.runtime import facts
from cpugate.runtime.builds import Builds, members
from cpugate.runtime.catalog import Catalog, catalogs
from cpugate.runtime.entry_points import package_folders
from cpugate.runtime.listing import not_found
from cpugate.runtime.modules import module_paths
from cpugate.runtime.offers import offer_of

CHOSEN, FALLBACK, SHADOWED, REFUSED = "chosen", "fallback", "shadowed", "refused"


class Fate(Frozen):
    path: str
    source: str
    fate: str
    verdict: Verdict
    why: str


def fates(name: str, folders: Sequence[str] = ()) -> list[Fate]:
    """`name` is an operator, a family of files, a namespace or an extension module."""
    with LOCK:
        found = [Catalog(os.path.abspath(each), "named") for each in folders] or list(catalogs())
        listed = (
            _operator(name.replace(".", "::"), found)
            or _module(name)
            or _family(name, found)
            or _namespace(name, found)
        )
        facts.save()
        if not listed:
            raise not_found(name.replace(".", "::"), found)
    return listed


def _operator(name: str, found: list[Catalog]) -> list[Fate]:
    listed: list[Fate] = []
    winner = ""
    for offer in (offer_of(each, name, host()) for each in found if name in each.files):
        listed += _ranked(offer.verdicts, offer.order, offer.catalog.origin, winner, offer.clash)
        winner = winner or (offer.catalog.folder if offer.order or offer.clash else "")
    return listed


def _module(name: str) -> list[Fate]:
    package = name.rpartition(".")[0]
    paths = module_paths(name, package_folders(package)) if package else []
    builds = Builds(name, paths, allow_unstamped=False)
    return list(_ranked(builds.verdicts, builds.order, f"the package {package}"))


def _family(name: str, found: list[Catalog]) -> list[Fate]:
    listed: list[Fate] = []
    winner = ""
    for catalog in (each for each in found if not each.problem):
        paths = members(name, catalog.folder)
        operators = [
            op for path in paths for op in catalog.operators.get(os.path.basename(path), ())
        ]
        clash = offer_of(catalog, operators[0], host()).clash if operators else ""
        builds = Builds(name, paths, allow_unstamped=False)
        listed += _ranked(
            builds.verdicts, [] if clash else builds.order, catalog.origin, winner, clash
        )
        winner = winner or (catalog.folder if builds.order else "")
    return listed


def _namespace(name: str, found: list[Catalog]) -> list[Fate]:
    operators = sorted({op for each in found for op in each.files if op.startswith(f"{name}::")})
    listed = [fate for operator in operators for fate in _operator(operator, found)]
    # A file that is chosen for any of the operators is chosen.
    ranked = sorted(listed, key=lambda each: (CHOSEN, FALLBACK, SHADOWED, REFUSED).index(each.fate))
    best: dict[str, Fate] = {}
    for each in ranked:
        best.setdefault(each.path, each)
    return list(best.values())


def _ranked(
    verdicts: Mapping[str, Verdict],
    order: list[str],
    source: str,
    winner: str = "",
    clash: str = "",
) -> Iterator[Fate]:
    for path in order:
        fate, why = FALLBACK, f"runs here, but {os.path.basename(order[0])} is better"
        if winner:
            fate, why = SHADOWED, f"{winner} comes first"
        elif path == order[0]:
            fate, why = CHOSEN, "the best build that runs here"
        yield Fate(path, source, fate, verdicts[path], why)
    for path in sorted(verdicts.keys() - order):
        yield Fate(path, source, REFUSED, verdicts[path], verdicts[path].summary or clash)
