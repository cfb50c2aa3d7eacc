"""The tables from instruction to feature, and the verdicts that rest on them."""

import json
import re
import signal

import pytest

import cpugate
from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.cpu.features import UNPLACED, feature_table
from cpugate.running.emulator import emulator_for
from cpugate.running.instructions import decode
from cpugate.targets.recorded import record
from cpugate.targets.resolve import resolve_name, resolve_target
from support import instruction_sweeps as sweeps
from support.audits import ARM, build, instructions
from support.tools import cli, compile_to, run, tool


@pytest.fixture(scope="module")
def arm_texts():
    return sweeps.llvm_texts(sweeps.arm_words(1, 4000), tool("llvm-mc-19"))


@pytest.mark.parametrize("assembler", [sweeps.llvm_assembler, sweeps.gnu_assembler])
def test_aarch64_assemblers_want_the_features_that_the_table_names(arm_texts, assembler):
    assert len(arm_texts) > 2000
    assert sweeps.arm_against_assembler(arm_texts, assembler) == []


def test_aarch64_instructions_die_under_qemu_just_where_a_feature_is_lacking(arm_texts, tmp_path):
    assert sweeps.arm_against_qemu(arm_texts, tmp_path) == []


def test_every_instruction_of_the_aarch64_c_library_is_placed():
    library = run(tool(ARM), "-print-file-name=libc.so.6").stdout.strip()
    assert [hex(at) for at, features in instructions(library) if UNPLACED in features] == []


def test_the_x86_assembler_wants_no_more_than_the_table_names():
    assert len(sweeps.x86_forms()) > 4000
    assert sweeps.x86_against_assembler(sweeps.x86_forms()) == []


def test_x86_instructions_die_under_qemu_just_where_a_feature_is_lacking(tmp_path):
    names = ("kvm64", "nehalem", "haswell", "haswell,-xsave")
    assert sweeps.x86_against_qemu(sweeps.x86_forms(), tmp_path, names) == []


def test_x86_instructions_that_only_llvm_knows_are_never_harmless(tmp_path):
    forms = sweeps.x86_newer_forms(tool("llvm-mc-19"))
    assert len(forms) > 1000
    assert sweeps.x86_newer_against_audit(forms, tmp_path) == []


def library_with(instruction, folder, cc="gcc"):
    if cc == ARM:
        instruction = f".arch armv9-a+sme+rng+bf16; {instruction}"
    code = f'void run(void) {{ __asm__ volatile("{instruction}"); }}'
    return build(folder, code, cc=cc)


def result_on(path, target, strict=True):
    (file,) = cpugate.scan(path, target=target, strict=strict).to_json()["files"]
    return file["results"][0]


@pytest.mark.parametrize(
    ("cc", "instruction", "feature", "lacks", "has"),
    [
        ("gcc", "rdtscp", "rdtscp", "kvm64", "nehalem"),
        ("gcc", "lahf", "lahf_lm", "kvm64", "core2"),
        ("gcc", "rdfsbase %rax", "fsgsbase", "sandybridge", "ivybridge"),
        ("gcc", "rdpkru", "pku", "skylake", "zen3"),
        ("gcc", "xsave (%rdi)", "xsave", "nehalem", "sandybridge"),
        ("gcc", "xsaveopt (%rdi)", "xsaveopt", "bulldozer", "sandybridge"),
        ("gcc", "xsavec (%rdi)", "xsavec", "haswell", "skylake"),
        ("gcc", "xtest", "rtm", "zen4", "cascadelake"),
        ("clang-19", "add %r16, %rax", "apx_f", "graniterapids", "diamondrapids"),
        ("clang-19", "add $300, %rcx, %rax", "apx_f", "graniterapids", "diamondrapids"),
        ("clang-19", "vaddps (%r20), %zmm0, %zmm0", "apx_f", "zen5", "diamondrapids"),
        (ARM, "pacia x0, x1", "paca", "graviton2", "graviton3"),
        (ARM, "cfinv", "flagm", "graviton2", "graviton3"),
        (ARM, "sb", "sb", "graviton3", "graviton4"),
        (ARM, "mrs x0, rndr", "rng", "m1", "graviton3"),
        (ARM, "smstart", "sme", "graviton4", "m4"),
        (ARM, "bfdot z0.s, z1.h, z2.h", "svebf16", "a64fx", "graviton3"),
        (ARM, "mul z0.s, z1.s, z2.s", "sve2", "graviton3", "graviton4"),
    ],
)
def test_an_unguarded_instruction_is_refused_just_where_it_is_lacking(
    cc, instruction, feature, lacks, has, tmp_path
):
    path = library_with(instruction, tmp_path, cc)
    assert feature in result_on(path, lacks)["missing"]
    assert result_on(path, has)["verdict"] == "compatible"


@pytest.mark.parametrize(
    ("cc", "instruction", "target"),
    [
        ("gcc", "xstore", "diamondrapids"),  # VIA's, which has no row
        ("gcc", ".byte 0x62, 0xf7, 0x7c, 0x08, 0x01, 0xd1", "diamondrapids"),  # no one's yet
        (ARM, ".inst 0xf83fd000", "graviton4"),  # LD64B
        (ARM, ".inst 0x02000000", "graviton4"),
    ],
)
def test_what_is_not_placed_passes_but_not_strictly(cc, instruction, target, tmp_path):
    path = library_with(instruction, tmp_path, cc)
    lenient = result_on(path, target, strict=False)
    assert (lenient["verdict"], lenient["presumed_guarded"]) == ("compatible", [UNPLACED])
    assert result_on(path, target)["verdict"] == "unknown"


GUARDED = """
#include <cpuid.h>
int main(void) {
    static char area[16384] __attribute__((aligned(64)));
    unsigned a, b, c, d;
    __cpuid(0x80000001, a, b, c, d);
    if (d >> 27 & 1) __asm__ volatile("rdtscp" : : : "eax", "ecx", "edx");
    __cpuid(1, a, b, c, d);
    if (!(c & bit_OSXSAVE)) return 0;
    __cpuid_count(13, 1, a, b, c, d);
    if (a & CHECKED) __asm__ volatile("xsavec %0" : "=m"(area) : "a"(3), "d"(0));
    return 0;
}
"""


@pytest.mark.parametrize("checked", ["bit_XSAVEC", "bit_XSAVEOPT"])
@pytest.mark.parametrize("name", ["kvm64", "haswell"])
def test_a_check_for_such_a_feature_is_worked_out(checked, name, tmp_path):
    path = build(tmp_path, GUARDED, f"-DCHECKED={checked}", name="program", shared=False)
    done = run(*emulator_for(resolve_name(name)).command, path, check=False, cwd=tmp_path)
    expected = {0: "compatible", -signal.SIGILL: "incompatible"}[done.returncode]
    assert result_on(path, name)["verdict"] == expected


def test_the_unwinder_and_the_c_library_are_no_alarm(tmp_path):
    code = "void (*hook)(); int run() { try { hook(); } catch (int n) { return n; } return 0; }"
    path = build(tmp_path, code, "-static-libgcc", cc="g++", suffix=".cpp")
    assert result_on(path, "zen5")["verdict"] == "compatible"
    path = build(tmp_path, "int main(void) {}", "-static", name="program", shared=False)
    assert result_on(path, "kvm64", strict=False)["verdict"] == "compatible"


def test_a_crash_at_an_instruction_that_is_newer_than_its_decoder_names_the_feature():
    done = run(tool("llvm-mc-19"), "-triple=x86_64", "-show-encoding", input="addq %r16, %rax")
    code = bytes(int(byte, 16) for byte in re.findall(r"0x\w\w", done.stdout))
    assert decode(code, 0, ARCHITECTURES["x86_64"]).needs == ("apx_f",)


@pytest.mark.parametrize(
    ("flag", "cc"), [("-march=znver3", "gcc"), ("-march=armv8.5-a+rng+memtag", ARM)]
)
def test_a_stamp_needs_nothing_that_compilers_use_only_on_request(flag, cc, tmp_path):
    path = compile_to(tmp_path / "liba.so", "int a;", flag, cc=cc)
    (file,) = cpugate.scan(path).to_json()["files"]
    on_request = feature_table("x86").on_request | feature_table("aarch64").on_request
    assert file["stamp"]["needs"] and on_request.isdisjoint(file["stamp"]["needs"])


def as_first_recorded(document):
    """What releases 0.1 and 0.2 wrote of that machine."""
    on_request = feature_table(ARCHITECTURES[document["arch"]].isa).on_request
    return {**document, "version": 1, "features": sorted(set(document["features"]) - on_request)}


@pytest.mark.parametrize(
    "name", ["kvm64", "core2", "nehalem", "skylake,-rdseed", "zen3", "graviton2", "graviton3", "m1"]
)
def test_a_host_that_an_earlier_release_recorded_has_what_its_chip_has(name, tmp_path):
    target = resolve_name(name)
    path = tmp_path / "host.json"
    path.write_text(json.dumps(as_first_recorded(record(target))))
    guessed = resolve_target(str(path)).features
    assert guessed == target.features if target.arch == "x86_64" else guessed >= target.features


def test_a_host_that_is_recorded_now_is_taken_at_its_word(tmp_path):
    path = tmp_path / "host.json"
    path.write_text(json.dumps(record(resolve_name("skylake,-rdtscp"))))
    assert "rdtscp" not in resolve_target(str(path)).features


def test_an_earlier_releases_baseline_still_knows_a_renamed_target(tmp_path):
    path = compile_to(tmp_path / "liba.so", "int a;", "-mavx512f")
    report = cpugate.scan(path, target="skylake").to_json()
    report["targets"] = list(map(as_first_recorded, report["targets"]))
    (tmp_path / "old.json").write_text(json.dumps(report))
    (tmp_path / "box.json").write_text(json.dumps(record(resolve_name("skylake"))))
    done = cli("check", path, "-t", tmp_path / "box.json", "--baseline", tmp_path / "old.json")
    assert done.returncode == 0, done.stdout
