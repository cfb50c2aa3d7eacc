"""One row of a feature table."""

from __future__ import annotations

from cpugate._frozen import Frozen


class Feature(Frozen):
    """A CPU feature. Its place in its table is its rank: a later row is worth more.

    Lists are written as words with spaces between. A prerequisite comes before its dependants.
    """

    name: str  # Linux's
    macros: str  # any of these in a stamp makes the feature a need
    reported: str  # "WORD:BIT" in the raw answers of `detect`; any one listed will do
    requires: str = ""
    flag: str = ""  # gcc's and clang's word for it: -mFLAG, or +FLAG on ARM
    state: int = 0  # the XCR0 bits that the operating system must have set
    spellings: str = ""  # besides the flag, and the name without its underscores
