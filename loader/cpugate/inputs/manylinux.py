"""The symbol versions that a manylinux tag allows, by the policies that auditwheel ships."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from typing import Any

from cpugate._text import parse_version


@dataclass(frozen=True)
class Policy:
    glibc: tuple[int, ...]  # the latest of its versions, which can be later than the tag's
    libraries: frozenset[str]  # those that the system is trusted to have
    versions: frozenset[str]  # such as "GLIBCXX_3.4.19"

    def forbids(self, library: str, version: str) -> bool:
        """Only libraries with a rule count. glibc's versions are left to `glibc`."""
        family, _, _number = version.partition("_")
        if library not in self.libraries or family == "GLIBC" or version in self.versions:
            return False
        return any(allowed.startswith(f"{family}_") for allowed in self.versions)


@cache
def policy_of(glibc: tuple[int, ...], machine: str) -> Policy | None:
    """A tag without a policy of its own is allowed no more than the next one that has."""
    for release, policy in _policies():
        by_family = policy["symbol_versions"].get(machine)
        if release < glibc or not by_family:
            continue
        versions = {f"{family}_{name}" for family, names in by_family.items() for name in names}
        # CentOS 7 for aarch64 has GLIBC_2.18.
        own = [parse_version(name)[:2] for name in by_family["GLIBC"]] if release == glibc else []
        return Policy(max([glibc, *own]), frozenset(policy["lib_whitelist"]), frozenset(versions))
    return None


@cache
def _policies() -> list[tuple[tuple[int, ...], dict[str, Any]]]:
    """Each with the glibc in its name, oldest first."""
    from importlib import resources  # slow, and only a wheel needs it

    file = resources.files("auditwheel") / "policy" / "manylinux-policy.json"
    found = []
    for policy in json.loads(file.read_bytes()):
        kind, *numbers = policy["name"].split("_")
        if kind == "manylinux":
            found.append((tuple(map(int, numbers)), policy))
    return sorted(found, key=lambda row: row[0])
