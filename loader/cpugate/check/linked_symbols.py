"""What the libraries that a plugin links define for it."""

from __future__ import annotations

from cpugate.check.bundle import Bundle
from cpugate.check.request import ScanRequest
from cpugate.dependencies.linked_exports import linked_exports
from cpugate.errors import FileError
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
                bundle.linked_symbols[plugin.path] = linked_exports(closure, bundle.tree)
            except FileError:
                continue  # the verdict says that a dependency is damaged
