"""What a file was compiled for, told from how features spread over its functions.

Kernels behind a check are few, lie together and do packed arithmetic. A compiler's baseline
shows in ordinary code, all over the file.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

from cpugate.audit.census import Function
from cpugate.audit.machine import ARITHMETIC, features_in, older
from cpugate.cpu.features import FeatureTable

# The share of functions that must have the newer of two forms of the same operation.
NEWER_SHARE = 0.8
FEWEST_WITNESSES = 8
# A feature with no older form must show in more than half of so many parts of the file.
PARTS = 16
FEWEST_FUNCTIONS = 128  # among fewer, a handful of variants would seem to be everywhere
# If resolvers choose more of its functions, a file is made of variants and has no ordinary code.
MOST_CHOSEN = 0.25
MANY_FUNCTIONS, RARE_SHARE = 600, 0.005
_HAVE_OLDER_FORMS = ("bmi2", "abm", "atomics", "lrcpc")


class Finding(NamedTuple):
    witnesses: list[Function]
    among: int  # the functions that could have shown the feature


def without_fallbacks(functions: Sequence[Function]) -> list[Function]:
    """Drop LSE from functions that also have the older atomics, and so choose between them."""
    return [
        function._replace(traits=function.traits - {"atomics", older("atomics")})
        if {"atomics", older("atomics")} <= function.traits
        else function
        for function in functions
    ]


def every_use(functions: Sequence[Function]) -> dict[str, Finding]:
    """The needs of a file that checks nothing: all that it uses."""
    return {name: Finding(_having(functions, name), len(functions)) for name in _used(functions)}


def is_rare(finding: Finding) -> bool:
    """Whether a large file uses a feature so seldom that it is likely to run without it."""
    return finding.among >= MANY_FUNCTIONS and len(finding.witnesses) < RARE_SHARE * finding.among


def widespread(
    every: Sequence[Function], chosen: Container[int], table: FeatureTable
) -> dict[str, Finding]:
    """The needs of a file that has checks: what its ordinary code uses throughout."""
    functions = [function for function in every if function.address not in chosen]
    if len(functions) < (1 - MOST_CHOSEN) * len(every):
        return {}
    ordinary = [function for function in functions if ARITHMETIC not in function.traits]
    found = {}
    # AVX goes first: it changes every vector instruction, so it is the plainest to see.
    for name in sorted(table.best_first(_used(functions)), key=lambda name: name != "avx"):
        if name == "avx":
            # Kernels must agree: a library of nothing else has them in both encodings.
            finding = _replaces_older_form(functions, name) and _replaces_older_form(ordinary, name)
        elif name in _HAVE_OLDER_FORMS:
            finding = _replaces_older_form(ordinary, name)
        elif "avx" in found and "avx" in table.with_prerequisites([name]):
            # Ordinary code has little use for these, but a vectoriser's loops lie everywhere too.
            finding = _is_everywhere(_having(functions, "avx"), name)
        else:
            finding = _is_everywhere(ordinary, name)
        if finding:
            found[name] = finding
        elif name not in table.with_prerequisites(found):
            # These are behind a check, so whatever else they use proves nothing.
            ordinary = [function for function in ordinary if name not in function.traits]
    return found


def _used(functions: Sequence[Function]) -> frozenset[str]:
    return features_in(frozenset().union(*(function.traits for function in functions)))


def _having(functions: Sequence[Function], trait: str) -> list[Function]:
    return [function for function in functions if trait in function.traits]


def _replaces_older_form(functions: Sequence[Function], name: str) -> Finding | None:
    old = _having(functions, older(name))
    new = [function for function in _having(functions, name) if older(name) not in function.traits]
    is_enough = len(new) >= max(FEWEST_WITNESSES, NEWER_SHARE * (len(new) + len(old)))
    # One cluster of kernels may have a fallback that needs no such operation at all.
    is_spread = _parts_with(functions, name) > PARTS // 4
    return Finding(new, len(new) + len(old)) if is_enough and is_spread else None


def _is_everywhere(functions: Sequence[Function], name: str) -> Finding | None:
    witnesses = _having(functions, name)
    is_spread = _parts_with(functions, name) > PARTS // 2
    is_enough = len(functions) >= FEWEST_FUNCTIONS
    return Finding(witnesses, len(functions)) if is_enough and is_spread else None


def _parts_with(functions: Sequence[Function], name: str) -> int:
    count = len(functions)
    return len({at * PARTS // count for at, each in enumerate(functions) if name in each.traits})
