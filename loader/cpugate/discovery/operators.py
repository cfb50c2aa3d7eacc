"""From an operator's name to the callable operator."""

from __future__ import annotations

import os

from cpugate import _native
from cpugate._lock import LOCK
from cpugate._text import debug
from cpugate.cache import facts
from cpugate.discovery.resolve import LineUp, OperatorBuilds, OperatorResolution
from cpugate.discovery.sources import catalogs_with
from cpugate.dispatch import registry
from cpugate.dispatch.dispatcher import Dispatcher
from cpugate.errors import IncompatibleError, SchemaError
from cpugate.loading.builds import current_target, refusal
from cpugate.loading.plugins import PluginBuild, binder_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.cpu.target import Target
    from cpugate.gate.verdict import Verdict

_sources: dict[str, _Sources] = {}  # of each operator in use


class Namespace:
    # `cpugate.ops.simd`: its attributes are operators, and its docstring lists them.

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> _native.Operator:
        if name.startswith("__"):
            raise AttributeError(name)
        operator = operator_named(f"{self.__name__}::{name}")
        vars(self)[name] = operator  # so that the next lookup does not come here
        return operator

    def __dir__(self) -> list[str]:
        from cpugate.discovery.listing import operator_names

        pairs = (name.partition("::") for name in operator_names())
        return [name for namespace, _, name in pairs if namespace == self.__name__]

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        from cpugate.discovery.listing import list_operators

        lines = []
        for listed in list_operators(f"{self.__name__}::"):
            problem = f"  ({listed.problem})" if listed.problem else ""
            lines += [schema + problem for schema in listed.schemas]
        return "\n".join(lines)

    def __reduce__(self) -> tuple[object, ...]:
        """It is pickled as its public path, as an operator is."""
        from pkgutil import resolve_name

        return resolve_name, (f"cpugate.ops:{self.__name__}",)

    def __repr__(self) -> str:
        return f"<operators of {self.__name__}>"


def namespace_named(name: str) -> Namespace:
    with LOCK:
        # The cache is not saved here: an operator's lookup follows, and saves for both.
        if name in registry.declared_namespaces:
            return Namespace(name)
        if "::" not in name and any(catalogs_with(name)):
            return Namespace(name)
        from cpugate.discovery.listing import not_found

        raise not_found(name)


def operator_named(name: str) -> _native.Operator:
    return dispatcher_named(name).operator


def dispatcher_named(name: str) -> Dispatcher:
    """`name` is `namespace::operator`, or has a dot in place of the colons."""
    name = name.replace(".", "::")
    with LOCK:
        try:
            if name not in registry.dispatchers:
                _register(name)
        finally:
            facts.save()
        return registry.dispatchers[name]


def unused_builds(name: str) -> dict[str, Verdict]:
    """By key: the builds of an operator in use that this CPU can't run, or that failed to load."""
    with LOCK:
        return _sources[name].unused_builds()


def _register(name: str) -> None:
    sources = _Sources(name)
    line_up = sources.first
    declaration = registry.declarations.get(name)
    if line_up.clash:
        raise SchemaError(line_up.clash)
    if path := line_up.best_path:
        records = line_up.records
        schemas = [record.schema for record in records]
        overloads = _native.Overloads(*[binder_for(path, schema) for schema in schemas])
        builds = sources.take(line_up.serving)
        dispatcher = Dispatcher(name, schemas, overloads, builds, sources, records[0].doc)
        registry.add_dispatcher(dispatcher, records[0].location)
    elif declaration and declaration.reference:
        from cpugate.dispatch.binding import make_binder

        debug(f"{name}: no build runs here, so the reference of {declaration.owner} does")
        overloads = _native.Overloads(*map(make_binder, declaration.schemas))
        dispatcher = Dispatcher(name, declaration.schemas, overloads, [], sources)
        registry.add_dispatcher(dispatcher, declaration.location)
    elif sources.resolution.judged:
        raise IncompatibleError(sources.explain(None))
    else:
        from cpugate.discovery.listing import not_found

        raise not_found(name)
    _sources[name] = sources


class _Sources:
    """Hands an operator's builds to its dispatcher, each once."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._target = current_target()
        self._taken: list[OperatorBuilds] = []
        self.resolution = OperatorResolution(name)
        self.first: LineUp = self.resolution.first_line_up()

    def take(self, sources: list[OperatorBuilds]) -> list[PluginBuild]:
        builds = []
        for source in sources:
            self._taken.append(source)
            keys = [self.resolution.key_of(source, path) for path in source.order]
            debug(f"{self._name}: from {source.catalog.folder}, trying {', '.join(keys)}")
            for path, key in zip(source.order, keys, strict=True):
                family = source.catalog.family_of[os.path.basename(path)]
                builds.append(PluginBuild(source, path, family, key, self.first.records))
        return builds

    def more_builds(self, have_all_failed: bool) -> list[PluginBuild]:
        line_up = self.resolution.whole_line_up()
        fallbacks = [] if line_up.clash else self._not_taken(line_up.serving)
        if fallbacks or not have_all_failed:
            return self.take(fallbacks)
        spares = self._not_taken(line_up.hidden)[:1]
        if spares and spares[0].clash:
            raise SchemaError(spares[0].clash)
        return self.take(spares)

    def _not_taken(self, sources: list[OperatorBuilds]) -> list[OperatorBuilds]:
        usable = [source for source in sources if source.order or source.clash]
        return [source for source in usable if source not in self._taken]

    def unused_builds(self) -> dict[str, Verdict]:
        unused = {}
        for source in self.resolution.whole_line_up().serving:
            for path in source.defining:
                verdict = source.verdicts[path]
                has_failed = path in source.order and verdict.reasons
                if verdict.missing or has_failed:
                    unused[self.resolution.key_of(source, path)] = verdict
        return unused

    def explain(self, cap: Target | None) -> str:
        from cpugate.advice.builds import no_build

        target = cap or self._target
        verdicts = {}
        for builds in self.resolution.builds:
            verdicts.update(builds.verdicts)
        for path, verdict in verdicts.items():
            beyond = sorted(verdict.needs - target.features)
            if beyond and not verdict.reasons:  # it runs here, but not under `cpugate.limit`
                message = f"needs {', '.join(beyond)}"
                verdicts[path] = refusal(verdict, path, "features", message, *beyond)
        return no_build(self._name, verdicts, target)
