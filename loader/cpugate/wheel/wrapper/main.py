"""The wrapper's process. Its arguments are the settings' file, a tool's name, and the tool's."""

from __future__ import annotations

import json
import os
import sys

from cpugate.wheel.wrapper.arguments import object_file_of
from cpugate.wheel.wrapper.c_command import GUARDED_FLAG, c_command
from cpugate.wheel.wrapper.observing import compile_guarded
from cpugate.wheel.wrapper.rust_command import rust_command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.wheel.wrapper.settings import Settings

RUSTC = "rustc"  # the tool's name for cargo's calls


def main() -> None:
    settings_file, tool, *arguments = sys.argv[1:]
    with open(settings_file, encoding="utf-8") as file:
        settings = json.load(file)
    launcher = []
    if tool in settings["caches"]:
        # A cache must see the flags that we add, so it and the wrapper change places.
        launcher = [settings["caches"][tool]]
        tool = _wrapped_tool(settings, arguments)
        if tool:
            arguments = arguments[1:]
    _restore_variables(settings)

    if not tool:
        command = [*launcher, *arguments]
    elif tool == RUSTC:
        command = rust_command(settings, arguments)
    else:
        command = c_command(settings, tool, arguments)
        if len(settings["tools"][tool]) == 1:  # or else it has a launcher already
            command = [*launcher, *command]
    object_file = object_file_of(command)
    if object_file and GUARDED_FLAG in command:
        sys.exit(compile_guarded(settings, command, object_file))
    os.execvp(command[0], command)


def _wrapped_tool(settings: Settings, command: list[str]) -> str:
    """The name of the wrapper that `command` runs; "" if it runs another program."""
    folder, name = os.path.split(command[0] if command else "")
    return name if name in settings["tools"] and folder in ("", settings["folder"]) else ""


def _restore_variables(settings: Settings) -> None:
    for name, value in settings["users_variables"].items():
        os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value
    # ccache and the like look for the real compiler on PATH, and must not find us again.
    folders = os.environ.get("PATH", "").split(os.pathsep)
    other_folders = [folder for folder in folders if folder != settings["folder"]]
    os.environ["PATH"] = os.pathsep.join(other_folders)
