"""What a wheel's name promises. Pure.

Tags follow PyPA's "Platform compatibility tags", and variants the drafts of PEP 817 and 825.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any

from cpugate.cpu.architectures import ARCHITECTURES, architecture_named
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import System, Target
from cpugate.errors import ConfigError
from cpugate.targets.named import named_target

NULL_VARIANT = "null"
_OLD_MANYLINUX = {"manylinux1": "2_5", "manylinux2010": "2_12", "manylinux2014": "2_17"}
_TAG = re.compile(
    r"(?P<kind>manylinux|musllinux|macosx|ios|android|linux|win)"
    r"(?P<version>(?:_\d{1,4}){0,2})_(?P<machine>\w+?)(?:_(?P<sdk>iphoneos|iphonesimulator))?"
)
_MACHINES = {
    "universal2": "x86_64 arm64",
    "intel": "x86_64",
    "universal": "x86_64",  # macOS
    "arm64_v8a": "aarch64",
    "armeabi_v7a": "arm",  # Android
}
# These tags name a generation of CPUs. Each has the CPU with the most that its code may need.
_RICHEST_CPUS = {"armv6l": "armv6", "armv7l": "cortex-a15", "armeabi_v7a": "cortex-a15"}
# The variant properties whose values name a level, with the start of our name for that level.
_LEVEL_PROPERTIES = {("x86_64", "level"): "x86-64-", ("aarch64", "version"): "armv"}


@dataclass(frozen=True)
class Platform:
    """What one platform tag promises. `any` has no architecture."""

    tag: str
    architectures: tuple[str, ...] = ()
    system: System = field(default_factory=System)
    minimum_os: tuple[int, ...] = ()
    richest_cpu: str = ""
    machine: str = ""  # as the tag spells it


@dataclass(frozen=True)
class WheelName:
    project: str = ""
    version: str = ""
    platform_tags: tuple[str, ...] = ()
    variant: str = ""


def parse_name(file_name: str) -> WheelName | None:
    from packaging.utils import InvalidWheelFilename, parse_wheel_filename

    fields = file_name.lower().removesuffix(".whl").split("-")
    # A name has five fields, and may add a build number as the third and a variant as the last.
    has_build_number = len(fields) > 2 and fields[2][:1].isdigit()
    has_variant = len(fields) == 7 or (len(fields) == 6 and not has_build_number)
    variant = fields.pop() if has_variant else ""
    try:
        project, version, _, tags = parse_wheel_filename("-".join(fields) + ".whl")
    except InvalidWheelFilename:
        return None
    platforms = sorted({tag.platform for tag in tags}, key=fields[-1].find)
    return WheelName(project, str(version), tuple(platforms), variant)


def platform_of(tag: str) -> Platform | None:
    """None for a tag that we don't know."""
    if tag == "any":
        return Platform(tag)
    old, _, rest = tag.partition("_")
    modern = f"manylinux_{_OLD_MANYLINUX[old]}_{rest}" if old in _OLD_MANYLINUX else tag
    match = _TAG.fullmatch("win_x86" if tag == "win32" else modern)
    if not match:
        return None
    kind = match["kind"]
    machine = match["machine"]
    version = tuple(map(int, match["version"].split("_")[1:]))
    rows = filter(None, map(architecture_named, _MACHINES.get(machine, machine).split()))
    names = tuple(row.name for row in rows)
    if not names:
        return None
    float_abi = "hard" if machine in ("armv6l", "armv7l") else ""
    system = {
        "manylinux": System("linux", "glibc", version, 0, float_abi),
        "musllinux": System("linux", "musl", (), 0, float_abi),
        "linux": System("linux"),
        "android": System("android"),
        "macosx": System("macos"),
        "ios": System("ios-simulator" if match["sdk"] == "iphonesimulator" else "ios"),
        "win": System("windows"),
    }[kind]
    minimum_os = version if kind in ("macosx", "ios") else ()
    return Platform(tag, names, system, minimum_os, _RICHEST_CPUS.get(machine, ""), machine)


def least_cpus(label: str, document: bytes) -> tuple[list[Target], list[str]]:
    """The plainest CPUs on which an installer takes this variant, and what could not be read.

    `document` is the wheel's variant.json. A variant with no CPU property gives no CPU.
    """
    try:
        properties = _properties(json.loads(document)["variants"][label])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return [], [f"its variant.json is missing, damaged, or lacks the label {label!r}"]
    cpus: dict[str, Target] = {}
    unread = []
    for namespace, feature, values in properties:
        if namespace not in ARCHITECTURES:
            continue
        cpu = cpus.get(namespace) or named_target(namespace)
        choices = [_features(cpu, namespace, feature, value) for value in values]
        if choices and all(choices):
            # Any one of the values will do for an installer, so only what all have is promised.
            promised = frozenset.intersection(*choices)
            cpus[namespace] = cpu.replace(features=cpu.features | promised)
        else:
            unread.append(f"its variant property {namespace}::{feature} is unknown")
    if unread:
        return [], unread
    return list(cpus.values()), []


def _properties(namespaces: dict[str, Any]) -> list[tuple[str, str, list[str]]]:
    """Such as ("x86_64", "level", ["v3"])."""
    properties = []
    for namespace, features in namespaces.items():
        for feature, values in features.items():
            properties.append((namespace, feature, list(map(str, values))))
    return properties


def _features(cpu: Target, namespace: str, feature: str, value: str) -> frozenset[str]:
    """What one value of a property promises. Empty if we don't know it."""
    if start := _LEVEL_PROPERTIES.get((namespace, feature)):
        try:
            return named_target(start + value.replace("8.0", "8")).features
        except ConfigError:
            return frozenset()
    table = feature_table(cpu.architecture.isa)
    name = table.find(feature)
    return table.with_prerequisites([name]) if name and value == "on" else frozenset()
