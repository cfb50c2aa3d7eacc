"""Stands in for the C, C++, Fortran and Rust compilers, and gives each unit one target's flags.

It runs as a script for every file that is compiled, so it imports little: the rest of cpugate only
for a link, or a unit with CPU flags of its own. Its arguments are the settings' file, a tool's
name, and that tool's arguments. `toolchain.py` writes the settings; `build_log.py` reads the logs.
"""

from __future__ import annotations

import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypedDict

    class TargetSettings(TypedDict):
        flags: list[str]
        features: list[str]

    class Settings(TypedDict):
        folder: str  # of the wrappers
        logs: str  # the folder of the logs
        sys_path: list[str]  # under which cpugate can be imported
        tools: dict[str, list[str]]  # the real program behind each wrapper's name
        fortran_tools: list[str]  # the names of those that compile Fortran
        caches: dict[str, str]  # the path of ccache and the like, by name
        users_variables: dict[str, str | None]  # those that the build has other values of
        compiler: list[str]  # the C compiler, without any flag that chooses a CPU
        is_x86: bool
        build: TargetSettings
        plainest: TargetSettings
        runs_here: bool  # whether this machine can run code for `build`
        project_wide: list[str]  # features whose flags never make a unit guarded
        first_flags: list[str]  # they go before the project's, which may override them
        stamp_flags: list[str]
        stamp_source: str  # a C file that holds nothing but a stamp
        rust_flags: list[str]
        rustc_wrapper: list[str]  # the user's own, if there is one


RUSTC = "rustc"  # the tool's name for cargo's calls

# Each log is a file with one JSON value a line.
REPLACED_LOG = "replaced"  # a flag of the project's that gave way to the target's
REORDERING_LOG = "reordering"  # a flag that lets the compiler reorder sums
GUARDED_LOG = "guarded"  # the name of a source file that kept flags beyond the target
MODULES_LOG = "modules"  # a module that a guarded unit defines, and the unit's features
LOWERING_LOG = "lowering"  # a flag of the project's that takes a feature away
UNWRAPPED_LOG = "unwrapped"  # a linked file's name, and an input that no wrapper made
_FORTRAN_LOG = "fortran"  # the name of an object that was compiled from Fortran
_JUDGEMENTS_LOG = "judgements"  # a unit's flags, and what `judge_unit` said of them
_OBJECTS_LOG = "objects"  # an object file, and the folder and the command that made it

_GUARDED_FLAG = "-DCPUGATE_GUARDED"
_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".m", ".mm", ".S")
_FORTRAN_SUFFIXES = (".f", ".for", ".ftn", ".fpp", ".f77", ".f90", ".f95", ".f03", ".f08")
_ONLY_PREPROCESS = {"-E", "-M", "-MM"}
_DOES_NOT_LINK = {"-c", "-S", "-r", "-fsyntax-only", *_ONLY_PREPROCESS}
_MAKES_A_LIBRARY = {"-shared", "-bundle", "-dynamiclib"}
_MOST_NESTED_FILES = 20  # so that a response file which names itself is left to the compiler
_TAKE_A_VALUE = ("-Xlinker", "-Xassembler", "-Xclang", "-mllvm", "-o", "-MF", "-MT", "-MQ")
_CHOOSE_A_PLATFORM = ("-m32", "-mx32", "--target=", "-target")
_ADD_NO_FEATURE = ("-m64", "-mno-", "-mtune=", "-mllvm", "-mmacosx-", "-mcmodel=", "-mtls-")
_TAKE_FEATURES_AWAY = ("-mno-", "-mgeneral-regs-only")
_REORDER_SUMS = ("-ffast-math", "-Ofast", "-fassociative-math", "-funsafe-math-optimizations")
# In the paths of the files that build systems write to try a flag.
_MARKS_OF_PROBES = ("CMakeFiles/", "meson-private/", "/conftest.", "/flag_check", "/flagcheck")
_RUST_CPU_OPTIONS = ("-Ctarget-cpu", "-Ctarget-feature")
_NOT_CPU_FEATURES = ("crt-static",)  # among Rust's target features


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
        command = _rust_command(settings, arguments)
    else:
        command = _c_command(settings, tool, arguments)
        if len(settings["tools"][tool]) == 1:  # or else it has a launcher already
            command = [*launcher, *command]
    object_file = _object_file(command)
    if object_file and _GUARDED_FLAG in command:
        sys.exit(_compile_guarded(settings, command, object_file))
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


# ---- C, C++ and Fortran ----


class _Arguments:
    """What one call of a compiler asks for."""

    def __init__(self, given: list[str], is_x86: bool) -> None:
        self.all = _with_response_files(given)
        if is_x86:
            self.all = _with_plain_cpu_flags(self.all)
        self.words = _without_values(self.all)
        self.sources = [word for word in self.words if _is_source(word)]
        self.cpu_flags = [word for word in self.words if word.startswith("-m") or word == "-xHost"]
        self.only_preprocesses = not _ONLY_PREPROCESS.isdisjoint(self.words)
        self.output = _output(self.all)
        self.links = _DOES_NOT_LINK.isdisjoint(self.words)
        self.makes_program = self.links and _MAKES_A_LIBRARY.isdisjoint(self.words)

    def compiles(self) -> bool:
        """False for a call that only links, or that asks for the compiler's version."""
        names_a_language = any(word.startswith("-x") for word in self.words)
        return bool(self.sources) or names_a_language or "-" in self.words

    def compiles_project_code(self) -> bool:
        """False for a build system's probes and helper programs. It only decides what is logged."""
        return bool(self.sources) and not self.makes_program and not _is_probe(self.sources[0])


def _c_command(settings: Settings, tool: str, given: list[str]) -> list[str]:
    compiler = settings["tools"][tool]
    call = _Arguments(given, settings["is_x86"])
    if _is_for_another_platform(settings, call.words):
        return [*compiler, *given]
    arguments = call.all
    target = settings["build"]
    if call.makes_program and not settings["runs_here"]:
        # A build may run its own programs, so they get the flags of the plainest target.
        target = settings["plainest"]
        arguments = [_plainest_object(settings, word) for word in arguments]
    has_fortran = any(map(_is_fortran, call.sources))
    stamp_objects = []
    if call.links and call.output and not _is_probe(call.output):
        _log_unwrapped_inputs(settings, call)
        if has_fortran or tool in settings["fortran_tools"]:
            stamp_objects = [_stamp_object(settings, target)]
    if not call.compiles():
        # With its response files if nothing has changed, since the line may be too long.
        return [*compiler, *(given if arguments == call.all else arguments), *stamp_objects]

    # Fortran has no intrinsics that need a flag, and no stamp that could say "guarded".
    replaceable = None if has_fortran else settings["project_wide"]
    replaced, is_guarded = _judge_flags(settings, target, call.cpu_flags, replaceable)
    _log_unit(settings, call, replaced, is_guarded)
    # Build systems compile in folders with random names, which must not reach the debug info.
    command = [*compiler, *stamp_objects, *settings["first_flags"]]
    command.append(f"-fdebug-prefix-map={os.getcwd()}=.")
    command += [word for word in arguments if word not in replaced]
    if not settings["runs_here"]:
        _remember_command(settings, command)
    command += target["flags"]
    kept = [flag for flag in call.cpu_flags if flag not in replaced]
    command += _flags_over_the_target(kept, is_guarded)
    if not (call.only_preprocesses or has_fortran):
        command += settings["stamp_flags"]
    return command


def _is_probe(file: str) -> bool:
    path = os.path.abspath(file)
    return os.path.basename(path).startswith("tmp") or any(
        mark in path for mark in _MARKS_OF_PROBES
    )


def _flags_over_the_target(cpu_flags: list[str], is_guarded: bool) -> list[str]:
    """Those of a unit's own flags that are repeated after the target's, since the last one wins."""
    if is_guarded:
        # -mllvm is no CPU flag, and would take the next word for its value.
        return [*(flag for flag in cpu_flags if flag != "-mllvm"), _GUARDED_FLAG]
    return [flag for flag in cpu_flags if flag.startswith(("-mno-", "-mtune="))]


def _judge_flags(
    settings: Settings, target: TargetSettings, cpu_flags: list[str], replaceable: list[str] | None
) -> tuple[list[str], bool]:
    """Which of a unit's flags give way to the target's, and whether the unit is guarded.

    Flags for the features in `replaceable` never make it guarded; None stands for all features.
    """
    native = []
    doubtful = []
    for flag in cpu_flags:
        if "=native" in flag or flag == "-xHost":
            native.append(flag)
        elif not flag.startswith(_ADD_NO_FEATURE):
            doubtful.append(flag)
    if not doubtful:
        return native, False

    # Asking the compiler is slow, and most units of a project have the same flags.
    key = json.dumps([target["flags"], doubtful, replaceable])
    judgement = dict(read_log(settings["logs"], _JUDGEMENTS_LOG)).get(key)
    if judgement is None:
        _make_cpugate_importable(settings)
        from cpugate.wheel.unit_flags import judge_unit

        judgement = judge_unit(
            settings["compiler"],
            target["flags"],
            target["features"],
            replaceable,
            doubtful,
        )
        _log(settings, _JUDGEMENTS_LOG, [key, judgement])
    dropped, is_guarded = judgement
    return native + dropped, is_guarded


def _log_unit(settings: Settings, call: _Arguments, replaced: list[str], is_guarded: bool) -> None:
    for flag in call.cpu_flags:
        if flag.startswith(_TAKE_FEATURES_AWAY):
            _log(settings, LOWERING_LOG, flag)
    for source in filter(_is_fortran, call.sources):
        usual_object = os.path.splitext(source)[0] + ".o"
        _log(settings, _FORTRAN_LOG, os.path.basename(call.output or usual_object))
    if not call.compiles_project_code():
        return
    for flag in replaced:
        _log(settings, REPLACED_LOG, flag)
    for word in call.words:
        if word in _REORDER_SUMS:
            _log(settings, REORDERING_LOG, word)
    if is_guarded:
        _log(settings, GUARDED_LOG, os.path.basename(call.sources[0]))


def _log_unwrapped_inputs(settings: Settings, call: _Arguments) -> None:
    """It must be done now, since build systems delete their objects."""
    _make_cpugate_importable(settings)
    from cpugate.wheel.link_inputs import unstamped_units

    from_fortran = read_log(settings["logs"], _FORTRAN_LOG)
    for unit in unstamped_units(call.words):
        # Assembly is the same for every target, and Rust has its own wrapper.
        is_compiled = _is_source(unit.source) and not unit.source.endswith(".S")
        if is_compiled and unit.object_name not in from_fortran:
            linked = os.path.basename(call.output)
            is_new = os.path.getmtime(unit.path) >= os.path.getmtime(sys.argv[1])  # the settings
            _log(settings, UNWRAPPED_LOG, [linked, unit.path, unit.source, is_new])


def _stamp_object(settings: Settings, target: TargetSettings) -> str:
    """Fortran can't include the stamp's header, so an object with a stamp is linked beside it."""
    import subprocess

    path = os.path.join(settings["logs"], f"stamp-{os.getpid()}.o")
    flags = [*settings["first_flags"], *target["flags"], "-fPIC", "-c"]
    subprocess.run([*settings["compiler"], *flags, settings["stamp_source"], "-o", path])
    return path


def _compile_guarded(settings: Settings, command: list[str], object_file: str) -> int:
    """Log what a guarded unit needs if it defines a module: no C code can check the CPU first."""
    import subprocess

    status = subprocess.run(command).returncode
    if status == 0:
        _make_cpugate_importable(settings)
        from cpugate.wheel.unit_flags import modules_defined

        for module, features in modules_defined(settings["compiler"], command, object_file).items():
            _log(settings, MODULES_LOG, [module, features])
    return status


def _is_for_another_platform(settings: Settings, words: list[str]) -> bool:
    if not any(word.startswith(_CHOOSE_A_PLATFORM) for word in words):
        return False
    _make_cpugate_importable(settings)
    from cpugate.wheel.unit_flags import is_for_another_platform

    return is_for_another_platform(settings["compiler"], words)


def _with_response_files(arguments: list[str], depth: int = 0) -> list[str]:
    """Each `@file` gives way to the words in that file, which may name further files."""
    expanded = []
    for word in arguments:
        if word.startswith("@") and os.path.isfile(word[1:]) and depth < _MOST_NESTED_FILES:
            import shlex

            with open(word[1:], errors="surrogateescape") as file:
                expanded += _with_response_files(shlex.split(file.read()), depth + 1)
        else:
            expanded.append(word)
    return expanded


def _with_plain_cpu_flags(arguments: list[str]) -> list[str]:
    """clang's `-Xclang -target-feature -Xclang +avx2` becomes `-mavx2`, and so on."""
    words: list[str] = []
    for word in arguments:
        if words[-3:] == ["-Xclang", "-target-cpu", "-Xclang"]:
            words[-3:] = [f"-march={word}"]
        elif words[-3:] == ["-Xclang", "-target-feature", "-Xclang"]:
            words[-3:] = [("-mno-" if word.startswith("-") else "-m") + word[1:]]
        else:
            words.append(word)
    return words


def _without_values(arguments: list[str]) -> list[str]:
    """Less each word that is an option's value, and may only look like a flag or a source."""
    words = []
    previous = ""
    for word in arguments:
        if previous not in _TAKE_A_VALUE:
            words.append(word)
        previous = word
    return words


def _is_source(word: str) -> bool:
    return (word.endswith(_SOURCE_SUFFIXES) or _is_fortran(word)) and not word.startswith("-")


def _is_fortran(word: str) -> bool:
    return word.lower().endswith(_FORTRAN_SUFFIXES)


def _output(command: list[str]) -> str:
    """The value of -o; "" if there is none."""
    return command[command.index("-o") + 1] if "-o" in command[:-1] else ""


def _object_file(command: list[str]) -> str:
    """The file that a command with -c and -o writes; "" for any other command."""
    return _output(command) if "-c" in command else ""


def _remember_command(settings: Settings, command: list[str]) -> None:
    """Log how an object is made, so that `_plainest_object` can make it again."""
    object_file = _object_file(command)
    if object_file:
        _log(settings, _OBJECTS_LOG, [os.path.abspath(object_file), [os.getcwd(), command]])


def _plainest_object(settings: Settings, word: str) -> str:
    """If `word` is an object of this build, a copy that is compiled for the plainest target.

    The build may run the program that it links it into, and this machine can't run the target.
    """
    if not word.endswith(".o"):
        return word
    path = os.path.abspath(word)
    recipes = dict(read_log(settings["logs"], _OBJECTS_LOG))
    if path not in recipes:
        return word
    import subprocess

    folder, command = recipes[path]
    copy = f"{path}.plainest.o"
    command[command.index("-o") + 1] = copy
    done = subprocess.run([*command, *settings["plainest"]["flags"]], cwd=folder)
    return copy if done.returncode == 0 else word


# ---- Rust ----


def _rust_command(settings: Settings, arguments: list[str]) -> list[str]:
    """cargo passes --target for all but build scripts and macros, which run on this machine."""
    command = [*settings["rustc_wrapper"], *arguments]
    if not any(word.partition("=")[0] == "--target" for word in arguments):
        return command
    kept = []
    for word in _with_joined_options(command):
        option, _, value = word.replace("target_", "target-").partition("=")
        if option not in _RUST_CPU_OPTIONS:
            kept.append(word)
            continue
        values = value.split(",")  # such as ["+avx2", "+crt-static"]
        kept_values = [feature for feature in values if feature[1:] in _NOT_CPU_FEATURES]
        if kept_values != values:
            _log(settings, REPLACED_LOG, f"-C {word.removeprefix('-C')}")
        if kept_values:
            kept.append(f"{option}={','.join(kept_values)}")
    return [*kept, *settings["rust_flags"]]


def _with_joined_options(command: list[str]) -> list[str]:
    """`-C target-cpu=native` becomes the one word `-Ctarget-cpu=native`."""
    joined: list[str] = []
    for word in command:
        if joined and joined[-1] == "-C":
            joined[-1] += word
        else:
            joined.append(word)
    return joined


# ---- Shared ----


def _make_cpugate_importable(settings: Settings) -> None:
    """This script runs with -IS, to start fast, and so has no site-packages on its path."""
    sys.path[:] = settings["sys_path"]


def _log(settings: Settings, name: str, value: object) -> None:
    """One write in append mode, since compilers run side by side."""
    with open(os.path.join(settings["logs"], name), "ab", buffering=0) as file:
        file.write(json.dumps(value).encode() + b"\n")


def read_log(folder: str, name: str) -> list[Any]:
    path = os.path.join(folder, name)
    if not os.path.exists(path):
        return []
    with open(path, "rb") as file:
        # A line without its end is still being written.
        return [json.loads(line) for line in file if line.endswith(b"\n")]


if __name__ == "__main__":
    main()
