"""What to say of a target's name that we don't know."""

from __future__ import annotations

import difflib
import re

from cpugate.targets import catalog, clouds, products
from cpugate.targets.models import ALIASES, name_key
from cpugate.targets.pasted import WINDOWS_COMMAND

# Of difflib's ratio. "nehalm" is 0.92 of nehalem, and "amberlake" 0.78 of alderlake.
_MISSPELT = 0.85


def unknown_target(spelling: str) -> str:
    message = f"unknown target {spelling!r}"
    meant = _misspelt(spelling)
    if meant:
        return f"{message}; did you mean {meant!r}?"
    if re.match(r"cortex-?m\d", spelling.lower()):
        return f"{message}: microcontrollers load no libraries, and are no targets"
    cloud = clouds.cloud_of(spelling)
    if cloud:
        message += f"; if it is an instance type of {cloud}, its series is not known"
    elif products.looks_like_a_product(spelling):
        message += "; if it is a product, its name does not tell the CPU for sure"
    return (
        f"{message}\n`cpugate targets WORD` searches the names. "
        "Or save the machine's `lscpu` in a file, and name that\n"
        f"On Windows, save `{WINDOWS_COMMAND}`"
    )


def _misspelt(spelling: str) -> str:
    """The name that this is a slip of the fingers for. Another CPU's name is never offered."""
    key = name_key(spelling[:100])
    names = {name_key(name): name for name in (*ALIASES, *catalog.names())}
    possible = [other for other in names if _may_be_the_same_cpu(key, other)]
    close_keys = difflib.get_close_matches(key, possible, n=3, cutoff=_MISSPELT)
    close = [names[other] for other in close_keys]
    targets = [catalog.find(ALIASES.get(name, name)) for name in close]
    isas = {target.architecture.isa for target in targets if target}
    return close[0] if len(isas) == 1 else ""


def _may_be_the_same_cpu(key: str, other: str) -> bool:
    # A model number tells CPUs apart, and so does the letter before it: neoverse-n2, neoverse-v2.
    model_number = re.compile(r"\D?\d+")
    has_same_numbers = model_number.findall(key) == model_number.findall(other)
    return has_same_numbers and abs(len(key) - len(other)) <= 1
