"""Recorded hosts: what `cpugate host --json` writes, read back as a target."""

from __future__ import annotations

from typing import Any

from cpugate.cpu.architectures import ARCHITECTURES, architecture_named
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError, unknown_name
from cpugate.targets.systems import describe_system

VERSION = 1
_FIELDS: dict[str, type] = {
    "version": int,
    "arch": str,
    "features": list,
    "sve_bits": int,
    "os": str,
    "libc": str,
    "page_size": int,
    "float_abi": str,
    "withheld": dict,
    "details": dict,
}


def record(target: Target) -> dict[str, Any]:
    system = target.system
    return {
        "version": VERSION,
        "arch": target.arch,
        "features": sorted(target.features),
        "sve_bits": target.sve_bits or None,
        "os": system.os or None,
        "libc": system.libc_text or None,
        "page_size": system.page_size or None,
        "float_abi": system.float_abi or None,
        "withheld": dict(target.withheld),
    }


def from_record(document: dict[str, Any]) -> Target:
    """The host, without a name."""
    fields = _checked_fields(document)
    architecture = architecture_named(fields["arch"].strip())
    if architecture is None:
        raise ConfigError(unknown_name("architecture", fields["arch"], ARCHITECTURES))
    table = feature_table(architecture.isa)
    features = [table.named(str(feature)) for feature in fields["features"]]
    withheld = fields.get("withheld", {})
    return Target(
        "",
        architecture,
        table.usable([*features, *architecture.baseline.split()]),
        fields.get("sve_bits", 0),
        describe_system(
            fields.get("os", "").strip(),
            fields.get("libc", ""),
            fields.get("page_size", 0),
            fields.get("float_abi", "").strip(),
        ),
        tuple((table.named(feature), str(why)) for feature, why in withheld.items()),
    )


def _checked_fields(document: dict[str, Any]) -> dict[str, Any]:
    fields = {key.lower(): value for key, value in document.items() if value is not None}
    if fields.get("version", VERSION) != VERSION:
        raise ConfigError(
            f"its version is {fields['version']!r}, and this cpugate reads version {VERSION}"
        )
    for key, value in fields.items():
        if key not in _FIELDS:
            raise ConfigError(unknown_name("key", key, _FIELDS))
        if type(value) is not _FIELDS[key]:
            raise ConfigError(f"{key!r} must be of type {_FIELDS[key].__name__}, not {value!r}")
    for key in ("arch", "features"):
        if key not in fields:
            raise ConfigError(f"{key!r} is missing; save the output of `cpugate host --json`")
    return fields
