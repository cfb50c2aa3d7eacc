"""Version 1 of what users store, written out here so that no later change can move it."""

import sys

import cpugate
from support.specimens import library, with_plugins
from support.tools import cli, headers_of, python, write_files
from support.wheels import MODULE, SHOW

RECORDED_HOST = """{
  "version": 1, "arch": "aarch64", "features": ["asimd", "asimdhp", "fp", "fphp", "sve"],
  "sve_bits": 256, "os": "linux", "libc": "glibc 2.36", "page_size": 65536, "float_abi": null,
  "withheld": {"sve2": "CPUGATE_DISABLE takes it away"}, "details": {"brand": "any"}
}"""
# It includes none of our headers.
PLUGIN = r"""
#include <stddef.h>
#include <stdint.h>
#define MAGIC "\0S\\s\":^p*L}"
const char stamp[] = MAGIC "TF_PLAT_STR_VERSION=1.0" MAGIC "__SSE2__=1" MAGIC "__linux__=1"
    MAGIC "__x86_64__=1" MAGIC "CPUGATE_STAMP_VERSION=1.0" MAGIC "__LAHF_SAHF__=1";
typedef union {
    struct { const float *data; const int64_t *shape; int64_t length; } array;
    float f32;
    uint64_t room[4];
} value;
struct call { uint32_t version, size; value result; const value *arguments; void *data; };
struct registry {
    uint32_t version, size;
    void (*add)(struct registry *, const char *, const char *, int (*)(struct call *), void *,
                uint32_t);
};
static int last(struct call *call) {
    const value *a = call->arguments;
    call->result.f32 = a[0].array.data[a[0].array.shape[0] - 1] * a[1].f32 + *(float *)call->data;
    return 0;
}
int cpugate_register(struct registry *registry) {
    static float half = 0.5f;
    registry->add(registry, MAGIC "CPUGATE_ABI=1",
                  MAGIC "CPUGATE_OP=old::last(f32[n] x, f32 by = 2) -> f32@@old.c:1",
                  last, &half, 0);
    return 0;
}
"""


def test_a_recorded_host_of_version_1(tmp_path):
    (tmp_path / "box.json").write_text(RECORDED_HOST)
    (target,) = cpugate.scan(target=tmp_path / "box.json").targets
    assert (target.arch, target.sve_bits, len(target.features)) == ("aarch64", 256, 5)
    assert (target.system.libc_version, target.system.page_size) == ((2, 36), 65536)


REPORT = """{"version": 1, "verdict": "incompatible", "problems": [], "warnings": [],
"targets": [{"name": "qemu64", "version": 1, "arch": "x86_64", "sve_bits": null, "os": null,
  "features": ["cmov", "cx16", "fxsr", "lahf_lm", "mmx", "sse", "sse2", "sse3"], "libc": null,
  "page_size": null, "float_abi": null, "withheld": {}}],
"families": [{"name": "libk.so", "verdict": "incompatible", "files": ["libk.so"],
  "results": [{"target": "qemu64", "verdict": "incompatible", "chosen": null}]}],
"files": [{"path": "libk.so", "family": "libk.so", "role": "build", "format": "elf",
  "kind": "library", "arch": "x86_64", "os": "linux", "libc": null, "inferred": null,
  "stamp": {"units": 1, "needs": ["cmov", "fxsr", "mmx", "popcnt", "sse", "sse2"], "guarded": []},
  "operators": [], "members": [], "dependencies": [],
  "results": [{"target": "qemu64", "verdict": "incompatible", "basis": "stamp", "warnings": [],
    "needs": ["cmov", "fxsr", "mmx", "popcnt", "sse", "sse2"], "missing": ["popcnt"],
    "reasons": [{"code": "features", "message": "needs popcnt", "file": "libk.so",
      "features": ["popcnt"]}]}]}]}"""


def test_a_report_of_version_1_is_a_baseline(tmp_path):
    (tmp_path / "old.json").write_text(REPORT)
    for flag, status in (("-mpopcnt", 0), ("-mssse3", 1)):
        path = library(tmp_path / "libk.so", "x86-64", flag)
        done = cli("check", path, "-t", "qemu64", "--baseline", tmp_path / "old.json")
        assert done.returncode == status


def test_a_plugin_of_stamp_1_0_and_abi_1(tmp_path):
    library(tmp_path / "old.so", code=PLUGIN, stamp=False)
    code = "import array; print(cpugate.ops.old.last(array.array('f', [1, 2, 3])))"
    assert with_plugins(tmp_path, code).stdout == "6.5\n"
    assert cpugate.scan(tmp_path, target="x86-64").files[0].verdicts["x86-64"].missing == [
        "lahf_lm"
    ]


def test_the_shim_in_wheels_of_release_0_1(tmp_path):
    shim = '"""Written by cpugate."""\n\nimport cpugate\n\ncpugate.import_module(__name__)\n'
    write_files(tmp_path, {"pkg/__init__.py": "", "pkg/_core.py": shim})
    for level in ("x86-64", "x86-64-v2"):
        flags = f'-DLEVEL="{level}"', headers_of(sys.executable)
        library(tmp_path / f"pkg/_core.{level}.abi3.so", level, *flags, code=MODULE)
    assert python(SHOW, cwd=tmp_path, cpu="Nehalem").stdout == "x86-64-v2\n"


def test_the_records_of_a_chooser_of_version_1(tmp_path):
    code = r"""const char *rows[] = {CPUGATE_MAGIC_ "CPUGATE_CHOOSER=1",
    CPUGATE_MAGIC_ "CPUGATE_CHOOSER_BUILD=k.fast.so/0/cmov fxsr mmx popcnt sse sse2",
    CPUGATE_MAGIC_ "CPUGATE_CHOOSER_BUILD=k.slow.so/0/cmov fxsr mmx sse sse2"};"""
    chooser = library(tmp_path / "k.so", code=code)
    library(tmp_path / "k.fast.so", "x86-64", "-mpopcnt")
    library(tmp_path / "k.slow.so")
    report = cpugate.scan(chooser, target=["qemu64", "nehalem"])
    chosen = [outcome.chosen[-9:] for outcome in report.families[0].outcomes.values()]
    assert (report.exit_code, chosen) == (0, ["k.slow.so", "k.fast.so"])
