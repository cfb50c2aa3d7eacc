"""What `--suggest` found for a failing package, and how far it looked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from cpugate.packages.package import Package


class Trial(NamedTuple):
    """One release was judged."""

    name: str
    version: str
    fault: str = ""  # why it may not run on the targets, as in "needs x86-64-v2"
    conflict: str = ""  # why it does not fit the other packages
    brings: tuple[str, ...] = ()  # the packages of pure Python that it would add

    @property
    def runs(self) -> bool:
        return not self.fault

    @property
    def passes(self) -> bool:
        return not (self.fault or self.conflict)


class Pin(NamedTuple):
    name: str
    version: str
    grounds: str = ""  # for another package than the failing one: who names it
    replaces: bool = False  # it has the failing package's files, so that one must go first
    brings: tuple[str, ...] = ()
    is_present: bool = False  # another package, which was added beside the failing one already

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"


@dataclass(frozen=True)
class Suggestion:
    """Releases older than its pin's are left out of `untried` and `ruled_out`."""

    package: Package
    pin: Pin | None = None
    trials: tuple[Trial, ...] = ()
    untried: tuple[str, ...] = ()  # versions that fit, newest first
    ruled_out: int = 0  # how many releases are outside `bounds`
    bounds: tuple[str, ...] = ()  # as in "app 1.0 needs numpy>=2"
    has_source: bool = False
    problem: str = ""  # why there was no search
    listed_in: str = ""  # the requirements file or the lock
    is_pinned: bool = False  # by that file, which must be changed
