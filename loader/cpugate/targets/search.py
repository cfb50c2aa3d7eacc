"""List targets, or find them by a part of their name."""

from __future__ import annotations

from collections.abc import Sequence

from cpugate.cpu.target import Target
from cpugate.targets import clouds, products
from cpugate.targets.machines import COMMON
from cpugate.targets.models import ALIASES, LEVELS, name_key
from cpugate.targets.named import named_target, target_names


def all_targets() -> dict[str, Target]:
    return {name: named_target(name) for name in target_names()}


def common_targets() -> dict[str, Target]:
    return {name: named_target(name) for name in (*LEVELS, *COMMON.split())}


def search(words: Sequence[str]) -> dict[str, Target]:
    """By name, the targets that match every word: in their name, architecture, cloud or CPU."""
    if part := products.product(" ".join(words)):
        return {part.name: part}
    descriptions = dict.fromkeys(target_names(), "")  # more text to search in, by name
    descriptions.update(ALIASES)
    for cloud, name, cpus in clouds.examples():
        descriptions[name] = f"{cloud} {cpus}"
    if clouds.instance_type(words[0]):  # of any size, where the examples have one
        descriptions[words[0]] = ""
    found = {}
    for name, description in descriptions.items():
        target = named_target(name)
        if all(_matches(word, name, description, target) for word in words):
            found[name] = target
    return found


def _matches(word: str, name: str, description: str, target: Target) -> bool:
    key = name_key(word)
    if key in name_key(name) or key in name_key(description):
        return True
    # An architecture must be named in full, or "x86" would find those of x86_64 too.
    spellings = [target.arch, *target.architecture.spellings.split()]
    return key in map(name_key, spellings)
