"""Kubernetes nodes as targets, from the labels that node-feature-discovery gives them.

The labels' names are those of its source/cpu, and on x86 of the Go package klauspost/cpuid.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from cpugate.cpu.architectures import Architecture, architecture_named
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import System, Target
from cpugate.errors import ConfigError
from cpugate.targets.chips import x86_chip
from cpugate.targets.linux_description import listed_features, with_sve_width
from cpugate.targets.models import level
from cpugate.targets.pasted import number_in
from cpugate.targets.untold import with_likely_on_request

_CPU = "feature.node.kubernetes.io/cpu-"
_CPUID = f"{_CPU}cpuid."
# A label's key and value, as in `key=value`, `key: value` or `"key": "value"`.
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
# Flags that tell the architecture, where only the CPU's labels were pasted.
_MARKS = {"ASIMD": "arm64", "VFP": "arm", "AESNI": "amd64", "AVX": "amd64", "X87": "amd64"}
# node-feature-discovery leaves these out unless it is configured otherwise.
_FILTERED = "bmi1 bmi2 pclmulqdq cx16 f16c abm popcnt rdrand rdseed sse3 ssse3 sse4_1 sse4_2"
# It has no name for these, or its older releases have none.
_UNNAMED = "clflushopt clwb rdpid sha512 lahf_lm movbe xsave"


@dataclass(frozen=True)
class Node:
    name: str
    labels: dict[str, str]

    def label(self, key: str) -> str:
        return self.labels.get(key, "")

    @property
    def flags(self) -> list[str]:
        """The features that its labels list, such as AVX2."""
        present = [key for key, value in self.labels.items() if value.lower() == "true"]
        return [key.removeprefix(_CPUID) for key in present if key.startswith(_CPUID)]


def nodes_of_json(document: dict[str, Any]) -> list[Node]:
    """From a list of nodes, one node, or one node's labels."""
    items = document.get("items")
    if not isinstance(items, list):
        items = [document]
    return [node for node in map(_node_of_json, items) if node]


def _node_of_json(item: object) -> Node | None:
    if not isinstance(item, dict):
        return None
    metadata = item.get("metadata", {"labels": item})
    if not isinstance(metadata, dict):
        return None
    labels = metadata.get("labels")
    if not isinstance(labels, dict) or not any("kubernetes.io/" in key for key in labels):
        return None
    texts = {key: str(value).lower() for key, value in labels.items()}
    return _node(str(metadata.get("name", "")), texts)


def nodes_of_text(text: str) -> list[Node]:
    if "kubernetes.io/" not in text:
        return []
    nodes = []
    for name, block in _rows_of_table(text) or _blocks(text):
        labels = dict(_LABEL.findall(re.sub(r"[ \t]+", " ", block)))
        if labels:
            nodes.append(_node(name, labels))
    return nodes


def _rows_of_table(text: str) -> list[tuple[str, str]]:
    """Each node's name and text, from `kubectl get nodes --show-labels`."""
    _heading, *pieces = _ROW.split(text)  # a name, the rest of its row, the next name, ...
    # A terminal may have broken a row anywhere.
    rows = [row.replace("\n", "") for row in pieces[1::2]]
    return list(zip(pieces[::2], rows, strict=True))


def _blocks(text: str) -> list[tuple[str, str]]:
    """Each node's name and text, from `kubectl describe nodes` or from YAML."""
    blocks = []
    for block in _BLOCK.split(text):
        name = _NAME.search(block)
        blocks.append((name[1] if name else "", block))
    return blocks


def _node(name: str, labels: dict[str, str]) -> Node:
    return Node(name or labels.get("kubernetes.io/hostname", ""), labels)


def machines(nodes: list[Node]) -> list[Target]:
    unlabelled = [node.name for node in nodes if not node.flags]
    if unlabelled:
        raise ConfigError(
            f"no {_CPU}cpuid labels on node {', '.join(unlabelled[:5]) or 'of this file'}; run "
            "node-feature-discovery there, or leave such nodes out with `kubectl get nodes -l`"
        )
    return [_machine(node) for node in nodes]


def _machine(node: Node) -> Target:
    flags = node.flags
    architecture = _architecture(node)
    table = feature_table(architecture.isa)
    listed = table.find_all(_X86_SPELLINGS.get(flag, flag) for flag in flags)
    if architecture.isa == "x86":
        target = _x86_machine(node, architecture, architecture.baseline_features.union(listed))
    elif architecture.isa == "power":
        target = Target(node.name, architecture, table.with_prerequisites(listed))
    else:
        arm_version = 7 if "VFPV3" in map(str.upper, flags) else 6
        target = Target(node.name, architecture, listed_features(architecture, flags, arm_version))
    target = with_likely_on_request(target)  # few of those have a label
    os = node.label("kubernetes.io/os")
    system = System(os if os in ("linux", "windows") else "")
    return with_sve_width(target, 0).replace(system=system)


def _architecture(node: Node) -> Architecture:
    name = node.label("kubernetes.io/arch") or node.label("beta.kubernetes.io/arch")
    if not name:
        flags = node.flags
        name = next((arch for flag, arch in _MARKS.items() if flag in flags), "")
    architecture = architecture_named(name)
    if architecture is None:
        raise ConfigError("a node needs its label kubernetes.io/arch, such as amd64 or arm64")
    return architecture


def _x86_machine(node: Node, architecture: Architecture, listed: frozenset[str]) -> Target:
    """The listed features, and those that no label can show, of the CPU that it seems to be."""
    hidden = set(_UNNAMED.split())
    if f"{_CPUID}SSE2" not in node.labels:  # every such CPU has it, so the filter is on
        hidden.update(_FILTERED.split())
    model = _likeliest_x86_cpu(node, listed)
    features = feature_table("x86").with_prerequisites(listed | (model.features & hidden))
    return Target(node.name, architecture, features).noting(
        "its labels leave out the commonest features, such as popcnt and bmi2; "
        f"they are taken from {model.name}"
    )


def _likeliest_x86_cpu(node: Node, listed: frozenset[str]) -> Target:
    chip = x86_chip(
        node.label(f"{_CPU}model.vendor_id"),
        number_in(node.label(f"{_CPU}model.family")),
        number_in(node.label(f"{_CPU}model.id")),
        listed=listed,
    )
    # A node without its chip's AVX is a Celeron or a restricted guest, and may lack more.
    if chip and (chip.features & {"avx", "avx2"}) <= listed:
        return chip
    if {"avx2", "fma"} <= listed:
        return level("x86-64-v3")
    if chip or "avx" in listed:
        return level("x86-64-v2")
    return level("x86-64")
