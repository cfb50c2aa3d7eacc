"""The hooks that make PyInstaller collect the builds, which no import statement names."""

from __future__ import annotations

import configparser
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from cpugate.build.wheel.archive import Unpacked

_GROUP, _KEY = "pyinstaller40", "hook-dirs"
_PACKAGE = '''"""Tells PyInstaller about the CPU builds of extension modules. Written by cpugate."""


def get_hook_dirs():
    import importlib

    folders = list(__path__)
    module, _, function = {own!r}.partition(":")  # the project's own hooks
    if module:
        folders += getattr(importlib.import_module(module), function)()
    return folders
'''
_HOOK = """import os

_site = os.path.dirname(os.path.dirname(__file__))
binaries = [(os.path.join(_site, name), os.path.dirname(name) or ".") for name in {builds!r}]
"""


def hook_files(wheel: Unpacked, builds: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The text of each file to add. `builds` has the installed paths of each module's builds."""
    package, points = _package(wheel), _entry_points(wheel)
    own = points.get(_GROUP, _KEY, fallback="").replace(" ", "")
    points.read_dict({_GROUP: {_KEY: f"{package}:get_hook_dirs"}})
    return {
        f"{wheel.dist_info}/entry_points.txt": _text(points),
        f"{package}/__init__.py": _PACKAGE.format(own=own),
        **{f"{package}/hook-{m}.py": _HOOK.format(builds=list(b)) for m, b in builds.items()},
    }


def without_hooks(wheel: Unpacked) -> dict[str, Path]:
    """The files of a wheel as they were before `hook_files`, with entry_points.txt rewritten."""
    package, points = _package(wheel), _entry_points(wheel)
    files = {name: path for name, path in wheel.files.items() if not name.startswith(f"{package}/")}
    if init := wheel.files.get(f"{package}/__init__.py"):
        if own := init.read_text(encoding="utf-8").split("function = '")[1].partition("'")[0]:
            points.set(_GROUP, _KEY, own)
        else:
            points.remove_option(_GROUP, _KEY)
            if not points.options(_GROUP):
                points.remove_section(_GROUP)
    # One spelling for all, so that wheels with and without hooks compare equal.
    if path := files.pop(f"{wheel.dist_info}/entry_points.txt", None):
        path.write_text(_text(points), encoding="utf-8", newline="\n")
        if points.sections():
            files[f"{wheel.dist_info}/entry_points.txt"] = path
    return files


def _package(wheel: Unpacked) -> str:
    """At the top level, so that PyInstaller need not import the project to find it."""
    return f"_{wheel.dist_info.partition('-')[0].lower().replace('.', '_')}_pyinstaller"


def _entry_points(wheel: Unpacked) -> configparser.ConfigParser:
    points = configparser.ConfigParser(delimiters=("=",), interpolation=None, strict=False)
    vars(points)["optionxform"] = str  # names are case-sensitive
    points.read(wheel.files.get(f"{wheel.dist_info}/entry_points.txt", []), encoding="utf-8")
    return points


def _text(points: configparser.ConfigParser) -> str:
    text = io.StringIO()
    points.write(text)
    return text.getvalue()
