"""What a file's code holds, audited once for as long as the file stays the same.

Each binary has a page of its own, since workers audit a folder's files side by side. A hit imports
nothing of the audit.
"""

from __future__ import annotations

import os

from cpugate.cache.engine import audit_code
from cpugate.cache.facts import decode_facts, encode_facts
from cpugate.cache.store import Grounds, Page, Section, checksum
from cpugate.formats.imports import ALONE, Imports, Surroundings, read_imports
from cpugate.formats.library import FAILED, MISSING_EXTRA

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from cpugate._region import Region
    from cpugate.cpu.target import Target
    from cpugate.formats.library import Inference, Library
    from cpugate.formats.read import Auditor

_SECTION = Section("audits", max_pages=20_000, code=audit_code())
_IMPORTS = "imports"


def auditor_for(targets: Sequence[Target], surroundings: Surroundings = ALONE) -> Auditor:
    def audit(region: Region, library: Library) -> Inference:
        from cpugate.audit.inference import infer

        return infer(region, library, targets, surroundings)

    return audit


def cached_imports(path: str) -> Imports:
    page, grounds = _page_of(path)
    if cached := page.get(_IMPORTS):
        return Imports(*cached)
    imports = read_imports(path)
    if imports.symbols is not None and page.put(_IMPORTS, tuple(imports), grounds):
        page.write()
    return imports


def read_audited(
    path: str, targets: Sequence[Target], surroundings: Surroundings = ALONE
) -> tuple[Library, ...]:
    """The facts of each slice of a file, with its checks worked out for each of `targets`."""
    page, grounds = _page_of(path)
    topic = _topic(surroundings)
    users = _digest(surroundings)
    known: tuple[Library, ...] = ()
    cpus: dict[str, object] = {}  # by the name of each target that `known` covers
    cached = page.get(topic)
    if cached and cached["users"] == users:
        known = decode_facts(cached["facts"])
        cpus = cached["cpus"]
    new_targets = [target for target in targets if cpus.get(target.name) != _cpu(target)]
    if new_targets or not known:
        fresh = _read(path, new_targets, surroundings)
        if not (fresh and all(map(is_lasting, fresh))):  # what is no binary is quickly told
            return fresh
        known = tuple(map(_merged, fresh, known)) if len(known) == len(fresh) else fresh
        cpus |= {target.name: _cpu(target) for target in new_targets}
        if page.put(topic, {"facts": encode_facts(known), "cpus": cpus, "users": users}, grounds):
            page.write()
    return tuple(_only_for(library, targets) for library in known)


def is_lasting(library: Library) -> bool:
    """A read error, or a lack of memory or of a package, may not happen again."""
    cause = library.inference.cause if library.inference else ""
    return not library.damage and cause not in (FAILED, MISSING_EXTRA)


def _page_of(path: str) -> tuple[Page, Grounds]:
    # Not `abspath`, which would take `link/..` for the folder that holds the link.
    whole_path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    grounds = Grounds()
    grounds.note(whole_path)
    return Page(_SECTION, whole_path), grounds


def _topic(surroundings: Surroundings) -> str:
    """Each kind is kept apart, so that `protect()` and `doctor` don't displace each other's."""
    place = "alone" if surroundings.imported is None else "in its package"
    if surroundings.module_entries:
        place = "as one module"
    return f"audit {place}, with replies" if surroundings.replies else f"audit {place}"


def _digest(surroundings: Surroundings) -> bytes:
    parts = [*sorted(surroundings.imported or ()), *surroundings.module_entries]
    parts.append(repr(surroundings.replies))
    return checksum("\0".join(parts).encode(errors="replace"))


def _read(path: str, targets: Sequence[Target], surroundings: Surroundings) -> tuple[Library, ...]:
    from cpugate.formats.read import read_file

    return read_file(path, auditor_for(targets, surroundings))


def _cpu(target: Target) -> object:
    """All that an audit learns from a target, besides its name."""
    return target.arch, target.features, frozenset(name for name, _ in target.withheld)


def _merged(fresh: Library, known: Library) -> Library:
    if not (fresh.inference and known.inference):
        return fresh
    reaches = {reach.cpu: reach for reach in (*known.inference.reaches, *fresh.inference.reaches)}
    return fresh.replace(inference=fresh.inference.replace(reaches=tuple(reaches.values())))


def _only_for(library: Library, targets: Sequence[Target]) -> Library:
    """A report must not depend on what was asked before."""
    if not library.inference:
        return library
    reaches = {reach.cpu: reach for reach in library.inference.reaches}
    names = ("", *(target.name for target in targets))  # the plainest CPU has no name
    kept = tuple(reaches[name] for name in names if name in reaches)
    return library.replace(inference=library.inference.replace(reaches=kept))
