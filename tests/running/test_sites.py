"""A native run marks every instruction that the target lacks, and never changes a result."""

import os
import random
import re
import signal
from pathlib import Path

import pytest

from cpugate.errors import FileError
from cpugate.running.native.search import search
from cpugate.running.native.self_reading import MAX_CALLS
from cpugate.targets.named import named_target
from support.native_runs import SSSE3, as_cpu, program
from support.tools import lacking, run, tool

NO_UNWIND = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
BUILDS = {
    "plain": [],
    "unoptimised": ["-O0"],
    "stripped": ["-s"],
    "no unwind tables": NO_UNWIND,
    "bare": [*NO_UNWIND, "-s"],
    "bare and fixed": [*NO_UNWIND, "-s", "-no-pie", "-fno-pie"],
    "bare and static": [*NO_UNWIND, "-s", "-static"],
}
every_build = pytest.mark.parametrize("flags", BUILDS.values(), ids=BUILDS)
WAYS_IN = f"""
__attribute__((noinline)) static void direct(void) {{ {SSSE3} }}
static void in_a_table(void) {{ {SSSE3} }}
void (*volatile table[])(void) = {{in_a_table}};
static int callback(const void *a, const void *b) {{ {SSSE3} return 0; }}
__attribute__((noinline)) static void cases(int n) {{
    switch (n) {{
    case 0: puts("0"); break;
    case 1: putchar('1'); break;
    case 2: srand(2); break;
    case 3: {SSSE3} break;
    case 4: rand(); break;
    case 5: getpid(); break;
    }}
}}
int main(int count, char **words) {{
    int pair[2] = {{0}};
    direct();
    table[0]();
    qsort(pair, 2, sizeof(int), callback);
    cases(count + 2);
    {SSSE3}
}}"""


@every_build
def test_an_instruction_is_found_however_control_comes_to_it(flags):
    path = program(WAYS_IN, *flags)
    listing = run(tool("objdump"), "-d", path).stdout
    expected = {int(at, 16) for at in re.findall(r"(?m)^ *(\w+):.*\tpshufb %xmm1,%xmm0$", listing)}
    done = as_cpu("x86-64", "--keep-going", path)
    found = {finding["address"] for finding in done.report["findings"]}
    assert len(found) == 5 and found <= expected and done.report["warnings"] == []


# Each table's bytes are PSHUFB, CPUID, XGETBV and RET.
CONSTANTS = r"""
#define TABLE ".byte 0x66, 0x0f, 0x38, 0x00, 0xc1, 0x0f, 0xa2, 0x0f, 0x01, 0xd0, 0xc3, 0x90\n"
__asm__(".text\n"
    ".globl between\n between: " TABLE
    ".type within, @function\n within: .cfi_startproc\n"
    "  lea 1f(%rip), %rax\n ret\n 1: " TABLE ".cfi_endproc\n"
    ".type jumped, @function\n jumped: .cfi_startproc\n"
    "  jmp 2f\n 1: " TABLE "2: mov 1b(%rip), %rax\n ret\n .cfi_endproc\n"
    ".type shared, @function\n shared: .cfi_startproc\n"
    "  mov 1f(%rip), %rax\n ret\n 1: pshufb %xmm1, %xmm0\n ret\n .cfi_endproc\n"
    ".type after_call, @function\n after_call: .cfi_startproc\n"
    "  call abort@PLT\n beyond: " TABLE ".cfi_endproc\n");
extern const volatile unsigned char between[], beyond[];
const unsigned char *within(void);
long jumped(void), shared(void);
int main(void) {
    const unsigned char *returned = within();
    for (int i = 0; i < 12; i++) printf("%02x%02x%02x", between[i], beyond[i], returned[i]);
    printf(" %lx %lx\n", jumped(), shared() & 0xffffffffffff);
}"""


@every_build
def test_constants_among_the_code_keep_their_values(flags):
    path = program(CONSTANTS, *flags)
    done = as_cpu("x86-64", path, faulting=False)
    assert (done.returncode, done.stdout) == (0, run(path).stdout)


@pytest.mark.parametrize(("length", "status"), [(31, 0), (32, -signal.SIGILL)])
def test_bytes_that_may_be_data_count_as_code_only_if_they_are_long(length, status):
    code = rf"""
    __asm__(".text\n bare: pshufb %xmm1, %xmm0\n"
            ".rept {length - 2}\n xor %eax, %eax\n .endr\n ret");
    void bare(void);
    int main(void) {{ atexit(bare); }}"""
    done = as_cpu("x86-64", program(code))
    assert (done.returncode, "may be code or data" in done.stderr) == (status, status == 0)


HASHING = f"""
extern const unsigned char __executable_start[], etext[], __start_kernels[], __stop_kernels[];
__attribute__((section("kernels"), noinline)) void kernel(void) {{ {SSSE3} }}
__attribute__((noinline)) static unsigned sum(const void *first, const void *end) {{
    unsigned total = 0;
    for (const unsigned char *at = first; at < (unsigned char *)end;) total = total * 31 + *at++;
    return total;
}}
__attribute__((noinline)) static unsigned digest(void) {{ BODY }}
int main(int count, char **words) {{
    for (int calls = atoi(words[1]); calls--;) printf("%u\\n", digest());
    fflush(stdout);
    kernel();
}}"""
DIGESTS = {
    "a section": "return sum(__start_kernels, __stop_kernels);",
    "a function": "volatile int size = 6; return sum(kernel, (char *)kernel + size);",
    "a copy": "unsigned char copy[64]; volatile int size = 6; memcpy(copy, kernel, size);"
    "return sum(copy, copy + 6);",
    "all code": "return sum(__executable_start + 0x1000, etext);",
}


@pytest.mark.parametrize("flags", [[], ["-O0"], ["-O3", "-s"]], ids=" ".join)
@pytest.mark.parametrize("body", DIGESTS.values(), ids=DIGESTS)
def test_code_that_hashes_itself_gets_its_hash_and_is_checked_afterwards(body, flags):
    path = program(HASHING.replace("BODY", body), *flags)
    done = as_cpu("x86-64", path, "2")
    assert (done.stdout, done.returncode) == (run(path, "2").stdout, -signal.SIGILL)
    assert "once it read its own code" in done.stderr


@pytest.mark.parametrize(("calls", "status"), [(MAX_CALLS - 1, -signal.SIGILL), (MAX_CALLS, 0)])
def test_a_file_that_keeps_reading_itself_is_left_alone(calls, status):
    path = program(HASHING.replace("BODY", DIGESTS["a section"]), "-O0")
    done = as_cpu("x86-64", path, calls)
    assert (done.stdout, done.returncode) == (run(path, calls).stdout, status)


def test_threads_that_hash_the_code_together_all_get_its_hash():
    threads = """
    static pthread_barrier_t all;
    static void *work(void *unused) {
        unsigned total = 0;
        pthread_barrier_wait(&all);
        for (int i = 0; i < 200; i++) total += digest();
        printf("%u\\n", total);
        return 0;
    }
    int main(void) {
        pthread_t threads[8];
        pthread_barrier_init(&all, 0, 8);
        for (int i = 0; i < 8; i++) pthread_create(&threads[i], 0, work, 0);
        for (int i = 0; i < 8; i++) pthread_join(threads[i], 0);
    }"""
    code = HASHING.replace("BODY", DIGESTS["all code"]).partition("int main")[0] + threads
    path = program(code, "-O0")
    assert as_cpu("x86-64", path).stdout == run(path).stdout


def test_a_routine_behind_constants_is_said_to_be_unchecked():
    code = r"""
    __asm__(".text\n .p2align 4\n table: .fill 16, 1, 0xd6\n pshufb %xmm1, %xmm0\n ret");
    extern char table[];
    int main(int count) { ((void (*)(void))(table + 16 * count))(); }"""
    assert "may be code or data" in as_cpu("x86-64", program(code)).stderr


def test_a_table_that_only_a_pointer_leads_to_keeps_its_value_in_a_stripped_file():
    code = r"""
    __asm__(".text\n table: pshufb %xmm1, %xmm0\n ret\n .data\n pointers: .quad table\n .text");
    extern unsigned char *pointers[];
    int main(int count) { return *pointers[count - 1]; }"""
    assert as_cpu("x86-64", program(code, "-s")).returncode == 0x66


def test_a_go_program_is_checked_and_dispatches_as_on_the_target():
    go = os.environ.get("CPUGATE_TEST_GO") or lacking("Go, named by CPUGATE_TEST_GO")
    Path("main.go").write_text("""package main
import ("crypto/sha256"; "hash/crc32"; "math/bits"; "os")
func main() {
    done := make(chan uint32)
    go func() { done <- crc32.ChecksumIEEE(make([]byte, 1<<16)) }()
    println(<-done, sha256.Sum256(nil)[0], bits.OnesCount(uint(len(os.Args))))
}""")
    env = {"GOCACHE": Path("cache").absolute(), "GOFLAGS": "-ldflags=-s", "CGO_ENABLED": 0}
    run(go, "build", "-o", "v1", "main.go", env=env)
    done = as_cpu("x86-64", "./v1", faulting=False)
    assert (done.returncode, done.stderr) == (0, run("./v1").stderr)
    # It then hashes its own code before it starts.
    done = as_cpu("x86-64", "./v1", env={"GODEBUG": "fips140=on"})
    assert done.returncode == 0 and "once it read its own code" in done.stderr
    # It is told that it has POPCNT, and so uses it.
    done = as_cpu("nehalem", "--keep-going", "./v1")
    assert (done.returncode, done.report["findings"]) == (0, [])
    listing = run(tool("objdump"), "-d", "v1").stdout
    sites = search("v1", named_target("x86-64").features)
    assert len(sites.marks) >= listing.count("\tpopcnt") + listing.count("\tvpxor") > 0


def test_the_sites_of_the_c_library_are_those_that_objdump_shows():
    libc = os.path.realpath(run("gcc", "-print-file-name=libc.so.6").stdout.strip())
    listing = run(tool("objdump"), "-d", "--no-show-raw-insn", libc).stdout
    instructions = {int(at, 16): text for at, text in re.findall(r"(?m)^ *(\w+):\t(.*)", listing)}
    # Its addresses are its offsets.
    sites = set(search(libc, named_target("nehalem").features).offsets)
    assert sites <= instructions.keys()
    assert {at for at, text in instructions.items() if "%ymm" in text} <= sites


def test_a_damaged_file_is_searched_or_refused():
    sound = program(WAYS_IN).read_bytes()
    chance = random.Random(1)
    searched = 0
    for _ in range(300):
        damaged = bytearray(sound)
        for _ in range(30):
            damaged[chance.randrange(20, len(damaged))] = chance.randrange(256)
        Path("damaged").write_bytes(damaged)
        try:
            sites = search("damaged", frozenset())
        except FileError:
            continue
        searched += 1
        assert all(offset < len(damaged) for offset in sites.offsets)
    assert searched > 100
