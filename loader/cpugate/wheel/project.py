"""The project to build, and how the user wants it built."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cpugate.wheel.environment import Python


@dataclass(frozen=True)
class Project:
    copy: Path  # the clean copy of the source, which no build changes
    subfolder: Path  # of the project within the copy
    untracked_binaries: frozenset[Path]  # within the copy; see `Source`
    python: Python
    is_isolated: bool
    settings: Mapping[str, str | Sequence[str]]  # for the back end

    def has_rust(self) -> bool:
        """Whether it has a crate, and this machine a compiler for it."""
        return any(self.copy.rglob("Cargo.toml")) and shutil.which("rustc") is not None
