"""Stands in for the C, C++ and Rust compilers, and gives each unit one target's flags.

It runs as a script for every file that is compiled, so it imports little: the rest of cpugate only
for a unit with CPU flags of its own. Its arguments are the settings' file, a tool's name, and that
tool's arguments. `toolchain.py` writes the settings.
"""

from __future__ import annotations

import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Settings = dict[str, Any]

_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".m", ".mm", ".S")
_ONLY_PREPROCESS = {"-E", "-M", "-MM"}
_MAKES_NO_PROGRAM = {"-c", "-S", "-r", "-shared", "-bundle", "-dynamiclib", "-fsyntax-only"}
_PASS_THE_NEXT_WORD_ON = ("-Xlinker", "-Xassembler", "-Xclang", "-mllvm", "-o", "-MF", "-MT", "-MQ")
_CHOOSE_A_PLATFORM = ("-m32", "-mx32", "--target=", "-target")
_REORDER_SUMS = ("-ffast-math", "-Ofast", "-fassociative-math", "-funsafe-math-optimizations")
_NOT_CPU_FEATURES = ("crt-static",)  # among Rust's target features


def main() -> None:
    settings_file, tool, *arguments = sys.argv[1:]
    with open(settings_file, encoding="utf-8") as file:
        settings = json.load(file)
    # ccache and the like look for the real compiler on PATH, and must not find us again.
    folders = os.environ.get("PATH", "").split(os.pathsep)
    os.environ["PATH"] = os.pathsep.join(each for each in folders if each != settings["folder"])
    if tool == "rustc":
        command = _rust_command(settings, arguments)
    else:
        command = _c_command(settings, settings["tools"][tool], arguments)
    if "-DCPUGATE_GUARDED" in command and "-c" in command and "-o" in command[:-1]:
        sys.exit(_compile_guarded(settings, command))
    os.execvp(command[0], command)


def _compile_guarded(settings: Settings, command: list[str]) -> int:
    """Log what a guarded unit needs if it defines a module: no C code can check the CPU first."""
    import subprocess

    status = subprocess.run(command).returncode
    if status == 0:
        sys.path[:] = settings["sys_path"]
        from cpugate.build.wheel.unit_flags import modules_defined

        output = command[command.index("-o") + 1]
        for entry in modules_defined(settings["compiler"], command, output):
            _log(settings, "entries", entry)
    return status


def _c_command(settings: Settings, compiler: list[str], given: list[str]) -> list[str]:
    arguments = _with_response_files(given)
    pairs = list(zip(["", *arguments], arguments, strict=False))
    words = [word for before, word in pairs if before not in _PASS_THE_NEXT_WORD_ON]
    sources = [word for word in words if word.endswith(_SOURCES) and not word.startswith("-")]
    has_source = bool(sources) or any(word.startswith("-x") for word in words) or "-" in words
    makes_program = (_MAKES_NO_PROGRAM | _ONLY_PREPROCESS).isdisjoint(words)
    # A build may run its own programs, so they get the flags of the plainest target.
    build = settings["plainest" if makes_program else "build"]
    if makes_program and not settings["runs_here"]:
        arguments = [_plainest_object(settings, word) for word in arguments]
    if not has_source or _is_for_another_platform(settings, words):
        return [*compiler, *(given if arguments == _with_response_files(given) else arguments)]

    own = [word for word in words if word.startswith("-m") or word == "-xHost"]
    replaced, is_guarded = _judge_flags(settings, build, own)
    is_real = sources and not makes_program and not _is_probe(sources[0])
    for flag in replaced if is_real else ():
        _log(settings, "notes", f"{flag} is replaced by each target's own flags")
    for flag in (word for word in words if word in _REORDER_SUMS and is_real):
        _log(settings, "notes", f"{flag} lets the results differ with the width of the vectors")
    if is_guarded and is_real:
        _log(settings, "guarded", os.path.basename(sources[0]))
    # The last flag wins. So a guarded unit's CPU flags go last, and every unit's -mno-* flags.
    kept = [flag for flag in own if flag not in replaced]
    last = [flag for flag in kept if is_guarded or flag.startswith(("-mno-", "-mtune="))]
    last = [flag for flag in last if flag != "-mllvm"] + ["-DCPUGATE_GUARDED"] * is_guarded
    stamp = settings["stamp_flags"] if _ONLY_PREPROCESS.isdisjoint(words) else []
    # Build systems compile in folders with random names, which must not reach the debug info.
    first = [*settings["first_flags"], f"-fdebug-prefix-map={os.getcwd()}=."]
    rest = [word for word in arguments if word not in replaced]
    if "-c" in words and "-o" in arguments[:-1] and not settings["runs_here"]:
        _remember(settings, arguments[arguments.index("-o") + 1], [*compiler, *first, *rest])
    return [*compiler, *first, *rest, *build["flags"], *last, *stamp]


def _judge_flags(settings: Settings, build: Settings, own: list[str]) -> tuple[list[str], bool]:
    """Which of a unit's flags give way to the target's, and whether the unit is guarded."""
    native = [flag for flag in own if "=native" in flag or flag == "-xHost"]
    harmless = ("-m64", "-mno-", "-mtune=", "-mllvm", "-mmacosx-", "-mcmodel=", "-mtls-")
    rest = [flag for flag in own if flag not in native and not flag.startswith(harmless)]
    if not rest:
        return native, False
    # Asking the compiler is slow, and most units of a project have the same flags.
    key = json.dumps([build["flags"], rest])
    known = dict(_logged(settings, "flags"))
    if key not in known:
        sys.path[:] = settings["sys_path"]
        from cpugate.build.wheel.unit_flags import judge_unit

        known[key] = judge_unit(settings["compiler"], build, settings["project_wide"], rest)
        _log(settings, "flags", [key, known[key]])
    raising, is_guarded = known[key]
    return native + raising, is_guarded


def _is_for_another_platform(settings: Settings, words: list[str]) -> bool:
    if not any(word.startswith(_CHOOSE_A_PLATFORM) for word in words):
        return False
    sys.path[:] = settings["sys_path"]
    from cpugate.build.wheel.unit_flags import is_for_another_platform

    return is_for_another_platform(settings["compiler"], words)


def _is_probe(source: str) -> bool:
    """Whether a build system wrote this file to try a flag. It only decides what is noted."""
    path = os.path.abspath(source)
    marks = ("CMakeFiles/", "meson-private/", "/conftest.", "/flag_check", "/flagcheck")
    return any(mark in path for mark in marks) or os.path.basename(path).startswith("tmp")


def _with_response_files(arguments: list[str]) -> list[str]:
    expanded = []
    for word in arguments:
        if word.startswith("@") and os.path.isfile(word[1:]):
            import shlex

            with open(word[1:], errors="surrogateescape") as file:
                expanded += shlex.split(file.read())
        else:
            expanded.append(word)
    return expanded


def _remember(settings: Settings, output: str, command: list[str]) -> None:
    _log(settings, "objects", [os.path.abspath(output), [os.getcwd(), command]])


def _plainest_object(settings: Settings, word: str) -> str:
    """This machine can't run the target, so a program's objects are compiled again for it."""
    recipe = word.endswith(".o") and dict(_logged(settings, "objects")).get(os.path.abspath(word))
    if not recipe:
        return word
    import subprocess

    folder, command = recipe
    command[command.index("-o") + 1] = output = os.path.abspath(word) + ".plainest.o"
    failed = subprocess.run([*command, *settings["plainest"]["flags"]], cwd=folder).returncode
    return word if failed else output


def _rust_command(settings: Settings, arguments: list[str]) -> list[str]:
    """cargo passes --target for all but build scripts and macros, which run on this machine."""
    command = [*settings["rustc_wrapper"], *arguments]
    if not any(word.partition("=")[0] == "--target" for word in arguments):
        return command
    kept: list[str] = []
    for word in command:
        if kept[-1:] == ["-C"]:
            word = kept.pop() + word
        option, _, value = word.replace("target_", "target-").partition("=")
        if option in ("-Ctarget-cpu", "-Ctarget-feature"):
            others = [each for each in value.split(",") if each[1:] in _NOT_CPU_FEATURES]
            if others != value.split(","):
                _log(settings, "notes", f"-C {word[2:]} is replaced by each target's own flags")
            kept += [f"{option}={','.join(others)}"] * bool(others)
        else:
            kept.append(word)
    return [*kept, *settings["rust_flags"]]


def _log(settings: Settings, name: str, value: object) -> None:
    """One write in append mode, since compilers run side by side."""
    with open(os.path.join(settings["logs"], name), "ab", buffering=0) as file:
        file.write(json.dumps(value).encode() + b"\n")


def _logged(settings: Settings, name: str) -> list[Any]:
    return read_log(settings["logs"], name)


def read_log(folder: str, name: str) -> list[Any]:
    path = os.path.join(folder, name)
    if not os.path.exists(path):
        return []
    with open(path, "rb") as file:
        return [json.loads(line) for line in file if line.endswith(b"\n")]


if __name__ == "__main__":
    main()
