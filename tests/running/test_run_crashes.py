"""`cpugate run` on programs that really crash. No recent CPU has XOP, so `vprotd` does natively."""

import json
import os
import re
import signal
import struct
import sys
from pathlib import Path

import pytest

from cpugate.advice.machine import X86_LEAVES, x86_machine
from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.packages.owners import owner_of
from cpugate.running.crash import Crash
from cpugate.running.diagnosis import diagnose
from cpugate.running.instructions import Instruction, decode
from cpugate.targets.resolve import resolve_name
from support.tools import cli, compile_to, lacking, run, tool, write_files

XOP = '__asm__ volatile("vprotd $1, %xmm0, %xmm0");'
AVX2 = '__asm__ volatile("vpaddb %ymm0, %ymm0, %ymm0");'
HEADERS = "".join(
    f"#include <{name}.h>\n"
    for name in ("pthread", "setjmp", "signal", "string", "sys/mman", "unistd")
)
# The options of `run`, code that is illegal there, and the feature that it needs.
all_ways = pytest.mark.parametrize(
    ("target", "illegal", "feature"),
    [
        ([], XOP, "xop"),
        (["-t", "nehalem"], AVX2, "avx2"),
        (["-t", "nehalem", "--emulate"], AVX2, "avx2"),
    ],
    ids=["plain", "native", "emulated"],
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where a core file may be left
    tool("qemu-x86_64")


def program(code, *flags, **options):
    return compile_to(Path("a b").absolute(), HEADERS + code, *flags, shared=False, **options)


def explained(*words, **options):
    done = cli("run", "--report", "report.json", *words, **options)
    return done, json.loads(Path("report.json").read_text())["crashes"]


def address_of(mnemonic, path, objdump="objdump"):
    listing = run(tool(objdump), "-d", path).stdout
    return int(re.findall(rf"(?m)^ *(\w+):.*\t{mnemonic}\b", listing)[0], 16)


def test_version_1_of_the_report():
    path = program(f"int main(void) {{ {AVX2} }}")
    done = cli("run", "-t", "kvm64", "--report", "report.json", path, "x")
    report = json.loads(Path("report.json").read_text())
    assert (report.pop("method"), report.pop("findings")) == ("native", [])
    assert isinstance(report["crashes"][0].pop("pid"), int)
    assert "virtual CPU that hides features" in report["crashes"][0].pop("way_out")
    assert report == {
        "version": 1,
        "command": [str(path), "x"],
        "target": "kvm64",
        "exit_code": None,
        "signal": 4,
        "warnings": [],
        "crashes": [
            {
                "signal": "SIGILL",
                "program": str(path),
                "cpu": {"name": "kvm64", "arch": "x86_64", "level": "x86-64"},
                "instruction": "vpaddb ymm0, ymm0, ymm0",
                "bytes": "c5 fd fc c0",
                "missing": ["avx2"],
                "file": str(path),
                "address": address_of("vpaddb", path),
                "function": "main",
                "generated": False,
                "package": None,
                "python": None,
                "cause": "virtual-cpu",
                "notes": [],
                "count": 1,
            }
        ],
    }
    assert done.returncode == -signal.SIGILL and "a b needs avx2" in done.stderr


@all_ways
def test_a_thread_of_a_child_is_explained_and_the_exit_code_stays(target, illegal, feature):
    code = f"""
    namespace fast {{ void *work(void *) {{ {illegal} return 0; }} }}
    int main() {{ pthread_t t; pthread_create(&t, 0, fast::work, 0); pthread_join(t, 0); }}"""
    path = program(code, cc="g++", suffix=".cpp")
    done, (crash,) = explained(*target, "sh", "-c", '"$0"; "$0"; exit 0', path)
    assert (crash["missing"], crash["function"]) == ([feature], "fast::work(void*)")
    assert (crash["cause"], crash["count"], done.returncode) == ("missing-feature", 2, 0)
    assert done.stderr.count("fast::work(void*)") == 1


@all_ways
def test_a_stripped_static_program_gives_its_address_and_no_wrong_name(target, illegal, feature):
    path = program(f"int main(void) {{ {illegal} }}", "-static")
    address = address_of(r"(?:vprotd|vpaddb +%ymm0,%ymm0,%ymm0)", path)
    run(tool("strip"), path)
    _, (crash,) = explained(*target, path)
    assert (crash["missing"], crash["address"], crash["function"]) == ([feature], address, None)


@all_ways
def test_a_probe_that_catches_its_signal_is_left_alone(target, illegal, feature):
    code = f"""
    static sigjmp_buf back;
    static void caught(int number) {{ siglongjmp(back, 1); }}
    int main(int count, char **words) {{
        signal(SIGILL, caught);
        if (!sigsetjmp(back, 1)) {{ {illegal} return 1; }}
        signal(SIGILL, SIG_DFL);
        return count == 1 ? 0 : kill(getpid(), SIGILL);
    }}"""
    done, crashes = explained(*target, program(code))
    assert (done.returncode, done.stderr, crashes) == (0, "", [])
    _, (crash,) = explained(*target, "./a b", "and is killed later")
    assert (crash["cause"], crash["instruction"]) == ("sent-signal", None)


def test_generated_code_is_said_to_be_generated():
    code = r"""int main(void) {
        void *page = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        ((void (*)(void))memcpy(page, "\x8f\xe8\x78\xc2\xc0\x01\xc3", 7))();
    }"""
    done, (crash,) = explained(program(code))
    assert (crash["generated"], crash["file"], crash["missing"]) == (True, None, ["xop"])
    assert "JIT" in done.stderr


@pytest.mark.parametrize(
    ("cc", "target", "code", "cause", "missing"),
    [
        ("gcc", "host", "ud2", "deliberate-trap", []),
        ("i686-linux-gnu-gcc", "pentium4", "haddps %xmm0, %xmm0", "missing-feature", ["sse3"]),
        ("aarch64-linux-gnu-gcc", "graviton", "brk #1000", "deliberate-trap", []),
        ("aarch64-linux-gnu-gcc", "graviton", "udf #0", "deliberate-trap", []),
        ("aarch64-linux-gnu-gcc", "graviton", ".inst 0xb8200020", "missing-feature", ["atomics"]),
        ("arm-linux-gnueabihf-gcc", "cortex-a8", ".inst.w 0xfb90f0f1", "unknown", []),
        ("powerpc64le-linux-gnu-gcc", "power8le", ".long 0x7c631e16", "unknown", []),
        ("powerpc64le-linux-gnu-gcc", "power8le", "trap", "deliberate-trap", []),
    ],
)
def test_each_architecture(cc, target, code, cause, missing):
    path = program(f'int main(void) {{ __asm__ volatile("{code}"); }}', "-static", cc=cc)
    done, (crash,) = explained("-t", target, path)
    assert (crash["cause"], crash["missing"]) == (cause, missing)
    assert (crash["file"], crash["function"]) == (str(path), "main")
    assert ("no CPU problem" in done.stderr) == (cause == "deliberate-trap")


AARCH64 = {
    "atomics": "casal x0, x1, [x2]; ldaddal w0, w1, [x2]; swpb w0, w1, [x2]; stadd w0, [x2]",
    "lrcpc": "ldaprb w0, [x1]",
    "ilrcpc": "stlur w0, [x1, 4]",
    "lrcpc3": "ldiapp x0, x1, [x2]; ldapur d0, [x1, 8]",
    "lse128": "swppal x0, x1, [x2]",
    "cssc": "smax w0, w0, w1; umin x0, x1, 3; cnt x0, x1; abs w0, w1",
    "mops": "cpyfp [x0]!, [x1]!, x2!; setp [x0]!, x1!, x2",
    "crc32": "crc32cx w0, w0, x1",
    "pmull": "pmull v0.1q, v1.1d, v2.1d",
    "sha3": "eor3 v0.16b, v1.16b, v2.16b, v3.16b",
    "asimddp": "sdot v0.4s, v1.16b, v2.16b",
    "i8mm": "smmla v0.4s, v1.16b, v2.16b",
    "bf16": "bfdot v0.4s, v1.8h, v2.8h",
    "fphp": "fadd h0, h1, h2; scvtf h0, w1",
    "asimdhp": "fmla v0.8h, v1.8h, v2.8h",
    "paca": "retaa",
    "sve": "ptrue p0.s; cntb x0; addvl sp, sp, -1; ld1w z0.s, p0/z, [x0]; whilelo p0.s, x0, x1",
    "sve2": "match p0.b, p1/z, z0.b, z1.b; saddlb z0.h, z1.b, z2.b; whilegt p0.s, x0, x1",
    "sme": "smstart; fmopa za0.s, p0/m, p1/m, z0.s, z1.s",
    "": "add x0, x1, x2; fadd s0, s1, s2; ldar w0, [x1]; pmull v0.8h, v1.8b, v2.8b",
}


def test_an_aarch64_instruction_needs_the_feature_of_its_manual():
    for feature, source in AARCH64.items():
        command = tool("llvm-mc-19"), "-triple=aarch64", "-mattr=+all", "-show-encoding"
        encodings = re.findall(r"encoding: \[(.*)\]", run(*command, input=source).stdout)
        codes = [
            bytes.fromhex(encoding.replace("0x", "").replace(",", "")) for encoding in encodings
        ]
        needs = ["".join(decode(code, 0, ARCHITECTURES["aarch64"]).needs) for code in codes]
        assert needs == [feature] * len(source.split(";")), source


def pythons():
    foreign = os.environ.get("CPUGATE_TEST_PYTHONS") or lacking("CPUGATE_TEST_PYTHONS")
    other = os.environ.get("CPUGATE_TEST_PYTHON313") or lacking("CPUGATE_TEST_PYTHON313")
    return {"ours": sys.executable, "3.13": other, "aarch64": f"{foreign}/aarch64/bin/python3.11"}


SCRIPT = """\
import ctypes, faulthandler, sys, threading
sys.path.insert(0, "site")
faulthandler.enable()

def work():
    import fast

thread = threading.Thread(target=work)
thread.start()
thread.join()
"""
MODULE = "import ctypes\n" + "\n" * 300 + 'ctypes.CDLL("site/fast.libs/libk.so")  # naïve\n'


@pytest.mark.parametrize(
    ("python", "target", "illegal", "feature"),
    [
        ("ours", "host", XOP, "xop"),
        ("3.13", "host", XOP, "xop"),
        ("ours", "nehalem", AVX2, "avx2"),
        ("aarch64", "graviton", '__asm__ volatile(".inst 0xb8200020");', "atomics"),
    ],
)
def test_a_python_crash_names_the_package_and_the_line(python, target, illegal, feature, tmp_path):
    info = "site/fast_math-1.2.dist-info"
    files = {"größe.py": SCRIPT, "site/fast.py": MODULE, f"{info}/INSTALLER": "uv\n"}
    files[f"{info}/METADATA"] = "Name: fast-math\nVersion: 1.2\n"
    write_files(tmp_path, files | {f"{info}/RECORD": "fast.py,,\nfast.libs/libk.so,,\n"})
    code = f"__attribute__((constructor)) static void setup(void) {{ {illegal} }}"
    is_foreign = python == "aarch64"
    compile_to(
        tmp_path / "site/fast.libs/libk.so",
        code,
        cc="aarch64-linux-gnu-gcc" if is_foreign else "gcc",
    )
    env = {"QEMU_LD_PREFIX": "/usr/aarch64-linux-gnu"} if is_foreign else {}
    done, (crash,) = explained("-t", target, pythons()[python], "-IS", "größe.py", env=env)
    package = {"name": "fast-math", "version": "1.2", "installer": "uv", "editable": False}
    assert (crash["package"], crash["missing"], crash["function"]) == (package, [feature], "setup")
    # faulthandler, which raises the signal again, is the judge of the frames.
    dumped = done.stderr.partition("Current thread")[2].partition("\n\n")[0]
    dumped = dumped.replace(r"\xf6\xdf", "öß")
    frames = [(f["file"], str(f["line"]), f["function"]) for f in crash["python"]["frames"]]
    assert frames == re.findall(r'File "(.*)", line (\d+) in (.*)', dumped)
    assert crash["python"]["own_thread"] and "import fast" in str(crash["python"]["frames"])
    assert "fast-math 1.2 needs" in done.stderr and "uv pip install" in done.stderr


def test_it_needs_no_rights_and_may_be_a_containers_first_process():
    path = program(f"int main(void) {{ {XOP} }}")
    container = tool("unshare"), "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"
    if run(*container, "true", check=False).returncode:
        lacking("user namespaces")
    no_rights = tool("setpriv"), "--bounding-set=-all", "--inh-caps=-all", "--no-new-privs"
    command = sys.executable, "-m", "cpugate", "run", path
    done = run(*container, "--kill-child", *no_rights, *command, check=False, timeout=60)
    assert done.returncode == -signal.SIGILL and "needs xop" in done.stderr


def machine(name, brand, signature, is_guest, description="flags : fpu"):
    """What a machine would answer; no CPU here hides a feature or is emulated."""
    leaves = dict.fromkeys(X86_LEAVES, (0, 0, 0, 0))
    vendor = struct.unpack("3I", b"GenuineIntel")
    leaves[0], leaves[1] = (13, vendor[0], vendor[2], vendor[1]), (signature, 0, is_guest << 31, 0)
    for index, words in enumerate(struct.iter_unpack("4I", brand.encode().ljust(48, b"\0"))):
        leaves[0x80000002 + index] = words
    cpu = resolve_name(name.removesuffix(" noxsave"))
    if name.endswith("noxsave"):
        cpu = cpu.without(["avx"], "the operating system has not enabled it")
    return x86_machine(cpu, leaves, description)


HASWELL, IVY_BRIDGE, XEON = 0x306F2, 0x306E4, "Intel(R) Xeon(R) CPU E5-2680"


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        (("kvm64", "Common KVM processor", 0xF61, True), "virtual-cpu"),
        (("haswell,-avx", XEON, HASWELL, True), "virtual-cpu"),
        (("haswell,-avx", "Intel(R) Celeron(R) CPU G1820", HASWELL, False), "missing-feature"),
        (("ivybridge", XEON, IVY_BRIDGE, True), "missing-feature"),
        (("haswell noxsave", XEON, HASWELL, True), "not-enabled"),
        (("westmere", "VirtualApple @ 2.50GHz", 0x206C0, False), "emulator"),
        (("qemu64", "QEMU Virtual CPU", 0x663, True, "Features : fp asimd"), "emulator"),
    ],
)
def test_the_way_out_fits_the_cause(facts, cause):
    crash = Crash(signal.SIGILL, 1, "a", instruction=Instruction(b"", "vpaddb", ("avx2",)))
    assert diagnose(crash, machine(*facts)).advice.cause == cause


FORCIBLE = f"""#include <stdlib.h>
int main(void) {{ if (getenv("FAST_CORETYPE") || getenv("FAST_DISABLE")) {AVX2} }}"""


@pytest.mark.parametrize(
    ("variables", "is_blamed"),
    [
        ({"FAST_CORETYPE": "Haswell"}, True),
        ({"FAST_CORETYPE": "avx512"}, True),
        ({"FAST_CORETYPE": "Nehalem"}, False),
        ({"FAST_DISABLE": "AVX2"}, False),
        ({"FAST_CORETYPE": "1", "ANOTHER_CORETYPE": "Haswell"}, False),
    ],
)
def test_a_variable_that_forced_the_code_is_named(variables, is_blamed):
    done, (crash,) = explained("-t", "nehalem", program(FORCIBLE), env=variables)
    assert (crash["cause"] == "forced-by-variable") == is_blamed
    assert ("  unset FAST_CORETYPE\n" in done.stderr) == is_blamed


def test_a_package_of_npm_is_named_with_npms_command():
    folder = Path("node_modules/@acme/fast").absolute()
    write_files(folder, {"package.json": '{"name": "@acme/fast", "version": "1.2.3"}'})
    path = compile_to(folder / "fast", f"int main(void) {{ {XOP} }}", shared=False)
    done, (crash,) = explained(path)
    assert (crash["package"]["name"], crash["package"]["installer"]) == ("@acme/fast", "npm")
    assert "  npm view @acme/fast versions\n" in done.stderr and "pip" not in crash["way_out"]


def test_a_package_of_dpkg_is_named():
    version = run(tool("dpkg-query"), "--show", "--showformat=${Version}", "coreutils").stdout
    _done, (crash,) = explained("-t", "kvm64", tool("env"), program(f"int main() {{ {AVX2} }}"))
    assert crash["package"] is None
    owner = owner_of(os.path.realpath(tool("env")))
    assert (owner.name, owner.version, owner.installer) == ("coreutils", version, "dpkg")
