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
from cpugate.runtime.offers import offer_of
from cpugate.runtime.plugins import PluginBuild, keys_of
from cpugate.types import parse_schema

TYPE_CHECKING = False
if TYPE_CHECKING:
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

    # A source that has no build for this CPU shadows nothing.
    for offer in (offer_of(each, name, target) for each in catalogs() if name in each.files):
        if offer.clash:
            raise SchemaError(offer.clash)
        verdicts.update(offer.verdicts)
        if offer.order and offer.record:
            record, keys = offer.record, keys_of(offer.order)
            pairs = zip(offer.order, keys, strict=True)
            builds = [PluginBuild(path, key, record, verdicts, target) for path, key in pairs]
            debug(f"{name}: from {offer.catalog.folder}, trying {', '.join(keys)}")
            dispatcher = Dispatcher(parse_schema(record.schema), builds, explain)
            registry.add_dispatcher(dispatcher, record.location)
            return
    declaration = registry.declarations.get(name)
    if declaration and declaration.reference:
        debug(f"{name}: no build runs here, so the reference of {declaration.owner} does")
        registry.add_dispatcher(Dispatcher(declaration.schema, (), explain), declaration.location)
    elif verdicts:
        raise IncompatibleError(explain(None))
    else:
        from cpugate.runtime.listing import not_found

        raise not_found(name)


def _explain(name: str, verdicts: dict[str, Verdict], target: Target) -> str:
    from cpugate.gate.explain import no_build

    told = dict(verdicts)
    for path, verdict in verdicts.items():
        beyond = sorted(verdict.needs - target.features)
        if beyond and not verdict.reasons:  # it runs here, but not under the cap
            told[path] = refusal(verdict, path, "features", f"needs {', '.join(beyond)}", *beyond)
    return no_build(name, told, target)
