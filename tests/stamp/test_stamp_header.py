"""stamp.h, with real compilers and linkers."""

import re
import sys

import pytest

import cpugate
from cpugate.build.read_back import verdict_on
from cpugate.cpu.features import ISAS, feature_table
from cpugate.formats.read import read_file
from cpugate.stamp import macros
from cpugate.targets.resolve import resolve_name
from support.tools import INCLUDE, ROOT, STAMP, compile_to, gcc10, lacking, run, tool

CODE = "int answer(void) { return 42; }\n"
EXPORTED = "__declspec(dllexport) " + CODE
DROP_UNUSED = ["-ffunction-sections", "-fdata-sections"]
MSVC = ["-target", "x86_64-pc-windows-msvc", "-fuse-ld=lld", "-nostdlib", "-Wl,/noentry"]
MACOS = ["-target", "x86_64-apple-macos11", "-fuse-ld=lld", "-nostdlib"]


def stamp_of(path):
    [library] = read_file(str(path))
    return library.stamp


def test_the_generated_lists_are_up_to_date():
    generated = run(sys.executable, ROOT / "scripts/generators/macros.py").stdout
    assert generated == (INCLUDE / "cpugate/stamp_macros.h").read_text()


@pytest.mark.parametrize("isa", ISAS)
def test_every_macro_is_either_a_need_or_information(isa):
    def words(table):
        return set(f"{table.get(isa, '')} {table['generic']}".split())

    needs = {macro for row in feature_table(isa).rows.values() for macro in row.macros.split()}
    platform = {*" ".join(macros.ISA_MACROS.values()).split(), *macros.SYSTEM_MACROS}
    records = {macros.TF_VERSION_RECORD, macros.OWN_VERSION_RECORD, macros.GUARDED_RECORD}
    information, numbers = words(macros.INFORMATION), words(macros.NUMBERS)
    assert macros.known_macros(isa) - records == needs | numbers | platform | information
    assert (needs | numbers) & information <= {"__i686__"}  # a need only on x86


@pytest.mark.parametrize(
    ("cc", "flag"),
    [
        ("gcc", "-march=sapphirerapids"),
        ("clang-19", "-march=znver4"),
        ("aarch64-linux-gnu-gcc", "-mcpu=neoverse-v1"),
        ("arm-linux-gnueabihf-gcc", "-mcpu=cortex-a7"),
        ("powerpc64le-linux-gnu-gcc", "-mcpu=power10"),
        ("s390x-linux-gnu-gcc", "-march=z13"),
    ],
)
def test_the_records_are_the_compilers_own_macros(cc, flag, tmp_path):
    path = compile_to(tmp_path / "a.so", CODE, flag, cc=cc)
    printed = run(tool(cc), flag, "-dM", "-E", "-x", "c", "/dev/null").stdout
    defined = dict(re.findall(r"#define (\S+) (.*)", printed))
    isa = read_file(str(path))[0].architecture.isa

    def records(listed):
        names = [name for name in listed(isa) + listed("generic") if name in defined]
        return [f"{name}={defined.get(defined[name], defined[name])}" for name in names]

    assert cpugate.platform_strings(path) == [
        "TF_PLAT_STR_VERSION=1.0",
        *records(macros.tensorflow_list),
        "CPUGATE_STAMP_VERSION=1.1",
        *records(macros.own_list),
    ]


@pytest.mark.parametrize("lto", [[], ["-flto"]], ids=["plain", "lto"])
@pytest.mark.parametrize(
    ("cc", "suffix", "flags"),
    [
        ("gcc", ".c", ["-Wl,--gc-sections"]),
        ("g++", ".cpp", ["-Wl,--gc-sections"]),
        ("gcc", ".c", ["-Wl,--gc-sections", "-fuse-ld=gold"]),
        ("gcc 10", ".c", ["-Wl,--gc-sections"]),
        ("clang-19", ".c", ["-Wl,--gc-sections,--icf=all", "-fuse-ld=lld"]),
        ("clang++-19", ".cpp", ["-Wl,--gc-sections", "-fuse-ld=lld"]),
        ("x86_64-w64-mingw32-gcc", ".c", ["-Wl,--gc-sections"]),
        ("clang-19", ".c", [*MSVC, "-Wl,/opt:ref,/opt:icf"]),
        ("clang-19", ".c", [*MACOS, "-Wl,-dead_strip"]),
    ],
    ids=["gcc", "g++", "gold", "gcc10", "clang", "clang++", "mingw", "lld-link", "mach-o"],
)
def test_each_unit_survives_dead_data_removal_and_strip(cc, suffix, flags, lto, tmp_path):
    is_pe = "mingw" in cc or "-Wl,/noentry" in flags
    cc = gcc10() if cc == "gcc 10" else cc
    options = {"cc": cc, "suffix": suffix}
    common = ["-O3", *lto, *DROP_UNUSED, *flags]
    fast = (EXPORTED if is_pe else CODE).replace("answer", "fast")
    unit = compile_to(tmp_path / "fast.o", fast, *common, "-mavx2", "-c", "-w", **options)
    path = compile_to(tmp_path / "a.bin", EXPORTED if is_pe else CODE, unit, *common, **options)
    strip = tool("llvm-strip-19") if "clang" in cc else tool("strip")
    options = ["-x"] if MACOS[1] in flags else []
    run(strip, *options, path)
    stamp = stamp_of(path)
    assert stamp.units == 2 and "avx2" in stamp.features and "fma" not in stamp.features


@pytest.mark.parametrize("cc", ["gcc", "clang-19"])
@pytest.mark.parametrize("standard", ["c89", "c17", "c++98", "c++20"])
def test_it_adds_no_code_no_symbol_and_no_warning(cc, standard, tmp_path):
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wundef", "-Werror", f"-std={standard}", "-c"]
    suffix = ".cpp" if "++" in standard else ".c"

    def code_and_symbols(stamp):
        path = compile_to(
            tmp_path / "a.o", CODE, *strict, cc=cc, suffix=suffix, stamp=stamp, shared=False
        )
        return run(tool("objdump"), "-dr", path).stdout + run("nm", "-g", path).stdout

    assert code_and_symbols(True) == code_and_symbols(False)


@pytest.mark.parametrize("flags", [[], ["-fsanitize=address"]], ids=["plain", "asan"])
@pytest.mark.parametrize("cc", ["gcc", "clang-19"])
def test_readelf_follows_the_chain_of_notes(cc, flags, tmp_path):
    probe = [tool(cc), *flags, "-xc", "-", "-o", tmp_path / "probe"]
    if run(*probe, input="int main(void) {}", check=False).returncode:
        lacking(f"the sanitizer runtime of {cc}, from Debian's libclang-rt-19-dev or libasan8")
    unit = compile_to(tmp_path / "b.o", "int other;", "-mavx2", "-c", *flags, cc=cc, shared=False)
    done = run(tool("readelf"), "-n", compile_to(tmp_path / "a.so", CODE, unit, *flags, cc=cc))
    assert len(re.findall(r"^  cpugate ", done.stdout, re.MULTILINE)) == 2
    assert done.stderr == "" and "NONE" not in done.stdout


@pytest.mark.parametrize("cc", ["gcc", "clang-19"])
def test_it_is_harmless_in_an_assembly_file(cc, tmp_path):
    def assembled(stamp):
        options = {"cc": cc, "suffix": ".S", "shared": False, "stamp": stamp}
        return compile_to(tmp_path / "a.o", "f: ret\n", "-c", "-Werror", **options).read_bytes()

    assert assembled(True) == assembled(False)


def test_a_guarded_unit_is_no_need(tmp_path):
    def status(*flags):
        unit = compile_to(tmp_path / "b.o", "int other;", "-mavx2", "-c", *flags, shared=False)
        path = compile_to(tmp_path / "a.so", CODE, unit)
        return verdict_on(str(path), resolve_name("nehalem")).status

    assert status() == "incompatible"
    assert status("-DCPUGATE_GUARDED") == "compatible"
    assert "avx2" in stamp_of(tmp_path / "a.so").guarded


def test_windows_still_unwinds_with_the_stamp_among_its_unwind_data(tmp_path):
    # Every function's entry must lead to unwind data of the one version that there is.
    flags = [*DROP_UNUSED, "-Wl,--gc-sections"]
    path = compile_to(tmp_path / "a.dll", EXPORTED, *flags, cc="x86_64-w64-mingw32-gcc")
    printed = run(tool("llvm-readobj-19"), "--unwind", path).stdout
    versions = re.findall(r"Version: (\d+)", printed)
    assert set(versions) == {"1"} and len(versions) == printed.count("RuntimeFunction {")


@pytest.mark.parametrize("machine", ["x86_64", "i686"])
@pytest.mark.parametrize("suffix", [".c", ".cpp"])
def test_the_branch_for_msvc_keeps_one_table_of_each_arch(machine, suffix, tmp_path):
    """clang stands in: without __clang__, and with only the macros that MSVC defines."""
    target = ["-target", f"{machine}-pc-windows-msvc"]
    units = []
    for index, extra in enumerate([[], [], ["-D__AVX__", "-D__AVX2__"]]):
        source = tmp_path / f"{index}{suffix}"
        source.write_text(EXPORTED.replace("answer", f"answer{index}"))
        units.append(tmp_path / f"{index}.obj")
        flags = [*target, "-U__clang__", *extra, *STAMP, *DROP_UNUSED, "-O2", "-c"]
        run(tool("clang-19"), *flags, source, "-o", units[-1])
    run(tool("lld-link-19"), "/dll", "/noentry", "/opt:ref", *units, "/out:a.dll", cwd=tmp_path)
    stamp = stamp_of(tmp_path / "a.dll")
    assert (stamp.units, stamp.os) == (2, "windows")
    assert {"avx2", "fma", "bmi2"} <= stamp.features  # what /arch:AVX2 may emit unannounced
