"""Container images, as `docker save` writes them or in the OCI Image Layout."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cpugate.cpu.architectures import architecture_named
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError, FileError
from cpugate.inputs.limits import LimitError
from cpugate.inputs.tree import Tree
from cpugate.targets.named import named_target

_MAX_MANIFESTS = 1000
_LAYOUT_MARKS = (("oci-layout", "index.json"), ("manifest.json", "repositories"))
# Images name architectures as Go does.
_GO_NAMES = {"386": "x86", "loong64": "loongarch64"}
# By architecture, our name for the level of a variant, from the OCI image index's "Platform
# Variants": amd64/v3 is x86-64-v3, arm/v7 is armv7, and ppc64le/power9 is power9le.
_VARIANT_LEVELS = {"x86_64": "x86-64-{}", "arm": "arm{}", "aarch64": "arm{}-a", "ppc64le": "{}le"}


@dataclass(frozen=True)
class Image:
    platform: str  # "linux/amd64/v3"
    os: str
    arch: str
    variant_features: frozenset[str]  # that a machine must have to get this variant
    layers: tuple[str, ...]  # names in the layout, lowest first


def is_layout_folder(names: Collection[str]) -> bool:
    """By the names of what a folder holds."""
    return any(first in names and second in names for first, second in _LAYOUT_MARKS)


def images_in(layout: Tree) -> list[Image]:
    """The images of a layout, or of an archive of one. Any other tree has none."""
    try:
        if _read(layout, "oci-layout") and _read(layout, "index.json"):
            return list(dict.fromkeys(_oci_images(layout)))
        return [
            _image(_document(layout, entry["Config"]), entry["Layers"])
            for entry in _docker_manifest(layout)
        ]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FileError(f"a damaged image: its manifests make no sense ({error!r})") from None


def images_for(target: Target, images: Sequence[Image]) -> list[Image]:
    """Those that a container runtime would take: of several variants, the best that fits."""
    # Other systems run Linux images in a virtual machine.
    same_platform = [
        image
        for image in images
        if image.arch == target.arch and (image.os == "linux" or target.system.os in ("", image.os))
    ]
    fitting = [image for image in same_platform if image.variant_features <= target.features]
    if not fitting:
        return same_platform  # their code will show what the target lacks
    most = max(len(image.variant_features) for image in fitting)
    return [image for image in fitting if len(image.variant_features) == most]


def _docker_manifest(layout: Tree) -> list[Any]:
    """Other archives have files called manifest.json too."""
    try:
        manifest = _document(layout, "manifest.json")
    except ValueError:
        return []
    if isinstance(manifest, list) and all("Layers" in str(entry) for entry in manifest):
        return manifest
    return []


def _oci_images(layout: Tree) -> Iterator[Image]:
    # Each document, with the platform that its index gave it.
    pending: list[tuple[Any, dict[str, Any]]] = [(_document(layout, "index.json"), {})]
    has_image = False
    for document, platform in pending:
        if len(pending) > _MAX_MANIFESTS:
            raise LimitError(f"the image has more than the limit of {_MAX_MANIFESTS} manifests")
        for descriptor in document.get("manifests", ()):
            # `docker save` lists every platform, but keeps only those that were pulled.
            if data := _read(layout, _blob_name(descriptor)):
                pending.append((json.loads(data), descriptor.get("platform", {})))
        if "layers" not in document:
            continue
        config = platform | _document(layout, _blob_name(document["config"]))
        # The others are attestations and signatures.
        if config.get("architecture", "unknown") != "unknown":
            has_image = True
            yield _image(config, list(map(_blob_name, document["layers"])))
    if not has_image:
        raise FileError("a damaged image: its index leads to no image")


def _image(config: dict[str, Any], layers: list[str]) -> Image:
    go_name = str(config.get("architecture", ""))
    architecture = architecture_named(_GO_NAMES.get(go_name, go_name))
    arch = architecture.name if architecture else go_name
    variant = str(config.get("variant") or "")
    return Image(
        platform="/".join(filter(None, (config.get("os"), go_name, variant))),
        os=config.get("os") or "linux",
        arch=arch,
        variant_features=_variant_features(arch, variant),
        layers=tuple(map(str, layers)),
    )


def _variant_features(arch: str, variant: str) -> frozenset[str]:
    if not variant or arch not in _VARIANT_LEVELS:
        return frozenset()
    try:
        level = named_target(_VARIANT_LEVELS[arch].format(variant.removesuffix(".0")))
    except ConfigError:  # amd64/v1, or one that we don't know
        return frozenset()
    if level.arch != arch:
        return frozenset()
    return level.features.difference(level.architecture.baseline.split())


def _blob_name(descriptor: dict[str, Any]) -> str:
    return "blobs/" + str(descriptor["digest"]).replace(":", "/")


def _read(layout: Tree, name: str) -> bytes:
    return layout.read(os.path.join(layout.top, name))


def _document(layout: Tree, name: str) -> Any:
    return json.loads(_read(layout, name))
