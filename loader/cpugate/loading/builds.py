"""Judge builds on this machine, rank them, and open the best. Every load passes through here."""

from __future__ import annotations

import os
import sys

from cpugate import _native
from cpugate._files import cause, raise_if_exhausted
from cpugate._lock import LOCK
from cpugate._text import debug
from cpugate.cache import facts
from cpugate.cpu.features import feature_table
from cpugate.cpu.host import hardware_host
from cpugate.dependencies.closure import Binary, resolve_closure
from cpugate.dependencies.search import DiskSearch, initial_environment
from cpugate.errors import ConfigError, IncompatibleError
from cpugate.formats.names import is_named_like_a_library
from cpugate.gate.choose import choose
from cpugate.gate.judge import NO_STAMP, judge, slice_for
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, UNKNOWN, Reason, Verdict
from cpugate.targets.host import host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import TypeVar

    from cpugate.cpu.target import Target
    from cpugate.stamp.facts import OperatorRecord

    Opened = TypeVar("Opened")

_SEARCH = DiskSearch(facts.read_facts, facts.read_facts, initial_environment())
# Never closed: a library keeps this name, and resolves its $ORIGIN through it.
_open_folders: dict[str, int] = {}


class Builds:
    """The files of one folder that answer to a name. Loading and `why` both read this."""

    clash = ""  # why none of them may be used, whatever the CPU
    record: OperatorRecord | None = None  # if the name is an operator's
    keys: Sequence[str] = ()  # likewise: the key of each build in `order`

    def __init__(
        self, name: str, verdicts: dict[str, Verdict], target: Target, allow_unstamped: bool = False
    ) -> None:
        self.name, self.verdicts, self.target = name, verdicts, target
        self._allow_unstamped = allow_unstamped
        self.order = choose(verdicts, target)  # the paths to try, best first
        if allow_unstamped:
            unstamped = [path for path in verdicts if _lacks_only_a_stamp(verdicts[path])]
            # Nothing shows what these need, so the one whose label claims least is safest.
            self.order += sorted(unstamped, key=lambda path: _rank_of_label(path, target))

    @property
    def folder(self) -> str:
        return os.path.dirname(next(iter(self.verdicts)))

    def refuse_all(self, clash: str) -> None:
        """Use none of them, if `clash` gives a reason."""
        if clash:
            self.clash, self.order = clash, []

    def open(self, path: str, opener: Callable[[str], Opened]) -> Opened | None:
        """Open one build, or record in `verdicts` why not. `opener` raises OSError if it fails."""
        # The file may have been replaced since it was ranked.
        verdict = self.verdicts[path] = verdict_of(binary_at(path, self.target), self.target)
        is_trusted = self._allow_unstamped and _lacks_only_a_stamp(verdict)
        if verdict.status != COMPATIBLE and not is_trusted:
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

    def open_best(self, opener: Callable[[str], Opened]) -> Opened:
        for path in self.order:
            opened = self.open(path, opener)
            if opened is not None:
                return opened
        from cpugate.gate.explain import no_build

        way = "" if self._allow_unstamped else "pass allow_unstamped=True"
        raise IncompatibleError(no_build(self.name, self.verdicts, self.target, way))


def judge_builds(name: str, paths: Sequence[str], allow_unstamped: bool) -> Builds:
    target = host()
    with LOCK:
        binaries = [binary_at(path, target) for path in paths]
        verdicts = {b.path: verdict_of(b, target) for b in binaries if not b.library.stamp.chooser}
        facts.save()
    return Builds(name, verdicts, target, allow_unstamped)


def library_names(folder: str) -> list[str]:
    return sorted(filter(is_named_like_a_library, os.listdir(folder)))


def members(name: str, folder: str) -> list[str]:
    """The paths in `folder` of the family that `name`, or any member's name, stands for."""
    from cpugate.gate.family import answers_to

    folder = os.path.abspath(folder)
    try:
        names = library_names(folder)
    except (OSError, ValueError) as error:
        raise IncompatibleError(f"no build of {name!r}: {folder}: {cause(error)}") from None
    return [os.path.join(folder, each) for each in names if answers_to(each, name)]


def binary_at(path: str, target: Target) -> Binary:
    with LOCK:
        return Binary(path, slice_for(facts.read_facts(path), target))


def verdict_of(binary: Binary, target: Target) -> Verdict:
    hardware = hardware_host()
    with LOCK:
        closure = resolve_closure(binary, _SEARCH, target)
        # The system's loader knows nothing of CPUGATE_MAX, and may take other dependencies.
        real = closure if target is hardware else resolve_closure(binary, _SEARCH, hardware)
    verdict = judge(closure, target)
    if verdict.status == COMPATIBLE and real.dependencies != closure.dependencies:
        really = judge(real, hardware)
        verdict = verdict if really.status == COMPATIBLE else really
    debug(f"{binary.path}: {verdict.status}{': ' * bool(verdict.reasons)}{verdict.summary}")
    for warning in verdict.warnings:
        debug(f"{binary.path}: warning: {warning.message}")
    return verdict


def for_dlopen(path: str) -> str:
    """A name for `path` in which glibc finds no $LIB, $ORIGIN or $PLATFORM to replace."""
    folder, name = os.path.split(path)
    tokens = ("$LIB", "$ORIGIN", "$PLATFORM")
    if sys.platform != "linux" or not any(t in folder.replace("${", "$") for t in tokens):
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


def _lacks_only_a_stamp(verdict: Verdict) -> bool:
    return verdict.status == UNKNOWN and all(reason.code == NO_STAMP for reason in verdict.reasons)


def _rank_of_label(path: str, target: Target) -> tuple[int, ...]:
    from cpugate.gate.family import split_name
    from cpugate.targets.named import named_target

    label = split_name(os.path.basename(path))[1]
    table = feature_table(target.architecture.isa)
    feature = table.find(label) or table.find(label.replace("_", "-").partition("-")[0])
    try:
        claimed = [feature] if feature else label and named_target(label).features
    except ConfigError:
        claimed = []
    return table.rank_key(table.with_prerequisites(each for each in claimed if each in table.rows))


def _request_amx() -> None:
    try:
        _native.request_amx()
    except OSError as error:
        raise OSError(f"the kernel refuses this process the use of AMX ({cause(error)})") from error
