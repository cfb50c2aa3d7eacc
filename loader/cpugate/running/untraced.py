"""Run a command where it can't be traced, and say what is missing if it crashes."""

from __future__ import annotations

import os
import signal
import struct
import subprocess
import sys
from typing import NoReturn

from cpugate.advice.causes import EMULATED
from cpugate.advice.machine import this_machine
from cpugate.running.report import Report

_WINDOWS_ILLEGAL_INSTRUCTION = 0xC000001D
_PASSED_ON = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGINT", "SIGQUIT")


def run_untraced(words: list[str], report: Report, reason: str) -> NoReturn:
    child = subprocess.Popen(words, close_fds=False)

    def pass_on(number: int, _frame: object) -> None:
        # A terminal sends its keys' signals to the command too.
        if signal.Signals(number).name not in ("SIGINT", "SIGQUIT") or not os.isatty(0):
            child.send_signal(number)

    for name in _PASSED_ON:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), pass_on)
    status = child.wait()
    if status in (-signal.SIGILL, _WINDOWS_ILLEGAL_INSTRUCTION):
        report.warn(
            f"the command died of an illegal instruction, which can't be located: {reason}. "
            "`python -X faulthandler` shows the line, and `cpugate check FOLDER` the library."
        )
        if this_machine().is_emulated:
            report.warn(EMULATED.words)
    report.finish(status)
    if status >= 0:
        # Windows takes its 32-bit status as a signed number.
        sys.exit(struct.unpack("i", struct.pack("I", status))[0])
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
    sys.exit(128 - status)  # a container's first process survives that
