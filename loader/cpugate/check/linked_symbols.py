"""What the libraries that a plugin links define for it."""

from __future__ import annotations

import io
from typing import cast

from cpugate._region import Region
from cpugate.check.bundle import Bundle
from cpugate.check.request import ScanRequest
from cpugate.dependencies.closure import Closure
from cpugate.errors import FileError
from cpugate.formats.elf_file import ElfFile
from cpugate.formats.elf_symbols import exported_names
from cpugate.gate.undefined import links_only_the_runtime


def find_linked_symbols(bundle: Bundle, request: ScanRequest) -> None:
    """A library that was not found, or was left out, may define anything. Then none are noted."""
    for closure in bundle.closures:
        plugin = closure.root
        if not (plugin.library.stamp.plugin_abi and plugin.library.linkage.unversioned_imports):
            continue
        if links_only_the_runtime(plugin):
            bundle.linked_symbols[plugin.path] = set()
        elif not (closure.missing or closure.problem or request.ignore or request.left_out):
            try:
                bundle.linked_symbols[plugin.path] = _exports(closure, bundle)
            except FileError:
                continue  # the verdict says that a dependency is damaged


def _exports(closure: Closure, bundle: Bundle) -> set[str]:
    names = set()
    for dependency in closure.dependencies:
        data = bundle.tree.read(dependency.path)
        file = cast(io.RawIOBase, io.BytesIO(data))
        names |= exported_names(ElfFile(Region(file, 0, len(data))))
    return names
