"""What a file was compiled for, told from how features spread over its functions.

This is for what paths can't show. Kernels behind a check are few, lie together and do packed
arithmetic. A compiler's baseline shows in ordinary code, all over the file.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from typing import NamedTuple

from cpugate.audit._engine import (
    BASELINE_EVERYWHERE_PARTS,
    BASELINE_MIN_FUNCTIONS,
    BASELINE_MIN_UNCHECKED,
    BASELINE_MIN_WITNESSES,
    BASELINE_NEWER_PERCENT,
    BASELINE_PARTS,
    BASELINE_SPREAD_PARTS,
    BASELINE_UNCHECKED_PERCENT,
    BASELINE_VARIANT_DISTANCE,
)
from cpugate.audit.traits import ARITHMETIC, DENSE, HAVE_OLDER_FORMS, older
from cpugate.cpu.features import FeatureTable

# Two further traits of a function.
UNCHECKED = "(reached past no sign of a check)"
_BESIDE_AVX = "(beside a function with AVX)"
# In a byte for each function: those with AVX, with gaps so short that all in them are beside one.
_RUN_OF_AVX = re.compile(b"\1(?:\0{0,%d}+\1)*+" % (2 * BASELINE_VARIANT_DISTANCE))

_REST_OF_V3 = ("avx2", "fma", "f16c", "bmi1", "abm", "movbe")
_AFTER_SSE4_1 = ("sse4_2", "popcnt")
_SCATTERED = ("ssse3", "sse4_1")
_PICK_SSE_KERNELS = ("sse4_2", "popcnt")  # with their prerequisites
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
    functions = _with_neighbours_of_avx(functions)
    groups = []
    for part in range(BASELINE_PARTS):
        start = len(functions) * part // BASELINE_PARTS
        stop = len(functions) * (part + 1) // BASELINE_PARTS
        for traits, size in Counter(functions[start:stop]).items():
            groups.append(Group(traits, part, size))
    return groups


def _with_neighbours_of_avx(functions: Sequence[frozenset[str]]) -> list[frozenset[str]]:
    marked = list(functions)
    beside = {traits: traits | {_BESIDE_AVX} for traits in set(functions)}
    has_avx = {traits: "avx" in traits for traits in beside}
    for run in _RUN_OF_AVX.finditer(bytes(map(has_avx.__getitem__, functions))):
        start = max(run.start() - BASELINE_VARIANT_DISTANCE, 0)
        stop = run.end() + BASELINE_VARIANT_DISTANCE
        marked[start:stop] = map(beside.__getitem__, functions[start:stop])
    return marked


def find_baseline(
    groups: list[Group],
    table: FeatureTable,
    at_load: Set[str],
    closed: list[Group],
    keeps_flag_for: Callable[[Iterable[str]], bool],
) -> dict[str, Share]:
    """What the file's ordinary code uses throughout. `at_load` is what its start-up uses.

    `closed` are the functions behind a check that was worked out, which `groups` leave out.
    `keeps_flag_for` says whether the file keeps in the heap if the CPU has some features.
    """
    ordinary = _lacking(groups, ARITHMETIC)
    used = table.rows.keys() & frozenset().union(*(group.traits for group in groups))
    found: dict[str, Share] = {}
    # AVX goes first: it changes every vector instruction, so it is the plainest to see.
    names = sorted(table.best_first(used - {"xsave"}), key=lambda name: name != "avx")
    for name in names:
        if name == "avx":
            # SIMD libraries ship SSE and AVX copies, so require AVX across all functions too.
            share = _replaces_older_form(groups, name) and _replaces_older_form(ordinary, name)
            share = share or _is_unchecked(ordinary, name, name in at_load)
        elif name in HAVE_OLDER_FORMS:
            share = _replaces_older_form(ordinary, name)
            # The functions without AVX may be those of a prebuilt runtime.
            if "avx" in found:
                share = share or _replaces_older_form(_having(ordinary, "avx"), name)
        elif "avx" in found and "avx" in table.with_prerequisites([name]):
            # Ordinary code has little use for these, but a vectoriser's loops lie everywhere too.
            share = _is_everywhere(_having(groups, "avx"), name)
            # FMA kernels come with AVX2 ones. Without those, scalar FMA is the compiler's doing.
            if name == "fma" and ("avx2" in found or "avx2" not in used):
                share = share or _is_common(_having(ordinary, "avx"), name)
        else:
            share = _is_everywhere(ordinary, name)
            # Kernels lie all over the file too, if each source has its own.
            if "avx" not in found and not _is_spread(_lacking(ordinary, _BESIDE_AVX), name):
                share = None
        if share:
            found[name] = share
        elif name not in table.with_prerequisites(found):
            # These are behind a check, so whatever else they use proves nothing.
            ordinary = _lacking(ordinary, name)

    scattered = {} if "avx" in found else _in_scalar_code(groups)
    if scattered and not keeps_flag_for(_PICK_SSE_KERNELS):
        found = scattered | found
    likely = _likely_baseline(used, table.with_prerequisites([*found, *at_load]))
    outside_kernels = groups if "avx" in found else _lacking(groups, "avx")
    for name in likely.intersection(names) - found.keys():
        share = _is_common(outside_kernels, name)
        # Where a check closes most of them, the rest are kernels that it was not seen to close.
        kernels = _count(_having(_lacking(closed, "avx"), name))
        if share and share.functions > kernels and _is_spread(outside_kernels, name):
            found[name] = share
    if "avx" in found and "bmi2" in found:  # hardly a build stops between those and x86-64-v3
        for name in used.intersection(_REST_OF_V3) - found.keys():
            if count := _count(_having(_having(groups, UNCHECKED), name)):
                found[name] = Share(count, _count(groups))
    return found


def _in_scalar_code(groups: list[Group]) -> dict[str, Share]:
    """A compiler scatters single SSE instructions over scalar code.

    Such functions are no kernels, so a flag in the heap is unlikely to be their guard.
    """
    scalar = _lacking(_lacking(_having(groups, UNCHECKED), DENSE), "avx")
    witnesses = [group for group in scalar if not group.traits.isdisjoint(_SCATTERED)]
    if _count(witnesses) < BASELINE_MIN_WITNESSES or _parts(witnesses) <= BASELINE_SPREAD_PARTS:
        return {}
    counts = {name: _count(_having(witnesses, name)) for name in _SCATTERED}
    return {name: Share(count, _count(groups)) for name, count in counts.items() if count}


def _likely_baseline(used: Set[str], needed: Set[str]) -> set[str]:
    """The features that need less evidence, given those that the file uses and needs."""
    likely: set[str] = set()
    if "avx" not in used:  # SSE kernels come with AVX ones
        likely.update(_SSE)
    if "sse4_1" in needed:  # hardly a build stops between SSE4.1 and x86-64-v2
        likely.update(_AFTER_SSE4_1)
    return likely


def _lacking(groups: list[Group], trait: str) -> list[Group]:
    return [group for group in groups if trait not in group.traits]


def _having(groups: list[Group], trait: str) -> list[Group]:
    return [group for group in groups if trait in group.traits]


def _count(groups: list[Group]) -> int:
    return sum(group.size for group in groups)


def _replaces_older_form(groups: list[Group], name: str) -> Share | None:
    old = _count(_having(groups, older(name)))
    new = _count(_lacking(_having(groups, name), older(name)))
    is_enough = new >= BASELINE_MIN_WITNESSES and 100 * new >= BASELINE_NEWER_PERCENT * (new + old)
    # One cluster of kernels may have a fallback that needs no such operation at all.
    return Share(new, new + old) if is_enough and _is_spread(groups, name) else None


def _is_unchecked(groups: list[Group], name: str, is_at_load: bool) -> Share | None:
    unchecked = _count(_having(_having(groups, name), UNCHECKED))
    new = _count(_having(groups, name))
    among = new + _count(_lacking(_having(groups, older(name)), name))
    is_most = 100 * unchecked >= BASELINE_UNCHECKED_PERCENT * among
    is_enough = unchecked >= BASELINE_MIN_UNCHECKED and (is_at_load or is_most)
    return Share(new, among) if is_enough else None


def _is_everywhere(groups: list[Group], name: str) -> Share | None:
    is_enough = _count(groups) >= BASELINE_MIN_FUNCTIONS
    is_spread = _parts(_having(groups, name)) > BASELINE_EVERYWHERE_PARTS
    return Share(_count(_having(groups, name)), _count(groups)) if is_enough and is_spread else None


def _is_common(groups: list[Group], name: str) -> Share | None:
    count = _count(_having(groups, name))
    return Share(count, _count(groups)) if count >= BASELINE_MIN_WITNESSES else None


def _is_spread(groups: list[Group], name: str) -> bool:
    return _parts(_having(groups, name)) > BASELINE_SPREAD_PARTS


def _parts(groups: list[Group]) -> int:
    return len({group.part for group in groups})
