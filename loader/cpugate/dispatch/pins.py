"""Pin a plugin to one of its builds, for a test."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar


class _Build(Protocol):
    plugin: str
    path: str
    needs: frozenset[str]


Build = TypeVar("Build", bound=_Build)


@dataclass(frozen=True)
class Pin:
    plugins: frozenset[str]
    build: _Build | None  # None stands for the references

    def route(self, builds: Iterable[Build], has_reference: bool) -> list[Build]:
        """Those of an operator's builds that a CPU would use whose best is the pinned one."""
        builds = list(builds)
        own = [build for build in builds if build.plugin in self.plugins]
        pinned = self.build
        if not own:
            return builds
        if pinned is None:
            return [] if has_reference else builds
        plainer = [build for build in own if build.needs <= pinned.needs]
        plainer.sort(key=lambda build: build.path != pinned.path)
        # What the plugin itself overrides still gets the calls that it declines.
        return plainer + builds[builds.index(own[-1]) + 1 :]
