"""Judge builds on this machine, rank them, and open the best. Every load passes through here."""

from __future__ import annotations

import os
import sys

from cpugate import _native
from cpugate._files import cause, raise_if_exhausted
from cpugate._lock import LOCK
from cpugate._text import debug
from cpugate.cache import facts
from cpugate.cpu.host import NARROWING_VARIABLES, hardware_host, initial_library_path
from cpugate.dependencies.closure import Binary, Closure, stands_alone
from cpugate.formats.names import is_named_like_a_library
from cpugate.gate.judge import judge, slice_for
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, Reason, Verdict, choose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from cpugate.cpu.target import Target

    Opened = TypeVar("Opened")

_LIBRARY_PATH = initial_library_path()
# Never closed: a library keeps this name, and resolves its $ORIGIN through it.
_open_folders: dict[str, int] = {}


class Builds:
    """The files of one folder that answer to a name. Loading and `why` both read this."""

    clash = ""  # why none of them may be used, whatever the CPU

    def __init__(self, name: str, verdicts: dict[str, Verdict], target: Target) -> None:
        self.name = name
        self.verdicts = verdicts
        self.target = target
        self.order = choose(verdicts, target)  # the paths to try, best first

    @property
    def folder(self) -> str:
        return os.path.dirname(next(iter(self.verdicts)))

    def refuse_all(self, clash: str) -> None:
        """Use none of them, if `clash` gives a reason."""
        if clash:
            self.clash = clash
            self.order = []

    def open(self, path: str, opener: Callable[[str], Opened]) -> Opened | None:
        """Open one build, or record in `verdicts` why not. `opener` raises OSError if it fails."""
        # The file may have been replaced since it was ranked.
        verdict = verdict_of(binary_at(path, self.target), self.target)
        self.verdicts[path] = verdict
        if not self._accepts(verdict):
            return None
        try:
            if "amx_tile" in verdict.needs and sys.platform == "linux":
                _request_amx()
            opened = opener(path)
        except OSError as error:
            raise_if_exhausted(error)
            message = "can't be loaded: " + cause(error).removeprefix(f"{path}: ")
            debug(f"{path}: {message}")
            self.verdicts[path] = refusal(verdict, path, "load-failed", message)
            return None
        debug(f"{path}: opened")
        return opened

    def _accepts(self, verdict: Verdict) -> bool:
        return verdict.status == COMPATIBLE


def current_target() -> Target:
    """`cpugate.host()`, without the import of `targets` if no variable narrows the machine."""
    if not any(map(os.environ.get, NARROWING_VARIABLES)):
        return hardware_host()
    with LOCK:  # or a fork could leave the child with half an import
        from cpugate.targets.host import host

        return host()


def library_names(folder: str) -> list[str]:
    return sorted(filter(is_named_like_a_library, os.listdir(folder)))


def binary_at(path: str, target: Target) -> Binary:
    with LOCK:
        return Binary(path, slice_for(facts.read_facts(path), target))


def verdict_of(binary: Binary, target: Target) -> Verdict:
    hardware = hardware_host()
    with LOCK:
        closure = _closure_of(binary, target)
        # The system's loader knows nothing of CPUGATE_MAX, and may take other dependencies.
        real_closure = closure if target is hardware else _closure_of(binary, hardware)
    verdict = judge(closure, target)
    if verdict.status == COMPATIBLE and real_closure.dependencies != closure.dependencies:
        real_verdict = judge(real_closure, hardware)
        if real_verdict.status != COMPATIBLE:
            verdict = real_verdict
    verdict.log(binary.path)
    return verdict


def for_dlopen(path: str) -> str:
    """A name for `path` in which glibc finds no $LIB, $ORIGIN or $PLATFORM to replace."""
    folder, name = os.path.split(path)
    without_braces = folder.replace("${", "$")
    has_token = any(token in without_braces for token in ("$LIB", "$ORIGIN", "$PLATFORM"))
    if sys.platform != "linux" or not has_token:
        return path
    with LOCK:
        if folder not in _open_folders:
            _open_folders[folder] = os.open(folder, os.O_PATH)
    return f"/proc/self/fd/{_open_folders[folder]}/{name}"


def refusal(verdict: Verdict, path: str, code: str, message: str, *features: str) -> Verdict:
    """`verdict`, turned into a refusal for a reason that `judge` can't know."""
    return Verdict(
        INCOMPATIBLE, verdict.basis, verdict.needs, (Reason(code, message, path, features),)
    )


def _closure_of(binary: Binary, target: Target) -> Closure:
    if stands_alone(binary.library, target, _LIBRARY_PATH):
        return Closure(binary)  # the usual case, which spares a start the imports below
    from cpugate.dependencies.resolve import resolve_closure
    from cpugate.dependencies.search import LibrarySearch
    from cpugate.inputs.tree import DISK

    search = LibrarySearch(DISK, lambda path, _from_system: facts.read_facts(path), _LIBRARY_PATH)
    return resolve_closure(binary, search, target)


def _request_amx() -> None:
    try:
        _native.request_amx()
    except OSError as error:
        raise OSError(f"the kernel refuses this process the use of AMX ({cause(error)})") from error
