"""The flags that make rustc build for a target, and stamp the result."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from cpugate.build.compiler import Compiler, run
from cpugate.build.flags import stamp_source
from cpugate.build.plan import PlannedBuild
from cpugate.cpu.features import feature_table
from cpugate.errors import BuildError
from cpugate.targets.named import named_target

# Rust's name for a feature, where it is not the C compilers' flag. From the Rust Reference,
# "The target_feature attribute".
# fmt: off
_NAMES = {
    "x86": {"bmi1": "bmi1", "cx16": "cmpxchg16b", "pclmulqdq": "pclmulqdq", "rdrand": "rdrand"},
    "aarch64": {"asimd": "neon", "asimdrdm": "rdm", "asimdfhm": "fhm", "jscvt": "jsconv",
                "fcma": "fcma", "frint": "frintts", "ilrcpc": "rcpc2"},
}
# Rust's name for each of our levels, best first. It can't switch all of their features one by one.
_CPUS = {
    "x86_64": {"x86-64-v4": "x86-64-v4", "x86-64-v3": "x86-64-v3", "x86-64-v2": "x86-64-v2",
               "x86-64": "x86-64"},
    "ppc64le": {"pwr10": "power10le", "pwr9": "power9le", "pwr8": "power8le"},
}
# fmt: on


def rust_flags(planned: PlannedBuild, compiler: Compiler, rustc: Sequence[str]) -> list[str]:
    return _cpu_flags(planned, compiler, rustc) + _stamp_flags(planned, compiler)


def find_rustc() -> list[str]:
    """The command, with the platform that cargo is told to build for."""
    command = [_rustc_program()]
    triple = os.environ.get("CARGO_BUILD_TARGET")
    if triple:
        command.append(f"--target={triple}")
    return command


def host_triple() -> str:
    for line in run([_rustc_program(), "-vV"]).stdout.splitlines():
        if line.startswith("host: "):
            return line.removeprefix("host: ")
    return ""


def _rustc_program() -> str:
    return os.environ.get("RUSTC", "rustc")


def _cpu_flags(planned: PlannedBuild, compiler: Compiler, rustc: Sequence[str]) -> list[str]:
    """They allow only what the C flags of `planned` do, so that the stamp is true."""
    architecture = compiler.architecture
    allowed = architecture.baseline_features
    stamp = compiler.needs(planned.cpu_flags)
    if stamp:
        allowed |= stamp.features
    flags = []
    for cpu, level in _CPUS.get(architecture.name, {}).items():
        if named_target(level).features <= allowed:
            flags.append(f"-Ctarget-cpu={cpu}")
            break
    more = _features_to_add(rustc, flags, allowed, architecture.isa)
    if more:
        flags.append("-Ctarget-feature=" + ",".join(f"+{name}" for name in more))
    return flags


def _features_to_add(
    rustc: Sequence[str], flags: Sequence[str], allowed: frozenset[str], isa: str
) -> list[str]:
    """Rust's names for the `allowed` features that `flags` leave off, and that it can turn on."""
    rust_names = _rust_names(isa)
    enabled = _enabled(rustc, flags)
    forbidden = {name for feature, name in rust_names.items() if feature not in allowed} - enabled
    added = []
    for name in dict.fromkeys(rust_names.values()):
        if name in enabled or name in forbidden:
            continue
        # One that this rustc doesn't know, or that brings in a forbidden one, goes unused.
        with_it = _enabled(rustc, [*flags, f"-Ctarget-feature=+{name}"])
        if name in with_it and with_it.isdisjoint(forbidden):
            added.append(name)
    return added


def _stamp_flags(planned: PlannedBuild, compiler: Compiler) -> list[str]:
    """rustc links through the C compiler, which compiles the stamp in the same step."""
    if compiler.msvc_syntax:
        raise BuildError("Rust can be stamped only if it links through gcc or clang, not MSVC")
    return [f"-Clink-arg={word}" for word in (*planned.cpu_flags, "-fPIC", stamp_source())]


def _rust_names(isa: str) -> dict[str, str]:
    """By our name of each feature. Two of ours may be one of Rust's."""
    if isa not in _NAMES:
        return {}
    names = {}
    for row in feature_table(isa).rows.values():
        name = _NAMES[isa].get(row.name, row.flag)
        if name:
            names[row.name] = name
    return names


def _enabled(rustc: Sequence[str], flags: Iterable[str]) -> set[str]:
    """The features that rustc prints for these flags, in lines such as `target_feature="avx"`."""
    done = run([*rustc, "--print", "cfg", *flags])
    if done.returncode:
        raise BuildError(f"{rustc[0]} can't say which features it enables:\n{done.stderr}")
    lines = done.stdout.splitlines()
    return {line.split('"')[1] for line in lines if line.startswith("target_feature=")}
