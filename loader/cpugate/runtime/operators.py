"""From an operator's name to the operator."""

from __future__ import annotations

from cpugate._lock import LOCK
from cpugate.cpu.host import host
from cpugate.dispatch import registry
from cpugate.dispatch.dispatcher import Dispatcher
from cpugate.errors import IncompatibleError, SchemaError
from cpugate.runtime import facts
from cpugate.runtime.admission import refusal
from cpugate.runtime.catalog import catalogs
from cpugate.runtime.log import debug
from cpugate.runtime.offers import Offer, offer_of
from cpugate.runtime.plugins import PluginBuild, keys_of
from cpugate.types import parse_schema

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from cpugate import _native
    from cpugate.cpu.target import Target
    from cpugate.gate.verdict import Verdict


def operator_named(name: str) -> _native.Operator:
    """`name` is `namespace::operator`, or has a dot in place of the colons."""
    name = name.replace(".", "::")
    with LOCK:
        try:
            if name not in registry.dispatchers:
                _register(name)
        finally:
            facts.save()
        return registry.dispatchers[name].operator


def require_namespace(namespace: str) -> None:
    prefix = f"{namespace}::"
    with LOCK:
        # Nothing is saved here: the operator's lookup follows, and saves for both.
        if any(name.startswith(prefix) for name in registry.declarations):
            return
        if any(name.startswith(prefix) for each in catalogs() for name in each.files):
            return
        from cpugate.runtime.listing import not_found

        raise not_found(namespace)


def _register(name: str) -> None:
    target = host()
    verdicts: dict[str, Verdict] = {}

    def explain(cap: Target | None) -> str:
        return _explain(name, verdicts, cap or target)

    offers = _serving_offers(name, verdicts, target)
    first = next(offers, None)
    if first and first.record:
        record = first.record

        def builds_of(offer: Offer) -> list[PluginBuild]:
            keys = keys_of(offer.order)
            debug(f"{name}: from {offer.catalog.folder}, trying {', '.join(keys)}")
            pairs = zip(offer.order, keys, strict=True)
            return [PluginBuild(path, key, record, verdicts, target) for path, key in pairs]

        schema = parse_schema(record.schema)
        dispatcher = Dispatcher(schema, builds_of(first), map(builds_of, offers), explain)
        registry.add_dispatcher(dispatcher, record.location)
        return
    declaration = registry.declarations.get(name)
    if declaration and declaration.reference:
        debug(f"{name}: no build runs here, so the reference of {declaration.owner} does")
        registry.add_dispatcher(
            Dispatcher(declaration.schema, (), iter(()), explain), declaration.location
        )
    elif verdicts:
        raise IncompatibleError(explain(None))
    else:
        from cpugate.runtime.listing import not_found

        raise not_found(name)


def _serving_offers(name: str, verdicts: dict[str, Verdict], target: Target) -> Iterator[Offer]:
    """A source that has no build for this CPU shadows nothing. `verdicts` learns of each."""
    for offer in (offer_of(each, name, target) for each in catalogs() if name in each.files):
        if offer.clash:
            raise SchemaError(offer.clash)
        verdicts.update(offer.verdicts)
        if offer.order:
            yield offer


def _explain(name: str, verdicts: dict[str, Verdict], target: Target) -> str:
    from cpugate.gate.explain import no_build

    told = dict(verdicts)
    for path, verdict in verdicts.items():
        beyond = sorted(verdict.needs - target.features)
        if beyond and not verdict.reasons:  # it runs here, but not under the cap
            told[path] = refusal(verdict, path, "features", f"needs {', '.join(beyond)}", *beyond)
    return no_build(name, told, target)
