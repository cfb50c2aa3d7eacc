"""Find, for each binary of a bundle, the libraries that each target would load with it."""

from __future__ import annotations

import os
from functools import cache

from cpugate.check.bundle import Bundle
from cpugate.check.choosers import listed_paths
from cpugate.check.linked_symbols import find_linked_symbols
from cpugate.check.reading import Facts, Reader
from cpugate.check.request import ScanRequest
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.dependencies.resolve import merged, resolve_closure
from cpugate.dependencies.search import LibrarySearch
from cpugate.dependencies.versions import lacking_versions
from cpugate.formats.imports import Replies
from cpugate.formats.library import NO_BINARY, Library
from cpugate.gate.neighbours import with_neighbours
from cpugate.inputs.enclosed import EnclosedTree


def link(bundle: Bundle, request: ScanRequest, reader: Reader) -> None:
    """Fill the bundle's closures. An ignored file counts neither by itself nor as a dependency."""
    binaries = _binaries(bundle, reader)
    binaries += _builds_behind_choosers(binaries, bundle, request, reader)
    search = _search(bundle, binaries, request, reader)
    targets = bundle.targets_among(request.targets)

    def audit_again(path: str, replies: Replies) -> Facts:
        file = bundle.files.get(path) or bundle.tree.file_at(path)
        return reader.facts_with_replies(file, replies) if file else ()

    def closure_on(root: Binary, target: Target) -> Closure:
        closure = resolve_closure(root, search, target)
        kept = (binary for binary in closure.dependencies if request.keeps(binary.path))
        closure = with_neighbours(closure.replace(dependencies=tuple(kept)), audit_again)
        return closure.replace(lacking_versions=tuple(lacking_versions(closure, search, target)))

    for root in binaries:
        own = [target for target in targets if target.architecture == root.library.architecture]
        closure = merged({target.name: closure_on(root, target) for target in own or targets[:1]})
        bundle.closures.append(closure)
        for binary in closure.binaries:
            if binary.path not in bundle.identities:
                bundle.identities[binary.path] = bundle.tree.identity(binary.path)
    find_linked_symbols(bundle, request)


def _binaries(bundle: Bundle, reader: Reader) -> list[Binary]:
    binaries = []
    for path, file in bundle.files.items():
        slices = reader.facts(file)
        if not slices and path in bundle.named:
            slices = (Library(damage=NO_BINARY),)
        binaries += [Binary(path, library) for library in slices]
    return binaries


def _builds_behind_choosers(
    binaries: list[Binary], bundle: Bundle, request: ScanRequest, reader: Reader
) -> list[Binary]:
    """A chooser stands for its builds, even if it alone was named."""
    listed = [path for binary in binaries for path in listed_paths(binary)]
    builds = []
    for path in dict.fromkeys(listed):
        if not request.keeps(path):
            bundle.ignored_builds.add(path)
        elif path not in bundle.files and (file := bundle.tree.file_at(path)):
            builds += [Binary(path, library) for library in reader.facts(file)]
    return builds


def _search(
    bundle: Bundle, binaries: list[Binary], request: ScanRequest, reader: Reader
) -> LibrarySearch:
    tree = bundle.tree

    @cache
    def read(path: str, from_system: bool) -> Facts:
        file = tree.file_at(path)
        is_judged_by_its_code = not from_system and request.keeps(path)
        return reader.facts(file, audited=is_judged_by_its_code) if file else ()

    if isinstance(tree, EnclosedTree):
        return LibrarySearch(tree, read, scanned=tree.paths())
    return LibrarySearch(
        tree, read, os.environ.get("LD_LIBRARY_PATH", ""), {binary.path for binary in binaries}
    )
