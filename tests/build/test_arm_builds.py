"""What ARM compilers emit for plain C is within what the stamp says. An assembler is the judge."""

import re

import pytest

import cpugate
from cpugate.build.compiler import identify
from cpugate.build.cpu_flags import cpu_flags
from cpugate.build.read_back import verdict_on
from cpugate.cpu.features import feature_table
from cpugate.formats.read import read_file
from cpugate.targets.named import named_target
from support.specimens import codes
from support.tools import compile_to, run, tool

PLAIN_C = """
void copy(void *a, void *b, unsigned long n) { __builtin_memcpy(a, b, n); }
int larger(int a, int b) { return a > b ? a : b; }
int load(int *p) { return __atomic_load_n(p, __ATOMIC_ACQUIRE); }
void store(int *p) { __atomic_store_n(p + 1, 1, __ATOMIC_RELEASE); }
__int128 swap(__int128 *p, __int128 v) { return __atomic_exchange_n(p, v, __ATOMIC_SEQ_CST); }
float whole(float x) { return (float)(int)x; }
void product(_Complex float *restrict a, _Complex float *b, _Complex float *c) {
    for (int i = 0; i < 64; i++) a[i] = b[i] * c[i];
}
int dot(unsigned char *a, signed char *b) {
    int sum = 0;
    for (int i = 0; i < 256; i++) sum += a[i] * b[i];
    return sum;
}
"""
GCC, CLANG = ["aarch64-linux-gnu-gcc"], ["clang-19", "--target=aarch64-linux-gnu"]
each_compiler = pytest.mark.parametrize("cc", [GCC, CLANG], ids=["gcc", "clang"])
# LLVM's words for the features that have no -march extension in gcc.
LLVM_WORDS = {"ilrcpc": "rcpc-immo", "frint": "fptoint", "fcma": "complxnum", "jscvt": "jsconv"}


def beyond_the_stamp(cc, flags, folder):
    """The stamp's features, and the instructions that LLVM refuses when given only those."""
    options = [*cc[1:], *flags, "-O3", "-ffast-math", "-w"]
    path = compile_to(folder / "a.o", PLAIN_C, *options, "-c", cc=cc[0], shared=False)
    features = read_file(str(path))[0].stamp.features
    listing = compile_to(folder / "a.s", PLAIN_C, *options, "-S", cc=cc[0], stamp=False)
    rows = feature_table("aarch64").rows
    words = {LLVM_WORDS.get(name, rows[name].flag) for name in features} - {""}
    done = run(
        *(tool("llvm-mc-19"), "-triple=aarch64", "-mattr=" + ",".join(f"+{w}" for w in words)),
        input=re.sub(r"(?m)^\s*\.(arch|cpu).*", "", listing.read_text()),
        check=False,
    )
    return features, set(re.findall(r"error: (.*)", done.stderr))


@each_compiler
@pytest.mark.parametrize("version", ["8.3", "8.4", "8.5", "8.7", "9"])
def test_the_macros_of_a_version_cover_its_code(cc, version, tmp_path):
    features, refused = beyond_the_stamp(cc, [f"-march=armv{version}-a"], tmp_path)
    assert refused == set() and ("ilrcpc" in features) == (version != "8.3")


@each_compiler
def test_our_flags_declare_what_the_compiler_has_no_macro_for(cc, tmp_path):
    tool(cc[0])
    graviton4 = named_target("graviton4")
    newer = graviton4.replace(features=graviton4.features | {"mops", "cssc", "lse128", "lrcpc3"})
    flags = cpu_flags(newer, identify(cc))
    features, refused = beyond_the_stamp(cc, flags, tmp_path)
    assert refused == set() and "mops" in features
    assert verdict_on(str(tmp_path / "a.o"), graviton4).status == "incompatible"
    assert verdict_on(str(tmp_path / "a.o"), newer).status == "compatible"
    without = [flag for flag in flags if not flag.startswith("-DCPUGATE_NEEDS")]
    assert beyond_the_stamp(cc, without, tmp_path)[1]


@pytest.mark.parametrize(
    ("cc", "march", "code", "feature"),
    [
        (GCC, "armv8.8-a", "__builtin_memcpy(a, b, n)", "mops"),
        (CLANG, "armv8-a+cssc", "*a = *b > n ? *b : n", "cssc"),
        (CLANG, "armv8-a+cssc", "*a = n > 7 ? n : 7", "cssc"),
        (CLANG, "armv8-a+cssc", "*a = __builtin_popcountl(n)", "cssc"),
        (CLANG, "armv8-a+cssc", "*a = n < 0 ? -n : n", "cssc"),
    ],
)
def test_the_gate_finds_what_a_hand_chosen_march_hides(cc, march, code, feature, tmp_path):
    source = f"void f(long *a, long *b, long n) {{ {code}; }}"
    flags = [*cc[1:], f"-march={march}", "-O2"]
    if cc is CLANG:
        flags.append("-fuse-ld=lld")
    report = cpugate.scan(
        compile_to(tmp_path / "a.so", source, *flags, cc=cc[0]), target="graviton4"
    )
    assert report.files[0].verdicts["graviton4"].missing == [feature]
    assert "understated" in codes(report)


@each_compiler
def test_a_newer_march_of_the_users_does_not_win_over_ours(cc, tmp_path):
    tool(cc[0])
    flags = ["-march=armv8.8-a", *cpu_flags(named_target("neoverse-v2"), identify(cc))]
    features, refused = beyond_the_stamp(cc, flags, tmp_path)
    assert refused == set() and "mops" not in features


@pytest.mark.parametrize("stamp", [True, False], ids=["stamp", "attributes"])
def test_armv6t2_is_refused_on_the_arm1176_where_it_dies(stamp, tmp_path):
    code = 'void _start(void) { __asm__("movw r0, #0; mov r7, #1; svc 0"); }'
    flags = ["-marm", "-march=armv6t2", "-mfpu=vfp", "-nostdlib", "-static"]
    options = {"cc": "arm-linux-gnueabihf-gcc", "shared": False, "stamp": stamp}
    path = compile_to(tmp_path / "a", code, *flags, **options)
    assert run(tool("qemu-arm"), "-cpu", "arm1176", path, check=False, cwd=tmp_path).returncode
    assert verdict_on(str(path), named_target("arm1176")).missing == ["armv7"]
