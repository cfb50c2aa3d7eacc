"""What a stamp says, once read."""

from __future__ import annotations

from cpugate._frozen import Frozen

PLUGIN_ABI = 2
CHOOSER_RECORDS = "CPUGATE_CHOOSER"  # how the name of each begins


class OperatorRecord(Frozen):
    name: str
    schema: str  # canonical text, unless there is a problem
    location: str  # file:line
    problem: str = ""
    text: str = ""  # the whole record, as it stands in the file
    meaning: str = ""  # the text by which schemas are compared
    takes: str | None = None  # its parameters' types; None in ABI 1, which has no overloads
    doc: str = ""
    overrides: bool = False  # it is declared to come before other sources' definitions


class Stamp(Frozen):
    """The union of a binary's tables."""

    units: int = 0  # tables that count as evidence; 0 means unstamped
    features: frozenset[str] = frozenset()
    guarded: frozenset[str] = frozenset()  # of units that the library itself checks for
    sve_bits: tuple[int, ...] = ()
    os: str = ""
    unreadable: str = ""  # why it can't be read in full
    plugin_abi: int = 0
    operators: tuple[OperatorRecord, ...] = ()
    operator_problems: tuple[str, ...] = ()  # kept apart, so that judging reads no operator
    optional_operators: tuple[str, ...] = ()  # that some builds lack on purpose
    chooser: tuple[str, ...] = ()  # a chooser's records; `gate.chooser_rows` reads them
