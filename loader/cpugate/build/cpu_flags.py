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
from cpugate.targets.named import levels_of

# Builds that are loaded side by side would otherwise share their inline functions' statics.
NO_UNIQUE_SYMBOLS = "-fno-gnu-unique"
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
        flags = _switched(start, stamp.features - target.features, compiler, on=False)
        if _fits(flags, target, compiler):
            flags = _raised(flags, target.features - stamp.features, target, compiler)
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
    """Flags that may come near the target, the likeliest first. The compiler may refuse any."""
    name = target.name.split(",")[0].removesuffix(":32")
    if not compiler.msvc_syntax:
        models = lineage(name)
        spellings = _spellings_of(models[-1].parent if models else name.lower())
        if compiler.architecture.isa == "aarch64":
            yield from _aarch64_starting_points(target, spellings, compiler)
        for model in models:
            if model.flags:
                yield model.flags.split()
        option = "-march" if compiler.architecture.isa == "x86" else "-mcpu"
        for spelling in spellings:
            yield [f"{option}={spelling}"]
    for level in reversed(levels_of(target.arch)):
        flags = MSVC_FLAGS.get(level.name, "") if compiler.msvc_syntax else LEVELS[level.name].flags
        if flags and level.features <= target.features:
            yield flags.split()
    yield []


def _spellings_of(cpu: str) -> list[str]:
    """The names by which a compiler may know a CPU: zen2 is znver2."""
    if cpu in ARCHITECTURES:
        return []
    aliases = [alias for alias, name in ALIASES.items() if name == cpu]
    return [*aliases, cpu]


def _aarch64_starting_points(
    target: Target, spellings: list[str], compiler: Compiler
) -> Iterator[list[str]]:
    """Each version of the architecture that the target meets, latest first, tuned for its CPU.

    This avoids -mcpu: a user's -march would win over it, and macros don't tell all that it allows.
    """
    tuning = []
    for spelling in spellings:
        if compiler.needs([f"-mtune={spelling}"]) is not None:
            tuning = [f"-mtune={spelling}"]
            break
    table = feature_table("aarch64")
    for flag, features in reversed(_aarch64_versions().items()):
        if table.with_prerequisites(features) <= target.features:
            yield [flag, *tuning]


def _aarch64_versions() -> dict[str, list[str]]:
    """Each -march with its features, oldest first. Of versions with equal features, the first."""
    versions: dict[str, list[str]] = {}
    for major, minor in AARCH64_VERSIONS:
        features = aarch64_version_features(major, minor)
        # ARMv8.2 adds nothing, but assemblers allow its extensions only from there on.
        if features not in versions.values() or (major, minor) == (8, 2):
            number = f"{major}.{minor}" if minor else str(major)
            versions[f"-march=armv{number}-a"] = features
    return versions


def _unannounced_needs(flags: list[str], compiler: Compiler) -> list[str]:
    """A definition that puts in the stamp what `flags` allow, and the compiler's macros omit."""
    stamp = compiler.needs(flags)
    if compiler.architecture.isa != "aarch64" or stamp is None:
        return []
    rows = feature_table("aarch64").rows.values()
    allowed: set[str] = set()
    for flag in flags:
        version, *extensions = flag.split("+")  # as in -march=armv8.2-a+fp16+dotprod
        allowed.update(_aarch64_versions().get(version, ()))
        allowed.update(row.name for row in rows if row.flag in extensions)
    omitted = [name for name in UNANNOUNCED.split() if name in allowed - stamp.features]
    return [f"-D{NEEDS_RECORD}={'+'.join(omitted)}"] if omitted else []


def _raised(
    flags: list[str], missing: Iterable[str], target: Target, compiler: Compiler
) -> list[str]:
    """`flags` with as many of the `missing` features on as stay within the target."""
    with_all = _switched(flags, missing, compiler, on=True)
    if _fits(with_all, target, compiler):
        return with_all
    for name in feature_table(target.architecture.isa).plainest_first(missing):
        with_one_more = _switched(flags, [name], compiler, on=True)
        if _fits(with_one_more, target, compiler):
            flags = with_one_more
    return flags


def _switched(flags: list[str], names: Iterable[str], compiler: Compiler, *, on: bool) -> list[str]:
    """`flags` with these features on or off, as far as the compiler has a way to say so."""
    isa = compiler.architecture.isa
    table = feature_table(isa)
    words = [table.rows[name].flag for name in table.plainest_first(names)]
    words = [word for word in dict.fromkeys(words) if word]  # features may share a word
    if isa == "aarch64":  # as in -march=armv8-a+crc+nosimd
        prefix = "+" if on else "+no"
        suffix = "".join(prefix + word for word in words)
        return [flag + suffix if flag.startswith(("-march=", "-mcpu=")) else flag for flag in flags]
    if isa == "arm" or compiler.name == "msvc":
        return flags
    prefix = "-m" if on else "-mno-"
    return flags + [prefix + word for word in words]


def _workarounds(target: Target, compiler: Compiler) -> list[str]:
    if compiler.name != "gcc":
        return []
    flags = []
    if compiler.os == "linux":
        flags.append(NO_UNIQUE_SYMBOLS)
    if compiler.version < (11,):
        flags += [flag for feature, flag in _FOR_GCC_10 if feature in target.features]
    # On Windows GCC spills AVX registers with aligned moves, to a stack that it has not aligned.
    unaligned = "-Wa,-muse-unaligned-vector-move"
    if compiler.is_mingw and "avx" in target.features and compiler.assembles_with(unaligned):
        flags.append(unaligned)
    return flags
