"""A chooser's table.h: its rows, and the CPU facts that it takes to test them. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cpugate.cpu.architectures import Architecture
from cpugate.cpu.detect import macos_words, reported_features
from cpugate.cpu.features import ISAS, Feature, feature_table
from cpugate.cpu.target import Target
from cpugate.errors import BuildError
from cpugate.gate.chooser_rows import VERSION_RECORD, Row
from cpugate.targets.clouds import series_examples
from cpugate.targets.labels import label_for
from cpugate.targets.models import ALIASES
from cpugate.targets.named import in_32_bit_mode, levels_of, named_target, target_names
from cpugate.targets.resolve import FOR_THE_KERNEL

_REGISTERS = ("eax", "ebx", "ecx", "edx")
_AVX10_LEAF = 0x24
# The types in the auxiliary vector, from Linux's auxvec.h.
_AUXV = {"hwcap": 16, "hwcap2": 26, "hwcap3": 29, "hwcap4": 30}
_AT_PLATFORM = 15
# What variables.h drops from a user's words before it looks them up.
_DROPPED_FROM_FEATURES = "_-."
_DROPPED_FROM_TARGETS = "_- "


@dataclass(frozen=True)
class _Probe:
    """`Probe` of features.h: a feature is there if (the value read & mask) >= least."""

    source: str
    number: int = 0
    subleaf: int = 0
    register: int = 0
    name: str = ""
    mask: int = 1
    least: int = 1

    def initialiser(self) -> str:
        name = c_literal(self.name) if self.name else "0"
        place = f"{self.source}, {self.number:#x}, {self.subleaf}, {self.register}, {name}"
        return _braced([place, f"{self.mask:#x}ull", str(self.least)])


def table_header(
    title: str,
    definitions: Mapping[str, str],
    rows: Sequence[Row],
    architecture: Architecture,
    os: str,
    targets: Iterable[Target] = (),
) -> str:
    """`title` names the chooser in its messages, and `definitions` are further macros.

    `targets` are those of the builds, so that CPUGATE_MAX accepts their labels.
    """
    table = feature_table(architecture.isa)
    needed: frozenset[str] = frozenset()
    for row in rows:
        needed |= table.with_prerequisites(row.needs)
    records = [VERSION_RECORD, *(row.record for row in rows)]
    lines = [
        f"#define TITLE {c_literal(title)}",
        f"#define PLAINEST {c_literal(plainest_level(architecture).name)}",
        *(f"#define {name} {value}" for name, value in definitions.items()),
        _array("char *const RECORDS", [f"CPUGATE_MAGIC_ {c_literal(text)}" for text in records]),
        f"static const char OTHER_SPELLINGS[] = {_words(_other_spellings(needed, architecture))};",
        _array("Feature FEATURES", _features(needed, architecture, os)),
        _array("Cap CAPS", _caps(needed, architecture, targets)),
    ]
    return "\n".join(lines) + "\n"


def plainest_level(architecture: Architecture) -> Target:
    levels = levels_of(architecture.name)
    return levels[0] if levels else named_target(architecture.name)


def _features(needed: frozenset[str], architecture: Architecture, os: str) -> list[str]:
    """The initialisers of `Feature`, with each one's prerequisites before it."""
    table = feature_table(architecture.isa)
    spellings = _spellings(architecture.isa)
    initialisers = []
    for name in table.plainest_first(needed):
        feature = table.rows[name]
        own_spellings = [word for word, meant in spellings.items() if meant == name]
        probes = [probe.initialiser() for probe in _probes(feature, architecture, os)]
        fields = [
            c_literal(name),
            c_literal(" ".join(own_spellings)),
            c_literal(feature.requires),
            f"{feature.state:#x}",
            _braced(probes or ["{END}"]),
        ]
        initialisers.append(_braced(fields))
    return initialisers or ['{"", "", "", 0, {{END}}}']  # C has no empty arrays


def _probes(feature: Feature, architecture: Architecture, os: str) -> list[_Probe]:
    """The ways in which this system reports the feature."""
    if feature.name in architecture.baseline_features:
        return [_Probe("ALWAYS")]
    probes = []
    for word, bit in feature.places:
        if architecture.isa == "x86":
            probes.append(_x86_probe(word, bit))
        elif word.startswith("FEAT_"):
            if os in ("macos", "ios"):
                probes.append(_sysctl_probe(feature, architecture, word, bit))
        elif word == "windows":
            if os == "windows":
                probes.append(_Probe("WINDOWS_FEATURE", bit))
        elif word == "arm":  # the "bit" is a version of the architecture
            probes.append(_Probe("PLATFORM", _AT_PLATFORM, mask=0xFF, least=bit))
        elif word in _AUXV:
            if os in ("linux", "android"):
                probes.append(_Probe("AUXV", _AUXV[word], mask=1 << bit))
        else:
            raise BuildError(f"a chooser can't test for {feature.name}")
    return probes


def _x86_probe(word: str, bit: int) -> _Probe:
    if word == "avx10":  # the "bit" is a version, which CPUID has in the low byte of EBX
        return _Probe("CPUID", _AVX10_LEAF, register=_REGISTERS.index("ebx"), mask=0xFF, least=bit)
    leaf, subleaf, register = word.split(".")
    return _Probe("CPUID", int(leaf, 16), int(subleaf), _REGISTERS.index(register), mask=1 << bit)


def _sysctl_probe(feature: Feature, architecture: Architecture, word: str, bit: int) -> _Probe:
    # An old macOS knows none of these names. What every Mac has then counts as there.
    reported_by_any_mac = reported_features(architecture, macos_words(lambda _name: None))
    of_every_mac = feature_table(architecture.isa).usable(reported_by_any_mac)
    default = 1 if feature.name in of_every_mac else 0
    return _Probe("SYSCTL", default, name=f"hw.optional.arm.{word}", mask=1 << bit)


def _spellings(isa: str) -> dict[str, str]:
    """The feature's name, by each word that users may write for it."""
    table = feature_table(isa)
    spellings = {}
    for feature in table.rows.values():
        for word in (feature.name, *feature.other_spellings):
            spellings[_squeezed(word, _DROPPED_FROM_FEATURES)] = table.named(word)
    return spellings


def _other_spellings(needed: frozenset[str], architecture: Architecture) -> set[str]:
    """The words for features that no build needs. In a variable, they are no error."""
    words = {_squeezed(word, _DROPPED_FROM_FEATURES) for word in FOR_THE_KERNEL.split()}
    for isa in ISAS:
        words.update(_spellings(isa))
    return words - {word for word, name in _spellings(architecture.isa).items() if name in needed}


def _caps(needed: frozenset[str], architecture: Architecture, own: Iterable[Target]) -> list[str]:
    """The initialisers of `Cap`: all values of CPUGATE_MAX, grouped by what they leave."""
    targets = {name: named_target(name) for name in (*target_names(), *ALIASES)}
    for cloud, series, example in series_examples():
        targets[f"{cloud}:{series}"] = named_target(example)
    for target in own:
        targets[target.name] = target
        targets[label_for(target.name)] = target
    names_by_features: dict[str, set[str]] = {}
    for name, target in targets.items():
        if (target.arch, architecture.isa) == ("aarch64", "arm"):
            target = in_32_bit_mode(target)
        if target.architecture.isa == architecture.isa:
            left = needed & (target.features | architecture.baseline_features)
            names = names_by_features.setdefault(" ".join(sorted(left)), set())
            names.add(_squeezed(name, _DROPPED_FROM_TARGETS))
    initialisers = [
        _braced([_words(names), c_literal(features)])
        for features, names in sorted(names_by_features.items())
    ]
    return initialisers or ['{"", ""}']


def _squeezed(text: str, dropped: str) -> str:
    return "".join(char for char in text.lower() if char not in dropped)


def _array(declaration: str, initialisers: Iterable[str]) -> str:
    body = "".join(f"    {initialiser},\n" for initialiser in initialisers)
    return f"static const {declaration}[] = {{\n{body}}};"


def _braced(fields: Iterable[str]) -> str:
    return "{" + ", ".join(fields) + "}"


def _words(words: Iterable[str]) -> str:
    """One string of sorted words. It is in pieces, since MSVC limits the length of a literal."""
    return " ".join(c_literal(word + " ") for word in sorted(words)) or '""'


def c_literal(text: str) -> str:
    """A C string that holds any text as it is."""
    pieces = []
    for byte in text.encode(errors="surrogateescape"):
        char = chr(byte)
        # A question mark could begin a trigraph.
        is_plain = char.isascii() and char.isprintable() and char not in '"\\?'
        pieces.append(char if is_plain else f"\\{byte:03o}")
    return '"' + "".join(pieces) + '"'
