"""A variable that made a library skip its own CPU check. Pure."""

from __future__ import annotations

import re
from functools import lru_cache

from cpugate.advice.causes import Advice
from cpugate.advice.installers import command_line
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.targets import catalog
from cpugate.targets.models import ALIASES

FORCED = "forced-by-variable"
# With such a name, a variable takes features away, or only allows them.
_LIMITING = re.compile(r"(^|_)(DISABLED?|NO|MASK|MAX|LIMIT)(_|$)", re.IGNORECASE)
_LONGEST_VALUE = 100


@lru_cache(maxsize=1024)  # --keep-going asks again for each finding
def asks_for_more(name: str, value: str, cpu: Target) -> bool:
    """Whether a variable names a CPU or a feature that this CPU does not live up to."""
    # A library's own variable starts with its name, as in SOMEBLAS_CORETYPE.
    if "_" not in name or _LIMITING.search(name) or len(value) > _LONGEST_VALUE:
        return False
    words = re.split(r"[\s,;]+", value.strip())
    return any(not _features_in(word, cpu) <= cpu.features for word in words)


def advice_on_variable(name: str, value: str, feature: str) -> Advice:
    words = (
        f"The variable {name}={value} makes this file use code for another CPU, and this one "
        f"lacks {feature}. Remove the variable, so that the file chooses for itself:"
    )
    return Advice(FORCED, words, (command_line("unset", name),))


def _features_in(word: str, cpu: Target) -> frozenset[str]:
    # AVX-512 as a whole is no one feature.
    feature = feature_table(cpu.architecture.isa).find(re.sub(r"(?i)^avx.?512$", "avx512f", word))
    if feature:
        return frozenset([feature])
    named = catalog.find(ALIASES.get(word.lower(), word))
    return named.build_features if named and named.arch == cpu.arch else frozenset()
