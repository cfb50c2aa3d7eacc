"""Wheels: the platforms that a tag promises, and the binaries inside."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from cpugate._files import Region, cause, open_regular
from cpugate.cpu.architectures import architecture_named
from cpugate.cpu.target import System
from cpugate.errors import FileError
from cpugate.formats.library import Library
from cpugate.formats.names import is_named_like_a_library, is_named_like_a_wheel
from cpugate.formats.read import HEAD_BYTES, may_be_binary, read_file

if TYPE_CHECKING:
    from cpugate.formats.read import Auditor

MAX_MEMBERS = 200_000
MAX_UNPACKED_BYTES = 16 << 30
# Code packs to a third or so. This refuses a bomb without unpacking it.
MAX_RATIO, _RATIO_APPLIES_FROM = 200, 256 << 20
_ZIP64_END_BYTES = 56 + 20 + 22  # that record, its locator, and the plain end record

_OLD_MANYLINUX = {"manylinux1": "2_5", "manylinux2010": "2_12", "manylinux2014": "2_17"}
_TAG = re.compile(r"(manylinux|musllinux|macosx)_(\d{1,4})_(\d{1,4})_(\w+)|(linux|win)_(\w+)")
_MAC_SETS = {"universal2": "x86_64 arm64", "intel": "x86_64", "universal": "x86_64"}


@dataclass(frozen=True)
class Platform:
    """What one platform tag promises. `any` has no architecture."""

    tag: str
    architectures: tuple[str, ...] = ()
    system: System = field(default_factory=System)
    minimum_os: tuple[int, ...] = ()


@dataclass(frozen=True)
class Wheel:
    path: str
    platforms: tuple[Platform, ...]
    members: tuple[tuple[zipfile.ZipInfo, str], ...]  # each with the path that it installs to


def platform_of(tag: str) -> Platform | None:
    """None for a tag that we don't know, which then promises nothing."""
    if tag == "any":
        return Platform(tag)
    old, _, rest = tag.partition("_")
    modern = f"manylinux_{_OLD_MANYLINUX[old]}_{rest}" if old in _OLD_MANYLINUX else tag
    match = _TAG.fullmatch("win_x86" if tag == "win32" else modern)
    if not match:
        return None
    kind, machine = match[1] or match[5], match[4] or match[6]
    version = (int(match[2]), int(match[3])) if match[1] else ()
    rows = filter(None, map(architecture_named, _MAC_SETS.get(machine, machine).split()))
    names = tuple(row.name for row in rows)
    system = {
        "manylinux": System("linux", "glibc", version, 0, "hard" if machine == "armv7l" else ""),
        "musllinux": System("linux", "musl"),
        "linux": System("linux"),
        "macosx": System("macos"),
        "win": System("windows"),
    }[kind]
    return Platform(tag, names, system, version if kind == "macosx" else ()) if names else None


def read_wheel(path: str) -> Wheel | None:
    """The wheel at `path`, with the members that may be binaries; None for any other zip file."""
    try:
        if is_named_like_a_wheel(path):
            _require_few_members(_claimed_members(path))
        with zipfile.ZipFile(path) as archive:
            listed = [info for info in archive.infolist() if not info.is_dir()]
            metadata = [i for i in listed if re.fullmatch(r"[^/]+\.dist-info/WHEEL", i.filename)]
            if not metadata and not is_named_like_a_wheel(path):
                return None
            _require_limits(listed, os.path.getsize(path))
            tags = _tags(path, archive, metadata)
            members = [info for info in listed if _may_be_binary(archive, info)]
    except FileError:
        raise
    except Exception as error:  # zipfile lets its decompressors' errors through
        if is_named_like_a_wheel(path):
            raise FileError(f"a damaged wheel: {cause(error)}") from error
        return None
    placed = tuple((info, _installed_path(info.filename)) for info in members)
    # `manylinux2014` and `manylinux_2_17` are one promise.
    platforms = {replace(each, tag=""): each for each in filter(None, map(platform_of, tags))}
    return Wheel(path, tuple(platforms.values()), placed)


def read_members(
    path: str, members: Sequence[zipfile.ZipInfo], auditor: Auditor | None
) -> list[tuple[Library, ...]]:
    """Each member's facts. It is unpacked under a name of ours, so its own can lead nowhere."""

    def read(info: zipfile.ZipInfo) -> tuple[Library, ...]:
        try:
            with archive.open(info) as source, open(unpacked, "wb") as copy:
                shutil.copyfileobj(source, copy, 1 << 20)
        except Exception as error:
            return (Library(damage=f"can't be unpacked: {cause(error)}"),)
        return read_file(unpacked, auditor, info.filename)

    try:
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(path) as archive:
            unpacked = os.path.join(folder, "member")
            return list(map(read, members))
    except (OSError, zipfile.BadZipFile) as error:
        return [(Library(damage=f"can't be unpacked: {cause(error)}"),)] * len(members)


def _claimed_members(path: str) -> int:
    """The count in a Zip64 end record. zipfile would list them all before it told us."""
    with open_regular(path) as file:
        region = Region.of(file)
        record = region.peek(region.size - _ZIP64_END_BYTES, 40)
    return int.from_bytes(record[32:], "little") if record.startswith(b"PK\6\6") else 0


def _require_few_members(count: int) -> None:
    if count > MAX_MEMBERS:
        raise FileError(f"the wheel has more than the limit of {MAX_MEMBERS} members")


def _require_limits(listed: list[zipfile.ZipInfo], packed_size: int) -> None:
    _require_few_members(len(listed))
    # zipfile unpacks the other methods without any bound.
    if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in listed):
        raise FileError("the wheel is packed with another method than deflate")
    size = sum(info.file_size for info in listed)
    if size > MAX_UNPACKED_BYTES:
        raise FileError(f"the wheel unpacks to more than the limit of {MAX_UNPACKED_BYTES} bytes")
    if size > max(_RATIO_APPLIES_FROM, MAX_RATIO * packed_size):
        raise FileError(f"the wheel unpacks to more than the limit of {MAX_RATIO} times its size")


def _tags(path: str, archive: zipfile.ZipFile, metadata: list[zipfile.ZipInfo]) -> list[str]:
    """Installers go by the file's name. A renamed wheel still has its tags inside."""
    fields = os.path.basename(path).lower().removesuffix(".whl").split("-")
    if is_named_like_a_wheel(path) and len(fields) >= 5:
        return fields[-1].split(".")
    text = archive.open(metadata[0]).read(65536).decode("latin-1") if metadata else ""
    tags = re.findall(r"^tag: *\S+-(\S+)", text.lower(), re.MULTILINE)
    return list(dict.fromkeys(tag for group in tags for tag in group.split(".")))


def _may_be_binary(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bool:
    if is_named_like_a_library(info.filename):
        return True
    try:
        with archive.open(info) as member:
            return may_be_binary(member.read(HEAD_BYTES))
    except Exception:  # unpacking it will name the cause, beside the other members' results
        return True


def _installed_path(name: str) -> str:
    plain = posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")
    return re.sub(r"^[^/]+\.data/(platlib|purelib)/", "", plain)
