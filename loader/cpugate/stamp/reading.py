"""Split records into tables, one for each translation unit, and read their macros as needs."""

from __future__ import annotations

from cpugate._text import dotted, parse_version
from cpugate.cpu.features import feature_table
from cpugate.stamp import macros
from cpugate.stamp.facts import CHOOSER_RECORDS, Stamp
from cpugate.stamp.operators import PLUGIN_RECORDS, read_plugin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from cpugate.cpu.architectures import Architecture

Table = dict[str, str]  # the value of each macro of one translation unit
_BYTE_ORDERS = {"1234": "little", "4321": "big"}
_HALF_PRECISION = 0x2  # a bit of __ARM_FP


class _Unreadable(Exception):
    pass


class _Union:
    """The sum of a binary's tables so far."""

    def __init__(self, isa: str) -> None:
        self._isa = isa
        self.units = 0
        self.needed: set[str] = set()
        self.guarded: set[str] = set()
        self.sve_bits: set[int] = set()
        self.os = ""
        self.problem = ""  # the first one

    def add(self, table: Table, count: int) -> None:
        """`count` is the number of units that have this table."""
        is_guarded = macros.GUARDED_RECORD in table
        if not is_guarded and macros.TF_VERSION_RECORD in table:
            self.units += count
        self.os = self.os or system_in(table)
        features = self.guarded if is_guarded else self.needed
        features.update(_flagged_features(table, self._isa))
        try:
            features.update(_numbered_features(table, self._isa))
            features.update(_declared_features(table, self._isa))
            if not is_guarded:
                self.sve_bits.add(_number(table, "__ARM_FEATURE_SVE_BITS"))
            _require_known_version(table, self._isa)
        except _Unreadable as error:
            self.problem = self.problem or str(error)


def read_stamp(records: Sequence[str], architecture: Architecture) -> Stamp:
    """What `records` mean in a binary whose headers say `architecture`."""
    tables = _distinct_tables(records)
    # A binary may carry another architecture's binary as data.
    own_tables = [(table, count) for table, count in tables if _belongs(table, architecture)]
    union = _Union(architecture.isa)
    for table, count in own_tables:
        union.add(table, count)
    if tables and not own_tables:
        union.problem = f"its stamp was not made for {architecture.name}, as its headers were"

    features = feature_table(architecture.isa)
    needed = features.with_prerequisites(union.needed)
    return Stamp(
        units=union.units,
        features=needed,
        guarded=features.with_prerequisites(union.guarded) - needed,
        sve_bits=tuple(sorted(union.sve_bits - {0})),  # 0 stands for any width
        os=union.os,
        unreadable=union.problem,
        chooser=tuple(record for record in records if record.startswith(CHOOSER_RECORDS)),
        **read_plugin(records),
    )


def split_by_unit(records: Sequence[str]) -> dict[tuple[str, ...], int]:
    """The distinct runs of macro records, each with the number of units that have it."""
    first_of_a_unit = macros.TF_VERSION_RECORD + "="
    no_macros = (*PLUGIN_RECORDS, CHOOSER_RECORDS)
    runs: list[list[str]] = [[]]
    for record in records:
        if record.startswith(first_of_a_unit):
            runs.append([])
        if not record.startswith(no_macros):
            runs[-1].append(record)
    counts: dict[tuple[str, ...], int] = {}
    for run in map(tuple, runs):
        if run:
            counts[run] = counts.get(run, 0) + 1
    return counts


def _distinct_tables(records: Sequence[str]) -> list[tuple[Table, int]]:
    return [(_as_table(run), count) for run, count in split_by_unit(records).items()]


def _as_table(records: Sequence[str]) -> Table:
    table = {}
    for record in records:
        macro, _, value = record.partition("=")
        table[macro] = value
    return table


def isas_in(table: Table) -> list[str]:
    isas = []
    for isa, names in macros.ISA_MACROS.items():
        if any(name in table for name in names.split()):
            isas.append(isa)
    return isas


def system_in(table: Table) -> str:
    for macro, system in macros.SYSTEM_MACROS.items():
        if table.get(macro, "0") != "0":
            return system
    return ""


def _belongs(table: Table, architecture: Architecture) -> bool:
    """Whether nothing in the table contradicts the architecture."""
    byte_order = _BYTE_ORDERS.get(table.get("__BYTE_ORDER__", ""))
    if byte_order and byte_order != architecture.byte_order:
        return False
    return all(isa == architecture.isa for isa in isas_in(table))


def _flagged_features(table: Table, isa: str) -> list[str]:
    """The features that follow from which macros are defined."""
    defined = {macro for macro in table if macros.SPURIOUS_MACROS.get(macro) not in table}
    rows = feature_table(isa).rows.values()
    features = [row.name for row in rows if not defined.isdisjoint(row.macros.split())]
    for name, present, absent in macros.TOGETHER.get(isa, ()):
        if defined.issuperset(present.split()) and absent not in defined:
            features.append(name)
    if isa == "x86" and "_MSC_VER" in defined and "__clang__" not in defined:
        for macro in defined & macros.MSVC_IMPLIES.keys():
            features += macros.MSVC_IMPLIES[macro].split()
    return features


def _numbered_features(table: Table, isa: str) -> list[str]:
    """The features that follow from the values of macros."""
    if isa == "x86":
        return ["sse", "sse2"][: _number(table, "_M_IX86_FP")]  # 1 is SSE, and 2 is SSE2
    if isa == "aarch64":
        return _numbered_aarch64_features(table)
    if isa == "arm":
        return _numbered_arm_features(table)
    return []


def _numbered_aarch64_features(table: Table) -> list[str]:
    from cpugate.cpu.arm_features import aarch64_version_features

    features = ["lrcpc", "ilrcpc", "lrcpc3"][: _number(table, "__ARM_FEATURE_RCPC")]
    # MSVC says 804 for ARMv8.4. A plain 9 proves nothing: Apple's M4 is ARMv9 without SVE.
    major, minor = divmod(_number(table, "__ARM_ARCH"), 100)
    if major:
        # For the same reason, ARMv9.N counts only as the ARMv8.(N+5) that it includes.
        armv8_minor = minor + 5 if major > 8 else minor
        features += aarch64_version_features(8, armv8_minor)
    return features


def _numbered_arm_features(table: Table) -> list[str]:
    features = []
    version = _number(table, "__ARM_ARCH")
    major = version // 100 if version >= 100 else version  # 8.1 may be written 801
    if major >= 5:
        features.append(f"armv{min(major, 8)}")
    precisions = _number(table, "__ARM_FP")
    if precisions:
        features.append("vfphalf" if precisions & _HALF_PRECISION else "vfp")
    return features


def _declared_features(table: Table, isa: str) -> list[str]:
    """The features that the build has named itself, since the compiler has no macro for them."""
    features = []
    for spelling in table.get(macros.NEEDS_RECORD, "").replace("+", " ").split():
        name = feature_table(isa).find(spelling)
        if name is None:
            raise _Unreadable(
                f"its stamp's {macros.NEEDS_RECORD} has {spelling[:40]}, which this cpugate does "
                "not know as a feature"
            )
        features.append(name)
    return features


def _number(table: Table, macro: str) -> int:
    text = table.get(macro, "0")
    digits = text.strip("()").rstrip("uUlL")[:20]  # a C constant, such as (8U)
    try:
        return abs(int(digits, 0))
    except ValueError:
        raise _Unreadable(f"its stamp says {macro}={text[:40]}, which is no number") from None


def _require_known_version(table: Table, isa: str) -> None:
    for record, ours in (
        (macros.TF_VERSION_RECORD, macros.TF_VERSION),
        (macros.OWN_VERSION_RECORD, macros.OWN_VERSION),
    ):
        text = table.get(record, dotted(ours))
        version = parse_version(text)
        if version and version <= ours:
            continue
        later = f"its stamp has {record}={text[:40]}, and this cpugate reads {dotted(ours)}"
        # A later major version has dropped macros, so that their absence proves nothing.
        if not version or version[0] != ours[0]:
            raise _Unreadable(f"{later}; upgrade cpugate")
        # A later minor version only adds macros, and is read if this table has none of those.
        unknown = sorted(table.keys() - macros.known_macros(isa))
        if unknown:
            raise _Unreadable(f"{later}, which has no {unknown[0][:80]}; upgrade cpugate")
