"""What the pipeline tells its caller while it works. It prints nothing itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

PASSED = "passed"
FAILED = "failed"
NOT_RUN = "not run"
# Of two equal builds with three runs each, one's all beat the other's in one case of ten.
FEWEST_RUNS = 3
_LEAST_SPEED_UP = 1.05


@dataclass(frozen=True)
class Trial:
    """The runs of the test command on one build."""

    build: str  # the name of the build's target
    result: str  # PASSED, FAILED or NOT_RUN
    cpu: str = ""  # the one that it ran as; empty for this machine as it is
    times: tuple[float, ...] = ()  # in seconds, of each run
    detail: str = ""  # what a failed command printed, or why the command was not run
    is_emulated: bool = False

    @property
    def title(self) -> str:
        if not self.cpu:
            return self.build
        if self.cpu == self.build:
            return f"{self.build} {'under QEMU' if self.is_emulated else 'as its CPU'}"
        return f"{self.build} {'under QEMU as' if self.is_emulated else 'as'} {self.cpu}"

    @property
    def seconds(self) -> float:
        """Of its fastest run, since all that disturbs a run slows it."""
        return min(self.times)

    def speed_up_over(self, other: Trial) -> float | None:
        """None if one ran as another CPU, since that slows the rest of the process too."""
        for trial in (self, other):
            if trial.result != PASSED or trial.cpu:
                return None
        return other.seconds / self.seconds

    def differs_from(self, other: Trial) -> bool:
        """Whether the difference in speed is more than noise."""
        faster, slower = sorted((self, other), key=lambda trial: trial.seconds)
        is_large = slower.seconds >= _LEAST_SPEED_UP * faster.seconds
        # With more runs than are needed, one that was disturbed is forgiven.
        counted = sorted(faster.times)[: max(len(faster.times) - 1, FEWEST_RUNS)]
        return is_large and counted[-1] < slower.seconds


class Progress(Protocol):
    def step(self, text: str) -> None:
        """A long piece of work starts."""

    def output(self, line: str) -> None:
        """A build tool or the test command has printed a line."""

    def note(self, text: str) -> None:
        """What was done, and needs no action."""

    def warning(self, text: str) -> None:
        """The wheel may be slower, or less well checked, than the user expects."""

    def gains(self, lines: Sequence[str]) -> None:
        """What each build's code has that the one below it lacks."""

    def summary(self, sizes: Mapping[str, int], trials: Sequence[Trial]) -> None:
        """All builds are made and tested. `sizes` has each one's packed bytes, plainest first."""
