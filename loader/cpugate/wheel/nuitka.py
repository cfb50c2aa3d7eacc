"""The package configuration that makes Nuitka copy the builds. Pure.

Nuitka looks for none in a wheel, so its user must name this one.
"""

from __future__ import annotations

import json
import posixpath
from collections.abc import Sequence

from cpugate.formats.names import split_suffix
from cpugate.wheel.freezing import Family, Importer

FILE_NAME = "nuitka.yml"


def configuration(importers: Sequence[Importer]) -> str:
    lines = ["# For Nuitka's --user-package-configuration-file. Written by cpugate.", "---"]
    for importer in importers:
        lines += [f"- module-name: '{importer.module}'", "  dlls:"]
        for family in importer.families:
            lines += _entry(family, importer.folder)
    return "\n".join([*lines, ""])


def _entry(family: Family, start: str) -> list[str]:
    """Nuitka takes the files that match PREFIX*.SUFFIX."""
    folder, file = posixpath.split(family.chooser)
    stem, suffix = split_suffix(file)
    relative = posixpath.relpath(f"/{folder}", f"/{start}")
    # A library's chooser is named too, or Nuitka would put it in another folder than its builds.
    prefix = f"{stem}." if family.is_module else stem
    lines = [
        "    - from_filenames:",
        f"        relative_path: {json.dumps(relative)}",
        f"        prefixes: [{json.dumps(prefix)}]",
    ]
    if suffix:
        lines.append(f"        suffixes: [{json.dumps(suffix.removeprefix('.'))}]")
    if family.is_program:
        lines.append("        executable: 'yes'")
    return lines
