"""A package that was installed, or that would be."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from cpugate.packages.records import Dependency, dependency_in

PIP, UV, CONDA, NPM, DPKG = "pip", "uv", "conda", "npm", "dpkg"


@dataclass(frozen=True)
class Package:
    """Two are equal if they have one name and version."""

    name: str
    version: str
    installer: str = field(default="", compare=False)  # empty if it left no name
    root: Path = field(default=Path(), compare=False)  # what `listed` is relative to
    listed: tuple[str, ...] = field(default=(), compare=False, repr=False)
    project: Path | None = field(default=None, compare=False)  # the source of an editable install
    requires: tuple[str, ...] = field(default=(), compare=False, repr=False)
    added: tuple[Path, ...] = field(default=(), compare=False)  # to `sys.path`, by its .pth files
    recommended: tuple[str, ...] = field(default=(), compare=False, repr=False)  # as in `Metadata`

    @property
    def key(self) -> str:
        """Equal for all spellings of its name."""
        from packaging.utils import canonicalize_name  # slow, and `protect()` never needs it

        return canonicalize_name(self.name)

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}".strip()

    @property
    def dependencies(self) -> list[Dependency]:
        return list(map(dependency_in, self.requires))

    @property
    def outer_folders(self) -> list[Path]:
        """Where it has files that its installer did not record."""
        return [self.project, *self.added] if self.project else list(self.added)

    def files(self) -> list[Path]:
        """What its installer recorded. The rest is in `outer_folders`."""
        return [Path(os.path.normpath(self.root / name)) for name in self.listed]
