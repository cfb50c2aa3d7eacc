"""Named CPUs: our own models, then archspec's."""

from __future__ import annotations

from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError, unknown_name
from cpugate.targets.models import (
    AARCH32_OF_ARMV8,
    ALIASES,
    COMPLETIONS,
    LEVELS,
    MACHINES,
    SVE_BITS,
    Model,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OWN = LEVELS | MACHINES


def _key(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def _archspec() -> dict[str, Any]:
    import archspec.cpu

    cpus = archspec.cpu.TARGETS
    return {name: cpu for name, cpu in cpus.items() if cpu.family.name in ARCHITECTURES}


def target_names() -> list[str]:
    """Every named CPU, once."""
    names: dict[str, str] = {}
    for name in (*LEVELS, *_archspec(), *MACHINES, *ARCHITECTURES):
        names.setdefault(_key(name), name.replace("_", "-"))
    return list(names.values())


def named_target(spelling: str) -> Target:
    wanted = _key(spelling)
    wanted = next((_key(real) for alias, real in ALIASES.items() if _key(alias) == wanted), wanted)
    for name, model in _OWN.items():
        if _key(name) == wanted:
            return _from_model(model)
    for name in (*_archspec(), *ARCHITECTURES):
        if _key(name) == wanted:
            return _from_archspec(name) if name in _archspec() else _bare(name)
    message = unknown_name("target", spelling, [*target_names(), *ALIASES])
    raise ConfigError(f"{message} (`cpugate targets` lists them)")


def own_lineage(name: str) -> list[Model]:
    """Our model of that name and its ancestors among our models, nearest first."""
    return [_OWN[name], *own_lineage(_OWN[name].parent)] if name in _OWN else []


def archspec_cpu(name: str) -> Any:
    return _archspec().get(name.replace("-", "_"))


def level_of(target: Target) -> str:
    """The best level that `target` meets, or else its architecture."""
    levels = [_from_model(model) for model in LEVELS.values()]
    met = [each for each in levels if each.arch == target.arch and each.features <= target.features]
    return met[-1].name if met else target.arch


def in_32_bit_mode(target: Target) -> Target:
    """The same CPU as a 32-bit process sees it."""
    if target.arch == "x86_64":
        return _extend(_bare("x86"), target.name, " ".join(target.features))
    if target.arch == "aarch64":
        shared = target.features & feature_table("arm").rows.keys()
        return _extend(_bare("arm"), target.name, " ".join([AARCH32_OF_ARMV8, *shared]))
    raise ConfigError(f"{target.name} is {target.arch}, which has no 32-bit mode that we know")


def _bare(arch: str) -> Target:
    architecture = ARCHITECTURES[arch]
    return Target(arch.replace("_", "-"), architecture, frozenset(architecture.baseline.split()))


def _extend(parent: Target, name: str, adds: str) -> Target:
    table = feature_table(parent.architecture.isa)
    features = table.with_prerequisites([*parent.features, *adds.split()])
    return parent.replace(name=name, features=features)


def _from_model(model: Model) -> Target:
    if model.parent in _OWN:
        parent = _from_model(_OWN[model.parent])
    elif model.parent in ARCHITECTURES:
        parent = _bare(model.parent)
    else:
        parent = _from_archspec(model.parent)
    return _extend(parent, model.name, model.adds)


def _from_archspec(name: str) -> Target:
    cpu = _archspec()[name]
    bare = _bare(cpu.family.name)
    known = feature_table(bare.architecture.isa).rows
    lineage = [each.name for each in (cpu, *cpu.ancestors)]
    adds = [feature for feature in cpu.features if feature in known]
    adds += [COMPLETIONS.get(each, "") for each in lineage]
    sve_bits = next((SVE_BITS[each] for each in lineage if each in SVE_BITS), 0)
    return _extend(bare, name.replace("_", "-"), " ".join(adds)).replace(sve_bits=sve_bits)
