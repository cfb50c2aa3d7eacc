"""Which files a package opens only by choice, and which of its builds nothing can choose.

Both go by how the package's other files name them. Those are read only where a build has needs.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cached_property

from cpugate.check.bundle import Bundle
from cpugate.check.families import by_family
from cpugate.check.python_imports import Opening, PythonCode
from cpugate.check.sources import read_source, source_paths
from cpugate.dependencies.closure import Binary, Closure
from cpugate.formats.library import IS_CHOSEN, LIBRARY
from cpugate.formats.names import is_named_like_a_module, split_suffix
from cpugate.gate.family import split_name
from cpugate.gate.neighbours import asks, doubted
from cpugate.packages.package import Package

_LIBRARY_SUFFIX = re.compile(rb"\.(so[.\d]*|dll|dylib)\0")
_LONGEST_FILE_NAME = 255


def find_choices(bundle: Bundle) -> None:
    """Amend the bundle's closures, and fill its `unnamed_builds`."""
    groups: dict[Package | str, list[Closure]] = {}
    for closure in bundle.closures:
        path = closure.root.path
        groups.setdefault(bundle.owners.get(path) or os.path.dirname(path), []).append(closure)
    linked = {
        bundle.identities[binary.path]
        for closure in bundle.closures
        for binary in closure.dependencies
    }
    chosen: set[str] = set()
    for owner, closures in groups.items():
        package = _Package(bundle, owner if isinstance(owner, Package) else None, closures)
        for family in by_family(closures).values():
            if not any(map(_needs_of, family)) or not all(map(_is_plain_library, family)):
                continue
            unnamed = package.unnamed_among(family)
            bundle.unnamed_builds |= unnamed
            plainest = min(
                (build for build in family if build.root.path not in unnamed),
                key=lambda build: len(_needs_of(build)),
            )
            is_linked = bundle.identities[plainest.root.path] in linked
            if _needs_of(plainest) and not is_linked and package.chooses(plainest.root):
                chosen.add(plainest.root.path)
    bundle.closures = [
        _in_doubt(closure) if closure.root.path in chosen else closure
        for closure in bundle.closures
    ]


class _Package:
    """The files of one package, or those of one folder that no package owns."""

    def __init__(self, bundle: Bundle, owner: Package | None, closures: Sequence[Closure]) -> None:
        self._bundle = bundle
        self._owner = owner
        self._binaries = [closure.root for closure in closures]
        self._library_names: dict[object, set[bytes]] = {}  # by the identity of their holder

    def chooses(self, binary: Binary) -> bool:
        """Whether it opens the file only by choice, and has a way to ask the CPU first."""
        identities = self._bundle.identities
        askers = [
            other
            for other in self._binaries
            if asks(other) and identities[other.path] != identities[binary.path]
        ]
        opening = self._python.opening_of(_stem(binary))
        if opening == Opening.BY_CHOICE_OF_CPU:
            return True
        if opening == Opening.BY_CHOICE and any(map(_is_module, askers)):
            return True
        if _is_module(binary):
            return False
        return any(
            os.fsencode(_stem(binary)) in self._libraries_named_by(asker) for asker in askers
        )

    def unnamed_among(self, family: Sequence[Closure]) -> set[str]:
        """The modules that no code names, where an import would get another of the family."""
        members = [build.root for build in family]
        if len(members) == 1 or not all(map(_is_module, members)) or not self._has_all_sources:
            return set()
        unnamed = {member.path for member in members if not self._names(member, members)}
        return unnamed if len(unnamed) < len(members) else set()

    def _names(self, member: Binary, members: Sequence[Binary]) -> bool:
        family, label, _suffix = split_name(os.path.basename(member.path))
        if not label:
            return True
        # In full; by its label as a string; or by the rest of its name, for a label to be added.
        spellings = [_stem(member), f'{label}"', f"{label}'"]
        spellings += [family + ending for ending in ('_"', "_'", "_{", "_%", "{", "%")]
        encoded = [os.fsencode(spelling) for spelling in spellings]
        if any(spelling in source for source in self._sources.values() for spelling in encoded):
            return True
        others = [other for other in self._binaries if _is_module(other) and other not in members]
        string = os.fsencode(label) + b"\0"
        return any(string in self._bundle.tree.read(other.path) for other in others)

    def _libraries_named_by(self, binary: Binary) -> set[bytes]:
        """The stems of the file names among its strings, but for its own and those it links."""
        identity = self._bundle.identities[binary.path]
        if identity not in self._library_names:
            data = self._bundle.tree.read(binary.path)
            stems = set()
            for suffix in _LIBRARY_SUFFIX.finditer(data):
                before = data[max(suffix.start() - _LONGEST_FILE_NAME, 0) : suffix.start()]
                stems.add(re.split(rb"[\0/\\ ]", before)[-1])
            linkage = binary.library.linkage
            for name in (linkage.own_name, *linkage.needed):
                stems.discard(os.fsencode(split_suffix(os.path.basename(name))[0]))
            self._library_names[identity] = stems
        return self._library_names[identity]

    @cached_property
    def _source_paths(self) -> list[str]:
        return source_paths(self._bundle, self._owner)

    @cached_property
    def _has_all_sources(self) -> bool:
        """An editable install lists none, and of a tar file only the binaries are kept."""
        if self._owner is None or self._owner.project:
            return False
        files = map(self._bundle.tree.file_at, self._source_paths)
        return all(file and file.content for file in files)

    @cached_property
    def _sources(self) -> dict[str, bytes]:
        return {path: read_source(self._bundle, path) for path in self._source_paths}

    @cached_property
    def _python(self) -> PythonCode:
        return PythonCode(self._sources)


def _stem(binary: Binary) -> str:
    return split_suffix(os.path.basename(binary.path))[0]


def _is_module(binary: Binary) -> bool:
    return is_named_like_a_module(binary.path)


def _is_plain_library(closure: Closure) -> bool:
    """cpugate's own loader chooses among stamped builds, and a user runs a program."""
    library = closure.root.library
    return library.kind == LIBRARY and not library.stamp.units


def _needs_of(closure: Closure) -> set[str]:
    """What its code and that of its dependencies needs, on any of the CPUs of the audit."""
    inferences = filter(None, (binary.library.inference for binary in closure.binaries))
    reaches = (reach for inference in inferences for reach in inference.reaches)
    return {need.feature for reach in reaches for need in reach.needs}


def _in_doubt(closure: Closure) -> Closure:
    return closure.replace(
        root=doubted(closure.root, IS_CHOSEN),
        dependencies=tuple(doubted(binary, IS_CHOSEN) for binary in closure.dependencies),
        by_target=tuple((name, _in_doubt(own)) for name, own in closure.by_target),
    )
