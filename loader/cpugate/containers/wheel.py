"""Wheels and the binaries inside, by PyPA's "Binary distribution format"."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cpugate._files import cause, open_regular
from cpugate._region import Region
from cpugate.containers.archives import HEAD_BYTES, ZIP, kind_of, normalised
from cpugate.containers.limits import require_deflate, require_few_members, require_unpacked_size
from cpugate.containers.tree import ARCHIVE, BINARY, UNOPENED, classify
from cpugate.containers.wheel_tags import (
    NULL_VARIANT,
    Platform,
    WheelName,
    least_cpus,
    parse_name,
    platform_of,
)
from cpugate.cpu.target import Target
from cpugate.errors import FileError
from cpugate.formats.library import Library
from cpugate.formats.names import is_named_like_a_wheel
from cpugate.formats.read import read_file

if TYPE_CHECKING:
    from cpugate.formats.read import Auditor

_ZIP64_END_BYTES = 56 + 20 + 22  # that record, its locator, and the plain end record
_MAX_METADATA_BYTES = 1 << 20


@dataclass(frozen=True)
class Wheel:
    path: str
    name: WheelName
    platforms: tuple[Platform, ...]
    members: tuple[tuple[zipfile.ZipInfo, str], ...]  # each with the path that it installs to
    least_cpus: tuple[Target, ...] = ()  # that an installer gives this variant to
    unchecked: tuple[str, ...] = ()  # promises that we can't read, and so don't check
    collisions: tuple[str, ...] = ()  # paths that several members install to
    packed: frozenset[str] = frozenset()  # members that are archives themselves


def read_wheel(source: str, path: str = "") -> Wheel | None:
    """The wheel in the file `source`, which a report calls `path`; None for any other file."""
    path = path or source
    try:
        with open_regular(source) as file:  # zipfile would take a tar that ends in a wheel for one
            if kind_of(file.read(HEAD_BYTES)) != ZIP and not is_named_like_a_wheel(path):
                return None
        if is_named_like_a_wheel(path):
            require_few_members("the wheel", _claimed_members(source))
        with zipfile.ZipFile(source) as archive:
            listed = [info for info in archive.infolist() if not info.is_dir()]
            metadata = [i for i in listed if re.fullmatch(r"[^/]+\.dist-info/WHEEL", i.filename)]
            if not metadata and not is_named_like_a_wheel(path):
                return None
            _require_limits(listed, os.path.getsize(source))
            name = _name(path, archive, metadata)
            cpus, unchecked = _variant(name.variant, archive)
            kinds = [(info, _kind(archive, info)) for info in listed]
    except FileError:
        raise
    except Exception as error:  # zipfile lets its decompressors' errors through
        if is_named_like_a_wheel(path):
            raise FileError(f"a damaged wheel: {cause(error)}") from error
        return None
    known = {tag: platform_of(tag) for tag in name.platform_tags}
    unchecked += [f"its tag {tag} is unknown" for tag, each in known.items() if each is None]
    # `manylinux2014` and `manylinux_2_17` are one promise.
    platforms = tuple({replace(each, tag=""): each for each in known.values() if each}.values())
    placed, collisions = _placed([info for info, kind in kinds if kind == BINARY])
    packed = frozenset(normalised(i.filename) for i, kind in kinds if kind in (ARCHIVE, UNOPENED))
    return Wheel(path, name, platforms, placed, tuple(cpus), tuple(unchecked), collisions, packed)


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
    """The count in a Zip64 end record. zipfile would read every entry before it gave it."""
    with open_regular(path) as file:
        region = Region.of(file)
        record = region.peek(region.size - _ZIP64_END_BYTES, 40)
    return int.from_bytes(record[32:], "little") if record.startswith(b"PK\6\6") else 0


def _require_limits(listed: list[zipfile.ZipInfo], packed_size: int) -> None:
    require_few_members("the wheel", len(listed))
    for info in listed:
        require_deflate("the wheel", info)
    require_unpacked_size("the wheel", sum(info.file_size for info in listed), packed_size)


def _name(path: str, archive: zipfile.ZipFile, metadata: list[zipfile.ZipInfo]) -> WheelName:
    """Installers go by the file's name. A renamed wheel still has its name and tags inside."""
    name = parse_name(os.path.basename(path)) if is_named_like_a_wheel(path) else None
    if name or not metadata:
        return name or WheelName()
    text = archive.open(metadata[0]).read(_MAX_METADATA_BYTES).decode("latin-1")
    lines = re.findall(r"^tag: *\S+-(\S+)", text.lower(), re.MULTILINE)
    project, _, version = metadata[0].filename.removesuffix(".dist-info/WHEEL").partition("-")
    tags = dict.fromkeys(tag for line in lines for tag in line.split("."))
    return WheelName(project, version, tuple(tags))


def _variant(label: str, archive: zipfile.ZipFile) -> tuple[list[Target], list[str]]:
    if label in ("", NULL_VARIANT):
        return [], []
    names = [n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/variant\.json", n)]
    return least_cpus(label, archive.open(names[0]).read(_MAX_METADATA_BYTES) if names else b"")


def _kind(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> str:
    try:
        with archive.open(info) as member:
            node = classify(info.filename, member.read(HEAD_BYTES))
    except Exception:  # unpacking it will name the cause, beside the other members' results
        return BINARY
    return node.kind if node else ""


def _placed(
    members: Sequence[zipfile.ZipInfo],
) -> tuple[tuple[tuple[zipfile.ZipInfo, str], ...], tuple[str, ...]]:
    """Installers differ on which of two members wins a path, so each gets one and is judged."""
    placed: dict[str, zipfile.ZipInfo] = {}
    collisions = []
    for info in sorted(members, key=lambda each: each.filename != installed_path(each.filename)):
        place = installed_path(info.filename)
        first = placed.setdefault(place, info)
        if (first.CRC, first.file_size) != (info.CRC, info.file_size):
            collisions.append(place)
            own = normalised(info.filename)
            placed[f"copy {len(collisions)}/{own}" if own in placed else own] = info
    return tuple((info, place) for place, info in placed.items()), tuple(collisions)


def installed_path(name: str) -> str:
    plain = normalised(name.replace("\\", "/"))
    return re.sub(r"^[^/]+\.data/(platlib|purelib)/", "", plain)
