"""A scan's progress: a line that is redrawn on a terminal, and repeated now and then in a log."""

from __future__ import annotations

import sys
import time

import click

from cpugate.check.request import ScanRequest
from cpugate.check.scan import run_scan
from cpugate.report.model import Report

_MEGABYTE = 1 << 20
_LEAST_BYTES = 16 * _MEGABYTE  # less is read in a moment
_REDRAW_SECONDS = 0.1
_FIRST_LOG_SECONDS = 2
_LOG_SECONDS = 10


def scan_with_progress(request: ScanRequest) -> Report:
    line = _ProgressLine()
    try:
        return run_scan(request, parallel=True, progress=line.show)
    finally:
        line.erase()


class _ProgressLine:
    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._due = time.monotonic() + (0 if self._is_terminal else _FIRST_LOG_SECONDS)
        self._drawn = ""

    def show(self, done: int, total: int) -> None:
        if total < _LEAST_BYTES or done == total or time.monotonic() < self._due:
            return
        line = f"cpugate: read {done // _MEGABYTE} of {total // _MEGABYTE} MB"
        if self._is_terminal:
            click.echo(f"{line}\r", nl=False, err=True)
            self._drawn = line
            self._due = time.monotonic() + _REDRAW_SECONDS
        else:
            click.echo(line, err=True)
            self._due = time.monotonic() + _LOG_SECONDS

    def erase(self) -> None:
        if self._drawn:
            click.echo(" " * len(self._drawn) + "\r", nl=False, err=True)
