"""What becomes of an operator that several folders define. Pure.

Only stamps decide, and never the CPU at hand, so an operator has the same schemas on every CPU.
"""

from __future__ import annotations

import os

from cpugate._frozen import Frozen
from cpugate.gate.clashes import mismatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.gate.clashes import Definition
    from cpugate.gate.verdict import Reason


class Offer(Frozen):
    """One folder's builds of one operator, for one platform."""

    builds: tuple[Definition, ...]

    @property
    def meanings(self) -> set[str]:
        return self.builds[0].meanings

    @property
    def overrides(self) -> bool:
        return any(build.records[0].overrides for build in self.builds)

    @property
    def family(self) -> str:
        return os.path.basename(self.builds[0].family)

    def covers(self, other: Offer) -> bool:
        """Whether it has a build for every CPU that the other has one for."""
        own = [_needs(build) for build in self.builds]
        return all(any(needs <= _needs(build) for needs in own) for build in other.builds)


def hides(earlier: Offer, later: Offer) -> bool:
    """Whether the earlier takes the later's place altogether, as a newer copy of a plugin does.

    Otherwise the later gets the calls that the earlier declines, or has no build for.
    """
    is_a_copy = earlier.family == later.family
    is_an_addition = not is_a_copy and earlier.meanings == later.meanings
    return not (earlier.overrides or is_an_addition) and earlier.covers(later)


def disagreement(earlier: Offer, later: Offer) -> Reason | None:
    """None if the later can take all calls of the earlier, which may have fewer overloads."""
    if earlier.meanings <= later.meanings:
        return None
    reason = mismatch(earlier.builds[0], later.builds[0])
    folders = [os.path.dirname(offer.builds[0].binary.path) or "." for offer in (earlier, later)]
    rule = f"the plugin in {folders[0]} must keep the schema of that in {folders[1]}"
    return reason.replace(message=f"{reason.message}; {rule}")


def _needs(build: Definition) -> frozenset[str]:
    library = build.binary.library
    baseline = library.architecture.baseline.split() if library.architecture else []
    return library.stamp.features.difference(baseline)
