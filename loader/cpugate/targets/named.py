"""Named CPUs, as targets. Levels are resolved here, and all other names by `catalog`."""

from __future__ import annotations

from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError
from cpugate.targets.models import AARCH32_OF_ARMV8, ALIASES, LEVELS, bare, level, name_key

_ALIASES = {name_key(alias): name for alias, name in ALIASES.items()}
_LEVELS = {name_key(name): name for name in LEVELS}


def target_names() -> list[str]:
    """Every named CPU, once. Aliases, products and instance types are not among them."""
    from cpugate.targets import catalog

    return catalog.names()


def named_target(spelling: str) -> Target:
    name = _ALIASES.get(name_key(spelling), spelling)
    if name_key(name) in _LEVELS:
        return level(_LEVELS[name_key(name)])
    from cpugate.targets import catalog, clouds, products, suggestions

    target = catalog.find(name) or clouds.instance_type(name) or products.product(name)
    if target is None:
        raise ConfigError(suggestions.unknown_target(spelling))
    return target


def levels_of(arch: str) -> list[Target]:
    """The levels of an architecture, plainest first. Some have none."""
    return [target for target in map(level, LEVELS) if target.arch == arch]


def level_of(target: Target) -> str:
    """The best level that `target` meets, or else its architecture."""
    for candidate in reversed(levels_of(target.arch)):
        if candidate.features <= target.features:
            return candidate.name
    return target.arch


def in_32_bit_mode(target: Target) -> Target:
    """The same machine as a 32-bit process sees it."""
    if target.arch == "x86_64":
        narrow = bare("x86").adding(target.features)
    elif target.arch == "aarch64":
        shared = target.features & feature_table("arm").rows.keys()
        narrow = bare("arm").adding([*AARCH32_OF_ARMV8.split(), *shared])
    else:
        raise ConfigError(f"{target.name} is {target.arch}, which has no 32-bit mode that we know")
    return narrow.replace(name=target.name, system=target.system)
