"""What a file was compiled for, told from how features spread over its functions.

This is for what paths can't show. Kernels behind a check are few, lie together and do packed
arithmetic. A compiler's baseline shows in ordinary code, all over the file.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence, Set
from typing import NamedTuple

from cpugate.audit.traits import ARITHMETIC, HAVE_OLDER_FORMS, older
from cpugate.cpu.features import FeatureTable

# The share of functions that must have the newer of two forms of the same operation.
NEWER_SHARE = 0.8
FEWEST_WITNESSES = 8
# A feature with no older form must show in more than half of so many parts of the file.
PARTS = 16
FEWEST_FUNCTIONS = 128  # among fewer, a handful of variants would seem to be everywhere

_AFTER_SSE4_1 = ("sse4_2", "popcnt")
_SSE = ("sse3", "ssse3", "sse4_1", "sse4_2")


class Group(NamedTuple):
    """Functions that are alike, and lie in the same part of the file."""

    traits: frozenset[str]
    part: int
    size: int


class Share(NamedTuple):
    functions: int
    among: int  # the functions that could have shown the feature


def grouped(functions: Sequence[frozenset[str]]) -> list[Group]:
    """`functions` are the traits of each, in the order of their addresses."""
    bounds = [len(functions) * part // PARTS for part in range(PARTS + 1)]
    return [
        Group(traits, part, size)
        for part in range(PARTS)
        for traits, size in Counter(functions[bounds[part] : bounds[part + 1]]).items()
    ]


def find_baseline(groups: list[Group], table: FeatureTable, at_load: Set[str]) -> dict[str, Share]:
    """What the file's ordinary code uses throughout. `at_load` is what its start-up needs."""
    ordinary = [group for group in groups if ARITHMETIC not in group.traits]
    used = table.rows.keys() & frozenset().union(*(group.traits for group in groups))
    found = {}
    # AVX goes first: it changes every vector instruction, so it is the plainest to see.
    names = sorted(table.best_first(used - {"xsave"}), key=lambda name: name != "avx")
    for name in names:
        if name == "avx":
            # SIMD libraries ship SSE and AVX copies, so require AVX across all functions too.
            share = _replaces_older_form(groups, name) and _replaces_older_form(ordinary, name)
        elif name in HAVE_OLDER_FORMS:
            share = _replaces_older_form(ordinary, name)
        elif "avx" in found and "avx" in table.with_prerequisites([name]):
            # Ordinary code has little use for these, but a vectoriser's loops lie everywhere too.
            share = _is_everywhere(_having(groups, "avx"), name)
            # FMA kernels come with AVX2 ones. Without those, scalar FMA is the compiler's doing.
            if name == "fma" and ("avx2" in found or "avx2" not in used):
                share = share or _is_common(_having(ordinary, "avx"), name)
        else:
            share = _is_everywhere(ordinary, name)
        if share:
            found[name] = share
        elif name not in table.with_prerequisites(found):
            # These are behind a check, so whatever else they use proves nothing.
            ordinary = [group for group in ordinary if name not in group.traits]

    # SSE kernels come with AVX ones, and hardly a build stops between SSE4.1 and x86-64-v2.
    known = table.with_prerequisites([*found, *at_load])
    likely = {*_SSE * ("avx" not in used), *_AFTER_SSE4_1 * ("sse4_1" in known)}
    plain = [group for group in groups if "avx" in found or "avx" not in group.traits]
    for name in likely.intersection(names) - found.keys():
        if _is_spread(plain, name) and (share := _is_common(plain, name)):
            found[name] = share
    return found


def _having(groups: list[Group], trait: str) -> list[Group]:
    return [group for group in groups if trait in group.traits]


def _count(groups: list[Group]) -> int:
    return sum(group.size for group in groups)


def _replaces_older_form(groups: list[Group], name: str) -> Share | None:
    old = _count(_having(groups, older(name)))
    new = _count([group for group in _having(groups, name) if older(name) not in group.traits])
    is_enough = new >= max(FEWEST_WITNESSES, NEWER_SHARE * (new + old))
    # One cluster of kernels may have a fallback that needs no such operation at all.
    return Share(new, new + old) if is_enough and _is_spread(groups, name) else None


def _is_everywhere(groups: list[Group], name: str) -> Share | None:
    is_enough = _count(groups) >= FEWEST_FUNCTIONS
    is_spread = _parts_with(groups, name) > PARTS // 2
    return Share(_count(_having(groups, name)), _count(groups)) if is_enough and is_spread else None


def _is_common(groups: list[Group], name: str) -> Share | None:
    count = _count(_having(groups, name))
    return Share(count, _count(groups)) if count >= FEWEST_WITNESSES else None


def _is_spread(groups: list[Group], name: str) -> bool:
    return _parts_with(groups, name) > PARTS // 4


def _parts_with(groups: list[Group], name: str) -> int:
    return len({group.part for group in _having(groups, name)})
