"""The features that a source does not tell of, guessed from those that it does. Pure."""

from __future__ import annotations

from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.targets import catalog


def with_likely_on_request(target: Target) -> Target:
    """`target`, with the features like RDTSCP of the chips that are nearest to it.

    Where those differ it gets them all, so that no file is refused on a guess.
    """
    table = feature_table(target.architecture.isa)
    if not table.on_request:
        return target
    own = target.build_features
    by_distance: dict[int, list[frozenset[str]]] = {}
    for chip in catalog.chips(target.arch):
        by_distance.setdefault(len(chip.build_features ^ own), []).append(chip.features)
    if not by_distance:
        return target
    likely = table.on_request & frozenset().union(*by_distance[min(by_distance)])
    return target.replace(features=target.features | table.usable(target.features | likely))
