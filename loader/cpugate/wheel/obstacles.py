"""Why a library would behave otherwise if its builds were opened by a chooser. Pure.

A chooser opens its build by itself. So the build sees the symbols of what it links, and no longer
those of the files that link it. And until the chooser's constructor has run, its symbols are mere
placeholders.
"""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Mapping, Sequence

from cpugate.build.chooser.serving import OF_THE_CXX_RUNTIME, Neighbours
from cpugate.dependencies.closure import RUNTIME, is_the_systems
from cpugate.formats.demangle import demangle
from cpugate.formats.exports import FUNCTION, STRONG, UNIQUE, Export
from cpugate.formats.library import ELF, EXECUTABLE, Library
from cpugate.inputs.wheels import installed_path
from cpugate.wheel.inputs import Input

_OF_PYTHON = ("Py", "_Py")  # every file sees these
_ALSO_OF_THE_CXX_RUNTIME = ("_Unwind_", "__dynamic_cast", "__once_proxy")


def neighbours_of(name: str, inputs: Sequence[Input]) -> Neighbours:
    imported: set[str] = set()
    defined: set[str] = set()
    for source in inputs:
        for other in source.binaries:
            if _is_same_library(name, other, source):
                continue
            imported.update(source.symbols(other).imports)
            if source.is_linked(other):
                defined.update(export.name for export in source.symbols(other).exports)
    return Neighbours(imported, defined)


def why_not_opened_apart(
    name: str, source: Input, served: Collection[str], of_libc: Collection[str]
) -> str:
    """Empty if the library `name` may be.

    `served` are the symbols that its chooser would have. `of_libc` are those that the C library
    defines without a version.
    """
    dependencies = _dependencies(name, source)
    for dependency in dependencies:
        if name in _dependencies(dependency, source):
            return f"it and {dependency} link each other"
    if source.binaries[name].format != ELF:  # elsewhere each import names its library
        return ""
    return (
        _why_bound_otherwise(name, source)
        or _why_left_unbound(name, source, of_libc)
        or _why_used_too_early(name, source, served)
        or _why_copied_too_late(name, source)
    )


def _why_bound_otherwise(name: str, source: Input) -> str:
    own = _exports(name, source)
    unresolved = _not_from_dependencies(source.symbols(name).imports, name, source)
    for other in _loaded_with(name, source):
        for symbol, export in _exports(other, source).items():
            if symbol in unresolved:
                return f"it takes {demangle(symbol)} from {other}, which it does not link"
            if symbol in own and _must_be_one(own[symbol], export, source.binaries[name]):
                return f"it and {other} both define {demangle(symbol)}, and would each use its own"
    return ""


def _why_left_unbound(name: str, source: Input, of_libc: Collection[str]) -> str:
    """It may rely on a library outside the wheel that only its users link."""
    unresolved = _not_from_dependencies(source.symbols(name).unversioned_imports, name, source)
    linked = _linked_from_outside(name, source)
    doubtful = sorted(
        symbol
        for symbol in unresolved.difference(of_libc)
        if not symbol.startswith(_OF_PYTHON) and not _is_of_linked_runtime(symbol, linked)
    )
    if not doubtful:
        return ""
    has_likelier_source = any(not needed.startswith(RUNTIME) for needed in linked)
    for user in _users(name, source):
        unseen = _linked_from_outside(user, source) - linked
        if has_likelier_source:  # nearly every user links a part of the runtime that it does not
            unseen = {needed for needed in unseen if not needed.startswith(RUNTIME)}
        if unseen and source.binaries[user].kind != EXECUTABLE:  # what a program links, all see
            libraries = " or ".join(sorted(unseen))
            return f"it may take {demangle(doubtful[0])} from {libraries}, which it does not link"
    return ""


def _is_of_linked_runtime(symbol: str, linked: Collection[str]) -> bool:
    """With musl, the symbols of C++'s runtime may have no versions either."""
    is_runtimes = OF_THE_CXX_RUNTIME.match(symbol) or symbol.startswith(_ALSO_OF_THE_CXX_RUNTIME)
    return bool(is_runtimes) and any(name.startswith(("libstdc++", "libc++")) for name in linked)


def _why_used_too_early(name: str, source: Input, served: Collection[str]) -> str:
    """Only the files that link a chooser are sure to run their constructors after its own."""
    for other in _loaded_with(name, source):
        if any(_is_same_library(name, linked, source) for linked in _dependencies(other, source)):
            continue
        # The loader may bind a file to the chooser even for a symbol that the file defines.
        used = {*source.symbols(other).imports, *_exports(other, source)}
        for symbol in sorted(used.intersection(served)):
            return f"{other} does not link it, and may use its {demangle(symbol)} too early"
    return ""


def _why_copied_too_late(name: str, source: Input) -> str:
    """A program's copy of a variable gets its first value only after the build's constructors."""
    own = _exports(name, source)
    for user in _users(name, source):
        if source.binaries[user].kind != EXECUTABLE:
            continue
        for symbol in _exports(user, source):
            if symbol in own and own[symbol].is_writable and own[symbol].has_contents:
                variable = demangle(symbol)
                return f"{user} holds a copy of its variable {variable}; compile that with -fPIC"
    return ""


def _must_be_one(export: Export, other: Export, library: Library) -> bool:
    """Whether it shows, if the two files no longer agree on one of their two definitions."""
    if export.binding == other.binding == UNIQUE and library.system.libc != "musl":
        return False  # glibc makes them one, however they are loaded
    if export.kind == FUNCTION:
        return STRONG in (export.binding, other.binding)  # inline functions are all alike
    # LLVM's C++ library tells types apart by the addresses of their descriptions.
    links_libcxx = any(name.startswith("libc++") for name in library.linkage.needed)
    return export.is_writable or (links_libcxx and export.name.startswith("_ZTI"))


def _loaded_with(name: str, source: Input) -> list[str]:
    """The other libraries that one load may bring. A program's own symbols are seen by all."""
    others = set(_dependencies(name, source))
    for user in _users(name, source):
        others.update(_dependencies(user, source))
        if source.binaries[user].kind != EXECUTABLE:
            others.add(user)
    return sorted(other for other in others if not _is_same_library(name, other, source))


def _users(name: str, source: Input) -> list[str]:
    path = installed_path(name)
    return [user for user in source.binaries if path in source.linked_by(user)]


def _not_from_dependencies(symbols: Collection[str], name: str, source: Input) -> set[str]:
    unresolved = set(symbols)
    for dependency in _dependencies(name, source):
        unresolved -= _exports(dependency, source).keys()
    return unresolved


def _linked_from_outside(name: str, source: Input) -> set[str]:
    """The names of the libraries that come with it, other than the wheel's and the C library."""
    outside = set()
    files = {posixpath.basename(file) for file in source.binaries}
    for file in (name, *_dependencies(name, source)):
        library = source.binaries[file]
        on_musl = library.system.libc == "musl"
        for needed in library.linkage.needed:
            if needed not in files and not is_the_systems(needed, library, on_musl):
                outside.add(needed)
    return outside


def _dependencies(name: str, source: Input) -> list[str]:
    linked = source.linked_by(name)
    return [other for other in source.binaries if installed_path(other) in linked]


def _exports(name: str, source: Input) -> Mapping[str, Export]:
    return {export.name: export for export in source.symbols(name).exports}


def _is_same_library(name: str, other: str, source: Input) -> bool:
    """A wheel has a copy of a library for each of its links."""
    own_name = source.binaries[name].linkage.own_name
    return name == other or bool(own_name and own_name == source.binaries[other].linkage.own_name)
