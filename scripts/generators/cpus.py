"""Write targets/cpu_tables.py from what compilers and QEMU say of each CPU that they know.

Usage: python -m scripts.generators.cpus COMPILER...

Name each gcc and each clang, older releases first. A CPU has what the last gcc or the last clang
that knows it says. qemu-system-x86_64 must be on the PATH.
"""

import json
import os
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

from cpugate._text import dotted
from cpugate.build.compiler import Compiler, identify, run
from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.cpu.arm_features import aarch64_version_features, aarch64_version_on_request
from cpugate.cpu.features import feature_table
from cpugate.targets.models import ALIASES, LEVELS, name_key
from scripts.generators.aarch64_encodings import llvm_names

Cpus = dict[str, tuple[str, frozenset[str]]]  # the architecture and the features, by name

TABLES = Path(__file__).parents[2] / "loader/cpugate/targets/cpu_tables.py"
# The flags that ask for each architecture. A CPU belongs to the first that accepts it.
CLANG_MODES = (
    "--target=x86_64-linux-gnu",
    "--target=i686-linux-gnu",
    "--target=aarch64-linux-gnu",
    "--target=arm-linux-gnueabi -mfloat-abi=softfp",
    "--target=powerpc64-linux-gnu",
    "--target=powerpc-linux-gnu",
)
GCC_MODES = {
    "x86": ("-m64", "-m32"),
    "aarch64": ("",),
    "arm": ("-mfloat-abi=softfp",),
    "power": ("-m64 -mbig-endian", "-m32 -mbig-endian"),
}
ORDER = ("x86_64", "x86", "aarch64", "arm", "ppc64", "ppc")
# No CPU of their own, or microcontrollers, which run another instruction set.
LEFT_OUT = re.compile(r"native|generic.*|future|p(ower)?pc.*|cortex-m.*|sc\d00|star-mc.*")
# Compilers accept every PowerPC in both modes.
POWER_64_BIT = re.compile(r"6[23]0|970|g5|a2|cell|e500mc64|e[56]500|rs64|(power|pwr).*")


def cpu_names(compiler: Compiler, option: str) -> list[str]:
    if compiler.name == "clang":
        listing = run([*compiler.command, "--print-supported-cpus"])
        names = re.findall(r"^\t(\S+)$", listing.stdout + listing.stderr, re.MULTILINE)
    else:
        complaint = run([*compiler.command, f"{option}=?", "-E", "-xc", "-"]).stderr
        names = re.findall(r"valid arguments.* are: ([^;\n]*)", complaint)[0].split()
    return [name for name in names if not LEFT_OUT.fullmatch(name)]


def aarch64_features(compiler: Compiler, flag: str) -> list[str]:
    """With those that have no macro: from gcc's `.arch` line, or from clang's IR."""
    command = [*compiler.command, flag, "-S", "-xc", "-", "-o-"]
    if compiler.name == "clang":
        command.append("-emit-llvm")
    text = subprocess.run(command, input="void f(void) {}", capture_output=True, text=True).stdout
    line = re.findall(r'(?:\.arch |"target-features"=")([^"\n]*)', text)[0]
    major, minor = max(re.findall(r"v([89])(?:\.(\d))?-?[ar]", line))
    words = re.findall(r"\+([\w-]+)", line.replace("rcpc-immo", "rcpc2"))
    table = feature_table("aarch64")
    rows = table.rows.values()
    # These two share their flags with the features that don't need SVE.
    ambiguous = ("svebf16", "svei8mm")
    features = [row.name for row in rows if row.flag in words and row.name not in ambiguous]
    features += [name for word, name in (("rcpc2", "ilrcpc"), ("pauth", "paca")) if word in words]
    for name in table.on_request:
        if not {name, *table.rows[name].other_spellings, *llvm_names(name)}.isdisjoint(words):
            features.append(name)
    armv8_minor = int(minor or 0)
    if major == "9":  # Armv9.0 includes Armv8.5
        armv8_minor += 5
    features += aarch64_version_on_request(8, armv8_minor)
    return features + aarch64_version_features(8, armv8_minor)


def x86_on_request(compiler: Compiler, flag: str) -> list[str]:
    """Those that a stamp takes for mere information. Each macro has its feature's name."""
    macros = run([*compiler.command, flag, "-dM", "-E", "-xc", os.devnull]).stdout.split()
    features = [name for name in feature_table("x86").on_request if f"__{name.upper()}__" in macros]
    # RDTSCP has no macro. Intel, AMD and Zhaoxin all had it by the time that they had POPCNT.
    if "__POPCNT__" in macros:
        features.append("rdtscp")
    return features


def cpus_of(compiler: Compiler) -> Iterator[tuple[str, frozenset[str]]]:
    architecture = compiler.architecture
    option = "-march" if architecture.isa == "x86" else "-mcpu"
    for name in cpu_names(compiler, option):
        is_64_bit = bool(POWER_64_BIT.fullmatch(name.lower()))
        if architecture.isa == "power" and is_64_bit != (architecture.bits == 64):
            continue
        stamp = compiler.needs([f"{option}={name}"])
        if stamp is None:
            continue
        features = {*stamp.features, *architecture.baseline.split()}
        if architecture.isa == "aarch64":
            features.update(aarch64_features(compiler, f"{option}={name}"))
        if architecture.isa == "x86":
            features.update(x86_on_request(compiler, f"{option}={name}"))
        if {"armv7", "vfp"} <= features:
            features.add("vfpv3")  # it has no macro
        name = name.lower().replace("_", "-")
        yield ALIASES.get(name, name), feature_table(architecture.isa).with_prerequisites(features)


def compilers_cpus(programs: list[str]) -> tuple[Cpus, list[str]]:
    answers: dict[str, dict[str, dict[str, frozenset[str]]]] = {}
    sources: dict[str, None] = {}
    for program in programs:
        plain = identify([program])
        sources[f"{plain.name} {dotted(plain.version)}"] = None
        for mode in CLANG_MODES if plain.name == "clang" else GCC_MODES[plain.architecture.isa]:
            compiler = identify([program, *mode.split()])
            for name, features in cpus_of(compiler):
                by_architecture = answers.setdefault(name, {})
                by_architecture.setdefault(compiler.architecture.name, {})[compiler.name] = features
    cpus: Cpus = {}
    taken = {*map(name_key, LEVELS), *map(name_key, ARCHITECTURES)}
    for name, by_architecture in answers.items():
        arch = min(by_architecture, key=ORDER.index)
        if name_key(name) not in taken:
            taken.add(name_key(name))
            cpus[name] = arch, frozenset().union(*by_architecture[arch].values())
    return cpus, list(sources)


def qemu_models() -> tuple[Cpus, str]:
    qemu = "qemu-system-x86_64"
    names = re.findall(r"^x86 (\S+)", run([qemu, "-cpu", "help"]).stdout, re.MULTILINE)
    requests = [{"execute": "qmp_capabilities"}]
    for name in sorted(set(names) - {"base", "max", "host"}):
        arguments = {"type": "full", "model": {"name": name}}
        requests.append(
            {"execute": "query-cpu-model-expansion", "arguments": arguments, "id": name}
        )
    done = subprocess.run(
        [qemu, "-M", "none", "-nodefaults", "-display", "none", "-qmp", "stdio"],
        input="\n".join(map(json.dumps, [*requests, {"execute": "quit"}])),
        capture_output=True,
        text=True,
    )
    greeting, *answers = map(json.loads, done.stdout.splitlines())
    table = feature_table("x86")
    cpus: Cpus = {}
    for answer in answers:
        if "id" not in answer:  # only the questions about a model had one
            continue
        flags = [name for name, on in answer["return"]["model"]["props"].items() if on is True]
        arch = ARCHITECTURES["x86_64" if "lm" in flags else "x86"]
        features = [*filter(None, map(table.find, flags)), *arch.baseline.split()]
        cpus[answer["id"]] = arch.name, table.usable(features)
    version = greeting["QMP"]["version"]["qemu"]
    return cpus, f"QEMU {version['major']}.{version['minor']}"


def as_text(cpus: Cpus) -> str:
    """Equal CPUs share a row, which adds to the richest earlier row that it contains."""
    groups: dict[tuple[str, frozenset[str]], list[str]] = {}
    for name, cpu in sorted(cpus.items()):
        groups.setdefault(cpu, []).append(name)
    earlier = {arch: {frozenset(ARCHITECTURES[arch].baseline.split()): arch} for arch in ORDER}
    rows = []
    for arch, features in sorted(groups, key=lambda cpu: (ORDER.index(cpu[0]), len(cpu[1]))):
        base = max((subset for subset in earlier[arch] if subset <= features), key=len)
        names = groups[arch, features]
        row = " ".join([*names, "=", earlier[arch][base], *sorted(features - base)]) + ";"
        rows.append(textwrap.fill(row, 100, subsequent_indent="    ", break_on_hyphens=False))
        earlier[arch][features] = names[0]
    return "\n".join(rows)


def main() -> None:
    programs = sys.argv[1:]
    if not programs:
        sys.exit(__doc__)
    compilers, sources = compilers_cpus(programs)
    models, qemu = qemu_models()
    TABLES.write_text(
        '"""Generated by scripts/generators/cpus.py. Do not edit; `machines` corrects it.\n\n'
        'A row is "NAME... = BASE FEATURE...;", where BASE is an architecture or an earlier name.\n'
        f'"""\n\n# From {", ".join(sources)}.\nCOMPILERS = """\n{as_text(compilers)}\n"""\n\n'
        f'# From {qemu}.\nQEMU = """\n{as_text(models)}\n"""\n'
    )


if __name__ == "__main__":
    main()
