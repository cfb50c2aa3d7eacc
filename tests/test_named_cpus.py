"""The tables of named CPUs, against what compilers know of those CPUs, and against QEMU."""

import shlex

import pytest

from cpugate.build.compiler import identify
from cpugate.build.cpu_flags import cpu_flags
from cpugate.scanning.scan import verdict_on
from cpugate.targets.models import ALIASES
from cpugate.targets.named import named_target, target_names
from cpugate.targets.resolve import resolve_name
from support import STAMP, compile_to, run, tool

COMPILERS = {
    "x86_64": ["gcc", "clang-19"],
    "x86": ["i686-linux-gnu-gcc", "clang-19 --target=i686-linux-gnu"],
    "aarch64": ["aarch64-linux-gnu-gcc", "clang-19 --target=aarch64-linux-gnu"],
    "arm": ["arm-linux-gnueabihf-gcc -marm", "clang-19 --target=arm-linux-gnueabihf"],
    "ppc64le": ["powerpc64le-linux-gnu-gcc", "clang-19 --target=powerpc64le-linux-gnu"],
    "ppc64": ["powerpc64le-linux-gnu-gcc -mbig-endian", "clang-19 --target=powerpc64-linux-gnu"],
}
each_compiler = pytest.mark.parametrize(
    ("arch", "cc"), [(arch, cc) for arch, commands in COMPILERS.items() for cc in commands]
)


def compilers_flag(name, arch):
    """The compilers' own way to ask for this CPU."""
    if arch.startswith("x86"):
        return f"-march={name}"
    if name.startswith("armv"):
        return f"-march={name.replace('.0', '').removesuffix('a')}-a"
    return f"-mcpu={name.removesuffix('le')}"


def verdict_with(cc, flags, name, folder):
    """None if the compiler refuses the flags."""
    program, *options = shlex.split(cc)
    (folder / "a.c").write_text("float half(float x) { return x / 2; }\n")
    command = [tool(program), *options, *flags, *STAMP, "-Werror", "-c", "a.c"]
    if run(*command, check=False, cwd=folder).returncode:
        return None
    return verdict_on(str(folder / "a.o"), named_target(name))


@each_compiler
def test_a_compilers_build_for_a_cpu_is_compatible_with_it(arch, cc, tmp_path):
    names = [name for name in (*target_names(), *ALIASES) if named_target(name).arch == arch]
    names = [name for name in names if name != arch]  # clang's plain "ppc64" has AltiVec
    verdicts = {n: verdict_with(cc, [compilers_flag(n, arch)], n, tmp_path) for n in names}
    known = {name: verdict for name, verdict in verdicts.items() if verdict}
    assert len(known) >= 3
    assert {name: v.summary for name, v in known.items() if v.status != "compatible"} == {}


@pytest.mark.parametrize(("arch", "cc"), [(arch, each[0]) for arch, each in COMPILERS.items()])
def test_our_flags_for_every_cpu_make_a_build_that_is_compatible_with_it(arch, cc, tmp_path):
    tool(cc.split()[0])
    compiler = identify(cc.split())
    refused = {}
    for target in map(named_target, target_names()):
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
