"""Commands for the installer that a user has. Pure."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cpugate.packages.package import CONDA, DPKG, NPM, UV, Package

# Double quotes serve on Windows too, and no shell reads anything into these characters.
_PLAIN_PIN = re.compile(r"[\w.+-]+==[\w.+]+", re.ASCII)


@dataclass(frozen=True)
class Pip:
    """pip or uv, as it must be called to reach one environment."""

    is_uv: bool = False
    python: str = ""  # its interpreter, unless the environment is the active one
    has_own_pip: bool = True

    def serving(self, packages: Iterable[Package]) -> Pip:
        is_uv = any(package.installer == UV for package in packages)
        return Pip(is_uv, self.python, self.has_own_pip)

    def install(self, *arguments: str) -> str:
        return self._command("install", arguments)

    def uninstall(self, names: Sequence[str]) -> str:
        return self._command("uninstall", names if self.is_uv else ["-y", *names])

    def compile(self, package: Package) -> str:
        """The same release, and no other package: pip would bring each to its newest."""
        release = f"{package.name}=={package.version}" if package.version else package.name
        options = ["--force-reinstall", "--no-deps", "--no-binary", package.name]
        return self.serving([package]).install(*options, release)

    def _command(self, verb: str, arguments: Sequence[str]) -> str:
        choice = ["--python", self.python] if self.python else []
        if self.is_uv:
            words = ["uv", "pip", verb, *choice]
        elif self.python and self.has_own_pip:
            words = [self.python, "-m", "pip", verb]
        else:
            words = ["pip", *choice, verb]
        return command_line(*words, *arguments)


def is_from_an_index(package: Package) -> bool:
    """Whether pip or uv could install another release of it."""
    return package.installer not in (CONDA, DPKG, NPM) and not package.project


def listing_command(package: Package) -> str:
    """It shows the other releases of a package of conda's, Debian's or npm's."""
    if package.installer == CONDA:
        return command_line("conda", "search", package.name)
    if package.installer == DPKG:
        return command_line("apt-cache", "policy", package.name)
    return command_line("npm", "view", package.name, "versions")


def command_line(*words: str) -> str:
    return " ".join(
        f'"{word}"' if _PLAIN_PIN.fullmatch(word) else shlex.quote(word) for word in words
    )
