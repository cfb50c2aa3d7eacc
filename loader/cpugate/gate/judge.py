"""The one decision: can this target run this binary? Pure."""

from __future__ import annotations

import os

from cpugate.cpu.features import feature_table
from cpugate.dependencies.closure import Binary, Closure
from cpugate.formats.library import ARCHIVE, FAILED, MISSING_EXTRA, NO_BINARY, OBJECT, Library
from cpugate.formats.names import is_named_like_a_library
from cpugate.gate import platform_rules
from cpugate.gate.verdict import (
    ABSENT,
    COMPATIBLE,
    HEADERS,
    INCOMPATIBLE,
    INFERRED,
    NOTHING,
    PRESUMED,
    REACHED,
    STAMP,
    UNKNOWN,
    UNREACHABLE,
    Reason,
    Verdict,
)
from cpugate.stamp.facts import PLUGIN_ABI

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from cpugate.cpu.target import Target
    from cpugate.formats.library import Evidence, Reach

NO_STAMP = "no-stamp"
AUDIT_DOUBTS = AUDIT_FAILED, NOT_AUDITED, PRESUMED_GUARDED = (
    "audit-failed",
    "not-audited",
    "presumed-guarded",
)


def judge(closure: Closure, target: Target, strict: bool = False) -> Verdict:
    """With `strict`, what the audit has not shown to be safe is unknown."""
    root = closure.root
    foreign = platform_rules.foreign(root.library, target)
    if foreign:
        return Verdict(INCOMPATIBLE, HEADERS, reasons=(Reason(*foreign, root.path),))
    parts = _with_backports(parts_of(closure))
    builder = _VerdictBuilder(root, target, strict)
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
            if not (part.from_system or part.library.damage):
                builder.check_coverage(part)
    return builder.verdict(basis)


def slice_for(slices: tuple[Library, ...], target: Target) -> Library:
    """The slice of a file that the target's loader would take: of its own, the most demanding."""
    own = [each for each in slices if each.architecture == target.architecture]
    fitting = [each for each in own if target.features.issuperset(dict(each.declared))]
    best = sorted(fitting, key=lambda each: -len(each.declared))
    return (*best, *own, *slices, Library(damage=NO_BINARY))[0]


def inferred_needs(library: Library, reach: Reach | None = None) -> frozenset[str]:
    """What the machine code needs on one CPU; by default, on the plainest."""
    if library.inference is None or library.architecture is None:
        return frozenset()
    names = [each.feature for each in _counted(library, (reach or library.inference).needs)]
    return feature_table(library.architecture.isa).with_prerequisites(names)


def _counted(library: Library, evidence: tuple[Evidence, ...]) -> list[Evidence]:
    """A stamp's word that a feature is guarded outweighs statistics, but no path to it."""
    guarded = library.stamp.guarded
    return [each for each in evidence if each.chain or each.callers or each.feature not in guarded]


class _VerdictBuilder:
    """The findings about one binary and its parts."""

    def __init__(self, root: Binary, target: Target, strict: bool) -> None:
        self.root, self.target, self.strict = root, target, strict
        self.needs: set[str] = set()
        self.refusals: list[Reason] = []
        self.refused_by: set[str] = set()
        self.doubts: list[Reason] = []
        self.warnings: list[Reason] = []
        self.evidence: list[tuple[str, Evidence]] = []
        self.presumed: set[str] = set()
        self.behind_checks: set[str] = set()
        self.has_unreachable, self.is_all_audited = False, True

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
            self.is_all_audited = False
            return
        foreign = platform_rules.foreign(library, target)
        if foreign:
            self.refuse(part, HEADERS, *foreign)
            return
        if library.stamp.unreadable:
            self.doubts.append(self.reason(part, "stamp-unreadable", library.stamp.unreadable))
        named = set(target.features)
        for basis, code, features, source in _needs(library, target):
            self.needs.update(features)
            missing = sorted(features - named)
            named.update(missing)
            if missing:
                self.refuse(part, basis, code, f"needs {', '.join(missing)}{source}", *missing)
        if library.inference and not library.inference.problem:
            self.note_reach(part, library.inference.reach_on(target.name))
        elif not part.from_system:
            self.is_all_audited = False
        for finding in platform_rules.refusals(library, target):
            self.refuse(part, HEADERS, *finding)
        self.warnings += [
            self.reason(part, *each) for each in platform_rules.warnings(library, target)
        ]

    def note_reach(self, part: Binary, reach: Reach) -> None:
        has, counted = self.target.features, _counted(part.library, reach.needs)
        self.evidence += [(part.path, each) for each in counted if each.feature not in has]
        excused = {each.feature for each in reach.needs if each not in counted}
        presumed = sorted((reach.presumed | excused) - has)
        self.presumed.update(presumed)
        self.behind_checks |= reach.behind_checks - has
        self.has_unreachable |= bool((reach.behind_checks | reach.dead) - has)
        if presumed and self.strict:
            message = (
                f"uses {', '.join(presumed)} past what may be a check, but can't be worked out"
            )
            self.doubts.append(self.reason(part, PRESUMED_GUARDED, message))
        if not reach.is_complete:
            message = "its checks take too many steps to work out, so they are presumed to hold"
            self.warnings.append(self.reason(part, "audit-incomplete", message))

    def check_coverage(self, part: Binary) -> None:
        """Say what was not audited, in a binary whose verdict has other grounds."""
        library, inference = part.library, part.library.inference
        if inference and not inference.problem:
            return
        cause, problem = (inference.cause, inference.problem) if inference else ("", "")
        if cause == FAILED:
            self.doubts.append(self.reason(part, AUDIT_FAILED, problem))
        elif self.strict:
            self.doubts.append(
                self.reason(part, NOT_AUDITED, problem or "its code was not audited")
            )
        elif _basis(library) == NOTHING:
            self.warnings.append(self.reason(part, NO_STAMP, _no_evidence(library)))
        elif cause == MISSING_EXTRA:
            self.warnings.append(self.reason(part, NOT_AUDITED, problem))

    def certainty(self) -> str:
        if self.evidence:
            return REACHED
        if not self.is_all_audited:
            return ""
        return PRESUMED if self.presumed else UNREACHABLE if self.has_unreachable else ABSENT

    def verdict(self, basis: str) -> Verdict:
        status, reasons = (UNKNOWN if self.doubts else COMPATIBLE), self.doubts
        if self.refusals:
            status, reasons = INCOMPATIBLE, self.refusals
            basis = next(each for each in (STAMP, HEADERS, INFERRED) if each in self.refused_by)
        presumed = frozenset(self.presumed - self.needs)
        return Verdict(
            status,
            basis,
            frozenset(self.needs),
            tuple(reasons),
            tuple(self.warnings),
            self.certainty(),
            tuple(self.evidence),
            presumed,
            frozenset(self.behind_checks - presumed - self.needs),
        )


def parts_of(closure: Closure) -> list[Binary]:
    root = closure.root
    members = [Binary(f"{root.path}({name})", member) for name, member in root.library.members]
    return members or [root, *closure.dependencies]


def _with_backports(parts: list[Binary]) -> list[Binary]:
    """Where the target's own libc is known, it tells which GLIBC_ABI_* versions it has."""
    libcs = (each.library for each in parts if each.library.linkage.own_name == "libc.so.6")
    defined = {name for libc in libcs if libc.glibc_marks for name in libc.glibc_marks.names}

    def adjusted(part: Binary) -> Binary:
        library, marks = part.library, part.library.glibc_marks
        if not marks or not marks.names <= defined or library.linkage.own_name == "libc.so.6":
            return part
        system = library.system.replace(libc_version=marks.release_otherwise)
        return part.replace(library=library.replace(system=system))

    return list(map(adjusted, parts)) if defined else parts


def _needs(library: Library, target: Target) -> Iterator[tuple[str, str, frozenset[str], str]]:
    """Each source of needs: its basis, its reason's code, the features, and how to cite it."""
    yield STAMP, "features", library.stamp.features, ""
    for source in dict.fromkeys(source for _, source in library.declared):
        features = frozenset(feature for feature, each in library.declared if each == source)
        yield HEADERS, "declared-features", features, f", by its {source}"
    if library.inference:
        # What the plainest CPU would reach tells how a build ranks, but refuses no other CPU.
        features = inferred_needs(library) & target.features
        features |= inferred_needs(library, library.inference.reach_on(target.name))
        yield INFERRED, "inferred-features", features, ", inferred from its machine code"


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
