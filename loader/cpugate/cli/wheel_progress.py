"""What `wheel` and `merge` print while they work."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping, Sequence
from typing import Self

import click

from cpugate._text import harmless
from cpugate.cli.rendering.output import print_table
from cpugate.wheel.progress import FEWEST_RUNS, NOT_RUN, Trial

_REPEAT_SECONDS = 30


class PrintedProgress:
    """Names each step on stderr. Within a `with` block, it repeats a long one now and then."""

    def __init__(self, verbose: bool = False) -> None:
        self._verbose = verbose
        self._step = ""
        self._step_started = time.monotonic()
        self._finished = threading.Event()

    def step(self, text: str) -> None:
        self._step = text
        self._step_started = time.monotonic()
        _say(text)

    def output(self, line: str) -> None:
        if self._verbose:
            click.echo(harmless(line.expandtabs()), err=True)

    def note(self, text: str) -> None:
        _say(f"note: {text}")

    def warning(self, text: str) -> None:
        _say(f"warning: {text}")

    def gains(self, lines: Sequence[str]) -> None:
        for line in lines:
            click.echo(harmless(line))

    def summary(self, sizes: Mapping[str, int], trials: Sequence[Trial]) -> None:
        if trials:
            rows = [_trial_row(trial, trials[0], sizes) for trial in trials]
            print_table(("build", "size", "test", "time", "speed-up"), rows)
        elif sizes:
            rows = [(build, _kilobytes(size)) for build, size in sizes.items()]
            print_table(("build", "size"), rows)

    def __enter__(self) -> Self:
        threading.Thread(target=self._repeat_long_steps, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()

    def _repeat_long_steps(self) -> None:
        while not self._finished.wait(_REPEAT_SECONDS):
            seconds = time.monotonic() - self._step_started
            if seconds >= _REPEAT_SECONDS:
                _say(f"still {self._step}, after {seconds:.0f} s")


def _say(text: str) -> None:
    click.echo(harmless(f"cpugate: {text}"), err=True)


def _trial_row(trial: Trial, plainest: Trial, sizes: Mapping[str, int]) -> tuple[str, ...]:
    size = _kilobytes(sizes[trial.build]) if trial.build in sizes else "-"
    if trial.result == NOT_RUN:
        return trial.title, size, f"not run: {trial.detail}", "", ""
    return trial.title, size, trial.result, f"{trial.seconds:.2f} s", _speed_up(trial, plainest)


def _speed_up(trial: Trial, plainest: Trial) -> str:
    speed_up = trial.speed_up_over(plainest)
    if speed_up is None:
        return ""
    text = f"{speed_up:.2f}x"
    if trial is plainest:
        return text
    if len(trial.times) < FEWEST_RUNS:
        return f"{text} (may be noise: too long to repeat)"
    return text if trial.differs_from(plainest) else f"{text} (noise)"


def _kilobytes(size: int) -> str:
    return f"{size / 1000:,.0f} kB"
