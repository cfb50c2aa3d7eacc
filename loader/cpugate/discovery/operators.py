"""From an operator's name to the callable operator."""

from __future__ import annotations

from cpugate._lock import LOCK
from cpugate._text import debug
from cpugate.cache import facts
from cpugate.discovery.resolve import Resolution, resolve
from cpugate.discovery.sources import catalogs_with
from cpugate.dispatch import registry
from cpugate.dispatch.dispatcher import Dispatcher
from cpugate.errors import IncompatibleError, SchemaError
from cpugate.loading.builds import current_target, refusal
from cpugate.loading.plugins import PluginBuild, binder_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate import _native
    from cpugate.cpu.target import Target
    from cpugate.loading.builds import Builds


class Namespace:
    # `cpugate.ops.simd`: its attributes are operators, and its docstring lists them.

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> _native.Operator:
        if name.startswith("__"):
            raise AttributeError(name)
        operator = vars(self)[name] = operator_named(f"{self.__name__}::{name}")
        return operator

    def __dir__(self) -> list[str]:
        from cpugate.discovery.listing import operator_names

        pairs = (name.partition("::") for name in operator_names())
        return [name for namespace, _, name in pairs if namespace == self.__name__]

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        from cpugate.discovery.listing import list_operators

        return "\n".join(
            each.schema + (f"  ({each.problem})" if each.problem else "")
            for each in list_operators(f"{self.__name__}::")
        )

    def __repr__(self) -> str:
        return f"<operators of {self.__name__}>"


def namespace_named(name: str) -> Namespace:
    with LOCK:
        # The cache is not saved here: an operator's lookup follows, and saves for both.
        if name in registry.declared_namespaces or ("::" not in name and any(catalogs_with(name))):
            return Namespace(name)
        from cpugate.discovery.listing import not_found

        raise not_found(name)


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


def _register(name: str) -> None:
    resolution, target = resolve(name), current_target()

    def explain(cap: Target | None) -> str:
        return _explain(name, resolution, cap or target)

    winner = _next_source(resolution)
    declaration = registry.declarations.get(name)
    if winner and winner.record:
        schema, location = winner.record.schema, winner.record.location
        dispatcher = Dispatcher(
            name,
            schema,
            binder_for(winner.order[0], schema),
            _plugin_builds(winner, schema),
            lambda: _plugin_builds(_next_source(resolution), schema),
            explain,
        )
        registry.add_dispatcher(dispatcher, location)
    elif declaration and declaration.reference:
        from cpugate.dispatch.binding import make_binder

        debug(f"{name}: no build runs here, so the reference of {declaration.owner} does")
        binder = make_binder(declaration.schema)
        dispatcher = Dispatcher(name, declaration.schema, binder, (), list, explain)
        registry.add_dispatcher(dispatcher, declaration.location)
    elif resolution.judged:
        raise IncompatibleError(explain(None))
    else:
        from cpugate.discovery.listing import not_found

        raise not_found(name)


def _next_source(resolution: Resolution) -> Builds | None:
    builds = resolution.next_winner()
    if builds and builds.clash:
        raise SchemaError(builds.clash)
    return builds


def _plugin_builds(builds: Builds | None, schema: str) -> list[PluginBuild]:
    if builds is None:
        return []
    debug(f"{builds.name}: from {builds.folder}, trying {', '.join(builds.keys)}")
    pairs = zip(builds.order, builds.keys, strict=True)
    return [PluginBuild(builds, path, key, schema) for path, key in pairs]


def _explain(name: str, resolution: Resolution, target: Target) -> str:
    from cpugate.gate.explain import no_build

    verdicts = {path: v for builds in resolution.builds for path, v in builds.verdicts.items()}
    for path, verdict in verdicts.items():
        beyond = sorted(verdict.needs - target.features)
        if beyond and not verdict.reasons:  # it runs here, but not under `cpugate.limit`
            message = f"needs {', '.join(beyond)}"
            verdicts[path] = refusal(verdict, path, "features", message, *beyond)
    return no_build(name, verdicts, target)
