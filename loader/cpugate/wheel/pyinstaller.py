"""The hooks that make PyInstaller collect the builds, which no import statement names."""

from __future__ import annotations

import ast
import configparser
import io
from collections.abc import Collection, Mapping
from pathlib import Path

from cpugate.errors import BuildError
from cpugate.wheel.archive import Unpacked

# A distribution has one entry point of this name, so ours takes the place of the project's own.
_GROUP = "pyinstaller40"
_KEY = "hook-dirs"
# A later merge reads `own` back from published wheels; see `_own_entry_point`.
_PACKAGE = '''"""Tells PyInstaller about the CPU builds of extension modules. Written by cpugate."""


def get_hook_dirs():
    import importlib
    import operator

    folders = list(__path__)
    module, _, function = {own!r}.partition(":")  # the project's own hooks
    if module:
        folders += operator.attrgetter(function)(importlib.import_module(module))()
    return folders
'''
# PyInstaller runs one hook for a module, so ours would displace the project's, or be displaced.
# Instead an early hook has it import an empty module, and the hook of that adds the builds.
_EARLY_HOOK = """def pre_safe_import_module(api):
    graph = api.module_graph
    graph.import_hook({marker!r}, graph.import_hook(api.module_name)[0])
"""
_HOOK = """import os

_site = os.path.dirname(os.path.dirname(__file__))
binaries = [(os.path.join(_site, name), os.path.dirname(name) or ".") for name in {builds!r}]
"""


class _EntryPoints(configparser.ConfigParser):
    """A wheel's entry_points.txt."""

    def __init__(self, wheel: Unpacked) -> None:
        super().__init__(delimiters=("=",), interpolation=None, strict=False)
        self.file_name = f"{wheel.dist_info}/entry_points.txt"
        if self.file_name in wheel.files:
            self.read(wheel.files[self.file_name], encoding="utf-8")

    def optionxform(self, optionstr: str) -> str:
        return optionstr  # names are case-sensitive

    def set_hook(self, value: str) -> None:
        """An empty value removes the entry point."""
        self.read_dict({_GROUP: {_KEY: value}})
        if not value:
            self.remove_option(_GROUP, _KEY)
        if not self.options(_GROUP):
            self.remove_section(_GROUP)

    def text(self) -> str:
        text = io.StringIO()
        self.write(text)
        return text.getvalue()


def hook_files(wheel: Unpacked, builds: Mapping[str, Collection[str]]) -> dict[str, str]:
    """The text of each file to add. `builds` has the installed paths that each import needs."""
    package = hook_package(wheel)
    entry_points = _EntryPoints(wheel)
    own = entry_points.get(_GROUP, _KEY, fallback="").replace(" ", "")
    entry_points.set_hook(f"{package}:get_hook_dirs")
    texts = {
        entry_points.file_name: entry_points.text(),
        f"{package}/__init__.py": _PACKAGE.format(own=own),
    }
    for index, module in enumerate(sorted(builds)):
        marker = f"{package}.builds_{index}"
        early_hook = f"{package}/pre_safe_import_module/hook-{module}.py"
        texts[early_hook] = _EARLY_HOOK.format(marker=marker)
        texts[f"{package}/builds_{index}.py"] = ""
        texts[f"{package}/hook-{marker}.py"] = _HOOK.format(builds=sorted(builds[module]))
    return texts


def without_hooks(wheel: Unpacked) -> dict[str, Path]:
    """The files of a wheel as they were before `hook_files`, with entry_points.txt rewritten."""
    package = hook_package(wheel)
    files = {name: path for name, path in wheel.files.items() if not name.startswith(f"{package}/")}
    entry_points = _EntryPoints(wheel)
    if f"{package}/__init__.py" in wheel.files:
        entry_points.set_hook(_own_entry_point(wheel, package))
    # It is rewritten even if nothing changed, so that wheels with and without hooks compare equal.
    path = files.pop(entry_points.file_name, None)
    if path and entry_points.sections():
        path.write_text(entry_points.text(), encoding="utf-8", newline="\n")
        files[entry_points.file_name] = path
    return files


def _own_entry_point(wheel: Unpacked, package: str) -> str:
    """The project's own entry point that ours has replaced; "" if it had none.

    The wheel's only record of it is the string in `_PACKAGE` that `partition` is called on.
    """
    try:
        tree = ast.parse(wheel.files[f"{package}/__init__.py"].read_bytes())
    except (SyntaxError, ValueError) as error:
        raise BuildError(f"{wheel.origin}: {package} can't be read: {error}") from None
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Constant(value=str(own)), attr="partition"):
                return own
    raise BuildError(f"{wheel.origin}: {package} was not written by cpugate")


def hook_package(wheel: Unpacked) -> str:
    """At the top level, so that PyInstaller need not import the project to find it."""
    project = wheel.dist_info.partition("-")[0]
    return f"_{project.lower().replace('.', '_')}_pyinstaller"
