"""The one decision: can this target run this binary? Pure."""

from __future__ import annotations

import os

from cpugate.cpu.features import feature_table
from cpugate.dependencies.closure import Binary, Closure
from cpugate.formats.library import ARCHIVE, NO_BINARY, OBJECT, Library
from cpugate.formats.names import is_named_like_a_library
from cpugate.gate import platform_rules
from cpugate.gate.verdict import (
    COMPATIBLE,
    HEADERS,
    INCOMPATIBLE,
    INFERRED,
    NOTHING,
    STAMP,
    UNKNOWN,
    Reason,
    Verdict,
)
from cpugate.stamp.facts import PLUGIN_ABI

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from cpugate.cpu.target import Target

NO_STAMP = "no-stamp"


def judge(closure: Closure, target: Target) -> Verdict:
    root = closure.root
    foreign = platform_rules.foreign(root.library, target)
    if foreign:
        return Verdict(INCOMPATIBLE, HEADERS, reasons=(Reason(*foreign, root.path),))
    parts = parts_of(closure)
    builder = _VerdictBuilder(root, target)
    for part in parts:
        builder.check(part)
    for message in _plugin_faults(root.library):
        builder.refuse(root, HEADERS, "plugin", message)
    if root.library.kind in (ARCHIVE, OBJECT) and is_named_like_a_library(root.path):
        message = f"it is an {root.library.kind}, which can't be loaded, and not a shared library"
        builder.refuse(root, HEADERS, "not-a-library", message)
    if closure.problem:
        builder.doubts.append(builder.reason(root, "limit", closure.problem))
    for name in closure.missing:
        message = f"links {name}, which was not found and so is not judged"
        builder.warnings.append(builder.reason(root, "missing-dependency", message))

    own = parts if root.library.kind == ARCHIVE else [root]
    bases = {_basis(part.library) for part in own}
    basis = next(each for each in (STAMP, INFERRED, NOTHING) if each in bases)
    if basis == NOTHING and not root.library.damage:
        builder.doubts.append(builder.reason(root, NO_STAMP, _no_evidence(own[0].library)))
    else:
        for part in parts:
            if _basis(part.library) == NOTHING and not (part.from_system or part.library.damage):
                builder.warnings.append(builder.reason(part, NO_STAMP, _no_evidence(part.library)))
    return builder.verdict(basis)


def slice_for(slices: tuple[Library, ...], target: Target) -> Library:
    """The slice of a file that the target's loader would take: of its own, the most demanding."""
    own = [each for each in slices if each.architecture == target.architecture]
    fitting = [each for each in own if target.features.issuperset(dict(each.declared))]
    best = sorted(fitting, key=lambda each: -len(each.declared))
    return (*best, *own, *slices, Library(damage=NO_BINARY))[0]


def inferred_needs(library: Library) -> frozenset[str]:
    """What the machine code needs, less what the stamp says that the library checks for."""
    if library.inference is None or library.architecture is None:
        return frozenset()
    evidence = library.inference.needs
    names = [
        each.feature for each in evidence if each.chain or each.feature not in library.stamp.guarded
    ]
    return feature_table(library.architecture.isa).with_prerequisites(names)


class _VerdictBuilder:
    """The findings about one binary and its parts."""

    def __init__(self, root: Binary, target: Target) -> None:
        self.root, self.target = root, target
        self.needs: set[str] = set()
        self.refusals: list[Reason] = []
        self.refused_by: set[str] = set()
        self.doubts: list[Reason] = []
        self.warnings: list[Reason] = []

    def reason(
        self, part: Binary, code: str, message: str, features: tuple[str, ...] = ()
    ) -> Reason:
        if part is not self.root:
            if self.root.library.kind == ARCHIVE:
                message = f"its member {part.path[len(self.root.path) + 1 : -1]}: {message}"
            else:
                message = f"its dependency {os.path.basename(part.path)}: {message}"
        return Reason(code, message, part.path, features)

    def refuse(self, part: Binary, basis: str, code: str, message: str, *features: str) -> None:
        self.refused_by.add(basis)
        self.refusals.append(self.reason(part, code, message, features))

    def check(self, part: Binary) -> None:
        library, target = part.library, self.target
        if library.damage:
            self.doubts.append(self.reason(part, "damaged", library.damage))
            return
        foreign = platform_rules.foreign(library, target)
        if foreign:
            self.refuse(part, HEADERS, *foreign)
            return
        if library.stamp.unreadable:
            self.doubts.append(self.reason(part, "stamp-unreadable", library.stamp.unreadable))
        named = set(target.features)
        for basis, code, features, source in _needs(library):
            self.needs.update(features)
            missing = sorted(features - named)
            named.update(missing)
            if missing:
                self.refuse(part, basis, code, f"needs {', '.join(missing)}{source}", *missing)
        for finding in platform_rules.refusals(library, target):
            self.refuse(part, HEADERS, *finding)
        self.warnings += [
            self.reason(part, *each) for each in platform_rules.warnings(library, target)
        ]

    def verdict(self, basis: str) -> Verdict:
        status, reasons = (UNKNOWN if self.doubts else COMPATIBLE), self.doubts
        if self.refusals:
            status, reasons = INCOMPATIBLE, self.refusals
            basis = next(each for each in (STAMP, HEADERS, INFERRED) if each in self.refused_by)
        return Verdict(status, basis, frozenset(self.needs), tuple(reasons), tuple(self.warnings))


def parts_of(closure: Closure) -> list[Binary]:
    root = closure.root
    members = [Binary(f"{root.path}({name})", member) for name, member in root.library.members]
    return members or [root, *closure.dependencies]


def _needs(library: Library) -> Iterator[tuple[str, str, frozenset[str], str]]:
    """Each source of needs: its basis, its reason's code, the features, and how to cite it."""
    yield STAMP, "features", library.stamp.features, ""
    for source in dict.fromkeys(source for _, source in library.declared):
        features = frozenset(feature for feature, each in library.declared if each == source)
        yield HEADERS, "declared-features", features, f", by its {source}"
    yield INFERRED, "inferred-features", inferred_needs(library), ", inferred from its machine code"


def _plugin_faults(library: Library) -> list[str]:
    abi = library.stamp.plugin_abi
    if abi > PLUGIN_ABI:
        return [
            f"built for plugin ABI {abi}, and this cpugate has ABI {PLUGIN_ABI}; upgrade cpugate"
        ]
    return list(library.stamp.operator_problems)


def _basis(library: Library) -> str:
    if library.stamp.units:
        return STAMP
    return INFERRED if library.inference and not library.inference.problem else NOTHING


def _no_evidence(library: Library) -> str:
    if library.inference:
        return f"no stamp, and {library.inference.problem}"
    return "no stamp says what it needs"
