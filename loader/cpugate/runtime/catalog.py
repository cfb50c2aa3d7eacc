"""One source of plugins: which of its files name which operators. Hold the lock."""

from __future__ import annotations

import os

from cpugate._files import cause, same_file_key
from cpugate.cpu.labels import words
from cpugate.gate.family import family_name
from cpugate.runtime import facts
from cpugate.runtime.builds import library_names
from cpugate.runtime.log import debug
from cpugate.runtime.sources import sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


class Catalog:
    def __init__(self, folder: str, origin: str) -> None:
        self.folder, self.origin, self.problem = folder, origin, ""
        self.operators: dict[str, tuple[str, ...]] = {}  # by file name
        self.files: dict[str, list[str]] = {}  # by operator
        try:
            names = library_names(folder)
        except (OSError, ValueError) as error:
            names, self.problem = [], cause(error)
        debug(f"{folder} ({origin}): {self.problem or f'{len(names)} libraries'}")
        for name, status in self._distinct(names):
            self.operators[name] = facts.read_operator_names(folder, name, status) if status else ()
            for operator in self.operators[name]:
                self.files.setdefault(operator, []).append(name)

    def _distinct(self, names: list[str]) -> list[tuple[str, os.stat_result | None]]:
        """A plugin that two names reach counts once, under its own name and not a link's."""
        found: dict[object, tuple[str, os.stat_result | None]] = {}
        prefix = os.path.join(self.folder, "")
        for name in names:
            try:
                status = os.stat(prefix + name)
            except OSError:
                found[name] = name, None
                continue
            key = same_file_key(status, name)
            if key not in found or os.path.islink(prefix + found[key][0]):
                found[key] = name, status
        return list(found.values())

    def families_of(self, names: list[str]) -> dict[str, list[str]]:
        """The families of these files, each with the paths of all its members."""
        families: dict[str, list[str]] = {family_name(name): [] for name in names}
        starts = tuple({words(name)[0] for name in names})  # spares most files the parsing
        for name in self.operators:
            if name.lower().startswith(starts) and (family := family_name(name)) in families:
                families[family].append(os.path.join(self.folder, name))
        return families


def catalogs() -> Iterator[Catalog]:
    seen = set()
    for folder, origin in sources():
        if folder not in seen:
            seen.add(folder)
            yield Catalog(folder, origin)
