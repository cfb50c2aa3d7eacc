"""All operators of all sources, without opening a plugin."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

from cpugate._lock import LOCK
from cpugate._text import printable
from cpugate.cache import facts
from cpugate.discovery.catalog import Catalog
from cpugate.discovery.resolve import resolve
from cpugate.discovery.sources import read_catalogs
from cpugate.dispatch import registry
from cpugate.dispatch.dispatcher import REFERENCE
from cpugate.errors import Error, IncompatibleError, UnknownOperatorError, unknown_name
from cpugate.gate.explain import no_build
from cpugate.gate.family import answers_to
from cpugate.gate.verdict import COMPATIBLE, Verdict
from cpugate.loading.builds import binary_at, verdict_of
from cpugate.targets.host import host

_MOST_FILES_NAMED = 10


@dataclass(frozen=True)
class Listed:
    name: str
    schema: str
    location: str
    keys: tuple[str, ...] = ()  # best first
    file: str | None = None  # of the best build
    problem: str | None = None


def catalogs_by_operator(catalogs: list[Catalog]) -> dict[str, list[Catalog]]:
    by_operator: dict[str, list[Catalog]] = {}
    for catalog in catalogs:
        for name in catalog.files:
            by_operator.setdefault(name, []).append(catalog)
    return by_operator


def operator_names(found: list[Catalog] | None = None) -> list[str]:
    with LOCK:
        offered = [name for catalog in found or read_catalogs() for name in catalog.files]
        facts.save()
        return sorted({*offered, *registry.declarations, *registry.dispatchers})


def list_operators(prefix: str = "") -> list[Listed]:
    with LOCK:
        found = read_catalogs()
        by_operator = catalogs_by_operator(found)
        names = [name for name in operator_names(found) if name.startswith(prefix)]
        listed = [_listed(name, by_operator.get(name, [])) for name in names]
        facts.save()
        return listed


def _listed(name: str, catalogs: list[Catalog]) -> Listed:
    resolution = resolve(name, catalogs)
    winner = resolution.next_winner()
    records = [builds.record for builds in resolution.builds if builds.record]
    declaration = registry.declarations.get(name)
    reference = (REFERENCE,) if declaration and declaration.reference else ()
    if records:
        listed = Listed(name, records[-1].schema, records[-1].location)
    elif declaration:
        listed = Listed(name, str(declaration.schema), declaration.location)
    else:
        listed = Listed(name, name, "")
    if winner is None:
        return replace(listed, keys=reference, problem=None if reference else "no build runs here")
    if winner.clash:
        return replace(listed, problem=winner.clash)
    return replace(listed, keys=(*winner.keys, *reference), file=winner.order[0])


def passed_over(found: list[Catalog] | None = None) -> dict[str, Verdict]:
    """The refused files in which no operator could be found, such as truncated ones."""
    target = host()
    with LOCK:
        without_operators = (
            os.path.join(catalog.folder, name)
            for catalog in found or read_catalogs()
            for name, operators in catalog.operators.items()
            if not operators
        )
        verdicts = {path: verdict_of(binary_at(path, target), target) for path in without_operators}
        facts.save()
    return {path: verdict for path, verdict in verdicts.items() if verdict.status != COMPATIBLE}


def not_found(name: str, found: list[Catalog] | None = None) -> Error:
    """The error for an operator or a namespace that no source has."""
    found = found or read_catalogs()
    refused, known = passed_over(found), operator_names(found)
    namespace, is_operator, _ = name.partition("::")
    namespaces = {each.partition("::")[0] for each in known}
    namesakes = {p: v for p, v in refused.items() if answers_to(os.path.basename(p), namespace)}
    if namesakes and namespace not in namespaces:
        return IncompatibleError(no_build(namespace, namesakes, host()))
    if name in registry.declarations:
        lines = [f"{name} is declared without a reference, and no plugin defines it"]
    elif is_operator:
        lines = [unknown_name("operator", name, known)]
    else:
        lines = [unknown_name("namespace", name, namespaces)]
    for catalog in found:
        problem = f": {catalog.problem}" if catalog.problem else ""
        lines.append(f"  searched {catalog.folder} ({catalog.origin}){problem}")
    for path, verdict in list(refused.items())[:_MOST_FILES_NAMED]:
        lines.append(f"  passed over {path}: {verdict.summary}")
    if not found:
        lines.append(
            "No folder of plugins is known: set CPUGATE_PATH, or install a plugin package."
        )
    return UnknownOperatorError("\n".join(map(printable, lines)))
