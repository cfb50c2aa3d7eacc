"""The flags that make one compiler use as much of a target as it can, and no more."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from cpugate.build.compiler import Compiler
from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.cpu.arm_features import AARCH64_VERSIONS, UNANNOUNCED, aarch64_version_features
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.errors import BuildError
from cpugate.stamp.facts import Stamp
from cpugate.stamp.macros import NEEDS_RECORD
from cpugate.targets.catalog import lineage
from cpugate.targets.models import ALIASES, LEVELS, MSVC_FLAGS
from cpugate.targets.named import named_target

_FOR_GCC_10 = (
    ("movbe", "-D__MOVBE__=1"),  # it emits the instruction, but has no macro for the stamp
    ("avx2", "-mno-avx256-split-unaligned-load"),  # or it halves them, for Sandy Bridge's sake
    ("avx2", "-mno-avx256-split-unaligned-store"),
)


def cpu_flags(target: Target, compiler: Compiler) -> list[str]:
    """Start from the compiler's nearest CPU, then switch single features off and on.

    The compiler is asked at each step, so its version and its idea of a CPU never matter.
    """
    for start in _starting_points(target, compiler):
        stamp = compiler.needs(start)
        if stamp is None:
            continue
        flags = _switched(start, stamp.features - target.features, False, compiler)
        if _fits(flags, target, compiler):
            missing = target.features - stamp.features
            flags = _raised(flags, missing, target, compiler)
            return flags + _unannounced_needs(flags, compiler) + _workarounds(target, compiler)
    raise BuildError(f"{compiler.command[0]} has no flags that keep a build within {target.name}")


def surplus(stamp: Stamp, target: Target) -> list[str]:
    """What `stamp` needs and `target` lacks, best first."""
    names = feature_table(target.architecture.isa).best_first(stamp.features - target.features)
    return names + [f"{bits}-bit SVE" for bits in stamp.sve_bits if bits != target.sve_bits]


def _fits(flags: list[str], target: Target, compiler: Compiler) -> bool:
    stamp = compiler.needs(flags)
    return stamp is not None and not surplus(stamp, target)


def _starting_points(target: Target, compiler: Compiler) -> Iterator[list[str]]:
    name = target.name.split(",")[0].removesuffix(":32")
    models = lineage(name)
    cpu = models[-1].parent if models else name.lower()
    # Compilers may know the CPU by another name: zen2 is znver2.
    spellings = [*(alias for alias, real in ALIASES.items() if real == cpu), cpu]
    spellings = [] if cpu in ARCHITECTURES else spellings
    if compiler.architecture.isa == "aarch64" and not compiler.msvc_syntax:
        # Never -mcpu: a user's -march would win over it, and macros don't tell all that it allows.
        tunings = [f"-mtune={spelling}" for spelling in spellings]
        tuning = [flag for flag in tunings if compiler.needs([flag]) is not None][:1]
        close = feature_table("aarch64").with_prerequisites
        for flag, features in reversed(_aarch64_versions().items()):
            if close(features) <= target.features:
                yield [flag, *tuning]
    if not compiler.msvc_syntax:
        yield from (model.flags.split() for model in models if model.flags)
        option = "-march" if compiler.architecture.isa == "x86" else "-mcpu"
        yield from ([f"{option}={spelling}"] for spelling in spellings)
    for name, model in reversed(LEVELS.items()):
        level = named_target(name)
        flags = MSVC_FLAGS.get(name, "") if compiler.msvc_syntax else model.flags
        if flags and level.arch == target.arch and level.features <= target.features:
            yield flags.split()
    yield []


def _aarch64_versions() -> dict[str, list[str]]:
    """Each -march with its features, oldest first. Of versions with equal features, the first."""
    versions: dict[str, list[str]] = {}
    for major, minor in AARCH64_VERSIONS:
        features = aarch64_version_features(major, minor)
        # ARMv8.2 adds nothing, but assemblers allow its extensions only from there on.
        if features not in versions.values() or (major, minor) == (8, 2):
            versions[f"-march=armv{major}.{minor}-a".replace(".0", "")] = features
    return versions


def _unannounced_needs(flags: list[str], compiler: Compiler) -> list[str]:
    """A definition that puts in the stamp what `flags` allow, and the compiler's macros omit."""
    stamp = compiler.needs(flags)
    if compiler.architecture.isa != "aarch64" or stamp is None:
        return []
    table, allowed = feature_table("aarch64"), set[str]()
    for flag in flags:
        version, *extensions = flag.split("+")
        allowed.update(_aarch64_versions().get(version, ()))
        allowed.update(row.name for row in table.rows.values() if row.flag in extensions)
    omitted = [name for name in UNANNOUNCED.split() if name in allowed - stamp.features]
    return [f"-D{NEEDS_RECORD}={'+'.join(omitted)}"] if omitted else []


def _raised(
    flags: list[str], missing: Iterable[str], target: Target, compiler: Compiler
) -> list[str]:
    everything = _switched(flags, missing, True, compiler)
    if _fits(everything, target, compiler):
        return everything
    for name in reversed(feature_table(target.architecture.isa).best_first(missing)):
        more = _switched(flags, [name], True, compiler)
        if _fits(more, target, compiler):
            flags = more
    return flags


def _switched(flags: list[str], names: Iterable[str], on: bool, compiler: Compiler) -> list[str]:
    """`flags` with these features on or off, as far as the compiler has a way to say so."""
    isa = compiler.architecture.isa
    table = feature_table(isa)
    words = dict.fromkeys(table.rows[name].flag for name in reversed(table.best_first(names)))
    words.pop("", None)
    if isa == "aarch64":
        suffix = "".join(f"+{'' if on else 'no'}{word}" for word in words)
        return [flag + suffix * flag.startswith(("-march=", "-mcpu=")) for flag in flags]
    if isa == "arm" or compiler.name == "msvc":
        return flags
    return flags + [f"-m{'' if on else 'no-'}{word}" for word in words]


def _workarounds(target: Target, compiler: Compiler) -> list[str]:
    if compiler.name != "gcc":
        return []
    # Builds that are loaded side by side would share their inline functions' statics.
    flags = ["-fno-gnu-unique"] * (compiler.os == "linux")
    if compiler.version < (11,):
        flags += [flag for name, flag in _FOR_GCC_10 if name in target.features]
    # On Windows GCC spills AVX registers with aligned moves, to a stack that it has not aligned.
    unaligned = "-Wa,-muse-unaligned-vector-move"
    if compiler.is_mingw and "avx" in target.features and compiler.assembles_with(unaligned):
        flags.append(unaligned)
    return flags
