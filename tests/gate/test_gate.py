"""Verdicts, families and targets."""

import json
import re

import pytest

import cpugate
from cpugate.gate.family import split_name
from cpugate.stamp.search import MAGIC
from support.specimens import PLAIN, VECTORS, codes, dll, dylib, library
from support.tools import cli, cli_json, compile_to, run, tool

AARCH64 = "aarch64-linux-gnu-gcc"


def recorded(path, name="haswell", **fields):
    """A recorded host with a named CPU's features."""
    target = cpugate.scan(target=name).to_json()["targets"][0]
    del target["name"]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({**target, "os": "linux", **fields}))
    return str(path)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("simd.x86-64-v3.so", ("simd", "x86-64-v3", ".so")),
        ("libggml-cpu-haswell.so", ("libggml-cpu", "haswell", ".so")),
        ("_swigfaiss_avx512_spr.abi3.so", ("_swigfaiss", "avx512_spr", ".abi3.so")),
        (
            "m.armv8.2a-sve.cpython-311-aarch64-linux-gnu.so",
            ("m", "armv8.2a-sve", ".cpython-311-aarch64-linux-gnu.so"),
        ),
        ("m.x86-64.cp311-win_amd64.pyd", ("m", "x86-64", ".cp311-win_amd64.pyd")),
        ("k.haswell-no-sse4_2-no-fma.dll", ("k", "haswell-no-sse4_2-no-fma", ".dll")),
        ("libmkl_vml_AVX2.so.2", ("libmkl_vml", "AVX2", ".so.2")),
        ("libsse.so", ("libsse", "", ".so")),
        ("avx2.so", ("avx2", "", ".so")),
        ("model_m1.so", ("model_m1", "", ".so")),
        ("tool-avx2", ("tool", "avx2", "")),
    ],
)
def test_labels_are_found_in_names(name, parts):
    assert split_name(name) == parts


def test_exit_codes_follow_the_worst_family(tmp_path, simd):
    fast = library(tmp_path / "fast.so", "x86-64-v3")
    (tmp_path / "broken.so").write_text("text")
    for paths, code in (
        ([simd], 0),
        ([simd, fast], 1),
        ([simd, tmp_path / "broken.so"], 2),
        ([tmp_path], 1),
    ):
        assert cli("check", *paths, "--target", "Nehalem").returncode == code
        assert cli("scan", *paths, "--target", "Nehalem").returncode == 0


def test_finding_nothing_is_not_a_pass(tmp_path):
    (tmp_path / "notes.txt").write_text("MZ is not enough")
    assert "no binary was found" in cli("check", tmp_path).stdout
    for path in (tmp_path, tmp_path / "notes.txt", tmp_path / "absent"):
        assert cli("check", path).returncode == 2


def test_one_unit_raises_the_whole_library(tmp_path):
    unit = compile_to(tmp_path / "unit.o", VECTORS, "-c", "-fPIC", "-mavx2", shared=False)
    path = library(tmp_path / "whole.so", "x86-64", unit)
    (file,) = cpugate.scan(path, target="ivybridge").files
    assert file.verdicts["ivybridge"].missing == ["avx2"]


def test_an_archive_names_the_member_that_raises_its_need(tmp_path):
    plain = compile_to(tmp_path / "plain.o", PLAIN, "-c", shared=False)
    fast = compile_to(
        tmp_path / "a_member_with_a_long_name.o", VECTORS, "-c", "-mavx2", shared=False
    )
    for dialect in ("gnu", "bsd", "coff"):
        archive = tmp_path / f"{dialect}.a"
        run(tool("llvm-ar-19"), f"--format={dialect}", "rcs", archive, plain, fast)
        done = cli("check", archive, "--target", "ivybridge")
        assert done.returncode == 1
        assert "its member a_member_with_a_long_name.o: needs avx2" in done.stdout
        assert cli("check", archive, "--target", "haswell").returncode == 0


def test_a_file_is_recognised_by_its_content(tmp_path):
    compile_to(tmp_path / "program", "int main(void) { return 0; }", "-mavx2", shared=False)
    dll(tmp_path / "windows.dll", "-mavx2").rename(tmp_path / "windows.dat")
    dll(tmp_path / "unit.obj", "-c", "-mavx2", shared=False)
    dylib(tmp_path / "mac.txt", "x86_64", "-mavx2")
    (tmp_path / "Java.class").write_bytes(b"\xca\xfe\xba\xbe\0\0\0\x34" + bytes(100))
    (tmp_path / "libc.so").write_text("/* GNU ld script */\nGROUP ( libc.so.6 )\n")
    files = cli_json("scan", tmp_path, "--target", "ivybridge")["files"]
    assert [(f["format"], f["kind"], f["os"], f["results"][0]["missing"]) for f in files] == [
        ("mach-o", "library", "macos", ["avx2"]),
        ("elf", "executable", "linux", ["avx2"]),
        ("pe", "object", "windows", ["avx2"]),
        ("pe", "library", "windows", ["avx2"]),
    ]


def test_each_slice_is_judged_alone(tmp_path):
    thin = [dylib(tmp_path / "x86_64", "x86_64", "-mavx2"), dylib(tmp_path / "arm64", "arm64")]
    both = tmp_path / "both.dylib"
    run(tool("llvm-lipo-19"), "-create", *thin, "-output", both)
    for targets, code in ((["m1"], 0), (["haswell", "m1"], 0), (["ivybridge", "m1"], 1)):
        assert cpugate.scan(both, target=targets).exit_code == code


def test_a_haswell_slice_is_taken_only_by_a_haswell(tmp_path):
    thin = [dylib(tmp_path / arch, arch, "-c") for arch in ("x86_64", "x86_64h")]
    run(tool("llvm-lipo-19"), "-create", *thin, "-output", tmp_path / "both.o")
    assert cpugate.scan(thin[1], target="nehalem").exit_code == 1
    assert cpugate.scan(tmp_path / "both.o", target=["nehalem", "haswell"]).exit_code == 0


@pytest.mark.parametrize(
    ("cc", "flags", "own", "other", "code"),
    [
        (AARCH64, [], "graviton2", "haswell", "architecture"),
        ("i686-linux-gnu-gcc", [], "haswell:32", "haswell", "word-size"),
        ("s390x-linux-gnu-gcc", [], "s390x", "power9le", "architecture"),
        ("clang-19", ["-target", "powerpc64-linux-gnu", "-c"], "power9", "power9le", "byte-order"),
        ("clang-19", ["-target", "riscv64-linux-gnu", "-c"], "riscv64", "haswell", "architecture"),
        ("clang-19", ["-target", "mips-linux-gnu", "-c"], "mips", "mipsel", "byte-order"),
    ],
)
def test_another_kind_of_machine_is_refused(tmp_path, cc, flags, own, other, code):
    path = compile_to(tmp_path / "binary", PLAIN, *flags, cc=cc)
    assert cpugate.scan(path, target=own).exit_code == 0
    assert codes(cpugate.scan(path, target=other)) == {code, "no-target", "no-binary-for-target"}


def test_every_family_and_every_target_must_find_a_match(tmp_path):
    library(tmp_path / "intel.so")
    assert codes(cpugate.scan(tmp_path, target=["haswell", "graviton2"])) == {
        "no-binary-for-target"
    }
    compile_to(tmp_path / "other.so", PLAIN, cc=AARCH64)
    assert cpugate.scan(tmp_path, target=["haswell", "graviton2"]).exit_code == 0
    assert cpugate.scan(tmp_path, target="haswell").exit_code == 1


def test_a_named_cpu_says_nothing_of_the_system(tmp_path):
    path = dll(tmp_path / "w.dll")
    assert cli("check", path, "--target", "haswell").returncode == 0
    assert "built for windows, not linux" in cli("check", path).stdout
    assert cli("check", path, "--target", "haswell", "--os", "Linux").returncode == 1


def test_the_glibc_version_is_the_one_that_readelf_shows(tmp_path):
    path = library(
        tmp_path / "lib.so", code="#include <dlfcn.h>\nvoid *f(char *p) { return dlopen(p, 1); }"
    )
    versions = re.findall(r"Name: GLIBC_2\.(\d+)", run(tool("readelf"), "-V", path).stdout)
    minor = max(map(int, versions))
    assert cli("check", path, "-t", "haswell", "--libc", f"glibc-2.{minor}").returncode == 0
    done = cli("check", path, "-t", "haswell", "--libc", f"glibc-2.{minor - 1}")
    assert (done.returncode, f"needs glibc 2.{minor}," in done.stdout) == (1, True)


def test_musl_and_glibc_do_not_mix(tmp_path):
    code = '#include <stdio.h>\nvoid f(void) { puts(""); }'
    musl, glibc = (
        library(tmp_path / "m.so", code=code, cc="musl-gcc"),
        library(tmp_path / "g.so", code=code),
    )
    alpine = recorded(tmp_path / "alpine.json", libc="musl")
    assert (codes(cpugate.scan(musl)), codes(cpugate.scan(glibc, target=alpine))) == (
        {"libc"},
        {"libc"},
    )
    assert cpugate.scan(musl, target=alpine).exit_code == 0


def test_the_float_abi_must_agree(tmp_path):
    flags = ["-mfloat-abi=softfp", "-mfpu=vfpv3-d16", "-nostdlib"]
    path = compile_to(tmp_path / "soft.so", PLAIN, *flags, cc="arm-linux-gnueabihf-gcc")
    pi = recorded(tmp_path / "pi.json", "raspberry-pi-2", float_abi="hard")
    assert codes(cpugate.scan(path, target=pi)) == {"float-abi"}


def test_page_size_warns_on_a_named_cpu_and_decides_on_a_known_kernel(tmp_path):
    path = compile_to(tmp_path / "lib.so", PLAIN, "-Wl,-z,max-page-size=4096", cc=AARCH64)
    named = cli("check", path, "--target", "raspberry-pi-5")
    assert (named.returncode, "max-page-size=65536" in named.stdout) == (0, True)
    pi = recorded(tmp_path / "pi.json", "raspberry-pi-5", page_size=16384)
    assert codes(cpugate.scan(path, target=pi)) == {"page-size"}
    assert cli("check", path, "-t", "raspberry-pi-5", "--page-size", "4096").returncode == 0


def test_an_executable_stack_fails_only_where_glibc_refuses_it(tmp_path):
    path = library(tmp_path / "lib.so", "x86-64", "-Wl,-z,execstack")
    for libc, code in (("glibc-2.40", 0), ("glibc-2.41", 1), ("", 0)):
        done = cli("check", path, "--target", "haswell", "--libc", libc)
        assert (done.returncode, "executable stack" in done.stdout) == (code, True)


def test_notes_and_attributes_can_refuse_but_never_approve(tmp_path):
    noted = library(tmp_path / "noted.so", "x86-64-v3", "-mneeded", stamp=False)
    neon = compile_to(
        tmp_path / "neon.so", PLAIN, "-mfpu=neon", cc="arm-linux-gnueabihf-gcc", stamp=False
    )
    for path, old, new, source in (
        (noted, "nehalem", "haswell", "ISA note"),
        (neon, "armv7", "cortex-a8", "ARM attributes"),
    ):
        refused = cli("check", path, "--no-audit", "--target", old)
        assert (refused.returncode, source in refused.stdout) == (1, True)
        assert cli("check", path, "--no-audit", "--target", new).returncode == 2


def test_a_fixed_sve_width_needs_exactly_that_width(tmp_path):
    path = compile_to(
        tmp_path / "lib.so", PLAIN, "-march=armv8.2-a+sve", "-msve-vector-bits=256", cc=AARCH64
    )
    assert cpugate.scan(path, target="graviton3").exit_code == 0
    for target in ("a64fx", "graviton4"):
        assert codes(cpugate.scan(path, target=target)) == {"sve-width"}


def test_a_masked_feature_takes_its_dependants_with_it(tmp_path):
    path = library(tmp_path / "lib.so", "x86-64", "-mavx2")
    assert cpugate.scan(path, target="haswell,-fma").exit_code == 0
    assert cpugate.scan(path, target="HASWELL,-avx").exit_code == 1


@pytest.mark.parametrize(
    ("records", "code"),
    [
        (["TF_PLAT_STR_VERSION=1.0", "__x86_64__=1", "__AVX__=1"], 1),
        (["TF_PLAT_STR_VERSION=1.1", "__x86_64__=1"], 0),
        (["TF_PLAT_STR_VERSION=1.1", "__x86_64__=1", "__AVX1024__=1"], 2),
        (["TF_PLAT_STR_VERSION=2.0", "__x86_64__=1"], 2),
        (["TF_PLAT_STR_VERSION=1.0", "CPUGATE_STAMP_VERSION=1.7", "__AVX1024__=1"], 2),
        (["TF_PLAT_STR_VERSION=1.0", "CPUGATE_STAMP_VERSION=9.0", "__AVX__=1"], 1),
    ],
)
def test_a_later_stamp_is_unknown_unless_it_is_read_in_full(tmp_path, records, code):
    data = b"".join(MAGIC + record.encode() for record in records) + b"\0"
    source = f"const unsigned char stamp[] = {{{', '.join(map(str, data))}}};"
    path = library(tmp_path / "lib.so", code=source, stamp=False)
    assert cli("strings", path).stdout.splitlines() == records
    assert cli("check", path, "--target", "nehalem").returncode == code


def test_a_fleet_is_a_matrix_of_builds(tmp_path, simd):
    for name in ("qemu64", "westmere", "skylake_avx512"):
        recorded(tmp_path / f"fleet/{name}-box.json", name)
    (tmp_path / "fleet/mine.json").write_text(
        cli("host", "--json", env={"CPUGATE_MAX": "nehalem"}).stdout
    )
    (family,) = cli_json("check", simd, "--target", tmp_path / "fleet")["families"]
    assert {
        result["target"]: result["chosen"].rpartition("/")[2] for result in family["results"]
    } == {
        "mine": "simd.x86-64-v2.so",
        "qemu64-box": "simd.x86-64.so",
        "skylake_avx512-box": "simd.x86-64-v4.so",
        "westmere-box": "simd.x86-64-v2.so",
    }
    table = cli("check", simd, "--target", tmp_path / "fleet").stdout.splitlines()
    (row,) = [line for line in table if "simd.so " in line]
    assert row.split()[1:3] == ["simd.x86-64-v2.so", "simd.x86-64.so"]


def test_ignores_are_globs_that_see_nothing_above_the_named_path(tmp_path):
    top = tmp_path / "tests-avx2"
    library(top / "good.so")
    library(top / "pkg/tests/fast_avx2.so", "x86-64-v3")
    for glob in (
        "*avx2*",
        "tests",
        "tests*",
        "pkg/tests/",
        "**/tests/*.so",
        "pkg/**/fast_*",
        f"{top}/pkg/*",
    ):
        report = cli_json("check", top, "--target", "nehalem", "--ignore", glob)
        assert (report["verdict"], len(report["files"])) == ("compatible", 1), glob
    assert cli("check", top, "--target", "nehalem", "--ignore", "fast").returncode == 1


@pytest.mark.parametrize("cc", ["gcc", "clang-19"])
def test_bytecode_in_an_archive_is_unknown(tmp_path, cc):
    plain = compile_to(tmp_path / "plain.o", PLAIN, "-c", shared=False)
    slim = compile_to(tmp_path / "slim.o", VECTORS, "-c", "-mavx2", "-flto", cc=cc, shared=False)
    run(tool("llvm-ar-19"), "rcs", tmp_path / "mixed.a", slim, plain)
    done = cli("check", tmp_path / "mixed.a", "--target", "nehalem")
    assert (done.returncode, "slim.o: it holds only bytecode" in done.stdout) == (2, True)


def test_a_fat_lto_object_has_a_sound_stamp(tmp_path):
    flags = "-c", "-mavx2", "-flto", "-ffat-lto-objects"
    path = compile_to(tmp_path / "fat.o", VECTORS, *flags, shared=False)
    assert [cpugate.scan(path, target=cpu).exit_code for cpu in ("ivybridge", "haswell")] == [1, 0]


def test_an_object_named_like_a_library_is_refused(tmp_path):
    assert codes(cpugate.scan(library(tmp_path / "lib.so", "x86-64", "-c"))) == {"not-a-library"}


@pytest.mark.parametrize("march", ["armv8.2-a", "armv8.2-a+pauth"])
@pytest.mark.parametrize("cc", [AARCH64, "clang-19"])
def test_signed_returns_need_pointer_authentication_where_qemu_says_so(tmp_path, cc, march):
    code = '#include <stdio.h>\nint main(void) { return puts("") < 0; }'
    flags = [f"-march={march}", "-mbranch-protection=pac-ret"]
    # GCC 12 has no macro for it, so there it takes the audit.
    cross, options = ([], []) if cc == AARCH64 else (["--target=aarch64-linux-gnu"], ["--no-audit"])
    path = compile_to(tmp_path / "program", code, *flags, *cross, cc=cc, shared=False)
    qemu = tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", "-cpu", "neoverse-n1"
    crashes = run(*qemu, path, check=False).returncode != 0
    assert crashes == ("pauth" in march)
    assert cli("check", path, *options, "--target", "neoverse-n1").returncode == crashes
    assert cli("check", path, "--no-audit", "--target", "graviton3", "-t", "m1").returncode == 0


def test_a_module_that_python_would_import_past_the_chooser_is_pointed_out(tmp_path):
    library(tmp_path / "_core.abi3.so", "x86-64-v3")
    library(tmp_path / "_core.x86-64.abi3.so")
    assert [warning.code for warning in cpugate.scan(tmp_path, target="nehalem").warnings] == [
        "plain-import"
    ]
    assert not cpugate.scan(tmp_path, target="haswell").warnings


def test_the_host_can_be_masked_and_a_target_may_be_a_path(tmp_path):
    path = library(tmp_path / "lib.so", "x86-64-v2")
    recorded(tmp_path / "box.json")
    assert cpugate.scan(path, target="host,-popcnt").exit_code == 1
    assert cpugate.scan(path, target=tmp_path / "box.json").exit_code == 0
