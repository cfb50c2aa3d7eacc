"""The flags that make rustc build for a target, and stamp the result."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from cpugate.build.compiler import Compiler, run
from cpugate.build.flags import get_include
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
# Rust can't switch these features one by one, or has no stable name for all of a level's.
_CPUS = {
    "x86_64": {"x86-64-v4": "x86-64-v4", "x86-64-v3": "x86-64-v3", "x86-64-v2": "x86-64-v2",
               "x86-64": "x86-64"},
    "ppc64le": {"pwr10": "power10le", "pwr9": "power9le", "pwr8": "power8le"},
}
# fmt: on


def rust_flags(planned: PlannedBuild, compiler: Compiler, rustc: Sequence[str]) -> list[str]:
    """The CPU flags. They allow only what the C flags of `planned` do, so the stamp is true."""
    architecture, stamp = compiler.architecture, compiler.needs(planned.cpu_flags)
    allowed = (stamp.features if stamp else frozenset()).union(architecture.baseline.split())
    cpus = _CPUS.get(architecture.name, {})
    cpu = next((cpu for cpu in cpus if named_target(cpus[cpu]).features <= allowed), None)
    flags = [f"-Ctarget-cpu={cpu}"] if cpu else []
    names = _names(architecture.isa)
    forbidden = {rust for feature, rust in names if feature not in allowed}
    enabled = _enabled(rustc, flags)
    added = []
    for rust in dict.fromkeys(rust for _, rust in names if rust not in forbidden | enabled):
        # One that this rustc doesn't know, or that brings in a forbidden one, goes unused.
        more = _enabled(rustc, [*flags, f"-Ctarget-feature=+{rust}"])
        if rust in more and more.isdisjoint(forbidden - enabled):
            added.append(f"+{rust}")
    return flags + [f"-Ctarget-feature={','.join(added)}"] * bool(added)


def stamp_arguments(planned: PlannedBuild, compiler: Compiler) -> list[str]:
    """rustc links through the C compiler, which compiles the stamp in the same step."""
    if compiler.msvc_syntax:
        raise BuildError("Rust can be stamped only if it links through gcc or clang, not MSVC")
    source = os.path.join(get_include(), "cpugate", "stamp.c")
    return [f"-Clink-arg={word}" for word in (*planned.cpu_flags, "-fPIC", source)]


def host_triple(rustc: Sequence[str]) -> str:
    lines = run([*rustc, "-vV"]).stdout.splitlines()
    return next((line.removeprefix("host: ") for line in lines if line.startswith("host: ")), "")


def find_rustc() -> list[str]:
    triple = os.environ.get("CARGO_BUILD_TARGET")
    return [os.environ.get("RUSTC", "rustc"), *([f"--target={triple}"] if triple else [])]


def _names(isa: str) -> list[tuple[str, str]]:
    rows = feature_table(isa).rows.values() if isa in _NAMES else ()
    return [(row.name, rust) for row in rows if (rust := _NAMES[isa].get(row.name, row.flag))]


def _enabled(rustc: Sequence[str], flags: Iterable[str]) -> set[str]:
    done = run([*rustc, "--print", "cfg", *flags])
    if done.returncode:
        raise BuildError(f"{rustc[0]} can't say which features it enables:\n{done.stderr}")
    lines = done.stdout.splitlines()
    return {line.split('"')[1] for line in lines if line.startswith("target_feature=")}
