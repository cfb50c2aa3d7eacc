"""Read and judge all the files that one load would add to this process."""

from __future__ import annotations

import os
import sys

from cpugate._files import Identity
from cpugate._text import debug
from cpugate.cache.audits import is_lasting, read_audited
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary
from cpugate.dependencies.resolve import resolve_closure
from cpugate.dependencies.search import DiskSearch
from cpugate.formats.library import ELF, Library
from cpugate.formats.read import read_file
from cpugate.gate.hazards import Hazard, hazards
from cpugate.gate.judge import judge, slice_for
from cpugate.loading.protection.cleared import Grounds
from cpugate.loading.protection.opened import is_open

# By path, identity, and whether it is a system library.
KnownFacts = dict[tuple[str, Identity | None, bool], tuple[Library, ...]]


class Examination(DiskSearch):
    """The search for one load's files. It notes all that it looks at in `grounds`."""

    def __init__(
        self, target: Target, has_audit: bool, library_path: str, known: KnownFacts
    ) -> None:
        # Not `cache.facts`, whose callers must hold LOCK.
        super().__init__(self._audited, read_file, library_path)
        self._target, self._has_audit, self._known = target, has_audit, known
        self.grounds = Grounds()

    def hazards(self, name: str, module: str) -> list[Hazard]:
        """`name` is an absolute path, or a library's bare name."""
        target = self._target
        root = self._at(name) if os.path.isabs(name) else self._found_by_ctypes(name)
        if root is None:
            self.grounds.are_lasting = False
            return []
        closure = resolve_closure(root, self, target)
        verdict = judge(closure, target)
        debug(f"{name}: {verdict.status}{': ' * bool(verdict.reasons)}{verdict.summary}")
        not_run: set[tuple[str, str]] = set()
        for part in (root, *closure.dependencies):
            firsts = {e.chain[0] for path, e in verdict.evidence if path == part.path and e.chain}
            if firsts:
                from cpugate.loading.protection.starts import never_called

                own = module if part is root else ""
                not_run.update((part.path, each) for each in never_called(part, firsts, own))
        return hazards(closure, verdict, target, not_run)

    def read(self, path: str, from_system: bool) -> tuple[Library, ...]:
        key = path, self.grounds.note(path), from_system
        facts = self._known.get(key) or super().read(path, from_system)
        if not all(map(is_lasting, facts)):
            self.grounds.are_lasting = False
        elif path not in self.grounds.unsettled:
            self._known[key] = facts
        return tuple(map(self._without_open_dependencies, facts))

    def is_folder(self, path: str) -> bool:
        self.grounds.note(path)
        return super().is_folder(path)

    def system_file(self, path: str) -> bytes:
        self.grounds.note(path)
        return super().system_file(path)

    def _audited(self, path: str) -> tuple[Library, ...]:
        return read_audited(path, [self._target]) if self._has_audit else read_file(path)

    def _without_open_dependencies(self, library: Library) -> Library:
        """The loader reuses an open library of that name, whatever file a search would find."""
        needed = library.linkage.needed
        self.grounds.open_names.update(filter(is_open, needed))
        rest = tuple(name for name in needed if name not in self.grounds.open_names)
        return library.replace(linkage=library.linkage.replace(needed=rest))

    def _at(self, path: str, from_system: bool = False) -> Binary | None:
        facts = self.read(path, from_system)
        return Binary(path, slice_for(facts, self._target), from_system) if facts else None

    def _found_by_ctypes(self, name: str) -> Binary | None:
        """`dlopen` looks for a bare name as for a dependency of the file that calls it."""
        from cpugate.dependencies.search_order import places

        path = getattr(sys.modules["_ctypes"], "__file__", os.path.realpath(sys.executable))
        facts = super().read(path, True)
        if not facts or facts[0].format != ELF:
            return None
        for place in places(name, [Binary(path, facts[0])], self, self._target, False):
            found = self._at(*place)
            if found and (found.library.damage or found.library.arch == self._target.arch):
                return found
        return None
