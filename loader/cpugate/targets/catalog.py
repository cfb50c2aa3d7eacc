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


def _rows(text: str) -> dict[str, tuple[str, str]]:
    """The architecture and all the features of each name in a table of `cpu_tables`."""
    rows = {arch: (arch, "") for arch in ARCHITECTURES}
    for row in text.split(";")[:-1]:
        names, _, definition = row.partition("=")
        base, *adds = definition.split()
        arch, inherited = rows[base]
        rows.update(dict.fromkeys(names.split(), (arch, " ".join([inherited, *adds]))))
    return {name: row for name, row in rows.items() if name not in ARCHITECTURES}


_COMPILERS, _QEMU = _rows(cpu_tables.COMPILERS), _rows(cpu_tables.QEMU)
_NAMES: dict[str, str] = {}
for _name in (*LEVELS, *MACHINES, *_COMPILERS, *_QEMU, *ARCHITECTURES):
    _NAMES.setdefault(name_key(_name), _name)


def names() -> list[str]:
    others = [name for name in _archspec() if name_key(name) not in _NAMES]
    return [
        name if name in _QEMU else name.replace("_", "-") for name in (*_NAMES.values(), *others)
    ]


def find(spelling: str) -> Target | None:
    key = name_key(spelling)
    if key not in _NAMES:
        cpu = next((cpu for name, cpu in _archspec().items() if name_key(name) == key), None)
        return cpu and _from_archspec(cpu)
    target = _target(_NAMES[key])
    # QEMU's Icelake-Server lacks some of the chip's features, and only its capitals tell it apart.
    is_qemus = spelling in _QEMU and not spelling.islower()
    if is_qemus and not _qemu_model(spelling).features >= target.features:
        return _qemu_model(spelling)
    return target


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
        arch, features = _COMPILERS[name]
        target = extended(bare(arch), name, f"{features} {UNDERSTATED.get(name, '')}")
        overstated = OVERSTATED.get(name.partition(".")[0], "").split()
        return target.replace(sve_bits=SVE_BITS.get(name, 0)).without(overstated)
    return _qemu_model(name) if name in _QEMU else bare(name)


def _qemu_model(name: str) -> Target:
    arch, features = _QEMU[name]
    return extended(bare(arch), name, features)


def _archspec() -> dict[str, Any]:
    import archspec.cpu

    cpus = archspec.cpu.TARGETS
    return {name: cpu for name, cpu in cpus.items() if cpu.family.name in ARCHITECTURES}


def _from_archspec(cpu: Any) -> Target:
    """A CPU that is newer than our tables. archspec lists only some of what each one has."""
    base = bare(cpu.family.name)
    features = {*cpu.features} & feature_table(base.architecture.isa).rows.keys()
    for ancestor in filter(None, (find(each.name) for each in cpu.parents)):
        if ancestor.arch == base.arch:
            features |= ancestor.features
    return extended(base, cpu.name.replace("_", "-"), " ".join(features))
