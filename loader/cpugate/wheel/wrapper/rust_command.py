"""The command that stands for one of cargo's calls of rustc."""

from __future__ import annotations

from cpugate.wheel.wrapper.logs import REPLACED_LOG, write_log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.wheel.wrapper.settings import Settings

_RUST_CPU_OPTIONS = ("-Ctarget-cpu", "-Ctarget-feature")
_NOT_CPU_FEATURES = ("crt-static",)  # among Rust's target features


def rust_command(settings: Settings, arguments: list[str]) -> list[str]:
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
            write_log(settings["logs"], REPLACED_LOG, f"-C {word.removeprefix('-C')}")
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
