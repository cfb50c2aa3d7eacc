"""Run by `doctor --try` in the environment's own Python, which may be old and lack cpugate.

Arguments: a file for the result, and the modules to import.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
from importlib.machinery import ExtensionFileLoader
from types import ModuleType


def attempt(name: str, errors: list[str]) -> None:
    try:
        importlib.import_module(name)
    except BaseException as error:  # a module may even call sys.exit
        errors.append(f"{name}: {type(error).__name__}: {error}")


def note_extensions() -> set[str]:
    """From now on, the set gets the file of each extension module whose start-up has run."""
    files: set[str] = set()
    execute = ExtensionFileLoader.exec_module

    def execute_and_note(loader: ExtensionFileLoader, module: ModuleType) -> None:
        execute(loader, module)
        files.add(os.path.realpath(loader.path))

    setattr(ExtensionFileLoader, "exec_module", execute_and_note)  # noqa: B010
    return files


def main(result_path: str, *names: str) -> None:
    errors: list[str] = []
    imported = note_extensions()
    for name in names:
        attempt(name, errors)
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        loaded = {line[line.index("/") :].rstrip("\n") for line in maps if "/" in line}
    with open(result_path, "w") as result:
        json.dump(
            {"errors": errors, "loaded": sorted(loaded), "imported": sorted(imported)}, result
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # a thread that a module has started must not hold us
