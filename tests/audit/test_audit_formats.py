"""The audit of PE and Mach-O files, its table of ARM encodings, and what it does with damage."""

import ast
import random
import re
from itertools import compress

import pytest

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.audit.inference import infer
from cpugate.cpu.features import UNPLACED
from cpugate.formats.read import read_file
from support.audits import ARM, build, evidence, inference, instructions, needs
from support.tools import python, run, tool

MINGW = "x86_64-w64-mingw32-gcc"
TRIPLES = {
    "pe-x86_64": "x86_64-pc-windows-msvc",
    "pe-aarch64": "aarch64-pc-windows-msvc",
    "macho-x86_64": "x86_64-apple-macos11",
    "macho-x86_64-chained": "x86_64-apple-macos13",
    "macho-aarch64": "arm64-apple-macos11",
    "macho-aarch64-chained": "arm64-apple-macos13",
    "elf-x86_64": "x86_64-linux-gnu",
    "elf-aarch64": "aarch64-linux-gnu",
}
PRELUDE = """
#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT
#endif
#ifdef __x86_64__
typedef int ints __attribute__((vector_size(32)));
volatile ints state;
__attribute__((target("avx2"), noinline)) static void fast(void) { state *= state; }
static int asks(void) {
    int a = 7, b, c = 0;
    __asm__("cpuid" : "+a"(a), "=b"(b), "+c"(c) :: "edx");
    return b & 32;
}
#else
int state[1];
__attribute__((target("lse"), noinline)) static void fast(void) { __atomic_fetch_add(state, 1, 5); }
static int asks(void) {
    long has;
    __asm__("mrs %0, ID_AA64ISAR0_EL1" : "=r"(has));
    return (has >> 20 & 15) >= 2;
}
#endif
"""
CHECKED = "EXPORT void run(void) { if (asks()) fast(); }"
CONSTRUCTOR = '__attribute__((constructor)) static void start(void) { fast(); __asm__(""); }'
SOURCES = {
    "no check": "EXPORT void run(int n) { if (n) fast(); }",
    "a table": "EXPORT void (*table[])(void) = {fast};",
    "a constructor": CHECKED + CONSTRUCTOR,
    "a module": CHECKED + "EXPORT void *PyInit_fast(void) { fast(); return 0; }",
}


def cross_build(folder, kind, code):
    tool("lld-19")
    flags = ["-target", TRIPLES[kind], "-fuse-ld=lld", "-nostdlib"]
    flags += ["-Wl,/noentry"] * kind.startswith("pe")
    flags += ["-Wl,-fixup_chains"] * kind.endswith("chained")
    return build(folder, PRELUDE + code, *flags, name=f"{kind}.bin", cc="clang-19")


def feature_of(kind):
    return "avx2" if "x86_64" in kind else "atomics"


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("kind", TRIPLES)
def test_every_format_shows_its_faults(tmp_path, kind, source):
    found = evidence(cross_build(tmp_path, kind, SOURCES[source]), feature_of(kind))
    assert len(found.chain) == (2 if CHECKED in SOURCES[source] else 0)


@pytest.mark.parametrize("kind", TRIPLES)
def test_every_format_may_dispatch(tmp_path, kind):
    found = inference(cross_build(tmp_path, kind, CHECKED))
    assert not found.plainest.needs
    assert feature_of(kind) in found.plainest.behind_checks


@pytest.mark.parametrize(("code", "chain"), [(CHECKED, None), (CHECKED + CONSTRUCTOR, 2)])
def test_mingw_has_a_list_of_constructors(tmp_path, code, chain):
    path = build(tmp_path, PRELUDE + code, name="test.dll", cc=MINGW)
    assert {len(need.chain) for need in inference(path).plainest.needs} == (
        {chain} if chain else set()
    )


def test_each_slice_of_a_universal_binary_is_audited(tmp_path):
    kinds = ["macho-x86_64", "macho-aarch64"]
    parts = [cross_build(tmp_path, kind, SOURCES["a constructor"]) for kind in kinds]
    run(tool("llvm-lipo-19"), "-create", *parts, "-output", tmp_path / "both.dylib")
    slices = read_file(str(tmp_path / "both.dylib"), infer)
    assert [library.inference for library in slices] == [inference(part) for part in parts]


def features_of_words(folder, words):
    (folder / "words").write_bytes(b"".join(words))
    code = f'__asm__(".text; .balign 4; .globl words; words: .incbin \\"{folder}/words\\"");'
    path = build(folder, code, "-nostdlib", cc=ARM)
    return [features for _, features in instructions(path)][: len(words)]


# By the assembler's name for an extension: the feature, and instructions that need it.
EXTENSIONS = {
    "lse": ("atomics", "casal x0, x1, [x2]; casp w0, w1, w2, w3, [x4]; swpb w0, w1, [x2]"),
    "rcpc": ("lrcpc", "ldaprh w0, [x1]"),
    "rcpc-immo": ("ilrcpc", "ldapur x0, [x1, 8]; stlurb w0, [x1]"),
    "mops": ("mops", "cpyfp [x0]!, [x1]!, x2!; setp [x0]!, x1!, x2"),
    "crc": ("crc32", "crc32cx w0, w1, x2"),
    "aes": ("aes", "aese v0.16b, v1.16b; aesimc v0.16b, v1.16b"),
    "crypto": ("pmull", "pmull2 v0.1q, v1.2d, v2.2d"),
    "sha2": ("sha2", "sha256h q0, q1, v2.4s; sha256su0 v0.4s, v1.4s"),
    "sha3": ("sha3", "eor3 v0.16b, v1.16b, v2.16b, v3.16b; xar v0.2d, v1.2d, v2.2d, 1"),
    "sm4": ("sm4", "sm4e v0.4s, v1.4s; sm4ekey v0.4s, v1.4s, v2.4s"),
    "rdm": ("asimdrdm", "sqrdmlah v0.4s, v1.4s, v2.4s; sqrdmlsh h0, h1, v2.h[1]"),
    "dotprod": ("asimddp", "sdot v0.4s, v1.16b, v2.16b; udot v0.2s, v1.8b, v2.4b[1]"),
    "i8mm": ("i8mm", "ummla v0.4s, v1.16b, v2.16b; usdot v0.4s, v1.16b, v2.16b"),
    "bf16": ("bf16", "bfdot v0.4s, v1.8h, v2.8h; bfcvt h0, s1; bfmlalt v0.4s, v1.8h, v2.h[1]"),
    "complxnum": ("fcma", "fcmla v0.4s, v1.4s, v2.4s, 90; fcadd v0.2d, v1.2d, v2.2d, 270"),
    "fp16fml": ("asimdfhm", "fmlal v0.4s, v1.4h, v2.4h; fmlsl2 v0.2s, v1.2h, v2.h[1]"),
    "jsconv": ("jscvt", "fjcvtzs w0, d1"),
    "fptoint": ("frint", "frint32z s0, s1; frint64x v0.2d, v1.2d"),
    "fullfp16": ("asimdhp", "fmla v0.8h, v1.8h, v2.8h; fabs v0.4h, v1.4h; fmaxv h0, v1.8h"),
    "sve": ("sve", "whilelo p0.s, x0, x1; sdot z0.s, z1.b, z2.b; ld1w z0.s, p0/z, [x0]"),
    "sve2": ("sve2", "smlalb z0.s, z1.h, z2.h"),
    "sme": ("sme", "zero {za}"),
    "neon": (None, "fcvt s0, h1; fcvt h0, d1; fcvtl v0.4s, v1.4h; pmull v0.8h, v1.8b, v2.8b"),
}  # fmt: skip


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_arm_encodings_are_the_assemblers(tmp_path, extension):
    feature, source = EXTENSIONS[extension]
    command = [tool("llvm-mc-19"), "-triple=aarch64", "-show-encoding"]
    listing = run(*command, f"-mattr=+{extension}", input=source).stdout
    words = [bytes(ast.literal_eval(text)) for text in re.findall(r"encoding: (.*)", listing)]
    found = features_of_words(tmp_path, words)
    assert found == [{feature} - {None}] * (source.count(";") + 1)


def test_no_baseline_arm_instruction_is_taken_for_a_feature(tmp_path):
    generator = random.Random(1)
    words = [generator.randbytes(4) for _ in range(100_000)]
    placed = [features - {UNPLACED} for features in features_of_words(tmp_path, words)]
    flagged = list(compress(words, placed))
    text = "\n".join(" ".join(map(hex, word)) for word in flagged)
    done = run(tool("llvm-mc-19"), "-triple=aarch64", "-disassemble", input=text, check=False)
    assert done.stderr.count("invalid instruction encoding") == len(flagged) > 1000, done.stdout


@pytest.mark.parametrize("kind", ["elf-x86_64", "pe-x86_64", "pe-aarch64", "macho-aarch64"])
def test_damage_is_a_problem_and_never_an_error(tmp_path, kind):
    path = cross_build(tmp_path, kind, SOURCES["a constructor"] + SOURCES["a table"])
    (library,), sound = read_file(str(path)), path.read_bytes()
    used = [at for at in range(len(sound) - 8) if sound[at]]
    generator, problems = random.Random(kind), set()
    for _ in range(150):
        data = bytearray(sound)
        for at in generator.sample(used, 6):
            data[at : at + 4] = generator.choice([bytes(4), b"\xff" * 4, generator.randbytes(4)])
        path.write_bytes(data[: generator.choice([len(data)] * 5 + used[::500])])
        with open_regular(str(path)) as file:
            problems.add(bool(infer(Region.of(file), library).problem))
    assert problems == {True, False}


def test_a_file_without_sections_is_audited(tmp_path):
    path = cross_build(tmp_path, "elf-x86_64", SOURCES["a constructor"])
    run(tool("llvm-objcopy-19"), "--strip-sections", path)
    assert "avx2" in needs(path)


@pytest.mark.parametrize(
    ("flags", "problem"), [(["-m32", "-nostdlib"], "x86_64 and aarch64"), (["-c"], "libraries")]
)
def test_what_is_not_covered_says_so(tmp_path, flags, problem):
    (library,) = read_file(str(build(tmp_path, "int one(void) { return 1; }", *flags)), infer)
    assert problem in library.inference.problem


@pytest.mark.parametrize("cc", ["gcc", ARM])
def test_a_missing_extra_says_what_to_install(tmp_path, cc):
    path = build(tmp_path, "int one(void) { return 1; }", cc=cc)
    code = f"""if True:
        import sys
        sys.modules.update(iced_x86=None, capstone=None)
        from cpugate.audit.inference import infer
        from cpugate.formats.read import read_file
        print(read_file({str(path)!r}, infer)[0].inference.problem)"""
    decoder = "'capstone<6'" if cc == ARM else "iced-x86"
    assert f"cpugate[audit]: pip install {decoder}" in python(code).stdout


def test_a_file_whose_functions_are_hidden_is_not_judged(tmp_path):
    path = build(tmp_path, '__asm__(".text; .skip 20000000, 0x90");', "-nostdlib")
    (library,) = read_file(str(path), infer)
    assert "too few of its functions" in library.inference.problem
