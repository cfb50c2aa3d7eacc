"""Compile objects again, for a program that the build may run where its target's code can't."""

from __future__ import annotations

import os

from cpugate.wheel.wrapper.arguments import is_fortran, object_file_of
from cpugate.wheel.wrapper.logs import OBJECTS_LOG, read_log, write_log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.wheel.wrapper.settings import Settings


def remember_command(settings: Settings, command: list[str]) -> None:
    """Log how an object is made, so that `plainest_object` can make it again."""
    object_file = object_file_of(command)
    if object_file:
        recipe = [os.getcwd(), command]
        write_log(settings["logs"], OBJECTS_LOG, [os.path.abspath(object_file), recipe])


def plainest_object(settings: Settings, word: str) -> str:
    """If `word` is an object of this build, a copy that is compiled for the plainest target.

    The build may run the program that it links it into, and this machine can't run the target.
    """
    if not word.endswith(".o"):
        return word
    path = os.path.abspath(word)
    recipes = dict(read_log(settings["logs"], OBJECTS_LOG))
    if path not in recipes:
        return word
    import subprocess

    folder, command = recipes[path]
    copy = f"{path}.plainest.o"
    command[command.index("-o") + 1] = copy
    plainest = settings["plainest"]
    flags = plainest["fortran_flags"] if any(map(is_fortran, command)) else plainest["flags"]
    done = subprocess.run([*command, *flags], cwd=folder)
    return copy if done.returncode == 0 else word
