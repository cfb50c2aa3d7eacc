"""A description that has the CPU's name and no flags, as Windows and npm's envinfo give. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from cpugate.cpu.target import System, Target
from cpugate.errors import ConfigError
from cpugate.targets import catalog
from cpugate.targets.named import in_32_bit_mode
from cpugate.targets.pasted import WHAT_TO_PASTE, WINDOWS_COMMAND, Fields
from cpugate.targets.products import looks_like_a_product, product

_NAME_KEYS = ("name", "cpu", "model name", "machdep.cpu.brand_string")
# envinfo's line, as in "(8) x64 Intel(R) Core(TM) i7-3770 CPU @ 3.40GHz".
_ENVINFO_CPU = re.compile(r"\(\d+\) (\w+) (.+)")
_NODE_ARCHITECTURES = {"x64": "x86_64", "ia32": "x86", "arm64": "aarch64", "arm": "arm"}
_SYSTEMS = {"windows": "windows", "macos": "macos", "mac": "macos", "linux": "linux"}
_WINDOWS_KEYS = ("caption", "deviceid", "socketdesignation", "maxclockspeed")
_CUT_SHORT = ("...", "…")
_ONLY_A_NAME = "only its CPU's name is known; a hypervisor may hide some of that chip's features"


def named_machine(fields: Fields) -> Target | None:
    """None if the fields name no CPU. With several sockets, it has what all have."""
    names = [name for name in dict.fromkeys(fields.every(*_NAME_KEYS)) if _names_a_cpu(name)]
    if not names:
        return None
    first, *others = map(_chip, names)
    shared = first.features.intersection(*(chip.features for chip in others))
    machine = first.replace(name="", features=shared, system=_system(fields))
    return machine.noting(_ONLY_A_NAME)


def fields_of_table(lines: list[str]) -> Iterator[tuple[str, str]]:
    """The cells of a table with the column `Name`, as PowerShell and wmic print one."""
    columns: list[re.Match[str]] = []
    is_empty = True  # wmic leaves a blank line below the headings
    for line in lines:
        headings = list(re.finditer(r"\S+", line))
        if any(heading[0] == "Name" for heading in headings) and not re.search("[:=]", line):
            columns = headings
            is_empty = True
        elif not line.strip():
            columns = columns if is_empty else []  # what follows a table is no row of it
        elif line.strip("- "):
            is_empty = False
            ends = [column.start() for column in columns[1:]]
            for column, end in zip(columns, [*ends, None], strict=False):
                yield column[0].lower(), line[column.start() : end].strip()


def fields_of_json(document: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Of `ConvertTo-Json`, or of `envinfo --json`."""
    section = document.get("System", document)
    if isinstance(section, dict):
        for key, value in section.items():
            yield key.lower(), str(value)


def _names_a_cpu(text: str) -> bool:
    return bool(_ENVINFO_CPU.fullmatch(text) or looks_like_a_product(text) or product(text))


def _chip(text: str) -> Target:
    envinfo = _ENVINFO_CPU.fullmatch(text)
    name = envinfo[2] if envinfo else text
    if name.endswith(_CUT_SHORT) and "@" not in name:
        raise ConfigError(f"the CPU's name is cut short: {name!r}; save `{WINDOWS_COMMAND}`")
    chip = product(name) or catalog.find(name.removeprefix("Apple "))
    if chip is None:
        raise ConfigError(
            f"it lists no CPU flags, and the name {name!r} does not tell the CPU for sure\n"
            f"{WHAT_TO_PASTE}"
        )
    arch = _NODE_ARCHITECTURES.get(envinfo[1], envinfo[1]) if envinfo else chip.arch
    if arch == chip.arch:
        return chip
    narrow = in_32_bit_mode(chip)
    if arch != narrow.arch:
        raise ConfigError(f"it was saved under an emulator: {name} is {chip.arch}, and not {arch}")
    return narrow


def _system(fields: Fields) -> System:
    if fields.first(*_WINDOWS_KEYS):
        return System("windows")
    first_word, _, _ = fields.first("os").lower().partition(" ")
    return System(_SYSTEMS.get(first_word, ""))
