"""Every named CPU. Of equal names the first counts: ours, the compilers', QEMU's, archspec's."""

from __future__ import annotations

from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.targets import cpu_tables
from cpugate.targets.machines import MACHINES, OVERSTATED, SVE_BITS, UNDERSTATED
from cpugate.targets.models import LEVELS, Model, bare, extended, level, name_key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _read_table(text: str) -> dict[str, tuple[str, str]]:
    """The architecture and all the features of each name in a table of `cpu_tables`."""
    bases = {arch: (arch, "") for arch in ARCHITECTURES}  # what a row may build on
    for row in text.split(";")[:-1]:
        names, _, definition = row.partition("=")
        base, *added = definition.split()
        arch, inherited = bases[base]
        features = " ".join([inherited, *added])
        for name in names.split():
            bases[name] = (arch, features)
    return {name: row for name, row in bases.items() if name not in ARCHITECTURES}


def _index_names() -> dict[str, str]:
    names: dict[str, str] = {}
    for name in (*LEVELS, *MACHINES, *_COMPILERS, *_QEMU, *ARCHITECTURES):
        names.setdefault(name_key(name), name)
    return names


_COMPILERS = _read_table(cpu_tables.COMPILERS)
_QEMU = _read_table(cpu_tables.QEMU)
_NAMES = _index_names()  # by `name_key`


def names() -> list[str]:
    only_in_archspec = [name for name in _archspec() if name_key(name) not in _NAMES]
    all_names = [*_NAMES.values(), *only_in_archspec]
    # QEMU's names, such as Opteron_G3, keep the spelling that its users know.
    return [name if name in _QEMU else name.replace("_", "-") for name in all_names]


def find(spelling: str) -> Target | None:
    key = name_key(spelling)
    if key not in _NAMES:
        return _find_in_archspec(key)
    target = _target(_NAMES[key])
    # QEMU's Icelake-Server lacks some of the chip's features, and only its capitals tell it apart.
    if spelling in _QEMU and not spelling.islower():
        model = _qemu_model(spelling)
        if target.features - model.features:
            return model.replace(features=model.features & target.features)
    return target


def chips(arch: str) -> list[Target]:
    """The CPUs of an architecture that compilers know."""
    return [_compilers_cpu(name) for name, (own, _) in _COMPILERS.items() if own == arch]


def is_virtual(name: str) -> bool:
    """Whether this target's name is a hypervisor's model of a CPU, and no chip's."""
    models = ("x86-64-v2-aes", "epyc-genoa", "epyc-turin")
    return name in models or (name in _QEMU and name not in _COMPILERS)


def lineage(name: str) -> list[Model]:
    """Our model of that name and its ancestors among our models, nearest first."""
    model = LEVELS.get(name) or MACHINES.get(name)
    if model is None:
        return []
    return [model] if model.parent == name else [model, *lineage(model.parent)]


def _target(name: str) -> Target:
    if name in LEVELS:
        return level(name)
    if name in MACHINES:
        model = MACHINES[name]
        parent = bare(name) if model.parent == name else _target(model.parent)
        return extended(parent, name, model.adds).without(model.lacks.split())
    if name in _COMPILERS:
        return _compilers_cpu(name)
    if name in _QEMU:
        return _qemu_model(name)
    return bare(name)


def _compilers_cpu(name: str) -> Target:
    """What compilers say of a CPU, corrected by what its chips really have."""
    arch, features = _COMPILERS[name]
    target = extended(bare(arch), name, f"{features} {UNDERSTATED.get(name, '')}")
    target = target.replace(sve_bits=SVE_BITS.get(name, 0))
    first_core = name.partition(".")[0]
    return target.without(OVERSTATED.get(first_core, "").split())


def _qemu_model(name: str) -> Target:
    arch, features = _QEMU[name]
    return extended(bare(arch), name, features)


def _archspec() -> dict[str, Any]:
    import archspec.cpu

    cpus = archspec.cpu.TARGETS
    return {name: cpu for name, cpu in cpus.items() if cpu.family.name in ARCHITECTURES}


def _find_in_archspec(key: str) -> Target | None:
    for name, cpu in _archspec().items():
        if name_key(name) == key:
            return _from_archspec(cpu)
    return None


def _from_archspec(cpu: Any) -> Target:
    """A CPU that is newer than our tables. archspec lists only some of what each one has."""
    base = bare(cpu.family.name)
    features = {*cpu.features} & feature_table(base.architecture.isa).rows.keys()
    for parent in cpu.parents:
        ancestor = find(parent.name)
        if ancestor and ancestor.arch == base.arch:
            features |= ancestor.features
    return extended(base, cpu.name.replace("_", "-"), " ".join(features))
