"""Container images, as `docker save` writes them or in the OCI Image Layout.

Layers and whiteouts follow the OCI image specification's "Image Layer Filesystem Changeset".
"""

from __future__ import annotations

import hashlib
import json
import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cpugate.containers import archives
from cpugate.containers.tree import ARCHIVE, TEXT, Node, Tree
from cpugate.containers.unpacking import Budget, Unpacker
from cpugate.cpu.architectures import architecture_named
from cpugate.cpu.target import Target
from cpugate.errors import FileError

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_MAX_INDEXES = 1000
_GO_NAMES = {"386": "x86", "loong64": "loongarch64"}


@dataclass(frozen=True)
class Image:
    platform: str  # "linux/amd64"
    arch: str
    layers: tuple[str, ...]  # names in the layout, lowest first

    @property
    def system(self) -> str:
        return self.platform.partition("/")[0] if "/" in self.platform else "linux"

    def runs_on(self, target: Target) -> bool:
        """Other systems run Linux images in a virtual machine."""
        return target.arch == self.arch and self.system in (
            "linux",
            target.system.os or self.system,
        )


def is_layout_folder(path: str) -> bool:
    names = ("oci-layout", "index.json"), ("manifest.json", "repositories")
    return any(all(os.path.isfile(os.path.join(path, name)) for name in pair) for pair in names)


def images_in(layout: Tree) -> list[Image]:
    """The images of a layout or of an archive of one; none if it is any other archive."""
    try:
        if layout.read("oci-layout") and layout.read("index.json"):
            return list(dict.fromkeys(_of_index(layout)))
        manifest = _docker_manifest(layout)
        return [_image(_json(layout, each["Config"]), each["Layers"]) for each in manifest]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FileError(f"a damaged image: its manifests make no sense ({error!r})") from None


def file_system(image: Image, layout: Tree, path: str, unpacker: Unpacker, budget: Budget) -> Tree:
    tree = Tree(path, is_system=True, system=image.system)
    for layer in image.layers:
        node = layout.nodes.get(layout.resolve(layer))
        if node is None or node.kind not in (ARCHIVE, TEXT):
            raise FileError(f"a damaged image: it lacks its layer {layer}")
        if layer.startswith("blobs/sha256/"):
            with open(node.value, "rb") as file:
                if not layer.endswith(hashlib.file_digest(file, "sha256").hexdigest()):
                    raise FileError(f"a damaged image: its layer {layer} has another digest")
        _apply(list(unpacker.nodes(node.value, layer, budget)), tree)
    return tree


def _apply(layer: list[tuple[archives.Entry, Node | None]], tree: Tree) -> None:
    """Whiteouts go first, since they hide only what lower layers have."""
    lower, folders = dict(tree.nodes), tree.folders()
    hidden = set()
    for entry, _ in layer:
        folder, name = posixpath.split(entry.name)
        if name.startswith(_WHITEOUT):
            last = "" if name == _OPAQUE else name.removeprefix(_WHITEOUT)
            hidden.add(posixpath.join(tree.resolve(folder), last))
        elif entry.kind != archives.FOLDER and entry.name in folders:
            hidden.add(entry.name)  # a file or a link takes a folder's place
    inside = tuple(name if name.endswith("/") or not name else name + "/" for name in hidden)
    if hidden:
        tree.nodes = {
            n: v for n, v in lower.items() if n not in hidden and not n.startswith(inside)
        }
    for entry, node in layer:
        folder, name = posixpath.split(entry.name)
        path = posixpath.join(tree.resolve(folder), name)
        if entry.kind == archives.HARD_LINK:
            node = tree.nodes.get(entry.target)
        if node and not name.startswith(_WHITEOUT):
            tree.nodes[path] = node
        else:
            tree.nodes.pop(path, None)


def _docker_manifest(layout: Tree) -> list[Any]:
    """Other archives have files called manifest.json too."""
    try:
        manifest = _json(layout, "manifest.json")
    except ValueError:
        return []
    is_dockers = isinstance(manifest, list) and all("Layers" in str(each) for each in manifest)
    return manifest if is_dockers else []


def _of_index(layout: Tree) -> Iterator[Image]:
    documents = [_json(layout, "index.json")]
    found = 0
    for document in documents:
        if len(documents) > _MAX_INDEXES:
            raise FileError(f"the image has more than the limit of {_MAX_INDEXES} manifests")
        # `docker save` lists every platform, but keeps only those that were pulled.
        names = [_blob(each) for each in document.get("manifests", ())]
        documents += [_json(layout, name) for name in names if layout.read(name)]
        config = _json(layout, _blob(document["config"])) if "layers" in document else {}
        # The others are attestations and signatures.
        if config.get("architecture", "unknown") != "unknown":
            found += 1
            yield _image(config, list(map(_blob, document["layers"])))
    if not found:
        raise FileError("a damaged image: its index leads to no image")


def _image(config: dict[str, Any], layers: list[str]) -> Image:
    name = str(config.get("architecture", ""))
    architecture = architecture_named(_GO_NAMES.get(name, name))
    platform = "/".join(filter(None, (config.get("os"), name, config.get("variant"))))
    return Image(platform, architecture.name if architecture else name, tuple(map(str, layers)))


def _blob(descriptor: dict[str, Any]) -> str:
    return "blobs/" + str(descriptor["digest"]).replace(":", "/")


def _json(layout: Tree, name: str) -> Any:
    return json.loads(layout.read(name))
