"""What the files of a closure do for each other: one may check the CPU for another.

An audit sees one file. These rules amend its findings, before they are judged.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from cpugate.dependencies.closure import RUNTIME, Binary, Closure
from cpugate.formats.library import (
    BY_CALL,
    CALLER_ASKS,
    LIBRARY_REPLIES,
    UNREAD_LIBRARY,
    Evidence,
    Library,
    Reach,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.formats.imports import Replies

    # A file's slices, as audited with its libraries' replies. Empty if it asks for none of them.
    AuditAgain = Callable[[str, Replies], Sequence[Library]]


def with_neighbours(closure: Closure, audit_again: AuditAgain) -> Closure:
    repliers = [part for part in closure.binaries if _replies_of(part)]
    if repliers:
        told = [_told(part, repliers, audit_again) for part in closure.binaries]
        closure = _of_parts(closure, told)
    return _of_parts(closure, [_amended(part, closure) for part in closure.binaries])


def doubted(
    binary: Binary, doubt: str, applies: Callable[[Evidence], bool] = lambda _need: True
) -> Binary:
    """The binary, with these of its inferred needs as ways that only may crash."""

    def change(reach: Reach) -> Reach:
        moved = [need.replace(doubt=doubt) for need in reach.needs if applies(need)]
        return reach.replace(
            needs=tuple(need for need in reach.needs if not applies(need)),
            doubtful=(*reach.doubtful, *moved),
            presumed=reach.presumed.union(need.feature for need in moved),
        )

    return _with_reaches(binary, change)


def asks(binary: Binary) -> bool:
    return bool(binary.library.inference and binary.library.inference.asks)


def _of_parts(closure: Closure, parts: list[Binary]) -> Closure:
    return closure.replace(root=parts[0], dependencies=tuple(parts[1:]))


def _reaches_of(binary: Binary) -> tuple[Reach, ...]:
    return binary.library.inference.reaches if binary.library.inference else ()


def _replies_of(binary: Binary) -> Replies:
    return tuple((reach.cpu, reply) for reach in _reaches_of(binary) for reply in reach.replies)


def _told(part: Binary, repliers: Sequence[Binary], audit_again: AuditAgain) -> Binary:
    """With the checks worked out that it makes through the libraries that it links."""
    if not any(reach.presumed or reach.needs for reach in _reaches_of(part)):
        return part
    linked = (replier for replier in repliers if _links(part, replier))
    replies = tuple(reply for replier in linked for reply in _replies_of(replier))
    slices = audit_again(part.path, replies) if replies else ()
    told = {
        reach.cpu: reach
        for library in slices
        if library.inference and library.architecture == part.library.architecture
        for reach in library.inference.reaches
    }
    return _with_reaches(part, lambda alone: _refined(alone, told.get(alone.cpu, alone)))


def _refined(alone: Reach, told: Reach) -> Reach:
    """A reply that a setting can change may close a way, but adds no need."""
    before = {need.feature for need in alone.needs}
    has_new_need = any(need.feature not in before for need in told.needs)
    if has_new_need and not told.has_sure_replies:
        return alone
    # The replies may excuse a need without closing its way.
    excused = (need for need in alone.needs if need.feature in told.presumed)
    return told.replace(doubtful=tuple(need.replace(doubt=LIBRARY_REPLIES) for need in excused))


def _amended(part: Binary, closure: Closure) -> Binary:
    inference = part.library.inference
    if inference is None or inference.asks:
        return part
    if not any(reach.needs or reach.unless_others_ask for reach in inference.reaches):
        return part
    # A compiler's runtime asks for its own sake, and tells others only under names that say so.
    others = [
        other
        for other in closure.binaries
        if other.path != part.path and not os.path.basename(other.path).startswith(RUNTIME)
    ]
    if any(asks(other) and _links(other, part) for other in others):
        return doubted(part, CALLER_ASKS, _is_a_kernel)
    if any(map(asks, others)):
        return part
    is_all_read = not closure.missing and _are_audited(others)
    return _with_reaches(part, _with_unchecked_needs if is_all_read else _with_unchecked_doubts)


def _links(user: Binary, library: Binary) -> bool:
    names = (library.library.linkage.own_name, os.path.basename(library.path))
    return any(name in names for name in user.library.linkage.needed)


def _is_a_kernel(need: Evidence) -> bool:
    """No caller can keep away from start-up, or from what the whole file was compiled for."""
    return need.root == BY_CALL and not need.share


def _are_audited(binaries: Sequence[Binary]) -> bool:
    inferences = (binary.library.inference for binary in binaries)
    return all(inference and not inference.problem for inference in inferences)


def _with_unchecked_needs(reach: Reach) -> Reach:
    unchecked = reach.unless_others_ask
    return reach.replace(
        needs=(*reach.needs, *unchecked),
        presumed=reach.presumed.difference(need.feature for need in unchecked),
    )


def _with_unchecked_doubts(reach: Reach) -> Reach:
    doubtful = (need.replace(doubt=UNREAD_LIBRARY) for need in reach.unless_others_ask)
    return reach.replace(doubtful=(*reach.doubtful, *doubtful))


def _with_reaches(binary: Binary, change: Callable[[Reach], Reach]) -> Binary:
    inference = binary.library.inference
    if inference is None:
        return binary
    changed = inference.replace(reaches=tuple(map(change, inference.reaches)))
    return binary.replace(library=binary.library.replace(inference=changed))
