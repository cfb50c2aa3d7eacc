"""All operators of all sources, without opening a plugin."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

from cpugate._lock import LOCK
from cpugate._text import printable
from cpugate.advice.builds import no_build
from cpugate.cache import facts
from cpugate.discovery.catalog import Catalog
from cpugate.discovery.resolve import OperatorResolution
from cpugate.discovery.sources import read_catalogs
from cpugate.dispatch import registry
from cpugate.dispatch.dispatcher import REFERENCE
from cpugate.errors import Error, IncompatibleError, UnknownOperatorError, unknown_name
from cpugate.gate.family import answers_to
from cpugate.gate.verdict import COMPATIBLE, Verdict
from cpugate.loading.builds import binary_at, verdict_of
from cpugate.targets.host import host

_MOST_FILES_NAMED = 10


@dataclass(frozen=True)
class Listed:
    name: str
    schema: str  # the first of `schemas`
    location: str
    keys: tuple[str, ...] = ()  # best first
    file: str | None = None  # of the best build
    problem: str | None = None
    schemas: tuple[str, ...] = ()  # the overloads
    doc: str = ""


def catalogs_by_operator(catalogs: list[Catalog]) -> dict[str, list[Catalog]]:
    by_operator: dict[str, list[Catalog]] = {}
    for catalog in catalogs:
        for name in catalog.files:
            by_operator.setdefault(name, []).append(catalog)
    return by_operator


def operator_names(found: list[Catalog] | None = None) -> list[str]:
    with LOCK:
        names = {*registry.declarations, *registry.dispatchers}
        for catalog in found or read_catalogs():
            names.update(catalog.files)
        facts.save()
        return sorted(names)


def list_operators(prefix: str = "") -> list[Listed]:
    with LOCK:
        found = read_catalogs()
        by_operator = catalogs_by_operator(found)
        names = [name for name in operator_names(found) if name.startswith(prefix)]
        listed = [_listed(name, by_operator.get(name, [])) for name in names]
        facts.save()
        return listed


def _listed(name: str, catalogs: list[Catalog]) -> Listed:
    resolution = OperatorResolution(name, catalogs)
    line_up = resolution.whole_line_up()
    declaration = registry.declarations.get(name)
    records = line_up.records
    if records:
        schemas = tuple(record.schema for record in records)
        listed = Listed(name, schemas[0], records[0].location, schemas=schemas, doc=records[0].doc)
    elif declaration:
        schemas = tuple(map(str, declaration.schemas))
        listed = Listed(
            name, schemas[0], declaration.location, schemas=schemas, doc=declaration.doc
        )
    else:
        listed = Listed(name, name, "", schemas=(name,))
    if line_up.clash:
        return replace(listed, problem=line_up.clash)
    keys = [resolution.key_of(source, path) for source in line_up.serving for path in source.order]
    if declaration and declaration.reference:
        keys.append(REFERENCE)
    if not keys:
        return replace(listed, problem="no build runs here")
    return replace(listed, keys=tuple(keys), file=line_up.best_path)


def passed_over(found: list[Catalog] | None = None) -> dict[str, Verdict]:
    """The refused files in which no operator could be found, such as truncated ones."""
    target = host()
    refused = {}
    with LOCK:
        for catalog in found or read_catalogs():
            for name, operators in catalog.operators.items():
                if operators:
                    continue
                path = os.path.join(catalog.folder, name)
                verdict = verdict_of(binary_at(path, target), target)
                if verdict.status != COMPATIBLE:
                    refused[path] = verdict
        facts.save()
    return refused


def not_found(name: str, found: list[Catalog] | None = None) -> Error:
    """The error for an operator or a namespace that no source has."""
    found = found or read_catalogs()
    refused = passed_over(found)
    known = operator_names(found)
    namespace, is_operator, _ = name.partition("::")
    namespaces = {operator.partition("::")[0] for operator in known}
    # A refused file that is named like the namespace is most likely the plugin that was meant.
    namesakes = {
        path: verdict
        for path, verdict in refused.items()
        if answers_to(os.path.basename(path), namespace)
    }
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
