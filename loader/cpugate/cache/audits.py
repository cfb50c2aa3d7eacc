"""What a file's code holds, audited once for as long as the file stays the same.

Each binary has a cache file of its own, since workers audit a folder's files side by side. A hit
imports nothing of the audit.
"""

from __future__ import annotations

import os

from cpugate._files import identity, is_settled, status_of
from cpugate.cache import files
from cpugate.cache.facts import LAYOUT, decode_facts, encode_facts
from cpugate.formats.library import FAILED, MISSING_EXTRA

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from cpugate._region import Region
    from cpugate.cpu.target import Target
    from cpugate.formats.library import Inference, Library
    from cpugate.formats.read import Auditor

FOLDER, MAX_FILES = "audits", 20_000


def auditor_for(targets: Sequence[Target]) -> Auditor:
    def audit(region: Region, library: Library) -> Inference:
        from cpugate.audit.inference import infer

        return infer(region, library, targets)

    return audit


def read_audited(path: str, targets: Sequence[Target]) -> tuple[Library, ...]:
    """The facts of each slice of a file, with its checks worked out for each of `targets`."""
    status = status_of(path)
    # Windows has no change time, so a rewritten file could look the same.
    if status is None or os.name == "nt":
        return _read(path, targets)
    key = LAYOUT + os.path.abspath(path)
    state = key, identity(status)
    entry = files.load(key, FOLDER)
    known = decode_facts(entry["facts"]) if entry.get("state") == state else ()
    cpus = entry["cpus"] if known else {}
    missing = [target for target in targets if cpus.get(target.name) != _cpu(target)]
    if missing or not known:
        was_settled, fresh = is_settled(status), _read(path, missing)
        if not (fresh and all(map(is_lasting, fresh))):  # what is no binary is quickly told
            return fresh
        known = tuple(map(_merged, fresh, known)) if len(known) == len(fresh) else fresh
        cpus |= {target.name: _cpu(target) for target in missing}
        if was_settled:
            entry = {"state": state, "cpus": cpus, "facts": encode_facts(known)}
            files.store(key, entry, FOLDER, MAX_FILES)
    return tuple(_only_for(library, targets) for library in known)


def is_lasting(library: Library) -> bool:
    """A read error, or a lack of memory or of a package, may not happen again."""
    cause = library.inference.cause if library.inference else ""
    return not library.damage and cause not in (FAILED, MISSING_EXTRA)


def _read(path: str, targets: Sequence[Target]) -> tuple[Library, ...]:
    from cpugate.formats.read import read_file

    return read_file(path, auditor_for(targets))


def _cpu(target: Target) -> object:
    """All that an audit learns from a target, besides its name."""
    return target.arch, target.features, frozenset(name for name, _ in target.withheld)


def _merged(fresh: Library, known: Library) -> Library:
    if not (fresh.inference and known.inference):
        return fresh
    reaches = {each.cpu: each for each in (*known.inference.reaches, *fresh.inference.reaches)}
    return fresh.replace(inference=fresh.inference.replace(reaches=tuple(reaches.values())))


def _only_for(library: Library, targets: Sequence[Target]) -> Library:
    """A report must not depend on what was asked before."""
    if not library.inference:
        return library
    reaches = {each.cpu: each for each in library.inference.reaches}
    names = ("", *(target.name for target in targets))
    kept = tuple(reaches[name] for name in names if name in reaches)
    if len(kept) == len(reaches) <= 2:
        return library
    return library.replace(inference=library.inference.replace(reaches=kept))
