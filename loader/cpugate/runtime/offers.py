"""What one source offers for one operator, from the stamps alone. Hold the lock."""

from __future__ import annotations

import os

from cpugate._frozen import Frozen
from cpugate.gate.choose import choose
from cpugate.gate.clashes import find_clashes
from cpugate.gate.platform_rules import foreign
from cpugate.gate.verdict import COMPATIBLE
from cpugate.runtime.admission import binary_at, refusal, verdict_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.cpu.target import Target
    from cpugate.formats.library import Library
    from cpugate.gate.verdict import Verdict
    from cpugate.runtime.catalog import Catalog
    from cpugate.stamp.facts import OperatorRecord


class Offer(Frozen):
    catalog: Catalog
    verdicts: dict[str, Verdict]  # of every member of the families that name the operator
    order: list[str]  # those that can serve it, best first
    record: OperatorRecord | None  # from the best of them, or else from any
    clash: str  # why none of those families may register anything


def _is_native(library: Library, target: Target) -> bool:
    return not foreign(library, target) and library.system.libc in ("", target.system.libc)


def offer_of(catalog: Catalog, name: str, target: Target) -> Offer:
    families = catalog.families_of(catalog.files[name])
    paths = [path for members in families.values() for path in members]
    # Registration is all or nothing, so a clash over any of their operators counts.
    theirs = {each for path in paths for each in catalog.operators[os.path.basename(path)]}
    rivals = catalog.families_of(list({file for each in theirs for file in catalog.files[each]}))
    binaries = {path: binary_at(path, target) for members in rivals.values() for path in members}
    native = {
        family: [binaries[path] for path in members if _is_native(binaries[path].library, target)]
        for family, members in rivals.items()
    }
    clashes = [
        each for each in find_clashes(native) if not families.keys().isdisjoint(each.families)
    ]

    verdicts, records = {}, {}
    for path in paths:
        verdicts[path] = verdict = verdict_of(binaries[path], target)
        for record in binaries[path].library.stamp.operators:
            if record.name == name:
                records[path] = record
        if path not in records and verdict.status == COMPATIBLE:
            verdicts[path] = refusal(verdict, path, "no-operator", f"does not define {name}")
    order = [] if clashes else choose(verdicts, target)
    best = records[order[0]] if order else next(iter(records.values()), None)
    return Offer(catalog, verdicts, order, best, "\n".join(each.reason.message for each in clashes))
