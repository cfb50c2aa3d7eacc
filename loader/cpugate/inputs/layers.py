"""An image's file system, by the OCI image specification's "Image Layer Filesystem Changeset"."""

from __future__ import annotations

import hashlib
import os
import posixpath
from collections.abc import Sequence

from cpugate.errors import FileError
from cpugate.inputs.enclosed import ArchiveTree
from cpugate.inputs.files import DiskFile
from cpugate.inputs.images import Image
from cpugate.inputs.limits import Budget
from cpugate.inputs.tree import Tree
from cpugate.inputs.unpacking import Member, Unpacker

_WHITEOUT = ".wh."
_OPAQUE_WHITEOUT = ".wh..wh..opq"
_SHA256_BLOBS = "blobs/sha256/"


def file_system(
    image: Image, layout: Tree, top: str, unpacker: Unpacker, budget: Budget
) -> ArchiveTree:
    tree = ArchiveTree(top, unpacker)
    tree.is_system = True
    for name in image.layers:
        layer = _verified_layer(layout, name, unpacker)
        _apply(unpacker.members(layer, name, budget), tree)
    return tree


def _verified_layer(layout: Tree, name: str, unpacker: Unpacker) -> DiskFile:
    file = layout.file_at(os.path.join(layout.top, name))
    if file is None or file.content is None:
        raise FileError(f"a damaged image: it lacks its layer {name}")
    layer = unpacker.on_disk(file.content)
    if name.startswith(_SHA256_BLOBS):
        with open(layer.path, "rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        if digest != name.removeprefix(_SHA256_BLOBS):
            raise FileError(f"a damaged image: its layer {name} has another digest")
    return layer


def _apply(layer: Sequence[Member], tree: ArchiveTree) -> None:
    own_names: set[str] = set()  # what this layer has added, and the folders above that
    for member in layer:
        folder, base_name = posixpath.split(member.name)
        if base_name == _OPAQUE_WHITEOUT:
            _hide(tree.children(tree.resolve(folder)), own_names, tree)
        elif base_name.startswith(_WHITEOUT):
            hidden = base_name.removeprefix(_WHITEOUT)
            if hidden not in ("", ".", ".."):
                _hide([posixpath.join(tree.resolve(folder), hidden)], own_names, tree)
        else:
            name = tree.add(member)
            while name and name not in own_names:
                own_names.add(name)
                name = posixpath.dirname(name)


def _hide(names: list[str], own_names: set[str], tree: ArchiveTree) -> None:
    """A whiteout hides only what lower layers have, wherever in its own layer it stands."""
    while names:
        name = names.pop()
        if name in own_names:
            names += tree.children(name)
        else:
            tree.remove(name)
