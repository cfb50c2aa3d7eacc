"""Which release to try next, so that few are downloaded. Pure.

Releases are numbered from the newest, which is 0. Older ones mostly need less, so the steps back
double until one runs, and the gap before it is then halved. But needs come and go, so what is left
of the budget goes to the newer series that were stepped over.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from packaging.version import Version

from cpugate.report.suggestions import Trial

# Doubling and halving go on past it, since they end soon.
MOST_TRIALS = 12


def next_release(versions: Sequence[Version], trials: Mapping[int, Trial]) -> int | None:
    """None when the search is over. `trials` has the installed release too, if it is listed."""
    passing = [number for number, trial in trials.items() if trial.passes]
    best = min(passing, default=len(versions))
    running = sorted(number for number, trial in trials.items() if trial.runs and number <= best)
    for number in running:
        newer = max((other for other in trials if other < number), default=-1)
        if newer < number - 1:
            return (newer + number) // 2
    if not running:
        for number in _doubling(len(versions)):
            if number not in trials:
                return number
    if len(trials) >= MOST_TRIALS:
        return None
    untried = [number for number in range(best) if number not in trials]
    for number in untried:
        if number == 0 or _series(versions[number]) != _series(versions[number - 1]):
            return number
    if untried and not passing:
        return untried[0]
    return None


def _doubling(count: int) -> Iterator[int]:
    """0, 1, 2, 4, 8 and so on, and the last."""
    number = 0
    while number < count:
        yield number
        number = max(1, 2 * number)
    if count:
        yield count - 1


def _series(version: Version) -> tuple[int, int, int]:
    return version.epoch, version.major, version.minor
