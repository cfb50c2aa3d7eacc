"""Lets a build import its own module, as stub generators do, on a machine that can't run it.

Every Python of such a build runs this at start-up, whatever its version. It then opens the plainest
target's copy of the module, which was built first.
"""

import json
import os
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType

VARIABLE = "CPUGATE_PLAINEST_MODULES"  # JSON: the build's folder, and the copies by file name


def _redirect(folder: str, copies: "dict[str, str]") -> None:
    original_create_module = ExtensionFileLoader.create_module

    def create_module(loader: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType:
        path = os.path.realpath(spec.origin or "")
        name = os.path.basename(path)
        if path.startswith(folder + os.sep) and name in copies:
            spec = ModuleSpec(spec.name, loader, origin=copies[name])
        return original_create_module(loader, spec)

    ExtensionFileLoader.create_module = create_module  # type: ignore[method-assign,assignment]


# Only the copy that a build runs does anything. cpugate imports this file just to find it.
if VARIABLE in os.environ and not __name__.startswith("cpugate."):
    _redirect(*json.loads(os.environ[VARIABLE]))
