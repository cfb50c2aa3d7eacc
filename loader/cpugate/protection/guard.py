"""What happens before each load: nothing, a warning or an error, and never a fault of ours."""

from __future__ import annotations

import os
import sys
import time
from _thread import get_ident

from cpugate._text import debug
from cpugate.cpu.host import initial_library_path
from cpugate.errors import IncompatibleError
from cpugate.protection import cleared
from cpugate.protection.opened import is_open
from cpugate.protection.stack import on_a_large_stack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.cpu.target import Target
    from cpugate.gate.hazards import Hazard
    from cpugate.protection.examination import KnownFacts

FORK_WAIT_SECONDS = 10.0

# No lock guards these. A load holds import locks, so one of ours could deadlock with those.
_examining: set[int] = set()  # the threads that are reading files for us, or waiting for that
_warned: set[str] = set()  # the real paths of files
_may_import = True  # False in a child that was forked during another thread's examination


class Guard:
    def __init__(self, target: Target, has_audit: bool) -> None:
        self._target = target
        self._has_audit = has_audit
        self._library_path = initial_library_path()
        cpu = (target.arch, sorted(target.features), target.withheld, target.system)
        # All but the files that a judgement depends on.
        self._setting = repr((cpu, has_audit, sys.executable, self._library_path))
        self._facts: KnownFacts = {}

    def check(self, name: str, module: str = "") -> None:
        """Judge an extension module's file; or, without `module`, a library by its name."""
        if get_ident() in _examining:  # the audit has native code of its own
            return
        try:
            error, cautions = self._messages(name, module)
        except Exception as fault:
            debug(f"{name} is loaded without a verdict: {fault!r}")
            return
        if error and module:
            raise IncompatibleError(error, name=module, path=name)
        if error:
            from cpugate.protection.library_error import IncompatibleLibraryError

            raise IncompatibleLibraryError(error)
        for file, caution in cautions.items():
            import warnings

            # Past this and the hook. `warnings` itself skips importlib; ctypes has one frame more.
            warnings.warn(caution, RuntimeWarning, stacklevel=3 if module else 4)
            _warned.add(file)  # only now, since a filter may have made the warning an error

    def _messages(self, name: str, module: str) -> tuple[str, dict[str, str]]:
        """The error, which is empty if the load may go ahead, and the warnings by their files."""
        is_path = module or os.path.dirname(name)
        if is_path and not os.path.isabs(name):
            # Not `abspath`, which would take `link/..` for the folder that holds the link.
            name = os.path.join(os.getcwd(), name)
        # A module's file may be open as a mere library, with its PyInit still to run.
        if (not module or module in sys.modules) and is_open(name):
            return "", {}
        key = f"{self._setting} {module} {name}"
        if cleared.is_cleared(key) or not _may_import:
            return "", {}
        _examining.add(get_ident())
        try:
            return on_a_large_stack(lambda: self._examine(name, module, key))
        finally:
            _examining.discard(get_ident())

    def _examine(self, name: str, module: str, key: str) -> tuple[str, dict[str, str]]:
        _examining.add(get_ident())
        try:
            from cpugate.protection.examination import Examination

            examination = Examination(
                self._target, self._has_audit, self._library_path, self._facts
            )
            hazards = examination.hazards(name, module)
            if hazards:
                return self._describe(hazards, module or name)
            if examination.is_lasting:
                cleared.clear(key, examination.grounds, examination.open_names)
            return "", {}
        finally:
            _examining.discard(get_ident())

    def _describe(self, hazards: list[Hazard], subject: str) -> tuple[str, dict[str, str]]:
        from cpugate.protection.messages import caution, refusal

        for hazard in hazards:
            if hazard.is_fatal:
                return refusal(subject, hazard, self._target), {}
        cautions = {}
        for hazard in hazards:
            file = os.path.realpath(hazard.file)
            if file not in _warned:
                cautions[file] = caution(subject, hazard, self._target)
        return "", cautions


def _before_fork() -> None:
    """Examining imports modules, and a child would wait for ever on one that was half imported.

    The wait is bounded, because the other thread may need an import lock that this one holds.
    """
    deadline = time.monotonic() + FORK_WAIT_SECONDS
    while _examining - {get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)


def _in_child() -> None:
    global _may_import
    if _examining - {get_ident()}:
        _may_import = False
        _examining.intersection_update({get_ident()})


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
