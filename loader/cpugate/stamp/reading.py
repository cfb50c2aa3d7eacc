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

Table = dict[str, str]
_BYTE_ORDERS = {"1234": "little", "4321": "big"}


class _Unreadable(Exception):
    pass


def read_stamp(records: Sequence[str], architecture: Architecture) -> Stamp:
    """What `records` mean in a binary whose headers say `architecture`."""
    tables = _split(records)
    # A binary may carry another architecture's binary as data.
    own = [(table, count) for table, count in tables if _belongs(table, architecture)]
    problems = []
    if tables and not own:
        problems.append(f"its stamp was not made for {architecture.name}, as its headers were")
    needed, guarded, widths, units, system = set[str](), set[str](), set[int](), 0, ""
    for table, count in own:
        is_guarded = macros.GUARDED_RECORD in table
        features = guarded if is_guarded else needed
        features.update(_flagged_features(table, architecture.isa))
        try:
            features.update(_numbered_features(table, architecture.isa))
            features.update(_declared_features(table, architecture.isa))
            if not is_guarded:
                widths.add(_number(table, "__ARM_FEATURE_SVE_BITS"))
            _require_known_version(table, architecture.isa)
        except _Unreadable as error:
            problems.append(str(error))
        if not is_guarded and macros.TF_VERSION_RECORD in table:
            units += count
        system = system or system_in(table)
    abi, operators = read_plugin(records)
    close = feature_table(architecture.isa).with_prerequisites
    return Stamp(
        units,
        close(needed),
        close(guarded) - close(needed),
        tuple(sorted(widths - {0})),
        system,
        problems[0] if problems else "",
        abi,
        operators,
        tuple(each.problem for each in operators if each.problem),
        tuple(record for record in records if record.startswith(CHOOSER_RECORDS)),
    )


def _split(records: Sequence[str]) -> list[tuple[Table, int]]:
    """The distinct tables, each with the number of units that have it."""
    runs: list[list[str]] = [[]]
    for record in records:
        if record.startswith(macros.TF_VERSION_RECORD + "="):
            runs.append([])
        if not record.startswith((*PLUGIN_RECORDS, CHOOSER_RECORDS)):
            runs[-1].append(record)
    counts: dict[tuple[str, ...], int] = {}
    for run in map(tuple, filter(None, runs)):
        counts[run] = counts.get(run, 0) + 1
    return [(dict(record.partition("=")[::2] for record in run), n) for run, n in counts.items()]


def isas_in(table: Table) -> list[str]:
    return [
        isa
        for isa, names in macros.ISA_MACROS.items()
        if not table.keys().isdisjoint(names.split())
    ]


def _belongs(table: Table, architecture: Architecture) -> bool:
    order = _BYTE_ORDERS.get(table.get("__BYTE_ORDER__", ""), architecture.byte_order)
    return order == architecture.byte_order and isas_in(table) in ([], [architecture.isa])


def system_in(table: Table) -> str:
    names = macros.SYSTEM_MACROS
    return next((names[macro] for macro in names if table.get(macro, "0") != "0"), "")


def _flagged_features(table: Table, isa: str) -> list[str]:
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
    if isa == "x86":
        return ["sse", "sse2"][: _number(table, "_M_IX86_FP")]
    if isa == "aarch64":
        from cpugate.cpu.arm_features import aarch64_version_features

        features = ["lrcpc", "ilrcpc", "lrcpc3"][: _number(table, "__ARM_FEATURE_RCPC")]
        # MSVC says 804 for ARMv8.4. A plain 9 proves nothing: Apple's M4 is ARMv9 without SVE.
        major, minor = divmod(_number(table, "__ARM_ARCH"), 100)
        return features + (aarch64_version_features(8, minor + 5 * (major > 8)) if major else [])
    if isa != "arm":
        return []
    version, precisions = _number(table, "__ARM_ARCH"), _number(table, "__ARM_FP")
    major = version // 100 or version  # 8.1 may be written 801
    features = [f"armv{min(major, 8)}"] if major >= 5 else []
    if precisions:
        features.append("vfphalf" if precisions & 2 else "vfp")
    return features


def _declared_features(table: Table, isa: str) -> list[str]:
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
    try:
        return abs(int(text.strip("()").rstrip("uUlL")[:20], 0))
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
        if version[:1] != ours[:1]:
            raise _Unreadable(f"{later}; upgrade cpugate")
        strange = sorted(table.keys() - macros.known_macros(isa))
        if strange:
            raise _Unreadable(f"{later}, which has no {strange[0][:80]}; upgrade cpugate")
