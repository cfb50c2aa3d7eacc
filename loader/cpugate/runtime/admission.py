"""Whether a file may be opened on this machine. Every load passes through here."""

from __future__ import annotations

import sys

from cpugate import _native
from cpugate._files import cause
from cpugate._lock import LOCK
from cpugate.gate.closure import Binary, resolve_closure
from cpugate.gate.judge import NO_STAMP, judge, slice_for
from cpugate.gate.shelves import DiskShelf, initial_environment
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, UNKNOWN, Reason, Verdict
from cpugate.runtime import facts
from cpugate.runtime.log import debug

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from cpugate.cpu.target import Target

    Opened = TypeVar("Opened")

_SHELF = DiskShelf(facts.read_facts, facts.read_facts, initial_environment())


def binary_at(path: str, target: Target) -> Binary:
    with LOCK:
        return Binary(path, slice_for(facts.read_facts(path), target))


def verdict_of(binary: Binary, target: Target) -> Verdict:
    with LOCK:
        closure = resolve_closure(binary, _SHELF)
    verdict = judge(closure, target)
    debug(f"{binary.path}: {verdict.status}{': ' * bool(verdict.reasons)}{verdict.summary}")
    for warning in verdict.warnings:
        debug(f"{binary.path}: warning: {warning.message}")
    return verdict


def lacks_only_a_stamp(verdict: Verdict) -> bool:
    return verdict.status == UNKNOWN and all(reason.code == NO_STAMP for reason in verdict.reasons)


def refusal(verdict: Verdict, path: str, code: str, message: str, *features: str) -> Verdict:
    return Verdict(
        INCOMPATIBLE, verdict.basis, verdict.needs, (Reason(code, message, path, features),)
    )


def open_if_fit(
    path: str, target: Target, opener: Callable[[str], Opened], allow_unstamped: bool = False
) -> tuple[Opened | None, Verdict]:
    """Judge the file as it is at this moment, then open it. `opener` may raise OSError."""
    verdict = verdict_of(binary_at(path, target), target)
    if verdict.status != COMPATIBLE and not (allow_unstamped and lacks_only_a_stamp(verdict)):
        return None, verdict
    try:
        if "amx_tile" in verdict.needs and sys.platform == "linux":
            _request_amx()
        opened = opener(path)
    except OSError as error:
        why = cause(error).removeprefix(f"{path}: ")
        debug(f"{path}: can't be loaded: {why}")
        return None, refusal(verdict, path, "load-failed", f"can't be loaded: {why}")
    debug(f"{path}: opened")
    return opened, verdict


def _request_amx() -> None:
    try:
        _native.request_amx()
    except OSError as error:
        raise OSError(f"the kernel refuses this process the use of AMX ({cause(error)})") from error
