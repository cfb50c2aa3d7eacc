"""What to say of a target's name that we don't know."""

from __future__ import annotations

import difflib
import re

from cpugate.targets import catalog, clouds
from cpugate.targets.models import ALIASES, name_key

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
    known = f"; if it is an instance type of {cloud}, its series is not known" * bool(cloud)
    return (
        f"{message}{known}\n`cpugate targets WORD` searches the names. "
        "Or save the machine's `lscpu` in a file, and name that"
    )


def _misspelt(spelling: str) -> str:
    """The name that this is a slip of the fingers for. Another CPU's name is never offered."""
    key = name_key(spelling[:100])
    names = {name_key(name): name for name in (*ALIASES, *catalog.names())}
    # A model number tells CPUs apart, and so does the letter before it: neoverse-n2, neoverse-v2.
    same_number = [
        each
        for each in names
        if re.findall(r"\D?\d+", each) == re.findall(r"\D?\d+", key)
        and abs(len(each) - len(key)) <= 1
    ]
    close = [names[each] for each in difflib.get_close_matches(key, same_number, 3, _MISSPELT)]
    targets = filter(None, (catalog.find(ALIASES.get(name, name)) for name in close))
    return close[0] if len({target.architecture.isa for target in targets}) == 1 else ""
