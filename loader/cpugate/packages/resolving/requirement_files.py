"""pip's "Requirements File Format", read by pip's own code as pip-requirements-parser has it."""

from __future__ import annotations

import getopt
import os
import re
import shlex
from contextlib import closing
from urllib.parse import urljoin

import pip_requirements_parser as pip_parser
from packaging.requirements import Requirement
from unearth import Link

from cpugate._files import read_settings
from cpugate.errors import ConfigError, FileError
from cpugate.packages.resolving.client import Client
from cpugate.packages.resolving.index import url_of
from cpugate.packages.resolving.settings import Settings
from cpugate.packages.resolving.sources import project_name
from cpugate.packages.resolving.wanted import Wanted

MAX_BYTES = 64 << 20
MAX_INCLUDES = 16
# The library's own list of options is that of 2022. A name that ends in = takes a value.
_LONG_OPTIONS = """
    requirement= constraint= editable= index-url= pypi-url= extra-index-url= no-index find-links=
    trusted-host= no-binary= only-binary= prefer-binary pre all-releases= only-final=
    uploaded-prior-to= hash= require-hashes no-require-hashes use-feature= config-settings=
    global-option= install-option=
""".split()  # noqa: SIM905
_SHORT_OPTIONS = "r:c:e:i:f:C:"
_LONG_NAMES = {
    "r": "requirement",
    "c": "constraint",
    "e": "editable",
    "i": "index-url",
    "f": "find-links",
    "pypi-url": "index-url",
}
_REMOTE = ("http://", "https://")


class RequirementFiles:
    """Collects `wanted`. The files' options go into `settings`."""

    def __init__(self, settings: Settings) -> None:
        self.wanted = Wanted()
        self._settings = settings

    def read(self, place: str, are_constraints: bool = False, depth: int = 0) -> None:
        """`place` is a path or a URL."""
        if place.startswith("file:"):
            place = str(Link(place).file_path)
        shown = Link(place).redacted if place.startswith(_REMOTE) else place
        if depth > MAX_INCLUDES:
            raise ConfigError(f"{shown}: files include each other more than {MAX_INCLUDES} deep")
        try:
            lines = list(pip_parser.preprocess(pip_parser.auto_decode(self._content(place))))
        except (FileError, UnicodeError, LookupError) as error:
            raise ConfigError(f"{shown}: {error}") from None
        for line in lines:
            if isinstance(line, pip_parser.CommentLine):
                continue
            try:
                self._take(_with_variables(line.line), place, are_constraints, depth)
            except ConfigError:
                raise
            except getopt.GetoptError as error:
                message = f"{line.line[:200]!r} is no option of a requirements file: {error}"
                raise ConfigError(f"{shown}: {message}") from None
            except (ValueError, pip_parser.PipError) as error:
                message = f"{line.line[:200]!r} is no requirement: {error}"
                raise ConfigError(f"{shown}: {message}") from None

    def _content(self, place: str) -> bytes:
        if not place.startswith(_REMOTE):
            return read_settings(place, MAX_BYTES)
        with closing(Client(self._settings)) as client, client.get(place) as response:
            content = next(response.iter_bytes(MAX_BYTES + 1), b"")
        if len(content) > MAX_BYTES:
            raise FileError(f"it is longer than the limit of {MAX_BYTES} bytes")
        return content

    def _take(self, line: str, place: str, are_constraints: bool, depth: int) -> None:
        text, option_text = pip_parser.break_args_options(line)
        words = shlex.split(option_text, posix=os.name != "nt")
        options, rest = getopt.gnu_getopt(words, _SHORT_OPTIONS, _LONG_OPTIONS)
        hashes = []
        for spelling, value in options:
            option = _LONG_NAMES.get(spelling.lstrip("-"), spelling.lstrip("-"))
            if option == "hash":
                hashes.append(value)
            elif option == "editable":
                text = " ".join([value, *rest])  # a marker may follow
                text = text if "/" in value else f"./{text}"
            elif text:
                continue  # pip ignores the others beside a requirement
            elif option in ("requirement", "constraint"):
                self.read(_beside(place, value), option == "constraint", depth + 1)
            elif option == "find-links" and os.path.exists(_beside(place, value)):
                self._settings.apply(option, _beside(place, value))
            else:
                self._settings.apply(option, value or "true")
        if text:
            requirement = _requirement(text)
            listed = self.wanted.constraints if are_constraints else self.wanted.requirements
            listed.append(requirement)
            self.wanted.hashes.setdefault(requirement, []).extend(hashes)


def _requirement(text: str) -> Requirement:
    """A path or a URL that stands alone gets a name, as in `name @ URL`."""
    parts = pip_parser.parse_reqparts_from_string(text)
    if parts.link is None:
        requirement = Requirement(text)
        if requirement.url:
            requirement.url = url_of(requirement.url)
        return requirement
    url = url_of(parts.link.url)
    if url.endswith("]"):
        url, _, extras = url.removesuffix("]").rpartition("[")
        return _requirement(f"{_name_for(url)}[{extras}] @ {url}" + _marker_text(parts.marker))
    requirement = Requirement(parts.requirement.name if parts.requirement else _name_for(url))
    requirement.url = url
    requirement.extras = set(parts.extras)
    requirement.marker = parts.marker
    return requirement


def _marker_text(marker: object) -> str:
    return f" ; {marker}" if marker else ""


def _name_for(url: str) -> str:
    """Where only a build would tell the name of a folder's package, the folder's stands for it."""
    link = Link(url.rstrip("/"))
    if link.is_file and (name := project_name(link.file_path)):
        return name
    last_name = link.filename
    if last_name.endswith(".whl"):
        return last_name.partition("-")[0]
    return "-".join(re.findall(r"[A-Za-z0-9]+", last_name)) or "unnamed"


def _with_variables(line: str) -> str:
    return re.sub(r"\$\{(\w+)\}", lambda name: os.environ.get(name[1]) or name[0], line)


def _beside(place: str, name: str) -> str:
    if place.startswith(_REMOTE):
        return urljoin(place, name)
    if name.startswith((*_REMOTE, "file:")):
        return name
    return os.path.join(os.path.dirname(place), name)
