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
        binaries = []
        data_files = []
        # Nuitka fails on a binary that is linked statically, as a program's chooser is.
        for family in importer.families:
            if family.is_program:
                data_files.append(family.chooser)
            if family.is_static:
                data_files += family.builds
            else:
                binaries += _binaries(family, importer)
        module = importer.module.replace("'", "''")  # as YAML escapes it
        lines.append(f"- module-name: '{module}'")
        if data_files:
            patterns = [_relative(path, importer.folder) for path in data_files]
            lines += ["  data-files:", f"    - patterns: {json.dumps(patterns)}"]
        if binaries:
            lines += ["  dlls:", *binaries]
    return "\n".join([*lines, ""])


def _binaries(family: Family, importer: Importer) -> list[str]:
    """Nuitka takes the files that match PREFIX*.SUFFIX, and all that they link."""
    folder, file = posixpath.split(family.chooser)
    stem, suffix = split_suffix(file)
    is_library = not (family.is_module or family.is_program)
    # Nuitka copies by itself what an extension module links, but to the top of its output.
    goes_to_top = is_library and importer.is_extension
    prefix = stem if is_library and not goes_to_top else f"{stem}."  # with the chooser, or without
    lines = [
        "    - from_filenames:",
        f"        relative_path: {json.dumps(_relative(folder, importer.folder))}",
        f"        prefixes: [{json.dumps(prefix)}]",
    ]
    if suffix:
        last_word = suffix.rpartition(".")[2]  # its schema allows no dot
        lines.append(f"        suffixes: [{json.dumps(last_word)}]")
    if family.is_program:
        lines.append("        executable: 'yes'")
    if goes_to_top:
        lines.append("      dest_path: '.'")
    return lines


def _relative(path: str, start: str) -> str:
    return posixpath.relpath(f"/{path}", f"/{start}")
