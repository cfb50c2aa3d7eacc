"""`cpugate run --target` without an emulator: what the command sees, and where it stops."""

import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import cpugate
from cpugate.running import ptrace
from cpugate.running.native import registers
from cpugate.targets.resolve import resolve_name
from support.native_runs import POPCNT, SSSE3, as_cpu, program
from support.tools import cli, compile_to, run, tool, write_files

faulting_or_not = pytest.mark.parametrize("faulting", [True, False], ids=["faulting", "marks"])
SHOW_CPU = """
int main(void) {
    __builtin_cpu_init();
    printf("%d %d %d %d\\n", !!__builtin_cpu_is("intel"), !!__builtin_cpu_is("nehalem"),
           !!__builtin_cpu_supports("sse4.2"), !!__builtin_cpu_supports("avx"));
}"""


def needs(name):
    if not resolve_name(name).features <= cpugate.host().features:
        pytest.skip(f"this machine can't stand in for {name}")


@faulting_or_not
@pytest.mark.parametrize(
    "name", ["x86-64", "nehalem", "goldmont", "haswell,-fma", "zen2", "host,-avx"]
)
def test_the_command_detects_exactly_the_targets_features(name, faulting):
    if name.startswith("host"):
        expected = cpugate.host().without(["avx"]).features
    else:
        needs(name)
        expected = resolve_name(name).features
    code = "import cpugate; print(*cpugate.host().features)"
    done = as_cpu(name, sys.executable, "-c", code, faulting=faulting)
    assert (set(done.stdout.split()), done.stderr) == (expected, "")
    assert done.report["method"] == "native"


@faulting_or_not
@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_libgcc_sees_the_vendor_and_the_model_as_under_qemu(flags, faulting):
    path = program(SHOW_CPU, *flags)
    emulated = run(tool("qemu-x86_64"), "-cpu", "Nehalem", path).stdout
    assert as_cpu("nehalem", "sh", "-c", path, faulting=faulting).stdout == emulated == "1 1 1 0\n"


@pytest.mark.parametrize(
    "command", ["cat /proc/cpuinfo", "cd /proc && cat ./cpuinfo", "cat /proc/self/../cpuinfo"]
)
def test_cpuinfo_describes_the_target(command):
    Path("seen.txt").write_text(as_cpu("nehalem", "sh", "-c", command).stdout)
    (described,) = cpugate.scan(target="seen.txt").targets
    assert described.features == resolve_name("nehalem").features
    assert "GenuineIntel" in Path("seen.txt").read_text()


def test_another_file_called_cpuinfo_is_left_alone():
    Path("cpuinfo").write_text("mine")
    assert as_cpu("nehalem", "cat", "cpuinfo").stdout == "mine"


XGETBV = """int main(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    printf("%u\\n", low);
}"""


def test_xgetbv_has_the_targets_registers_or_is_illegal():
    assert as_cpu("nehalem", program(XGETBV)).report["crashes"][0]["missing"] == ["xsave"]
    needs("sandybridge")
    assert as_cpu("sandybridge", program(XGETBV)).stdout == "7\n"


def test_lzcnt_is_stopped_since_it_would_give_a_wrong_result():
    code = 'int main(void) { int n; __asm__("lzcnt %1, %0" : "=r"(n) : "r"(1)); return n; }'
    assert run(tool("qemu-x86_64"), "-cpu", "Nehalem", program(code), check=False).returncode == 0
    done = as_cpu("nehalem", program(code))
    assert done.returncode == -signal.SIGILL and "wrong result" in done.stderr
    assert done.report["crashes"][0]["cause"] == "wrong-result"


PROBE = f"""
static sigjmp_buf back;
static void illegal(int number) {{ siglongjmp(back, 1); }}
int main(void) {{
    signal(SIGILL, illegal);
    if (!sigsetjmp(back, 1)) {{ {SSSE3} puts("has it"); }} else puts("lacks it");
}}"""


@pytest.mark.parametrize("options", [[], ["--keep-going"]])
def test_a_probe_finds_the_feature_missing(options):
    done = as_cpu("x86-64", *options, program(PROBE))
    assert (done.returncode, done.stdout, done.stderr) == (0, "lacks it\n", "")


def test_keep_going_lists_an_instruction_whose_handler_only_exits():
    code = f"""static void stop(int number) {{ _exit(0); }}
    int main(void) {{ signal(SIGILL, stop); {SSSE3} }}"""
    done = as_cpu("x86-64", "--keep-going", program(code))
    assert (done.returncode, done.report["findings"][0]["missing"]) == (1, ["ssse3"])


def test_cpuid_in_one_thread_leaves_another_its_handler():
    code = """
    static sigjmp_buf back;
    static void fault(int number) { siglongjmp(back, 1); }
    static void *ask(void *unused) {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, 0);
        for (int i = 0; i < 300; i++) __asm__ volatile("cpuid" ::: "eax", "ebx", "ecx", "edx");
        return 0;
    }
    int main(void) {
        pthread_t thread;
        signal(SIGSEGV, fault);
        pthread_create(&thread, 0, ask, 0);
        for (volatile int i = 0; i < 300; i++) if (!sigsetjmp(back, 1)) *(volatile int *)0 = 1;
        return pthread_join(thread, 0);
    }"""
    assert as_cpu("nehalem", program(code)).returncode == 0


def test_a_target_without_protection_keys_gives_none():
    code = "int main(void) { return syscall(330, 0, 0) >= 0; }"  # pkey_alloc
    assert as_cpu("nehalem", program(code)).returncode == 0


def test_keep_going_lists_everything_once_with_its_python_line():
    code = f"void a(void) {{ {SSSE3} {SSSE3} {POPCNT} }}"
    code += f"void b(void) {{ {SSSE3} }} void c(void) {{ {SSSE3} }}"
    program(code, name="site/fast/libk.so", shared=True)
    script = """import ctypes, faulthandler, os, threading
faulthandler.enable()
library = ctypes.CDLL("site/fast/libk.so")
if os.fork() == 0:
    os._exit(library.a() & 0)
os.wait()
library.a()
thread = threading.Thread(target=lambda: library.b())
thread.start(); thread.join()
print("done")
"""
    files = {"METADATA": "Name: fast\nVersion: 2.1", "RECORD": "fast/libk.so,,"}
    write_files(Path("site/fast-2.1.dist-info"), files)
    Path("app.py").write_text(script)
    done = as_cpu("x86-64", "--keep-going", sys.executable, "app.py")
    assert (done.returncode, done.stdout, done.report["exit_code"]) == (1, "done\n", 1)
    found = [
        (use["function"], use["missing"], use["python"]["frames"][0]["line"])
        for use in done.report["findings"]
    ]
    assert found == [("a", ["ssse3"], 5), ("a", ["popcnt"], 5), ("b", ["ssse3"], 8)]
    assert "2 functions would fail on x86-64\n\nfast 2.1\n" in done.stderr
    assert "a in libk.so: ssse3 (pshufb); popcnt (popcnt)" in done.stderr


@pytest.mark.parametrize(("body", "status"), [("return 0;", 0), (f"{SSSE3} return 7;", 7)])
def test_keep_going_changes_only_an_exit_code_of_zero_after_a_finding(body, status):
    done = as_cpu("x86-64", "--keep-going", program(f"int main(void) {{ {body} }}"))
    assert done.returncode == status


def test_many_threads_may_meet_one_instruction_at_once():
    code = f"""
    static pthread_barrier_t all;
    static void *work(void *unused) {{ pthread_barrier_wait(&all); {SSSE3} return 0; }}
    int main(void) {{
        pthread_t threads[32];
        pthread_barrier_init(&all, 0, 32);
        for (int i = 0; i < 32; i++) pthread_create(&threads[i], 0, work, 0);
        for (int i = 0; i < 32; i++) pthread_join(threads[i], 0);
        puts("done");
    }}"""
    done = as_cpu("x86-64", "--keep-going", program(code))
    assert (done.stdout, len(done.report["findings"]), done.report["crashes"]) == ("done\n", 1, [])


def test_a_library_that_takes_a_closed_ones_place_has_its_own_marks():
    program(f"int f(int go) {{ if (go) {SSSE3} return 1; }}", name="a.so", shared=True)
    program("int f(int go) { return 0x06060606; }", name="b.so", shared=True)
    code = """
    static void call(const char *path, int go) {
        void *library = dlopen(path, RTLD_NOW);
        printf("%x\\n", ((int (*)(int))dlsym(library, "f"))(go));
        fflush(stdout);
        dlclose(library);
    }
    int main(void) { call("./a.so", 0); call("./b.so", 1); call("./a.so", 1); }"""
    before = Path("a.so").read_bytes()
    done = as_cpu("x86-64", program(code))
    assert (done.stdout, done.returncode) == ("1\n6060606\n", -signal.SIGILL)
    assert Path("a.so").read_bytes() == before


def test_a_programs_own_breakpoints_and_faults_reach_its_handlers():
    code = """
    static sigjmp_buf back;
    static void trap(int number) { puts("trap"); }
    static void fault(int number) { siglongjmp(back, 1); }
    int main(void) {
        signal(SIGTRAP, trap);
        signal(SIGSEGV, fault);
        __asm__ volatile("int3");
        raise(SIGTRAP);
        if (!sigsetjmp(back, 1)) *(volatile int *)0 = 1;
        if (!sigsetjmp(back, 1)) ((void (*volatile)(void))8)();
        puts("end");
    }"""
    done = as_cpu("nehalem", program(code))
    assert (done.returncode, done.stdout, done.stderr) == (0, "trap\ntrap\nend\n", "")


@faulting_or_not
def test_cpuid_leaves_blocked_and_ignored_signals_as_they_were(faulting):
    code = """
    static void handler(int number) {}
    static void show(void) {
        unsigned a, b, c, d;
        sigset_t blocked;
        __asm__ volatile("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(0), "c"(0));
        sigprocmask(SIG_BLOCK, 0, &blocked);
        for (int number = SIGILL; number <= SIGSEGV; number += SIGSEGV - SIGILL) {
            struct sigaction action;
            sigaction(number, 0, &action);
            printf("%d %d %d\\n", action.sa_handler == handler, action.sa_handler == SIG_IGN,
                   sigismember(&blocked, number));
        }
    }
    int main(void) {
        sigset_t all;
        signal(SIGILL, SIG_IGN); signal(SIGSEGV, SIG_IGN);
        show();
        signal(SIGILL, handler); signal(SIGSEGV, handler);
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, 0);
        fflush(stdout);
        if (fork()) wait(0);
        show();
    }"""
    path = program(code)
    assert as_cpu("nehalem", path, faulting=faulting).stdout == run(path).stdout


@pytest.mark.parametrize("start", ["fork()", "vfork()", "syscall(56, 0, 0, 0, 0, 0)"])  # clone
def test_a_child_that_outruns_its_parent_has_the_handlers_that_the_kernel_gave_it(start):
    code = f"""
    static void handler(int number) {{}}
    static int has_after_cpuid(void (*expected)(int)) {{
        struct sigaction illegal, segmentation;
        __asm__ volatile("xor %%eax, %%eax; cpuid" ::: "eax", "ebx", "ecx", "edx");
        sigaction(SIGILL, 0, &illegal);
        sigaction(SIGSEGV, 0, &segmentation);
        return illegal.sa_handler == expected && segmentation.sa_handler == expected;
    }}
    static int fails(char *next_program) {{
        int status;
        pid_t child = {start};
        if (!child && next_program) execl(next_program, next_program, "after exec", NULL);
        if (!child) _exit(!has_after_cpuid(handler));
        waitpid(child, &status, __WALL);
        return status != 0;
    }}
    int main(int argc, char **argv) {{
        if (argc > 1) return !has_after_cpuid(SIG_DFL);
        sigset_t all;
        signal(SIGILL, handler); signal(SIGSEGV, handler);
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, 0);
        fork(); fork(); fork();  /* a busy tracer hears of a child before it hears the parent */
        int failures = 0;
        for (int i = 0; i < 10; i++) failures += fails(i % 5 ? NULL : argv[0]);
        while (wait(0) > 0) {{}}
        printf("%d", failures);
    }}"""
    path = program(code)
    done = as_cpu("nehalem", path)
    assert (done.stdout, done.stderr) == (run(path).stdout, "") == ("0" * 8, "")


def test_generated_code_is_said_once_to_be_unchecked():
    code = """int main(void) {
        for (int i = 0; i < 3; i++) {
            unsigned char *page = mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            page[0] = 0xc3;
            mprotect(page, 4096, PROT_READ | PROT_EXEC);
            ((void (*)(void))page)();
        }
    }"""
    done = as_cpu("nehalem", "sh", "-c", f"{program(code)}; ./program")
    assert done.returncode == 0
    (line,) = done.stderr.splitlines()
    assert "code that program generated" in line and "--emulate" in line


def test_a_shared_mapping_of_code_is_never_written_to():
    library = program(f"void f(void) {{ {SSSE3} }}", name="a.so", shared=True)
    before = library.read_bytes()
    code = """#include <fcntl.h>
    int main(void) { return mmap(0, 8192, 7, MAP_SHARED, open("a.so", O_RDWR), 0) == MAP_FAILED; }
    """
    done = as_cpu("x86-64", program(code))
    assert (done.returncode, library.read_bytes() == before) == (0, True)
    assert "not checked" in done.stderr


@pytest.mark.parametrize("options", [[], ["-t", "nehalem"], ["-t", "nehalem", "--emulate"]])
def test_the_death_of_the_watcher_is_said(options):
    command = [sys.executable, "-m", "cpugate", "run", "--report", "report.json", *options]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, "sh", "-c", "echo; read line"], text=True, **pipes) as process:
        process.stdout.readline()
        status = Path(f"/proc/{process.pid}/status").read_text()
        os.kill(int(status.partition("TracerPid:")[2].split()[0]), signal.SIGKILL)
        assert "watched the command has died" in process.stderr.readline()
        if options:
            assert process.wait(60) == -signal.SIGKILL
    assert "has died" in Path("report.json").read_text()


def test_a_target_with_more_than_this_machine_is_emulated_or_refused():
    done = as_cpu("x86-64,+3dnow", "true")
    assert (done.returncode, done.report["method"]) == (0, "emulated")
    done = cli("run", "-t", "x86-64,+3dnow", "--keep-going", "true")
    assert done.returncode == 1 and "this machine lacks 3dnow" in done.stderr
    assert cli("run", "--keep-going", "true").returncode == 2


def test_numpy_and_hashlib_give_the_results_that_they_give_under_qemu():
    code = """import hashlib, numpy as np
a = np.random.default_rng(1).standard_normal((60, 60))
print(hashlib.sha256((a @ a).tobytes() + np.sort(np.exp(a)).tobytes()).hexdigest())"""
    done = as_cpu("nehalem", "--keep-going", sys.executable, "-c", code)
    emulated = run(tool("qemu-x86_64"), "-cpu", "Nehalem", sys.executable, "-c", code)
    assert (done.returncode, done.stdout, done.report["findings"]) == (0, emulated.stdout, [])


def test_the_places_of_registers_are_those_of_the_headers():
    names = "rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15"
    places = dict(zip(names.split(), registers.BY_NUMBER, strict=True))
    places |= {"orig_rax": registers.ORIG_RAX, "rip": registers.RIP, "cs": registers.CS}
    word = ctypes.sizeof(ctypes.c_long)
    facts = [
        f"offsetof(struct user_regs_struct, {name}) == {word * at}" for name, at in places.items()
    ]
    facts.append(f"offsetof(struct user, u_debugreg) == {ptrace.DEBUG_REGISTERS}")
    code = "#include <stddef.h>\n#include <sys/user.h>\n"
    code += "".join(f'_Static_assert({fact}, "");\n' for fact in facts)
    assert compile_to("a.o", code, "-c").exists()
