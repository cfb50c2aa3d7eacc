"""Recorded hosts: what `cpugate host --json` writes, read back as a target."""

from __future__ import annotations

from typing import Any

from cpugate.cpu.architectures import ARCHITECTURES, architecture_named
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError, unknown_name
from cpugate.targets.systems import describe_system

VERSION = 2
# It has the same keys, but says nothing of the features that compilers use only on request.
_FIRST_VERSION = 1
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
    system = describe_system(
        os=fields.get("os", "").strip(),
        libc=fields.get("libc", ""),
        page_size=fields.get("page_size", 0),
        float_abi=fields.get("float_abi", "").strip(),
    )
    target = Target(
        name="",
        architecture=architecture,
        features=table.usable(architecture.baseline_features.union(features)),
        sve_bits=fields.get("sve_bits", 0),
        system=system,
        withheld=tuple((table.named(feature), str(why)) for feature, why in withheld.items()),
    )
    if fields.get("version", _FIRST_VERSION) == _FIRST_VERSION:
        from cpugate.targets.untold import with_likely_on_request

        return with_likely_on_request(target)
    return target


def _checked_fields(document: dict[str, Any]) -> dict[str, Any]:
    fields = {key.lower(): value for key, value in document.items() if value is not None}
    if fields.get("version", VERSION) not in (_FIRST_VERSION, VERSION):
        raise ConfigError(
            f"its version is {fields['version']!r}, and this cpugate reads up to version {VERSION}"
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
