"""All operators of all sources, without opening a plugin."""

from __future__ import annotations

import os

from cpugate._frozen import Frozen
from cpugate._lock import LOCK
from cpugate._text import printable
from cpugate.cpu.host import host
from cpugate.dispatch import registry
from cpugate.dispatch.dispatcher import REFERENCE
from cpugate.errors import Error, IncompatibleError, UnknownOperatorError, unknown_name
from cpugate.gate.explain import no_build
from cpugate.gate.family import answers_to
from cpugate.gate.verdict import COMPATIBLE
from cpugate.runtime import facts
from cpugate.runtime.admission import binary_at, verdict_of
from cpugate.runtime.catalog import Catalog, catalogs
from cpugate.runtime.offers import offer_of
from cpugate.runtime.plugins import keys_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.gate.verdict import Verdict

_MOST_FILES_NAMED = 10


class Listed(Frozen):
    name: str
    schema: str
    location: str
    keys: tuple[str, ...] = ()  # best first
    file: str | None = None  # of the best build
    problem: str | None = None


def operator_names(found: list[Catalog] | None = None) -> list[str]:
    with LOCK:
        offered = [name for catalog in found or catalogs() for name in catalog.files]
        facts.save()
        return sorted({*offered, *registry.declarations, *registry.dispatchers})


def list_operators(prefix: str = "") -> list[Listed]:
    with LOCK:
        found = list(catalogs())
        listed = [_listed(name, found) for name in operator_names(found) if name.startswith(prefix)]
        facts.save()
        return listed


def _listed(name: str, found: list[Catalog]) -> Listed:
    declaration = registry.declarations.get(name)
    reference = (REFERENCE,) if declaration and declaration.reference else ()
    listed = (
        Listed(name, str(declaration.schema), declaration.location)
        if declaration
        else Listed(name, name, "")
    )
    for offer in (offer_of(each, name, host()) for each in found if name in each.files):
        if offer.record:
            listed = Listed(name, offer.record.schema, offer.record.location)
        if offer.clash:
            return listed.replace(problem=offer.clash)
        if offer.order:
            return listed.replace(keys=(*keys_of(offer.order), *reference), file=offer.order[0])
    return listed.replace(keys=reference, problem=None if reference else "no build runs here")


def passed_over(found: list[Catalog] | None = None) -> dict[str, Verdict]:
    """The refused files in which no operator could be found, such as truncated ones."""
    target = host()
    with LOCK:
        silent = (
            os.path.join(catalog.folder, name)
            for catalog in found or catalogs()
            for name, operators in catalog.operators.items()
            if not operators
        )
        verdicts = {path: verdict_of(binary_at(path, target), target) for path in silent}
        facts.save()
    return {path: verdict for path, verdict in verdicts.items() if verdict.status != COMPATIBLE}


def not_found(name: str, found: list[Catalog] | None = None) -> Error:
    """For an operator or a namespace that no source has."""
    found = found or list(catalogs())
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
