"""The one decision: can this target run this binary? Pure."""

from __future__ import annotations

import os

from cpugate.cpu.features import feature_table
from cpugate.dependencies.closure import Binary, Closure
from cpugate.formats.library import (
    ARCHIVE,
    CALLER_ASKS,
    FAILED,
    IS_CHOSEN,
    LIBRARY_REPLIES,
    MISSING_EXTRA,
    NO_BINARY,
    OBJECT,
    UNREAD_LIBRARY,
    Inference,
    Library,
)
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
AUDIT_FAILED = "audit-failed"
NOT_AUDITED = "not-audited"
PRESUMED_GUARDED = "presumed-guarded"
MAY_CRASH = "may-crash"
AUDIT_DOUBTS = (AUDIT_FAILED, NOT_AUDITED, PRESUMED_GUARDED, MAY_CRASH)
_WHY_IN_DOUBT = {
    IS_CHOSEN: "its package asks the CPU and may not open it",
    CALLER_ASKS: "what links it asks the CPU and may not call that code",
    LIBRARY_REPLIES: "it asks a library about the CPU and may not run that code",
    UNREAD_LIBRARY: "a library that was not examined may check the CPU for it",
}


def judge(closure: Closure, target: Target, strict: bool = False) -> Verdict:
    """With `strict`, what the audit has not shown to be safe is unknown."""
    root = closure.root
    foreign = platform_rules.foreign(root.library, target)
    if foreign:
        return Verdict(INCOMPATIBLE, HEADERS, reasons=(foreign.replace(file=root.path),))
    parts = _with_backports(parts_of(closure))
    findings = _Findings(root, target, strict)
    for part in parts:
        findings.check(part)
    for reason in _unloadable(root):
        findings.refuse(root, HEADERS, reason)
    for lacking in closure.lacking_versions:
        user = next(part for part in parts if part.path == lacking.user)
        if lacking.spare:
            findings.doubt(user, platform_rules.undefined_versions(lacking))
        else:
            findings.refuse(user, HEADERS, platform_rules.undefined_versions(lacking))
    if closure.problem:
        findings.doubt(root, Reason("limit", closure.problem))
    for name in closure.missing:
        message = f"links {name}, which was not found and so is not judged"
        findings.warn(root, Reason("missing-dependency", message))

    own_parts = parts if root.library.kind == ARCHIVE else [root]
    basis = min((_basis(part.library) for part in own_parts), key=(STAMP, INFERRED, NOTHING).index)
    if basis == NOTHING and not root.library.damage:
        findings.doubt(root, _no_evidence(own_parts[0].library))
    else:
        for part in parts:
            if not (part.from_system or part.library.damage):
                findings.check_coverage(part)
    return findings.verdict(basis)


def slice_for(slices: tuple[Library, ...], target: Target) -> Library:
    """The slice of a file that the target's loader would take: of its own, the most demanding."""
    own = [library for library in slices if library.architecture == target.architecture]
    fitting = [library for library in own if target.features >= declared_needs(library)]
    if fitting:
        return max(fitting, key=lambda library: len(library.declared))
    if own:
        return own[0]
    return slices[0] if slices else Library(damage=NO_BINARY)


def parts_of(closure: Closure) -> list[Binary]:
    """A static archive's members; or else a binary and its dependencies."""
    root = closure.root
    members = [Binary(f"{root.path}({name})", member) for name, member in root.library.members]
    return members or list(closure.binaries)


def declared_needs(library: Library) -> frozenset[str]:
    """What its headers and notes demand."""
    return frozenset(feature for feature, _source in library.declared)


def inferred_needs(library: Library, reach: Reach | None = None) -> frozenset[str]:
    """What the machine code needs on one CPU; by default, on the plainest."""
    if library.inference is None or library.architecture is None:
        return frozenset()
    reach = reach or library.inference.plainest
    features = [evidence.feature for evidence in reach.needs if _counts(evidence, library)]
    return feature_table(library.architecture.isa).with_prerequisites(features)


def _counts(evidence: Evidence, library: Library) -> bool:
    """A stamp's word that a feature is guarded outweighs statistics, but no path to it."""
    has_path = bool(evidence.chain or evidence.callers)
    return has_path or evidence.feature not in library.stamp.guarded


class _Findings:
    """What has been found so far about one binary and its parts."""

    def __init__(self, root: Binary, target: Target, strict: bool) -> None:
        self.root = root
        self.target = target
        self.strict = strict
        self.needs: set[str] = set()
        self.refusals: list[Reason] = []
        self.refusing_bases: set[str] = set()
        self.doubts: list[Reason] = []
        self.warnings: list[Reason] = []
        self.evidence: list[tuple[str, Evidence]] = []
        self.presumed: set[str] = set()
        self.behind_checks: set[str] = set()
        self.has_unreachable = False
        self.is_all_audited = True

    def refuse(self, part: Binary, basis: str, reason: Reason) -> None:
        self.refusing_bases.add(basis)
        self.refusals.append(self._of_part(part, reason))

    def doubt(self, part: Binary, reason: Reason) -> None:
        self.doubts.append(self._of_part(part, reason))

    def warn(self, part: Binary, reason: Reason) -> None:
        self.warnings.append(self._of_part(part, reason))

    def check(self, part: Binary) -> None:
        library = part.library
        if library.damage:
            self.doubt(part, Reason("damaged", library.damage))
            self.is_all_audited = False
            return
        foreign = platform_rules.foreign(library, self.target)
        if foreign:
            self.refuse(part, HEADERS, foreign)
            return
        if library.stamp.unreadable:
            self.doubt(part, Reason("stamp-unreadable", library.stamp.unreadable))
        self._check_features(part)
        if library.inference and not library.inference.problem:
            self._note_reach(part, library.inference.reach_on(self.target.name))
        elif not part.from_system:
            self.is_all_audited = False
        for reason in platform_rules.refusals(library, self.target):
            self.refuse(part, HEADERS, reason)
        for reason in platform_rules.warnings(library, self.target):
            self.warn(part, reason)

    def check_coverage(self, part: Binary) -> None:
        """Say what was not audited, in a binary whose verdict has other grounds."""
        library = part.library
        inference = library.inference or Inference(problem="its code was not audited")
        if not inference.problem:
            return
        not_audited = Reason(NOT_AUDITED, inference.problem, extra=_missing_extra(library))
        if inference.cause == FAILED:
            self.doubt(part, Reason(AUDIT_FAILED, inference.problem))
        elif self.strict:
            self.doubt(part, not_audited)
        elif _basis(library) == NOTHING:
            self.warn(part, _no_evidence(library))
        elif inference.cause == MISSING_EXTRA:
            self.warn(part, not_audited)

    def verdict(self, basis: str) -> Verdict:
        if self.refusals:
            status = INCOMPATIBLE
            basis = min(self.refusing_bases, key=(STAMP, HEADERS, INFERRED).index)
        else:
            status = UNKNOWN if self.doubts else COMPATIBLE
        presumed = frozenset(self.presumed - self.needs)
        return Verdict(
            status,
            basis,
            frozenset(self.needs),
            tuple(self.refusals or self.doubts),
            tuple(self.warnings),
            self._certainty(),
            tuple(self.evidence),
            presumed,
            frozenset(self.behind_checks - presumed - self.needs),
        )

    def _check_features(self, part: Binary) -> None:
        reported: set[str] = set()  # a feature is blamed on the surest source that needs it
        for basis, code, features, citation in _sources_of_needs(part.library, self.target):
            self.needs.update(features)
            missing = sorted(features - self.target.features - reported)
            reported.update(missing)
            if missing:
                message = f"needs {', '.join(missing)}{citation}"
                self.refuse(part, basis, Reason(code, message, features=tuple(missing)))

    def _note_reach(self, part: Binary, reach: Reach) -> None:
        available = self.target.features
        presumed = set(reach.presumed - available)
        for evidence in reach.needs:
            if evidence.feature in available:
                continue
            if _counts(evidence, part.library):
                self.evidence.append((part.path, evidence))
            else:
                presumed.add(evidence.feature)
        self.presumed |= presumed
        self.behind_checks |= reach.behind_checks - available
        if (reach.behind_checks | reach.dead) - available:
            self.has_unreachable = True
        doubtful = [evidence for evidence in reach.doubtful if evidence.feature not in available]
        if doubtful:
            reasons = self.doubts if self.strict else self.warnings
            reasons.append(self._of_part(part, _may_crash(doubtful, self.target)))
        elif presumed and self.strict:
            names = ", ".join(sorted(presumed))
            message = f"uses {names} past what may be a check, but can't be worked out"
            self.doubt(part, Reason(PRESUMED_GUARDED, message))
        if not reach.is_complete:
            message = "its checks take too many steps to work out, so they are presumed to hold"
            self.warn(part, Reason("audit-incomplete", message))

    def _certainty(self) -> str:
        if self.evidence:
            return REACHED
        if not self.is_all_audited:
            return ""
        if self.presumed:
            return PRESUMED
        return UNREACHABLE if self.has_unreachable else ABSENT

    def _of_part(self, part: Binary, reason: Reason) -> Reason:
        """The reason with its file, and worded for someone who asked about the root."""
        if part.path == self.root.path:
            subject = ""
        elif self.root.library.kind == ARCHIVE:
            member = part.path.removeprefix(f"{self.root.path}(").removesuffix(")")
            subject = f"its member {member}: "
        else:
            subject = f"its dependency {os.path.basename(part.path)}: "
        return reason.replace(message=subject + reason.message, file=part.path)


def _may_crash(doubtful: list[Evidence], target: Target) -> Reason:
    names = ", ".join(sorted({evidence.feature for evidence in doubtful}))
    as_target = "" if target.is_host else f" --target {target.name}"
    message = (
        f"may crash: it uses {names}, but {_WHY_IN_DOUBT[doubtful[0].doubt]}; "
        f"to settle it: cpugate run{as_target} -- COMMAND"
    )
    return Reason(MAY_CRASH, message)


def _with_backports(parts: list[Binary]) -> list[Binary]:
    """Where the target's own libc is known, it tells which GLIBC_ABI_* versions it has."""
    defined: set[str] = set()
    for part in parts:
        if _is_glibc(part.library) and part.library.glibc_marks:
            defined |= part.library.glibc_marks.names

    def adjusted(part: Binary) -> Binary:
        library = part.library
        marks = library.glibc_marks
        if not marks or not marks.names <= defined or _is_glibc(library):
            return part
        system = library.system.replace(libc_version=marks.release_otherwise)
        return part.replace(library=library.replace(system=system))

    return list(map(adjusted, parts)) if defined else parts


def _is_glibc(library: Library) -> bool:
    return library.linkage.own_name == "libc.so.6"


def _sources_of_needs(
    library: Library, target: Target
) -> Iterator[tuple[str, str, frozenset[str], str]]:
    """Surest first: each one's basis, its reason's code, the features, and how to cite it."""
    yield STAMP, "features", library.stamp.features, ""
    by_header: dict[str, set[str]] = {}
    for feature, header in library.declared:
        by_header.setdefault(header, set()).add(feature)
    for header, declared in by_header.items():
        yield HEADERS, "declared-features", frozenset(declared), f", by its {header}"
    if library.inference:
        # What the plainest CPU would reach tells how a build ranks, but refuses no other CPU.
        inferred = inferred_needs(library) & target.features
        inferred |= inferred_needs(library, library.inference.reach_on(target.name))
        yield INFERRED, "inferred-features", inferred, ", inferred from its machine code"


def _unloadable(binary: Binary) -> Iterator[Reason]:
    """Why no machine can load it."""
    library = binary.library
    abi = library.stamp.plugin_abi
    if abi > PLUGIN_ABI:
        later = f"built for plugin ABI {abi}, and this cpugate has ABI {PLUGIN_ABI}"
        yield Reason("plugin", f"{later}; upgrade cpugate", need="a later cpugate")
    else:
        for problem in library.stamp.operator_problems:
            yield Reason("plugin", problem, need="a corrected plugin")
    if library.kind in (ARCHIVE, OBJECT) and is_named_like_a_library(binary.path):
        message = f"it is an {library.kind}, which can't be loaded, and not a shared library"
        yield Reason("not-a-library", message, need="a shared library")


def _basis(library: Library) -> str:
    if library.stamp.units:
        return STAMP
    return INFERRED if library.inference and not library.inference.problem else NOTHING


def _no_evidence(library: Library) -> Reason:
    if not library.inference:
        return Reason(NO_STAMP, "no stamp says what it needs")
    message = f"no stamp, and {library.inference.problem}"
    return Reason(NO_STAMP, message, extra=_missing_extra(library))


def _missing_extra(library: Library) -> str:
    return "audit" if library.inference and library.inference.cause == MISSING_EXTRA else ""
