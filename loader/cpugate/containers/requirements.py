"""What a requirements file or a pylock.toml (PEP 751) asks for.

The first follows pip's "Requirements File Format".
"""

from __future__ import annotations

import os
import re
import shlex
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cpugate._files import read_settings
from cpugate.errors import ConfigError, FileError

MAX_BYTES, MAX_INCLUDES = 64 << 20, 16
# The options that say where packages come from. Others could make pip build one.
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "--no-index", "--trusted-host", "--pre")
_IDLE_OPTIONS = ("--only-binary", "--prefer-binary", "--require-hashes", "--use-feature")
_PATH_OPTIONS = ("-f", "--find-links")


@dataclass(frozen=True)
class Wanted:
    name: str
    specifier: str = ""  # "==1.2"
    marker: Marker | None = None
    extras: frozenset[str] = frozenset()
    hashes: tuple[str, ...] = ()
    wheels: tuple[str, ...] | None = None  # paths or URLs, if the file gives them

    @property
    def version(self) -> str:
        return self.specifier.lstrip("=") if re.fullmatch(r"===?[^,*]+", self.specifier) else ""


@dataclass
class Requirements:
    wanted: list[Wanted] = field(default_factory=list)
    constraints: list[Wanted] = field(default_factory=list)
    pip_options: list[str] = field(default_factory=list)
    from_source: set[str] = field(default_factory=set)  # names, or ":all:"
    is_locked: bool = False  # it lists every dependency itself
    groups: frozenset[str] = frozenset()  # a lock's default dependency groups


def read_requirements(path: str) -> Requirements:
    found = Requirements()
    if path.lower().endswith((".toml", "uv.lock", "poetry.lock", "pdm.lock")):
        _read_lock(path, found)
    else:
        _read_lines(path, found, found.wanted, 0)
    if not found.wanted:
        raise ConfigError(f"{path}: it names no package")
    return found


def wanted_from(requirement: Requirement, hashes: tuple[str, ...] = ()) -> Wanted:
    urls = None if requirement.url is None else tuple(filter(_is_wheel, [requirement.url]))
    extras, specifier = frozenset(requirement.extras), str(requirement.specifier)
    return Wanted(requirement.name, specifier, requirement.marker, extras, hashes, urls)


def _text(path: str) -> str:
    try:
        data = read_settings(path, MAX_BYTES)
        # PowerShell's `pip freeze > FILE` writes UTF-16.
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (FileError, UnicodeError) as error:
        raise ConfigError(f"{path}: {error}") from None


def _read_lines(path: str, found: Requirements, into: list[Wanted], depth: int) -> None:
    if depth > MAX_INCLUDES:
        raise ConfigError(f"{path}: files include each other more than {MAX_INCLUDES} deep")
    folder = os.path.dirname(path)
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in _text(path).splitlines())
    for line in filter(None, map(str.strip, "\n".join(lines).replace("\\\n", " ").splitlines())):
        line = re.sub(r"\$\{(\w+)\}", lambda name: os.environ.get(name[1], name[0]), line)
        try:
            option, value = re.fullmatch(r"(--[\w-]+|-\w|)[ =]*(.*)", line).groups()  # type: ignore[union-attr]
            value = " ".join(shlex.split(value, posix=os.name != "nt")) if option else value
            if option in ("-r", "--requirement", "-c", "--constraint"):
                listed = into if "r" in option[:3] else found.constraints
                _read_lines(os.path.join(folder, value), found, listed, depth + 1)
            elif option in _PATH_OPTIONS:
                local = os.path.join(folder, value)
                found.pip_options += [option, local if os.path.exists(local) else value]
            elif option in _INDEX_OPTIONS:
                found.pip_options += [option, *value.split()]
            elif option in ("", "-e", "--editable"):
                into.append(_wanted(value))
            elif option == "--no-binary":
                found.from_source |= {canonicalize_name(name.strip()) for name in value.split(",")}
            elif option not in _IDLE_OPTIONS:
                raise ValueError(f"{option} is no option of a requirements file")
        except ConfigError:
            raise
        except ValueError as error:
            raise ConfigError(f"{path}: {line[:200]!r} is no requirement: {error}") from None


def _wanted(line: str) -> Wanted:
    text = re.split(r"\s--?[a-zA-Z]", line)[0].strip()
    hashes = tuple(re.findall(r"--hash[ =]+(\S+)", line))
    place, _, marker = text.partition(";")
    file, _, extras = place.strip().removesuffix("]").partition("[")
    if _is_wheel(file) and "@" not in file.partition("/")[0]:
        name = os.path.basename(file).partition("-")[0]
        named = Requirement(f"{name}[{extras}]" + f";{marker}" * bool(marker))
        return replace(wanted_from(named, hashes), wheels=(file,))
    try:
        if not place.strip().endswith((".tar.gz", ".zip")) or "@" in place:
            return wanted_from(Requirement(text), hashes)
    except InvalidRequirement:
        if not re.match(r"[./~]|[\w+]+://|\w[\w.-]*/", text):
            raise
    # A folder, an sdist or a repository.
    egg = re.search(r"[#&]egg=([\w.-]+)", text)
    return Wanted(egg[1] if egg else os.path.basename(text.rstrip("/")), wheels=())


def _read_lock(path: str, found: Requirements) -> None:
    try:
        document = tomllib.loads(_text(path))
        if "lock-version" not in document:
            raise ConfigError(
                f"{path}: it is no pylock.toml; export one with `uv export -o pylock.toml`, "
                "or requirements.txt with `poetry export`"
            )
        if not str(document["lock-version"]).startswith("1."):
            raise ConfigError(f"{path}: lock-version {document['lock-version']} is not 1.x")
        found.is_locked, found.groups = True, frozenset(document.get("default-groups", ()))
        found.wanted += [_locked(each, Path(path).parent) for each in document.get("packages", ())]
    except ConfigError:
        raise
    except (ValueError, InvalidMarker, LookupError, TypeError, AttributeError) as error:
        raise ConfigError(f"{path}: not a valid pylock.toml: {error!r}") from None


def _locked(package: dict[str, Any], folder: Path) -> Wanted:
    files = [*package.get("wheels", ()), *filter(None, [package.get("archive")])]
    places = [str(folder / each["path"]) if "path" in each else each["url"] for each in files]
    return Wanted(
        package["name"],
        f"=={package['version']}" if "version" in package else "",
        Marker(package["marker"]) if "marker" in package else None,
        hashes=tuple(f"sha256:{h}" for f in files if (h := f.get("hashes", {}).get("sha256"))),
        wheels=tuple(filter(_is_wheel, places)),
    )


def _is_wheel(place: str) -> bool:
    return re.split(r"[#?]", place)[0].lower().endswith(".whl")
