"""Decide which plugin folder provides a name, for loading, `cpugate ops` and `cpugate why`.

Callers must hold `LOCK`.
"""

from __future__ import annotations

import os

from cpugate.discovery.sources import catalogs_with
from cpugate.gate.verdict import COMPATIBLE
from cpugate.loading.builds import Builds, current_target, refusal, verdict_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from cpugate.discovery.catalog import Catalog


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
        names = [os.path.basename(path) for path in self.order]
        labels = [catalog.labels[name] for name in names]
        # A build's key is its label, or its file name if the label is missing or not unique.
        self.keys = [
            label if label and labels.count(label) == 1 else name
            for name, label in zip(names, labels, strict=True)
        ]
        # The best build's record, or any build's if none runs here.
        self.record = records[self.order[0]] if self.order else next(iter(records.values()), None)


class Resolution:
    """The folders that may provide a name, in search order. Each is judged lazily."""

    def __init__(
        self, catalogs: Callable[[], Iterable[Catalog]], judge: Callable[[Catalog], Builds]
    ) -> None:
        self._catalogs, self._judge = catalogs, judge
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

    @property
    def builds(self) -> list[Builds]:
        return [builds for _, builds in self.judged.values()]


def resolve(name: str, catalogs: Sequence[Catalog] | None = None) -> Resolution:
    """Resolve the operator `namespace::name` among `catalogs`, or else among all sources."""

    def sources() -> Iterable[Catalog]:
        found = catalogs_with(name) if catalogs is None else catalogs
        return (catalog for catalog in found if name in catalog.files)

    return Resolution(sources, lambda catalog: OperatorBuilds(name, catalog))
