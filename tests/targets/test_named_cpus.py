"""The tables of named CPUs, against what compilers know of those CPUs, and against QEMU."""

import re
import shlex

import archspec.cpu
import pytest

from cpugate.build.compiler import identify
from cpugate.build.cpu_flags import cpu_flags
from cpugate.build.read_back import verdict_on
from cpugate.cpu.detect import reported_features
from cpugate.cpu.features import feature_table
from cpugate.errors import ConfigError
from cpugate.gate.family import family_name
from cpugate.targets.labels import LABELS, label_for, words
from cpugate.targets.named import named_target, target_names
from cpugate.targets.resolve import resolve_name
from support.tools import STAMP, cli, cli_json, compile_to, run, tool

COMPILERS = {
    "x86_64": ["gcc", "clang-19"],
    "x86": ["i686-linux-gnu-gcc", "clang-19 --target=i686-linux-gnu"],
    "aarch64": ["aarch64-linux-gnu-gcc", "clang-19 --target=aarch64-linux-gnu"],
    "arm": ["arm-linux-gnueabihf-gcc -marm", "clang-19 --target=arm-linux-gnueabihf"],
    "ppc64le": ["powerpc64le-linux-gnu-gcc", "clang-19 --target=powerpc64le-linux-gnu"],
    "ppc64": ["powerpc64le-linux-gnu-gcc -mbig-endian", "clang-19 --target=powerpc64-linux-gnu"],
}


def verdict_with(cc, flags, name, folder):
    """None if the compiler refuses the flags."""
    program, *options = shlex.split(cc)
    (folder / "a.c").write_text("float half(float x) { return x / 2; }\n")
    command = [tool(program), *options, *flags, *STAMP, "-Werror", "-c", "a.c"]
    if run(*command, check=False, cwd=folder).returncode:
        return None
    return verdict_on(str(folder / "a.o"), named_target(name))


def known_cpus(compiler, option):
    if compiler.name == "clang":
        done = run(*compiler.command, "--print-supported-cpus")
        return re.findall(r"^\t(\S+)$", done.stdout + done.stderr, re.MULTILINE)
    done = run(*compiler.command, f"{option}=?", "-E", "-xc", "/dev/null", check=False)
    return re.findall(r"valid arguments.* are: ([^;\n]*)", done.stderr)[0].split()


# What these compilers claim, and chips lack or later releases have taken back.
CRYPTO = {"aes", "pmull", "sha1", "sha2"}
CLAIMED = {
    **{f"cortex-a{n}": CRYPTO for n in (32, 34, 35, 53, 57, 72, 73)},
    **{f"pwr{n}": {"altivec"} for n in ("3", "4", "5", "5x")},
    "a64fx": {"aes", "pmull"},
    "btver1": {"xsave"},
}


@pytest.mark.parametrize(
    ("arch", "cc"),
    [(arch, cc) for arch in COMPILERS if arch != "ppc64le" for cc in COMPILERS[arch]],
)
def test_every_cpu_of_a_compiler_is_a_target_with_what_its_macros_claim(arch, cc):
    tool(cc.split()[0])
    compiler = identify(cc.split())
    option = "-march" if arch.startswith("x86") else "-mcpu"
    beyond = {}
    compared = 0
    for name in known_cpus(compiler, option):
        # No CPU, a microcontroller, or a spelling for clang's cpu_specific that -march refuses.
        if re.match(r"native|generic|future|ppc|powerpc|cortex-m|sc\d00|.*_", name):
            continue
        target = named_target(name)
        stamp = compiler.needs([f"{option}={name}"]) if target.arch == arch else None
        if stamp:
            compared += 1
            beyond[name] = stamp.features - target.features - CLAIMED.get(name, set())
    assert compared >= 15 and {name: more for name, more in beyond.items() if more} == {}


@pytest.mark.parametrize(
    ("name", "has", "lacks"),
    [
        ("icelake-client", "avx512_vbmi2", "clwb"),
        ("icelake", "avx512_vbmi2", "clwb"),
        ("icelake-server", "clwb rtm sha_ni", ""),
        ("Icelake-Server", "clwb rtm", "sha_ni"),
        ("haswell", "avx2", "aes rtm"),
        ("Haswell", "avx2", "aes"),
        ("Haswell-noTSX", "aes", "rtm"),
        ("skylake-avx512", "rtm", ""),
        ("skylake-pentium", "sse4_2 aes abm movbe", "avx bmi2"),
        ("cortex-a72", "crc32", "aes sha2"),
        ("cortex-a55", "asimddp", "sve"),
        ("a64fx", "sve sha2", "aes pmull"),
        ("armv9-a", "sve2 ilrcpc", "bf16 mops"),
        ("armv8.8-a", "mops", "cssc sve"),
        ("x86-64-v2-AES", "aes sse4_2", "pclmulqdq avx"),
        ("kvm64,+aes,+pcid", "aes", "ssse3"),
        ("kvm64,+avx,sse4.2=off", "ssse3 xsave", "avx"),
        ("Raspberry Pi 3", "crc32", "aes"),
        ("raspberry-pi-5", "aes asimddp", ""),
        ("raspberry-pi-4:32", "neon crc32", "aes"),
        ("m5.large", "avx512f aes", "avx512_vnni rtm"),
        ("m4.10xlarge", "avx2 aes", "adx"),
        ("c6g.xlarge", "asimddp aes", "sve"),
        ("c7i-flex.2xlarge", "amx_tile", ""),
        ("n1-standard-1", "avx aes", "avx2"),
        ("e2-micro", "avx2", "sse4a avx512f"),
        ("n2d-highmem-8", "sha_ni", "vaes"),
        ("Standard_B2ms", "avx2", "avx512f"),
        ("Standard_D4ds_v5", "avx512_vbmi2", "amx_tile"),
        ("Standard_D4ads_v5", "vaes", "avx512f"),
        ("Standard_D2pls_v5", "asimddp", "sve"),
    ],
)
def test_what_a_name_means(name, has, lacks):
    features = resolve_name(name).features
    assert set(has.split()) <= features and not features & set(lacks.split())


CPUID = """
#include <cpuid.h>
#include <stdio.h>
int main(void) {
    unsigned leaves[][2] = {{0, 0}, {1, 0}, {7, 0}, {7, 1}, {13, 1}, {0x80000000, 0},
                            {0x80000001, 0}, {0x80000008, 0}}, r[4];
    for (int i = 0; i < 8; i++) {
        __cpuid_count(leaves[i][0], leaves[i][1], r[0], r[1], r[2], r[3]);
        for (int j = 0; j < 4; j++)
            printf("%x.%u.e%cx %u\\n", leaves[i][0], leaves[i][1], 'a' + j, r[j]);
    }
}
"""


def test_qemus_models_have_what_qemu_gives_or_would_like_to_give(tmp_path):
    program = compile_to(tmp_path / "cpuid", CPUID, shared=False)
    qemu, table = tool("qemu-x86_64"), feature_table("x86")
    models = re.findall(r"^x86 (\S+)", run(qemu, "-cpu", "help", check=False).stdout, re.MULTILINE)
    targets = {name: named_target(name) for name in set(models) - {"base", "max"}}
    different = {}
    for name, target in targets.items():
        if target.arch == "x86_64":
            done = run(qemu, "-cpu", name, program)
            words = {word: int(n) for word, n in map(str.split, done.stdout.splitlines())}
            if words["0.0.eax"] < 7:
                words = {word: n for word, n in words.items() if not word.startswith("7.")}
            if words["0.0.eax"] < 13:
                del words["d.1.eax"]
            refused = re.findall(r"requested feature: \S+\.(\S+) \[", done.stderr)
            answer = reported_features(target.architecture, words) | {*map(table.find, refused)}
            different[name] = ((answer - {None}) ^ target.features) - {"pku"}  # a kernel enables it
    assert len(different) > 80
    # These are the compilers' names too, and mean the less of the two.
    assert {name: extra for name, extra in different.items() if extra} == {
        **{name: {"aes"} for name in ("Westmere", "SandyBridge", "IvyBridge")},
        **{name: {"aes", "rtm"} for name in ("Haswell", "Broadwell")},
    }


def test_archspecs_names_are_targets():
    for name, cpu in archspec.cpu.TARGETS.items():
        assert named_target(name).architecture.isa == named_target(cpu.family.name).architecture.isa


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("nehalm", "nehalem"),
        ("goldmont-plu", "goldmont-plus"),
        ("gravitn3", "graviton3"),
        *((name, None) for name in ("amberlake", "zen9", "cortex-a54", "neoverse-e2", "octopus")),
        *((name, None) for name in ("x86-64-v5", "m3.large", "cortex-m55")),
    ],
)
def test_only_a_misspelling_gets_a_suggestion(typed, offered):
    with pytest.raises(ConfigError) as caught:
        named_target(typed)
    expected = [offered] if offered else []
    assert re.findall(r"did you mean '(.*)'", str(caught.value)) == expected


def test_the_list_is_short_and_a_word_searches_all():
    assert len(cli("targets").stdout.splitlines()) < 50
    found = {target["name"] for target in cli_json("targets", "goldmont")["targets"]}
    assert found == {"goldmont", "goldmont-plus"}
    found = {target["name"] for target in cli_json("targets", "azure", "arm64")["targets"]}
    assert "Standard_D2ps_v5" in found and "Standard_D2s_v5" not in found
    assert cli("targets", "no-such-cpu").returncode == 1


def test_builds_for_any_names_form_one_family_and_everyday_words_are_no_labels():
    names = ["atom", "m5.large", "kvm64,+aes", "kvm64", "haswell,-fma,+sha_ni", "penryn:32,+aes"]
    files = {f"simd.{label_for(resolve_name(name).name)}.so" for name in names}
    assert len(files) == len(names) and {*map(family_name, files)} == {"simd.so"}
    for word in ("atom", "nano", "cell", "swift", "grace", "m5.large"):
        assert family_name(f"model.{word}.so") == f"model.{word}.so"


@pytest.mark.parametrize(("arch", "cc"), [(arch, row[0]) for arch, row in COMPILERS.items()])
def test_our_flags_for_each_usual_cpu_make_a_build_that_is_compatible_with_it(arch, cc, tmp_path):
    tool(cc.split()[0])
    compiler = identify(cc.split())
    refused = {}
    for target in (named_target(name) for name in target_names() if words(name) in LABELS):
        # A bare architecture may be below what the compiler's own ABI needs.
        if target.arch == arch and target.name != arch:
            verdict = verdict_with(cc, cpu_flags(target, compiler), target.name, tmp_path)
            if verdict.status != "compatible":
                refused[target.name] = verdict.summary
    assert refused == {}


def arm(flags, instruction):
    return "arm-linux-gnueabihf-gcc", f"-marm {flags}", instruction


def x86(flags, instruction):
    return "i686-linux-gnu-gcc", flags, instruction


ARM_CPUS = {name: name for name in ("arm1176", "cortex-a8", "cortex-a9", "cortex-a7", "cortex-a15")}
X86_CPUS = {
    "pentium2": "pentium2",
    "pentium3": "pentium3",
    "coreduo": "prescott",
    "Nehalem": "nehalem:32",
    "Haswell": "haswell:32",
}
EXIT = {"arm": "mov r0, #0; mov r7, #1; svc 0", "i386": "mov $1, %eax; mov $0, %ebx; int $0x80"}


@pytest.mark.parametrize(
    ("cc", "flags", "instruction"),
    [
        arm("-march=armv6 -mfpu=vfp", "vadd.f32 s0, s0, s0"),
        arm("-march=armv7-a -mfpu=vfpv3-d16", "movw r0, #1; vmov.f32 s0, #1.0"),
        arm("-march=armv7-a -mfpu=neon", "vadd.i8 q0, q0, q0"),
        arm("-march=armv7-a -mfpu=neon-fp16", "vcvtb.f16.f32 s0, s0"),
        arm("-march=armv7-a -mfpu=vfpv4", "vfma.f32 s0, s0, s0"),
        arm("-march=armv7ve -mfpu=vfpv3-d16", "sdiv r0, r0, sp"),
        arm("-march=armv8-a+crc -mfpu=vfpv3-d16", "crc32b r0, r0, r0"),
        x86("-march=i686", "cmove %eax, %ebx"),
        x86("-msse", "addps %xmm0, %xmm0"),
        x86("-msse2", "mfence"),
        x86("-msse3", "haddps %xmm0, %xmm0"),
        x86("-msse4.2", "crc32 %eax, %eax"),
        x86("-mavx2", "vpaddb %ymm0, %ymm0, %ymm0"),
        x86("-mavx512f", "vaddps %zmm0, %zmm0, %zmm0"),
    ],
    ids=lambda value: value.split("-linux")[0].replace(" ", ""),
)
def test_a_32_bit_program_is_compatible_exactly_where_qemu_runs_it(
    cc, flags, instruction, tmp_path
):
    machine, cpus = ("arm", ARM_CPUS) if cc.startswith("arm") else ("i386", X86_CPUS)
    # Without the C library, which has needs of its own.
    code = f'void _start(void) {{ __asm__("{instruction}; {EXIT[machine]}"); }}'
    flags = [*flags.split(), "-nostdlib", "-static"]
    path = compile_to(tmp_path / "a", code, *flags, cc=cc, shared=False)
    qemu = tool(f"qemu-{machine}")
    ran = {
        name: run(qemu, "-cpu", model, path, check=False, cwd=tmp_path).returncode == 0
        for model, name in cpus.items()
    }
    assert {n: verdict_on(str(path), resolve_name(n)).status == "compatible" for n in ran} == ran
