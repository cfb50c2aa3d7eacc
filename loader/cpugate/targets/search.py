"""Find targets by a part of their name."""

from __future__ import annotations

from collections.abc import Sequence

from cpugate.cpu.target import Target
from cpugate.targets import clouds
from cpugate.targets.models import ALIASES, name_key
from cpugate.targets.named import named_target, target_names


def search(words: Sequence[str]) -> dict[str, Target]:
    """By name, the targets that match every word: in their name, architecture, cloud or CPU."""
    described = dict.fromkeys(target_names(), "") | ALIASES
    described |= {name: f"{cloud} {cpus}" for cloud, name, cpus in clouds.examples()}
    if clouds.instance_type(words[0]):  # of any size, where the examples have one
        described[words[0]] = ""
    found = {}
    for name, more in described.items():
        target = named_target(name)
        architectures = map(name_key, [target.arch, *target.architecture.spellings.split()])
        texts, exact = [name_key(name), name_key(more)], {*architectures}
        if all(key in exact or any(key in text for text in texts) for key in map(name_key, words)):
            found[name] = target
    return found
