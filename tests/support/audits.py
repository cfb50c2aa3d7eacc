"""What the audit's tests share: inferring from a file, and asking an emulated CPU."""

import resource
import signal
import tempfile
from functools import cache
from pathlib import Path

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.audit.arm import Arm
from cpugate.audit.elf_image import ElfImage
from cpugate.audit.inference import infer
from cpugate.audit.program import Program
from cpugate.audit.x86 import X86
from cpugate.cpu.features import feature_table
from cpugate.formats.read import read_file
from cpugate.targets.named import named_target
from support.tools import compile_to, run, tool

ARM = "aarch64-linux-gnu-gcc"
MODELS = {
    "gcc": ["qemu64", "Nehalem", "SandyBridge", "Haswell"],
    ARM: ["cortex-a72", "neoverse-n1"],
}
# Loads a library, and calls `run` if there is one.
DRIVER = """
#include <dlfcn.h>
int main(int count, char **words) {
    static int data[4096] __attribute__((aligned(64)));
    void *library = dlopen(words[1], RTLD_NOW);
    if (!library) return 1;
    int (*run)(void *, int) = dlsym(library, "run");
    if (run) run(data, 256);
    return 0;
}
"""
WIDE = """
typedef int ints __attribute__((vector_size(32)));
static volatile ints state;
__attribute__((target("avx2"), noinline)) static void wide(void) { state *= state; }
#define HAS __builtin_cpu_supports
"""
_scratch = tempfile.TemporaryDirectory()


def build(folder, code, *flags, name="libtest.so", **options):
    return compile_to(folder / name, code, *flags, **{"stamp": False, **options})


def inference(path):
    (library,) = read_file(str(path), infer)
    assert library.inference.problem == ""
    return library.inference


def instructions(path):
    """The address and the features of each instruction, as the engine reads them."""
    (library,) = read_file(str(path))
    decoder = X86() if library.arch == "x86_64" else Arm()
    with open_regular(str(path)) as file:
        program = Program(ElfImage(Region.of(file)), decoder, library)
    features = cache(decoder.bits.features)
    for part in program.image.code:
        for address, low, high in program.code.instructions(part.start, len(part)):
            yield address, features(low | high << 64)


def evidence(path, feature):
    return next(need for need in inference(path).plainest.needs if need.feature == feature)


def needs(path):
    (library,) = read_file(str(path), infer)
    assert library.inference.problem == ""
    table = feature_table(library.architecture.isa)
    found = table.with_prerequisites(need.feature for need in library.inference.plainest.needs)
    return found - set(library.architecture.baseline.split())


@cache
def driver(cc):
    return build(Path(_scratch.name), DRIVER, "-ldl", name=cc, cc=cc, shared=False)


def survives(model, *command, cc="gcc"):
    emulator = [tool("qemu-x86_64")]
    if cc == ARM:
        emulator = [tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu"]
    done = run(
        *emulator,
        *("-cpu", model, *command),
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
    )
    assert done.returncode in (0, -signal.SIGILL), done.stderr
    return done.returncode == 0


def oldest_cpu(path, cc="gcc", *, program=False):
    """The oldest emulated CPU that runs the file, once the audit has agreed on every one."""
    command = [path] if program else [driver(cc), path]
    ran = [model for model in MODELS[cc] if survives(model, *command, cc=cc)]
    found = needs(path)
    assert [model for model in MODELS[cc] if found <= named_target(model).features] == ran, found
    return ran[0] if ran else None
