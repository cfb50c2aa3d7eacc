"""Kubernetes nodes as targets, from the labels that node-feature-discovery gives them.

The labels' names are those of its source/cpu, and on x86 of the Go package klauspost/cpuid.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from cpugate.cpu.architectures import Architecture, architecture_named
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import System, Target
from cpugate.errors import ConfigError
from cpugate.targets.chips import x86_chip
from cpugate.targets.linux_description import listed_features, with_sve_width
from cpugate.targets.models import level
from cpugate.targets.pasted import number_in

Labels = dict[str, str]

_CPU = "feature.node.kubernetes.io/cpu-"
_LABEL = re.compile(r"""(?<![\w.-])([\w.-]{0,60}kubernetes\.io/[\w.-]+)["']?[:=] ?["']?([\w.-]+)""")
# Where a node starts: in `get nodes --show-labels`, `describe nodes` and `get nodes -o yaml`.
_ROW = re.compile(r"^(\S+)[ \t]+(?:Ready|NotReady|Unknown)\b", re.MULTILINE)
_BLOCK = re.compile(r"^(?=Name:|(?:- )?apiVersion:)", re.MULTILINE)
_NAME = re.compile(r"^(?:Name:| {2,4}name:)[ \t]+(\S+)", re.MULTILINE)
_X86_SPELLINGS = {
    "SSE4": "sse4_1",
    "AMD3DNOW": "3dnow",
    "AMD3DNOWEXT": "3dnowext",
    "SM3_X86": "sm3",
    "SM4_X86": "sm4",
}
# It leaves these out unless it is configured otherwise.
_FILTERED = "bmi1 bmi2 pclmulqdq cx16 f16c abm popcnt rdrand rdseed sse3 ssse3 sse4_1 sse4_2"
# It has no name for these, or its older releases have none.
_UNNAMED = "clflushopt clwb rdpid sha512 lahf_lm movbe xsave"


def nodes_of_json(document: dict[str, Any]) -> Iterator[tuple[str, Labels]]:
    """From a list of nodes, one node, or one node's labels."""
    items = document.get("items")
    for item in items if isinstance(items, list) else [document]:
        metadata = item.get("metadata", {"labels": item}) if isinstance(item, dict) else None
        labels = metadata.get("labels") if isinstance(metadata, dict) else None
        if metadata and isinstance(labels, dict) and any("kubernetes.io/" in k for k in labels):
            yield str(metadata.get("name", "")), {k: str(v).lower() for k, v in labels.items()}


def nodes_of_text(text: str) -> Iterator[tuple[str, Labels]]:
    _, *rows = _ROW.split(text)
    if rows:
        # A terminal may have broken a row anywhere.
        nodes = [
            (name, row.replace("\n", "")) for name, row in zip(rows[::2], rows[1::2], strict=True)
        ]
    else:
        nodes = [("".join(_NAME.findall(block)[:1]), block) for block in _BLOCK.split(text)]
    for name, block in nodes:
        if labels := dict(_LABEL.findall(re.sub(r"[ \t]+", " ", block))):
            yield name, labels


def machines(nodes: list[tuple[str, Labels]]) -> list[Target]:
    names = [name or labels.get("kubernetes.io/hostname", "") for name, labels in nodes]
    bare = [name for name, (_, labels) in zip(names, nodes, strict=True) if not _flags(labels)]
    if bare:
        raise ConfigError(
            f"no {_CPU}cpuid labels on node {', '.join(bare[:5]) or 'of this file'}; run "
            "node-feature-discovery there, or leave such nodes out with `kubectl get nodes -l`"
        )
    return [_node(name, labels) for name, (_, labels) in zip(names, nodes, strict=True)]


def _flags(labels: Labels) -> list[str]:
    prefix = f"{_CPU}cpuid."
    present = (key for key, value in labels.items() if value.lower() == "true")
    return [key.removeprefix(prefix) for key in present if key.startswith(prefix)]


def _node(name: str, labels: Labels) -> Target:
    flags = _flags(labels)
    architecture = _architecture(labels, flags)
    table = feature_table(architecture.isa)
    target = Target(name, architecture, frozenset(architecture.baseline.split()))
    listed = filter(None, (table.find(_X86_SPELLINGS.get(flag, flag)) for flag in flags))
    if architecture.isa == "x86":
        target = _x86_node(target, target.features.union(listed), labels)
    elif architecture.isa == "power":
        target = target.replace(features=table.with_prerequisites(listed))
    else:
        version = 7 if "VFPV3" in map(str.upper, flags) else 6
        target = target.replace(features=listed_features(architecture, flags, version))
    os = labels.get("kubernetes.io/os", "")
    system = System(os if os in ("linux", "windows") else "")
    return with_sve_width(target, 0).replace(system=system)


def _architecture(labels: Labels, flags: list[str]) -> Architecture:
    name = labels.get("kubernetes.io/arch") or labels.get("beta.kubernetes.io/arch")
    if name is None:  # only the CPU's labels were pasted
        marks = {"ASIMD": "arm64", "VFP": "arm", "AESNI": "amd64", "AVX": "amd64", "X87": "amd64"}
        name = next((arch for flag, arch in marks.items() if flag in flags), "")
    architecture = architecture_named(name)
    if architecture is None:
        raise ConfigError("a node needs its label kubernetes.io/arch, such as amd64 or arm64")
    return architecture


def _x86_node(target: Target, listed: frozenset[str], labels: Labels) -> Target:
    table = feature_table("x86")
    hidden = set(_UNNAMED.split())
    if f"{_CPU}cpuid.SSE2" not in labels:  # every such CPU has it, so the filter is on
        hidden.update(_FILTERED.split())
    chip = x86_chip(
        labels.get(f"{_CPU}model.vendor_id", ""),
        number_in(labels.get(f"{_CPU}model.family", "")),
        number_in(labels.get(f"{_CPU}model.id", "")),
    )
    vector = {"avx", "avx2"}
    if chip and chip.features & vector <= listed:
        source = chip
    elif listed >= {"avx2", "fma"}:
        source = level("x86-64-v3")
    else:
        source = level("x86-64-v2" if chip or "avx" in listed else "x86-64")
    features = table.with_prerequisites(listed | (source.features & hidden))
    return target.replace(features=features).noting(
        "its labels leave out the commonest features, such as popcnt and bmi2; "
        f"they are taken from {source.name}"
    )
