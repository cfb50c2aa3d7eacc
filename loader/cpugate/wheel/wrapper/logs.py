"""What the wrappers note during one build. Each log is a file with one JSON value a line."""

from __future__ import annotations

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

REPLACED_LOG = "replaced"  # a flag of the project's that gave way to the target's
REORDERING_LOG = "reordering"  # a flag that lets the compiler reorder sums
GUARDED_LOG = "guarded"  # the name of a source file that kept flags beyond the target
MODULES_LOG = "modules"  # a module that a guarded unit defines, and the unit's features
LOWERING_LOG = "lowering"  # a flag of the project's that takes a feature away
UNWRAPPED_LOG = "unwrapped"  # a linked file's name, and an input that no wrapper made
FORTRAN_LOG = "fortran"  # the name of an object that was compiled from Fortran
JUDGEMENTS_LOG = "judgements"  # a unit's flags, and what `judge_unit` said of them
OBJECTS_LOG = "objects"  # an object file, and the folder and the command that made it


def write_log(folder: str, name: str, value: object) -> None:
    """One write in append mode, since compilers run side by side."""
    with open(os.path.join(folder, name), "ab", buffering=0) as file:
        file.write(json.dumps(value).encode() + b"\n")


def read_log(folder: str, name: str) -> list[Any]:
    path = os.path.join(folder, name)
    if not os.path.exists(path):
        return []
    with open(path, "rb") as file:
        # A line without its end is still being written.
        return [json.loads(line) for line in file if line.endswith(b"\n")]
