"""A chooser's table.h: its rows, and the CPU facts that it takes to test them. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from cpugate.cpu.architectures import Architecture
from cpugate.cpu.detect import detect
from cpugate.cpu.features import ISAS, Feature, feature_table
from cpugate.cpu.target import System, Target
from cpugate.errors import BuildError
from cpugate.gate.chooser_rows import VERSION_RECORD, Row
from cpugate.targets.labels import label_for
from cpugate.targets.models import ALIASES, LEVELS
from cpugate.targets.named import named_target, target_names

_REGISTERS = ("eax", "ebx", "ecx", "edx")
# The types in the auxiliary vector, from Linux's auxvec.h.
_AUXV = {"hwcap": 16, "hwcap2": 26, "hwcap3": 29, "hwcap4": 30}
_AT_PLATFORM = 15
_ALWAYS = "{ALWAYS, 0, 0, 0, 0, 1, 1}"


class _SilentMac:
    """A Mac that answers no sysctl, so that `detect` gives the features that every Mac has."""

    def __getattr__(self, name: str) -> object:
        return lambda *_: None


def table_header(
    module: str,
    entry_points: Sequence[str],
    rows: Sequence[Row],
    architecture: Architecture,
    os: str,
    targets: Iterable[Target] = (),
) -> str:
    """`targets` are those of the builds, so that CPUGATE_MAX accepts their labels."""
    table = feature_table(architecture.isa)
    needed = table.with_prerequisites(name for row in rows for name in row.needs)
    features = [table.rows[name] for name in reversed(table.best_first(needed))]
    spellings = _spellings(architecture.isa)
    others = {word for isa in ISAS for word in _spellings(isa)}
    others -= {word for word, name in spellings.items() if name in needed}
    records = [VERSION_RECORD, *(row.record for row in rows)]
    lines = [
        f"#define MODULE {_literal(module)}",
        f"#define PLAINEST {_literal(plainest_level(architecture).name)}",
        f"#define ENTRY_POINTS {' '.join(f'FORWARD({name})' for name in entry_points)}",
        *_array("char *const RECORDS", (f"CPUGATE_MAGIC_ {_literal(each)}" for each in records)),
        f"static const char OTHER_SPELLINGS[] = {_words(sorted(others))};",
        *_array(
            "Feature FEATURES",
            [_feature(each, spellings, architecture, os) for each in features]
            or ['{"", "", "", 0, {{END}}}'],  # C has no empty arrays
        ),
        *_array("Cap CAPS", _caps(needed, architecture, targets)),
    ]
    return "\n".join(lines) + "\n"


def plainest_level(architecture: Architecture) -> Target:
    levels = (each for each in map(named_target, LEVELS) if each.architecture == architecture)
    return next(levels, None) or named_target(architecture.name)


def _feature(row: Feature, spellings: dict[str, str], architecture: Architecture, os: str) -> str:
    probes = [_ALWAYS]
    if row.name not in architecture.baseline.split():
        probes = list(_probes(row, architecture, os)) or ["{END}"]
    own = [word for word, name in spellings.items() if name == row.name]
    texts = map(_literal, (row.name, " ".join(own), row.requires))
    return f"{{{', '.join(texts)}, {row.state:#x}, {{{', '.join(probes)}}}}}"


def _probes(row: Feature, architecture: Architecture, os: str) -> Iterator[str]:
    """Where this system reports features, of the sources in the tables' `reported` column."""
    for word, _, number in (place.partition(":") for place in row.reported.split()):
        mask = f"{1 << int(number):#x}ull, 1"
        if word == "avx10":  # the number is a version
            yield f"{{CPUID, 0x24, 0, 1, 0, 0xff, {number}}}"
        elif architecture.isa == "x86":
            leaf, subleaf, register = word.split(".")
            yield f"{{CPUID, 0x{leaf}, {subleaf}, {_REGISTERS.index(register)}, 0, {mask}}}"
        elif word.startswith("FEAT_"):
            if os in ("macos", "ios"):
                assumed = detect(architecture, System("macos"), _SilentMac()).features  # type: ignore[arg-type]
                name = _literal(f"hw.optional.arm.{word}")
                yield f"{{SYSCTL, {int(row.name in assumed)}, 0, 0, {name}, {mask}}}"
        elif word == "windows":
            if os == "windows":
                yield f"{{WINDOWS_FEATURE, {number}, 0, 0, 0, 1, 1}}"
        elif word == "arm":  # likewise a version
            yield f"{{PLATFORM, {_AT_PLATFORM}, 0, 0, 0, 0xff, {number}}}"
        elif word not in _AUXV:
            raise BuildError(f"a chooser can't test for {row.name}")
        elif os in ("linux", "android"):
            yield f"{{AUXV, {_AUXV[word]}, 0, 0, 0, {mask}}}"


def _spellings(isa: str) -> dict[str, str]:
    """Each word that users may write for a feature, squeezed as chooser.c does it."""
    table = feature_table(isa)
    words = (
        w for row in table.rows.values() for w in f"{row.name} {row.flag} {row.spellings}".split()
    )
    return {_squeezed(word, "_-."): table.named(word) for word in words}


def _caps(needed: frozenset[str], architecture: Architecture, own: Iterable[Target]) -> list[str]:
    targets = {name: named_target(name) for name in (*target_names(), *ALIASES)}
    targets |= {name: target for target in own for name in (target.name, label_for(target.name))}
    names: dict[str, set[str]] = {}
    for name, target in targets.items():
        if target.architecture.isa == architecture.isa:
            left = needed & target.features.union(architecture.baseline.split())
            names.setdefault(" ".join(sorted(left)), set()).add(_squeezed(name, "_- "))
    caps = [f"{{{_words(sorted(names[left]))}, {_literal(left)}}}" for left in sorted(names)]
    return caps or ['{"", ""}']


def _squeezed(text: str, dropped: str) -> str:
    return "".join(char for char in text.lower() if char not in dropped)


def _array(declaration: str, elements: Iterable[str]) -> list[str]:
    return [f"static const {declaration}[] = {{", *(f"    {each}," for each in elements), "};"]


def _words(words: Sequence[str]) -> str:
    """In pieces, since MSVC limits the length of one literal."""
    return " ".join(_literal(word + " ") for word in words) or '""'


def _literal(text: str) -> str:
    """A C string that holds any text as it is."""
    data = text.encode(errors="surrogateescape")
    plain = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in data)
    return f'"{"".join(plain)}"'
