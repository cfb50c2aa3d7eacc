"""Each file is searched for its sites once. They are then kept in the cache."""

from __future__ import annotations

import os
from dataclasses import astuple

from cpugate._files import identity, status_of
from cpugate.cache.engine import audit_code
from cpugate.cache.store import Grounds, Page, Section, package_folders
from cpugate.running.native.sites import Sites

_SECTION = Section(
    "sites", max_pages=5000, code=[*audit_code(), *package_folders("running/native")]
)
_SITES = "sites"


class SiteCache:
    def __init__(self, features: frozenset[str]) -> None:
        self._features = features
        self._known: dict[object, Sites | None] = {}

    def sites_of(self, source: str, path: str) -> Sites | None:
        """None if it is no x86-64 ELF file. `source` leads to the very file that was mapped."""
        state = identity(os.stat(source))
        if state not in self._known:
            status = status_of(path)
            is_still_there = status is not None and identity(status) == state
            self._known[state] = self._cached(path) if is_still_there else self._search(source)
        return self._known[state]

    def _cached(self, path: str) -> Sites | None:
        grounds = Grounds()
        grounds.note(path)
        page = Page(_SECTION, f"{sorted(self._features)} {path}")
        if fields := page.get(_SITES):
            return Sites(*fields)
        sites = self._search(path)
        if sites and page.put(_SITES, astuple(sites), grounds):
            page.write()
        return sites

    def _search(self, path: str) -> Sites | None:
        from cpugate.running.native.search import search  # a warm start needs no decoder

        return search(path, self._features)
