"""Fetch, through pip, the wheels that one kind of machine would get. Nothing is built."""

from __future__ import annotations

import importlib.util
import os
import posixpath
import re
import subprocess
import sys
import urllib.parse
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from email.parser import BytesHeaderParser
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from packaging import tags
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

from cpugate.containers.owners import Owner
from cpugate.containers.requirements import Requirements, Wanted, wanted_from
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError

_NEWEST_GLIBC, _NEWEST_MUSL, _NEWEST_MACOS = (2, 50), (1, 2), (26, 0)
_NEWEST_PATCH = 99  # of a Python that is given as 3.12
_OLD_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
# By system: what `uname -m` says where it is not our name, sys.platform, and platform.system().
_SYSTEMS = {
    "linux": ({"x86": "i686", "arm": "armv7l"}, "linux", "Linux"),
    "macos": ({"aarch64": "arm64"}, "darwin", "Darwin"),
    "windows": ({"x86_64": "AMD64", "aarch64": "ARM64"}, "win32", "Windows"),
}


@dataclass(frozen=True)
class Installer:
    """All that decides which wheel a machine gets."""

    platforms: tuple[str, ...]  # best first
    python: tuple[int, ...]
    markers: tuple[tuple[str, str], ...]


@dataclass
class Fetched:
    wheels: list[Path] = field(default_factory=list)
    without_wheel: list[Owner] = field(default_factory=list)


def installer_of(target: Target, python: tuple[int, ...]) -> Installer:
    system = target.system.os or "linux"
    if system not in _SYSTEMS:
        raise ConfigError(f"--requirements knows the wheels of {', '.join(_SYSTEMS)}, not {system}")
    python = (*python, _NEWEST_PATCH)[:3]
    machines, platform, title = _SYSTEMS[system]
    machine = machines.get(target.arch, target.arch)
    markers = {
        "os_name": "nt" if system == "windows" else "posix",
        "sys_platform": platform,
        "platform_system": title,
        "platform_machine": machine,
        "python_version": f"{python[0]}.{python[1]}",
        "python_full_version": ".".join(map(str, python)),
    }
    return Installer(tuple(_platforms(target, system, machine)), python, tuple(markers.items()))


def fetch(requirements: Requirements, installer: Installer, folder: Path) -> Fetched:
    """Dependencies are followed here, since pip would evaluate their markers for this machine."""
    if not importlib.util.find_spec("pip"):
        raise ConfigError("--requirements needs pip beside cpugate: install the extra `audit`")
    sets = {"extras": frozenset(), "dependency_groups": requirements.groups}
    environment: dict[str, Any] = sets | dict(installer.markers)

    def applies(wanted: Wanted, extras: frozenset[str] = frozenset()) -> bool:
        try:
            cases = ({**environment, "extra": extra} for extra in ("", *extras))
            return not wanted.marker or any(map(wanted.marker.evaluate, cases))
        except (ValueError, LookupError) as error:
            raise ConfigError(f"the marker of {wanted.name} makes no sense: {error}") from None

    limits = list(filter(applies, requirements.constraints))
    while True:
        fetched, met = _follow(requirements, installer, Path(mkdtemp(dir=folder)), limits, applies)
        versions = {
            name: v for name, v, *_ in (parse_wheel_filename(w.name) for w in fetched.wheels)
        }
        # A bound that came to light after its package was fetched calls for another round.
        broken = [
            each
            for each in met
            if (version := versions.get(canonicalize_name(each.name))) and each not in limits
            if not SpecifierSet(each.specifier).contains(version, prereleases=True)
        ]
        if not broken:
            return fetched
        limits += broken


def _follow(
    requirements: Requirements,
    installer: Installer,
    folder: Path,
    limits: Sequence[Wanted],
    applies: Callable[..., bool],
) -> tuple[Fetched, list[Wanted]]:
    """Breadth first. Also returns every requirement that was met on the way."""
    fetched, wheels, met = Fetched(), dict[str, Path](), list[Wanted]()
    seen: dict[str, frozenset[str]] = {}  # with the extras that were followed
    pending = list(filter(applies, requirements.wanted))
    while pending:
        met += pending
        names = set(map(_key, pending))
        level = _combined([*pending, *(each for each in limits if _key(each) in names)])
        new = [each for each in level if _key(each) not in seen]
        wheels |= _download(new, requirements, installer, folder)
        fetched.without_wheel += [Owner(e.name, e.version) for e in new if _key(e) not in wheels]
        pending = []
        for each in level:
            is_new = _key(each) not in seen or not each.extras <= seen[_key(each)]
            seen[_key(each)] = seen.get(_key(each), frozenset()) | each.extras
            if is_new and _key(each) in wheels and not requirements.is_locked:
                pending += [d for d in _dependencies(wheels[_key(each)]) if applies(d, each.extras)]
    fetched.wheels = sorted(wheels.values())
    return fetched, met


def _platforms(target: Target, system: str, machine: str) -> Iterator[str]:
    version = target.system.libc_version
    if system == "macos":
        yield from tags.mac_platforms(_NEWEST_MACOS, machine)
    elif system == "windows":
        yield "win32" if machine == "x86" else f"win_{machine.lower()}"
    elif target.system.libc == "musl":
        minors = range((*version, *_NEWEST_MUSL)[1], -1, -1)
        yield from (f"musllinux_1_{minor}_{machine}" for minor in minors)
    else:
        for minor in range((*version, *_NEWEST_GLIBC)[1], 4, -1):
            yield f"manylinux_2_{minor}_{machine}"
            yield from [f"{_OLD_MANYLINUX.get(minor)}_{machine}"] * (minor in _OLD_MANYLINUX)
    yield from [f"linux_{machine}"] * (system == "linux")


def _key(wanted: Wanted) -> str:
    return canonicalize_name(wanted.name)


def _combined(wanted: Sequence[Wanted]) -> list[Wanted]:
    """One for each package."""
    found: dict[str, Wanted] = {}
    for each in wanted:
        first = found.get(_key(each), each)
        parts = dict.fromkeys(filter(None, f"{first.specifier},{each.specifier}".split(",")))
        found[_key(each)] = replace(
            each if first.wheels is None and each.wheels is not None else first,
            specifier=",".join(parts),
            extras=first.extras | each.extras,
        )
    return list(found.values())


def _download(
    wanted: Sequence[Wanted], requirements: Requirements, installer: Installer, folder: Path
) -> dict[str, Path]:
    """By name. Each has ways to try in turn, and is left out once pip has found none of them."""
    ways = {_key(each): _ways(each, installer, requirements.is_locked) for each in wanted}
    ways = {n: w for n, w in ways.items() if {n, ":all:"}.isdisjoint(requirements.from_source)}
    while lines := [listed[0] for listed in ways.values() if listed]:
        if not all("--hash" in line for line in lines):  # pip wants hashes for all or none
            lines = [line.partition(" --hash")[0] for line in lines]
        (folder / "wanted.txt").write_text("\n".join(lines), encoding="utf-8")
        command = [
            *(sys.executable, "-m", "pip", "download", "--disable-pip-version-check", "--no-input"),
            *("--no-deps", "--only-binary=:all:", "--implementation=cp", *requirements.pip_options),
            f"--python-version={'.'.join(map(str, installer.python))}",
            *(f"--platform={each}" for each in installer.platforms),
            *("--dest", str(folder), "--requirement", str(folder / "wanted.txt")),
        ]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if not done.returncode:
            break
        absent = re.search(r"No matching distribution found for ([\w.-]+)", done.stderr)
        if not absent or "Retrying" in done.stderr or not ways.get(canonicalize_name(absent[1])):
            raise ConfigError(f"pip could not fetch the wheels:\n{done.stderr.strip()[-2000:]}")
        del ways[canonicalize_name(absent[1])][0]
    found = {str(parse_wheel_filename(path.name)[0]): path for path in folder.glob("*.whl")}
    return {name: path for name, path in found.items() if name in ways}


def _ways(wanted: Wanted, installer: Installer, is_locked: bool) -> list[str]:
    hashes = "".join(f" --hash={each}" for each in wanted.hashes)
    by_name = f"{wanted.name}{wanted.specifier}{hashes}"
    if wanted.wheels is None:
        return [by_name]
    python, platforms = installer.python[:2], installer.platforms
    accepted = [
        *tags.cpython_tags(python, [f"cp{python[0]}{python[1]}"], platforms),
        *tags.compatible_tags(python, f"cp{python[0]}{python[1]}", platforms),
    ]
    ranks = {tag: rank for rank, tag in reversed(list(enumerate(accepted)))}
    fitting = [(ranks[t], place) for place in wanted.wheels for t in _tags_of(place) if t in ranks]
    if not fitting:
        return []
    place = min(fitting)[1]
    url = place if "://" in place else Path(os.path.abspath(place)).as_uri()
    # The user's own index may be the only one that can be reached, so it goes before a lock's URL.
    is_indexed = is_locked and wanted.version and not url.startswith("file:")
    return [*[by_name] * bool(is_indexed), f"{wanted.name} @ {url}{hashes}"]


def _tags_of(place: str) -> frozenset[tags.Tag]:
    name = posixpath.basename(urllib.parse.unquote(re.split(r"[#?]", place)[0]).replace("\\", "/"))
    try:
        return parse_wheel_filename(name)[3]
    except ValueError as error:
        raise ConfigError(str(error)) from None


def _dependencies(wheel: Path) -> list[Wanted]:
    with zipfile.ZipFile(wheel) as archive:
        name = next(n for n in archive.namelist() if n.partition(".dist-info/")[2] == "METADATA")
        lines = BytesHeaderParser().parsebytes(archive.read(name)).get_all("Requires-Dist", [])
    try:
        return [wanted_from(Requirement(line)) for line in lines]
    except ValueError as error:
        raise ConfigError(f"{wheel.name}: {error}") from None
