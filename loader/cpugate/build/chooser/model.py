"""What a chooser is made from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Closure
from cpugate.formats.exports import Export


@dataclass(frozen=True)
class Chooser:
    title: str  # in its messages: a module's name, or else the file's
    builds: Sequence[Closure]
    sample: Path  # any one of the builds
    entry_points: Sequence[str] = ()  # of a module
    exports: Sequence[Export] = ()  # the other symbols that it serves
    link_name: str = ""  # its SONAME or install name
    targets: Sequence[Target] = ()  # of the builds
    # A wheel's users are unchanged, so they must find all that the plain library would bring.
    is_in_wheel: bool = False
    nuitka_file: str = ""  # the path in the wheel of the configuration that lists the builds
