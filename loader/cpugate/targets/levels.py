"""Targets made from an architecture and added features, as the levels are."""

from __future__ import annotations

from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.cpu.target import Target
from cpugate.targets.models import LEVELS


def name_key(name: str) -> str:
    """Equal for all spellings of a name: "Sandy Bridge", "sandy_bridge"."""
    return name.lower().replace("-", "").replace("_", "").replace(" ", "")


def bare(arch: str) -> Target:
    architecture = ARCHITECTURES[arch]
    return Target(arch.replace("_", "-"), architecture, frozenset(architecture.baseline.split()))


def extended(parent: Target, name: str, adds: str) -> Target:
    return parent.adding(adds.split()).replace(name=name)


def level(name: str) -> Target:
    model = LEVELS[name]
    parent = level(model.parent) if model.parent in LEVELS else bare(model.parent)
    return extended(parent, name, model.adds)
