"""What happens before each load: nothing, a warning or an error, and never a fault of ours."""

from __future__ import annotations

import os
import sys
import time
from _thread import get_ident

from cpugate._text import debug
from cpugate.cpu.host import initial_library_path
from cpugate.errors import IncompatibleError
from cpugate.loading.protection import cleared
from cpugate.loading.protection.opened import is_open

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.cpu.target import Target
    from cpugate.gate.hazards import Hazard
    from cpugate.loading.protection.examine import KnownFacts

FORK_WAIT_SECONDS = 10.0

# No lock guards these. A load holds import locks, so one of ours could deadlock with those.
_examining: set[int] = set()  # the threads that are reading files for us
_warned: dict[str, object] = {}  # by file
_may_import = True  # False in a child that was forked during another thread's examination


class Guard:
    def __init__(self, target: Target, has_audit: bool) -> None:
        self._target, self._has_audit = target, has_audit
        self._library_path = initial_library_path()
        cpu = target.arch, sorted(target.features), target.withheld, target.system
        self._setting = repr((cpu, has_audit, sys.executable, self._library_path))
        self._facts: KnownFacts = {}

    def check(self, name: str, module: str = "") -> None:
        """Judge an extension module's file; or, without `module`, what ctypes was asked for."""
        if get_ident() in _examining:  # the audit has native code of its own
            return
        try:
            error, cautions = self._messages(name, module)
        except Exception as fault:
            debug(f"{name} is loaded without a verdict: {fault!r}")
            return
        if error:
            raise IncompatibleError(error, name=module or None, path=name)
        for caution in cautions:
            import warnings

            # Past this and the hook. `warnings` itself skips importlib; ctypes has one frame more.
            warnings.warn(caution, RuntimeWarning, stacklevel=3 if module else 4)

    def _messages(self, name: str, module: str) -> tuple[str, list[str]]:
        if module or os.path.dirname(name):
            # Not `abspath`, which would take `link/..` for the folder that holds the link.
            name = name if os.path.isabs(name) else os.path.join(os.getcwd(), name)
        # A module's file may be open as a mere library, with its PyInit still to run.
        if (not module or module in sys.modules) and is_open(name):
            return "", []
        key = f"{self._setting} {module} {name}"
        if cleared.is_cleared(key) or not _may_import:
            return "", []
        _examining.add(get_ident())
        try:
            from cpugate.loading.protection.examine import Examination

            work = Examination(self._target, self._has_audit, self._library_path, self._facts)
            hazards = work.hazards(name, module)
            if not hazards:
                cleared.clear(key, work.grounds)
                return "", []
            return self._describe(hazards, module or name)
        finally:
            _examining.discard(get_ident())

    def _describe(self, hazards: list[Hazard], subject: str) -> tuple[str, list[str]]:
        from cpugate.loading.protection.messages import caution, refusal

        for hazard in hazards:
            if hazard.is_fatal:
                return refusal(subject, hazard, self._target), []
        # `setdefault` is atomic, so of two threads only one finds its own mark.
        mark = object()
        new = (h for h in hazards if _warned.setdefault(os.path.realpath(h.file), mark) is mark)
        return "", [caution(subject, hazard, self._target) for hazard in new]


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
