"""The Python code of a bundle's packages, less their tests."""

from __future__ import annotations

import os
import re

from cpugate.check.bundle import Bundle
from cpugate.errors import FileError
from cpugate.inputs.enclosed import EnclosedTree
from cpugate.packages.package import Package

_TEST_FILE = re.compile(r"(^|/)(tests?/|test_[^/]*$|conftest\.py$)")


def source_paths(bundle: Bundle, owner: Package | None) -> list[str]:
    tree = bundle.tree
    if bundle.wheel and isinstance(tree, EnclosedTree):
        return [path for path in tree.paths() if _is_source(os.path.relpath(path, tree.top))]
    if owner is None:
        return []
    names = filter(_is_source, owner.listed)
    return [os.path.normpath(os.path.join(owner.root, name)) for name in names]


def read_source(bundle: Bundle, path: str) -> bytes:
    try:
        return bundle.tree.read(path)
    except FileError:  # a damaged member is no reason to leave the binaries unjudged
        return b""


def _is_source(name: str) -> bool:
    return name.endswith(".py") and not _TEST_FILE.search(name)
