"""Decide which plugin folders provide a name, for loading, `cpugate ops` and `cpugate why`.

Callers must hold `LOCK`.
"""

from __future__ import annotations

import os

from cpugate.discovery.sources import catalogs_with, overrides_first
from cpugate.gate.verdict import COMPATIBLE
from cpugate.loading.builds import Builds, current_target, refusal, verdict_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from cpugate.discovery.catalog import Catalog
    from cpugate.gate.overrides import Offer
    from cpugate.stamp.facts import OperatorRecord


class OperatorBuilds(Builds):
    """One source's builds of one operator, judged from their stamps."""

    def __init__(self, name: str, catalog: Catalog) -> None:
        target = current_target()
        plugins = catalog.plugins_with(name, target)
        records = plugins.records.get(name, {})
        verdicts = {}
        for binary in plugins.binaries:
            verdict = verdict_of(binary, target)
            if binary.path not in records and verdict.status == COMPATIBLE:
                verdict = refusal(verdict, binary.path, "no-operator", f"does not define {name}")
            verdicts[binary.path] = verdict
        super().__init__(name, verdicts, target)
        self.refuse_all(plugins.clash)
        self.catalog = catalog
        self.defining = list(records)  # the paths of all builds that have the operator
        self._plugins = plugins
        # The best build's overloads, or any build's if none runs here.
        self.records: Sequence[OperatorRecord] = (
            records[self.order[0]] if self.order else next(iter(records.values()), ())
        )

    @property
    def settles(self) -> bool:
        """Whether it serves every CPU in its own right, so no later source bears on its schema."""
        if not self.order or self.name in self.catalog.overriding:
            return False
        plainest = self.verdicts[self.order[-1]]
        return plainest.needs.issubset(self.target.architecture.baseline.split())

    def offer(self) -> Offer | None:
        """None if it has no sound build for this platform."""
        from cpugate.gate.overrides import Offer

        definitions = self._plugins.definitions_of(self.name)
        return Offer(definitions) if definitions and not self.clash else None

    def label_key(self, path: str) -> str:
        """A build's label; or its file name, if the label is missing or not unique."""
        labels = self.catalog.labels
        name = os.path.basename(path)
        rivals = [other for other in self.order if other != path]
        is_unique = all(labels[os.path.basename(other)] != labels[name] for other in rivals)
        return labels[name] if labels[name] and is_unique else name


class Resolution:
    """The folders that may provide a name, in search order. Each is judged lazily."""

    def __init__(
        self, catalogs: Callable[[], Iterable[Catalog]], judge: Callable[[Catalog], Builds]
    ) -> None:
        self._catalogs = catalogs
        self._judge = judge
        self.judged: dict[str, tuple[str, Builds]] = {}  # by folder: its origin and its builds

    def next_winner(self) -> Builds | None:
        """The first source that has a compatible build or a clash; at each later call, the next.

        So a folder with no compatible build is skipped, and a clash is never hidden.
        """
        for catalog in self._catalogs():
            if catalog.folder not in self.judged:
                builds = self._judge(catalog)
                self.judged[catalog.folder] = catalog.origin, builds
                if builds.order or builds.clash:
                    return builds
        return None

    def judge_all(self) -> None:
        while self.next_winner():
            pass

    @property
    def builds(self) -> list[Builds]:
        return [builds for _, builds in self.judged.values()]


class LineUp:
    """The sources of an operator, by the part that each plays."""

    def __init__(self, sources: Sequence[OperatorBuilds]) -> None:
        self.serving = list(sources)  # a call tries them in order; the last gives the schemas
        self.hidden: list[OperatorBuilds] = []  # used only if no build of the others loads
        deciding = [source for source in sources if source.order or source.clash]
        self.clash = deciding[0].clash if deciding else ""
        if len(sources) > 1 and not self.clash:
            self._sort_out(sources)

    def _sort_out(self, sources: Sequence[OperatorBuilds]) -> None:
        from cpugate.gate.overrides import disagreement, hides

        offers: dict[OperatorBuilds, Offer] = {}
        for source in sources:
            offer = source.offer()
            hiding = [earlier for earlier in offers if offer and hides(offers[earlier], offer)]
            if offer is None or any(earlier.order for earlier in hiding):
                self.hidden.append(source)
                continue
            for earlier in hiding:  # none of its builds runs, so it gives way
                del offers[earlier]
            offers[source] = offer
        self.serving = list(offers) or [sources[-1]]  # with none sound, any shows the schema
        for source in self.serving[:-1]:
            if reason := disagreement(offers[source], offers[self.serving[-1]]):
                self.clash = reason.message

    @property
    def best_path(self) -> str | None:
        return next((source.order[0] for source in self.serving if source.order), None)

    @property
    def records(self) -> Sequence[OperatorRecord]:
        return self.serving[-1].records if self.serving else ()


class OperatorResolution(Resolution):
    def __init__(self, name: str, catalogs: Sequence[Catalog] | None = None) -> None:
        """Resolve the operator `namespace::name` among `catalogs`, or else among all sources."""

        def sources() -> Iterable[Catalog]:
            found = catalogs_with(name) if catalogs is None else overrides_first(catalogs, name)
            return (catalog for catalog in found if name in catalog.files)

        super().__init__(sources, lambda catalog: OperatorBuilds(name, catalog))
        self._keys: dict[str, str] = {}  # by path
        self._own: OperatorBuilds | None = None  # the source that gives the schemas

    def first_line_up(self) -> LineUp:
        """As far as the operator's schemas depend on it. That spares most starts the packages."""
        while winner := self.next_winner():
            if winner.clash or (isinstance(winner, OperatorBuilds) and winner.settles):
                break
        line_up = self._line_up()
        self._own = line_up.serving[-1] if line_up.serving else None
        return line_up

    def whole_line_up(self) -> LineUp:
        if not self.judged:
            self.first_line_up()
        self.judge_all()
        return self._line_up()

    def _line_up(self) -> LineUp:
        return LineUp([builds for builds in self.builds if isinstance(builds, OperatorBuilds)])

    def key_of(self, source: OperatorBuilds, path: str) -> str:
        """The builds of the operator's own plugin go by their labels, and others by their names."""
        if path not in self._keys:
            key = source.label_key(path) if source is self._own else os.path.basename(path)
            self._keys[path] = path if key in self._keys.values() else key
        return self._keys[path]
