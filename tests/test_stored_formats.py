"""Version 1 of what users store, written out here so that no later change can move it."""

import cpugate
from specimens import library, with_plugins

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


def test_a_plugin_of_stamp_1_0_and_abi_1(tmp_path):
    library(tmp_path / "old.so", code=PLUGIN, stamp=False)
    code = "import array; print(cpugate.ops.old.last(array.array('f', [1, 2, 3])))"
    assert with_plugins(tmp_path, code).stdout == "6.5\n"
    assert cpugate.scan(tmp_path, target="x86-64").files[0].verdicts["x86-64"].missing == [
        "lahf_lm"
    ]
