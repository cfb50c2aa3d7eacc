"""Read and judge all the files that one load would add to this process."""

from __future__ import annotations

import os
import sys

from cpugate._files import Identity
from cpugate.cache.audits import cached_imports, is_lasting, read_audited
from cpugate.cache.store import Grounds
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary
from cpugate.dependencies.resolve import resolve_closure
from cpugate.dependencies.search import LibrarySearch
from cpugate.formats.imports import Replies, Surroundings
from cpugate.formats.library import ELF, Library
from cpugate.formats.read import read_file
from cpugate.gate.hazards import Hazard, hazards
from cpugate.gate.judge import judge, slice_for
from cpugate.gate.neighbours import with_neighbours
from cpugate.inputs.tree import Disk
from cpugate.protection.opened import is_open

# By path, identity, and whether it is a system library.
KnownFacts = dict[tuple[str, Identity | None, bool], tuple[Library, ...]]


class _NotingDisk(Disk):
    """Notes each path that a search looks at, since a new file there changes the result."""

    def __init__(self, grounds: Grounds) -> None:
        self._grounds = grounds

    def is_file(self, path: str) -> bool:
        self._grounds.note(path)
        return super().is_file(path)

    def is_folder(self, path: str) -> bool:
        self._grounds.note(path)
        return super().is_folder(path)

    def read(self, path: str) -> bytes:
        self._grounds.note(path)
        return super().read(path)


class Examination:
    def __init__(
        self, target: Target, has_audit: bool, library_path: str, known: KnownFacts
    ) -> None:
        # What the result rests on, and whether it would come out the same again.
        self.grounds = Grounds()
        self.open_names: set[str] = set()
        self.is_lasting = True
        self._target = target
        self._has_audit = has_audit
        self._known = known
        self._module_entries: dict[str, tuple[str, ...]] = {}  # by path, where a file has others
        self._search = LibrarySearch(_NotingDisk(self.grounds), self._read, library_path)

    def hazards(self, name: str, module: str) -> list[Hazard]:
        """`name` is an absolute path, or a library's bare name.

        `module` is the name under which the file is imported; empty if it is opened as a library.
        """
        root = self._binary_at(name) if os.path.isabs(name) else self._found_by_ctypes(name)
        if root is None:
            self.is_lasting = False
            return []
        found = self._hazards_of(root, module)
        if not found and (build := self._chosen_by(root)):
            found = self._hazards_of(build, module)
        return found

    def _hazards_of(self, root: Binary, module: str) -> list[Hazard]:
        # An import calls only the entry of the module that it names, and ctypes calls none.
        last_name = module.rpartition(".")[2]
        own_entries = (f"PyInit_{last_name}", f"PyModExport_{last_name}") if module else ()
        if own_entries and root.library.inference and root.library.inference.has_several_modules:
            root = self._as_one_module(root, own_entries)
        closure = resolve_closure(root, self._search, self._target)
        closure = with_neighbours(closure, self._audit_again)
        verdict = judge(closure, self._target)
        verdict.log(root.path)
        return hazards(closure, verdict, self._target, own_entries.__contains__)

    def _as_one_module(self, root: Binary, entries: tuple[str, ...]) -> Binary:
        """Audited again, since another module's start-up may hide this one's, or check for it."""
        self._module_entries[root.path] = entries
        facts = read_audited(root.path, [self._target], Surroundings(module_entries=entries))
        self.is_lasting &= all(map(is_lasting, facts))
        inference = slice_for(facts, self._target).inference if facts else None
        return root.replace(library=root.library.replace(inference=inference))

    def _chosen_by(self, chooser: Binary) -> Binary | None:
        """The build that a chooser would open, which no hook sees. None for any other file."""
        if not chooser.library.stamp.chooser:
            return None
        from cpugate.gate.chooser_rows import read_rows

        target = self._target
        for row in read_rows(chooser.library.stamp):
            if target.features.issuperset(row.needs) and row.sve_bits in (0, target.sve_bits):
                return self._binary_at(os.path.join(os.path.dirname(chooser.path), row.file))
        return None

    def _read(self, path: str, from_system: bool) -> tuple[Library, ...]:
        # Not `cache.facts`, whose callers must hold LOCK.
        key = (path, self.grounds.note(path), from_system)
        if key in self._known:
            facts = self._known[key]
        elif self._has_audit and not from_system:
            facts = read_audited(path, [self._target])
        else:
            facts = read_file(path)
        if not all(map(is_lasting, facts)):
            self.is_lasting = False
        elif path not in self.grounds.unsettled:
            self._known[key] = facts
        return tuple(map(self._without_open_dependencies, facts))

    def _audit_again(self, path: str, replies: Replies) -> tuple[Library, ...]:
        asked = cached_imports(path).among(replies)
        entries = self._module_entries.get(path, ())
        surroundings = Surroundings(replies=asked, module_entries=entries)
        facts = read_audited(path, [self._target], surroundings) if asked else ()
        self.is_lasting &= all(map(is_lasting, facts))
        return facts

    def _without_open_dependencies(self, library: Library) -> Library:
        """The loader reuses an open library of that name, whatever file a search would find."""
        needed = library.linkage.needed
        self.open_names.update(filter(is_open, needed))
        rest = tuple(name for name in needed if name not in self.open_names)
        return library.replace(linkage=library.linkage.replace(needed=rest))

    def _binary_at(self, path: str, from_system: bool = False) -> Binary | None:
        facts = self._search.read(path, from_system)
        return Binary(path, slice_for(facts, self._target), from_system) if facts else None

    def _found_by_ctypes(self, name: str) -> Binary | None:
        """`dlopen` looks for a bare name as for a dependency of the file that calls it."""
        from cpugate.dependencies.search_order import places

        caller_path = getattr(sys.modules["_ctypes"], "__file__", os.path.realpath(sys.executable))
        facts = read_file(caller_path)
        if not facts or facts[0].format != ELF:
            return None
        chain = [Binary(caller_path, facts[0])]
        for path, from_system in places(name, chain, self._search, self._target, False):
            found = self._binary_at(path, from_system)
            if found and (found.library.damage or found.library.arch == self._target.arch):
                return found
        return None
