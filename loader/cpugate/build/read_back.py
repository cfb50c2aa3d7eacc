"""Read a finished build back, as the loader would."""

from __future__ import annotations

import os
from collections.abc import Sequence

from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.dependencies.linked_exports import linked_exports
from cpugate.dependencies.resolve import resolve_closure
from cpugate.dependencies.search import LibrarySearch
from cpugate.errors import BuildError
from cpugate.formats.read import read_file
from cpugate.gate.clashes import find_clashes
from cpugate.gate.judge import judge, slice_for
from cpugate.gate.undefined import undefined_symbols
from cpugate.gate.verdict import COMPATIBLE, Verdict
from cpugate.inputs.tree import DISK


def closure_of(path: str, target: Target) -> Closure:
    root = Binary(path, slice_for(read_file(path), target))
    search = LibrarySearch(
        DISK, lambda path, _from_system: read_file(path), os.environ.get("LD_LIBRARY_PATH", "")
    )
    return resolve_closure(root, search, target)


def verdict_on(path: str, target: Target) -> Verdict:
    return judge(closure_of(path, target), target)


def verify(path: str, target: Target | None, shown_as: str = "") -> None:
    """Read a finished build back. Fails unless it, and all that it links, runs on `target`."""
    if target is None:
        return  # a plain build needs whatever the user's flags make it need
    closure = closure_of(path, target)
    verdict = judge(closure, target)
    name = shown_as or os.path.basename(path)
    if verdict.status == COMPATIBLE:
        _verify_plugin(closure, name)
        return
    lines = [f"{name} was built for {target.name}, and would be refused there:"]
    lines += [f"  {reason.message}" for reason in verdict.reasons]
    if verdict.missing:
        lines.append("Look for a CPU flag on one of its files, or on a library that it links.")
    raise BuildError("\n".join(lines))


def require_agreement(paths: Sequence[str]) -> None:
    """Fails if the builds of a plugin give an operator different schemas."""
    builds = [Binary(path, library) for path in paths for library in read_file(path)]
    _require_no_clash(builds)


def _verify_plugin(closure: Closure, name: str) -> None:
    plugin = closure.root.replace(path=name)
    _require_no_clash([plugin])
    # A library that was not found may define anything.
    if closure.missing or not plugin.library.linkage.unversioned_imports:
        return
    if reason := undefined_symbols(plugin, linked_exports(closure, DISK)):
        raise BuildError(f"{name} could never be loaded: {reason.message}")


def _require_no_clash(builds: Sequence[Binary]) -> None:
    if clashes := find_clashes({"": builds}):
        raise BuildError("\n".join(clash.reason.message for clash in clashes))
