"""A file system of its own, such as an image's: what it holds, and where its links lead."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from cpugate.containers.archives import HEAD_BYTES, is_named_like_an_archive, kind_of, unopened_kind
from cpugate.containers.records import decoded
from cpugate.formats.names import is_named_like_a_library, is_named_like_a_wheel
from cpugate.formats.read import may_be_binary

BINARY, ARCHIVE, TEXT, LINK = "binary", "archive", "text", "link"
UNOPENED, DAMAGED = "unopened", "damaged"
MAX_LINKS = 40  # in one path, as in Linux
# The files that name packages, those that a system's loader reads, and the parts of an image.
_TEXTS = re.compile(
    r"(.*/)?([^/]+\.dist-info/(RECORD|METADATA)|conda-meta/[^/]+\.json|package\.json)"
    r"|var/lib/dpkg/(status|info/[^/]+\.list)|DEBIAN/control|info/index\.json"
    r"|etc/ld\.so\.cache|etc/ld-musl-\w+\.path"
    r"|index\.json|manifest\.json|oci-layout|blobs/\w+/\w+|\w{64}\.json"
)


@dataclass(frozen=True)
class Node:
    kind: str
    value: str  # where on this machine its bytes are; a link's target; or what is wrong with it


@dataclass
class Tree:
    path: str  # how the report names its top
    nodes: dict[str, Node] = field(default_factory=dict)  # by path from the top, with slashes
    is_system: bool = False  # it has its own loader and C library
    system: str = ""  # the operating system of an image

    def shown(self, name: str) -> str:
        return os.path.join(self.path, name)

    def has(self, name: str) -> bool:
        node = self.nodes.get(self.resolve(name))
        return node is not None and node.kind != LINK

    def of_kind(self, kind: str) -> Iterator[tuple[str, str]]:
        return ((name, node.value) for name, node in self.nodes.items() if node.kind == kind)

    def resolve(self, name: str) -> str:
        """`name` with every link followed. An absolute link or `..` never leaves the tree."""
        done: list[str] = []
        pending, links = name.split("/")[::-1], 0
        while pending:
            part = pending.pop()
            if part == "..":
                done = done[:-1]
            elif part not in ("", "."):
                node = self.nodes.get("/".join([*done, part]))
                if node is None or node.kind != LINK or links == MAX_LINKS:
                    done.append(part)
                else:
                    links += 1
                    done = [] if node.value.startswith("/") else done
                    pending += node.value.split("/")[::-1]
        return "/".join(done)

    def read(self, name: str) -> bytes:
        """A file that `classify` keeps as text or as a binary; empty if there is none."""
        node = self.nodes.get(self.resolve(name))
        if node is None or node.kind not in (TEXT, BINARY):
            return b""
        with open(node.value, "rb") as file:
            return file.read()

    def text(self, name: str) -> str:
        return decoded(self.read(name))

    def folders(self) -> set[str]:
        found = {""}
        for name in self.nodes:
            while (name := posixpath.dirname(name)) not in found:
                found.add(name)
        return found


def classify(name: str, head: bytes) -> Node | None:
    """What a file is to a scan, by its first bytes; None if it is of no interest.

    The node's value is left for the caller to fill in, unless the file can't be opened.
    """
    # A library's name on an archive is a mistake to report, unless a suffix follows it.
    is_misnamed = name.endswith((".so", ".dll", ".dylib", ".pyd"))
    if is_named_like_a_wheel(name) or (kind_of(head[:HEAD_BYTES]) and not is_misnamed):
        return Node(ARCHIVE, "")
    if may_be_binary(head) or is_named_like_a_library(name):
        return Node(BINARY, "")
    if what := unopened_kind(head):
        return Node(UNOPENED, f"it is {what}")
    if is_named_like_an_archive(name):  # such as an error page that was saved in its place
        return Node(ARCHIVE, "")
    return Node(TEXT, "") if _TEXTS.fullmatch(name) else None
