"""Wheels, by PyPA's "Binary distribution format"."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cpugate._text import plugin_packages
from cpugate.cpu.target import Target
from cpugate.formats.names import is_named_like_a_library, is_named_like_a_wheel
from cpugate.inputs import archives
from cpugate.inputs.enclosed import ArchiveTree
from cpugate.inputs.files import OTHER, ZipMember
from cpugate.inputs.unpacking import Member, Unpacker
from cpugate.inputs.wheel_tags import (
    NULL_VARIANT,
    Platform,
    WheelName,
    least_cpus,
    parse_name,
    platform_of,
)

_MAX_METADATA_BYTES = 1 << 20


@dataclass(frozen=True)
class Wheel:
    """What a wheel promises of its files."""

    path: str
    name: WheelName
    platforms: tuple[Platform, ...]
    least_cpus: tuple[Target, ...] = ()  # that an installer gives this variant to
    unchecked: tuple[str, ...] = ()  # promises that we can't read, and so don't check
    collisions: tuple[str, ...] = ()  # paths that several members install to
    empty_plugin_packages: tuple[str, ...] = ()  # that an entry point names, and that hold none


def is_wheel(path: str, members: Sequence[Member]) -> bool:
    """A renamed wheel is still a zip file with the metadata of one package."""
    return is_named_like_a_wheel(path) or len(_metadata_files(members, "WHEEL")) == 1


def read_wheel(
    path: str, members: Sequence[Member], unpacker: Unpacker
) -> tuple[Wheel, ArchiveTree]:
    """The wheel's promises, and its files where an installer would put them."""
    name = _name(path, members, unpacker)
    cpus: list[Target] = []
    unchecked: list[str] = []
    if name.variant not in ("", NULL_VARIANT):
        cpus, unchecked = least_cpus(name.variant, _metadata(members, "variant.json", unpacker))
    platforms: dict[Platform, Platform] = {}
    for tag in name.platform_tags:
        if platform := platform_of(tag):
            # `manylinux2014` and `manylinux_2_17` are one promise.
            platforms[replace(platform, tag="")] = platform
        else:
            unchecked.append(f"its tag {tag} is unknown")
    installed, collisions = _installed(members)
    entry_points = _metadata(members, "entry_points.txt", unpacker).decode(errors="replace")
    wheel = Wheel(
        path,
        name,
        tuple(platforms.values()),
        tuple(cpus),
        tuple(unchecked),
        tuple(collisions),
        _empty_plugin_packages(entry_points, installed),
    )
    return wheel, ArchiveTree(path, unpacker, installed)


def installed_path(name: str) -> str:
    plain = archives.normalised(name.replace("\\", "/"))
    return re.sub(r"^[^/]+\.data/(platlib|purelib)/", "", plain)


def zip_member(member: Member) -> ZipMember | None:
    content = member.file and member.file.content
    return content if isinstance(content, ZipMember) else None


def _metadata_files(members: Sequence[Member], file_name: str) -> list[ZipMember]:
    pattern = re.compile(rf"[^/]+\.dist-info/{re.escape(file_name)}")
    found = (zip_member(member) for member in members if pattern.fullmatch(member.name))
    return list(filter(None, found))


def _metadata(members: Sequence[Member], file_name: str, unpacker: Unpacker) -> bytes:
    files = _metadata_files(members, file_name)
    if not files or files[0].size > _MAX_METADATA_BYTES:
        return b""
    return unpacker.read(files[0])


def _name(path: str, members: Sequence[Member], unpacker: Unpacker) -> WheelName:
    """Installers go by the file's name. A renamed wheel still has its name and tags inside."""
    if is_named_like_a_wheel(path) and (name := parse_name(os.path.basename(path))):
        return name
    files = _metadata_files(members, "WHEEL")
    if not files:
        return WheelName()
    project, _, version = files[0].info.filename.removesuffix(".dist-info/WHEEL").partition("-")
    text = _metadata(members, "WHEEL", unpacker).decode("latin-1").lower()
    # In "Tag: cp311-cp311-a.b", the platforms are a and b.
    tag_sets = re.findall(r"^tag: *\S+-(\S+)", text, re.MULTILINE)
    tags = dict.fromkeys(tag for tag_set in tag_sets for tag in tag_set.split("."))
    return WheelName(project, version, tuple(tags))


def _installed(members: Sequence[Member]) -> tuple[list[Member], list[str]]:
    """The members under the names that they install to, and the names that several do.

    Installers differ on which of two members wins, so each gets a name, and is judged.
    """
    by_name: dict[str, Member] = {}
    collisions = []
    unmoved_first = sorted(members, key=lambda member: member.name != installed_path(member.name))
    for member in unmoved_first:
        name = installed_path(member.name)
        if not member.file or member.file.kind == OTHER:
            if name.endswith(".py"):  # it may show which of the binaries are opened
                by_name.setdefault(name, member)
            continue
        first = by_name.setdefault(name, member)
        if _checksum(first) != _checksum(member):
            collisions.append(name)
            is_taken = member.name in by_name
            by_name[f"copy {len(collisions)}/{member.name}" if is_taken else member.name] = member
    # Installers make no links: they write a file that holds the link's text.
    files = [Member(name, archives.FILE, file=member.file) for name, member in by_name.items()]
    return files, collisions


def _empty_plugin_packages(entry_points: str, installed: Sequence[Member]) -> tuple[str, ...]:
    packages = plugin_packages(entry_points)
    if not packages:
        return ()
    places = (member.name.rpartition("/") for member in installed)
    filled = {folder for folder, _, name in places if is_named_like_a_library(name)}
    return tuple(package for package in packages if package.replace(".", "/") not in filled)


def _checksum(member: Member) -> tuple[int, int] | None:
    zipped = zip_member(member)
    return (zipped.info.CRC, zipped.size) if zipped else None
