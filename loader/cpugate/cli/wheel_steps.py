"""What `wheel` and `merge` share: progress, the gate, and the table of builds."""

from __future__ import annotations

import importlib.util
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import click

from cpugate._text import harmless
from cpugate.build.wheel.merge import Merged
from cpugate.cli.rendering import findings
from cpugate.cli.rendering.output import print_table
from cpugate.errors import BuildError
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE
from cpugate.scanning.scan import ScanRequest, run_scan

if TYPE_CHECKING:
    from cpugate.build.wheel.trial import Trial

_REPEAT_SECONDS = 30


def say(text: str) -> None:
    click.echo(harmless(f"cpugate: {text}"), err=True)


class Progress:
    """Names each step on stderr, and repeats a long one now and then."""

    def __init__(self, verbose: bool) -> None:
        self._verbose, self._step, self._since = verbose, "", time.monotonic()
        self._done = threading.Event()

    def step(self, text: str) -> None:
        self._step, self._since = text, time.monotonic()
        say(text)

    def listen(self, line: str) -> None:
        if self._verbose:
            click.echo(harmless(line.expandtabs()), err=True)

    def __enter__(self) -> Self:
        threading.Thread(target=self._repeat, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()

    def _repeat(self) -> None:
        while not self._done.wait(_REPEAT_SECONDS):
            seconds = time.monotonic() - self._since
            if seconds >= _REPEAT_SECONDS:
                say(f"still {self._step}, after {seconds:.0f} s")


def gate(merged: Merged, ignore: Sequence[str]) -> None:
    """Fail unless the wheel runs on each of its targets."""
    for note in merged.notes:
        say(f"note: {note}")
    if not importlib.util.find_spec("iced_x86"):
        say("note: without the extra `audit`, code that has no stamp is not judged")
    paths = (*ignore, *(f"{merged.path.name}/{path}" for path in merged.own_dispatch))
    report = run_scan(ScanRequest((str(merged.path),), tuple(merged.targets), paths))
    faults = list(map(findings.cited, report.problems))
    for family in report.families:
        for target, outcome in family.outcomes.items():
            lines = findings.refusals(family, target) if outcome.status != COMPATIBLE else []
            if outcome.status == INCOMPATIBLE:
                faults += [f"on {target}:", *(f"  {line}" for line in lines)]
            elif lines and target == merged.targets[0].name:
                say(f"note: not judged: {lines[0]}")
    if faults:
        text = "".join(f"\n  {line}" for line in faults).replace(f"{merged.path}/", "")
        raise BuildError(
            f"the wheel would not run on all of its targets, and is not written:{text}\n"
            "If the project checks the CPU before it uses such a file, pass --ignore with its name."
        )


def print_builds(merged: Merged, trials: Sequence[Trial]) -> None:
    def size(name: str) -> str:
        return f"{merged.sizes[name] / 1000:,.0f} kB" if name in merged.sizes else "-"

    if not trials:
        if merged.sizes:
            print_table(("build", "size"), [(name, size(name)) for name in merged.sizes])
        return
    plainest, rows = trials[0].seconds, []
    for trial in trials:
        is_timed = trial.seconds and plainest and not trial.emulated_cpu
        rows.append(
            (
                trial.title,
                size(trial.build),
                trial.result if trial.seconds else f"not run: {trial.result}",
                f"{trial.seconds:.2f} s" if trial.seconds else "",
                f"{(plainest or 0) / (trial.seconds or 1):.2f}x" if is_timed else "",
            )
        )
    print_table(("build", "size", "test", "time", "speed-up"), rows)
