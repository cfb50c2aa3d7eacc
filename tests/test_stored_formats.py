"""Version 1 of what users store, written out here so that no later change can move it."""

import sys

import cpugate
from specimens import library, with_plugins
from support import cli, headers_of, python, write_files
from wheel_support import MODULE, SHOW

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


# A list of a report, five functions, a type, a namespace and an operator; zlib, then base64.
PICKLE_OF_RELEASE_0_1 = """
    eNp9VvdjFEUUDhAEFhCwIPZY0DuECAEjoiBFQTzqgbiUuM7tzmXGbLlvZzfkkFVQI2Dvvffee1f+Md/MXC4EAj/cTX3te997
    s4cm9qGj5PuNvJ9lvNv8pbyRpJlTtQMmlA9jYoFJJXdKR0dHxtJ+nil0tmVo7La7zk47YDKJnFVgSsntJJGYRRxT3bNoCh7l
    vcswzZ1BC5b6Qmbcz/KUwxmj78Qj5aw5YeVgOimfUWBmSVidQ8t7PdJ5tlnUWSTDJma5k+wJZhsXapJcnlNZ7Tp60cy4l6QB
    T3GOEQplloUc57rTaKEaPAxl3K9wnlmzKOhd1jVEFs53p2pppjidc8x159LSj5LBriga6qoPqbRLKa5/Pbggr5nbdc5MDJjn
    e14tl2EmY89z6mlygMdKY3VhHy6yOJHgUlxspv7Qkl5cYoKgXVxqoA+ZqHthhMvMPtnE5SNyPeiycuQNrjBT7Q+u5MO4qoqr
    TZiqqTIeYf54mdthzhxcQ+BeW6BUcieSRKJQdjt03hYYnaGs+bhOLDDp0wtvkKdKJjEWlg1YDdbPPSUPcCyqdJidepiwzGM1
    iW6xIK/ltWFc707WBzIkWBaPS731dFblKg8JnyXkUU+BpZZ+fpgoTZdlY+Va28661ogbSKq3wI0W2TRJMiwfX2StjFnadHAT
    SawocLOVaLBM4BYzHehWCVbaDMhaSpexqq2qnqQRy1R368TZ1BpxK6lbXWBNydLSXMNakzke1rHOqpZxgNvEKuGIGWK+0ODf
    XmB9SZQNRESzfAgbBCEuFpbFos0ds4VB0Z2t1QxxP89YLSTEM+YP4I5jhnIB90OW8gAbyy2n4wFKC+48g9PmhoMKObCpwGbr
    dMx5QGq2lI3aZH/smUreSvnX3qUGo23WSJrHZrm9TN7pU3IpaqDatmnW3XXmZ8rZoecOdpC1nQXuKhmBPNY1uqsyQcwTVBN3
    n1ATbrsQdlvdZndPuwz2jpbBvtEy6Bstg3uoDLwq7jWu9ucs1XExbYbo6FcRmAjVIPdMo+BlURYbTK/I45SzQIOMOsWttxph
    3k9FrCnd3yJ50uApy5JUQej49ZaM6zzlsc8hT4v7xpE7Du4jLAYKhBYLjbxCVHZn6obDBdHE8wX3BxRi7XUyjEYV0OVE5maY
    pDd4HJAuSUWV2pxEUilqZFDkk5g1yuWsVRMUU27M6b4UYNCAQAUdSEoS9hcYEtPG1kzr0NnVGtEktw8UuN8ShnKc5QoHjUcy
    9pOIOCE1doW1w5RUeEBURaSjeLAkXLFb7BF7xT7RJ3SSDlVx2PKJM5XECg+N70DVHDt4mOw/UmDYksVPAo5HxTwbPVdK0/6I
    O30E0S5LnKOWGNRjcEysJLrtGcZjujE9bhDYz9LY9P8nCDel95+0rVw/LRrep8bvWeblGelaT5NjzxR4lh4pkYnFomcYz9ky
    yjPChbQ8X+CFk/Ftqdpq7zh4kbS8VOBlcVAUyvryitHSSBOCNVJ4tSy0m2PVUF8b5E1H+Ywgem1MuxeJyhzzh9fbB1S8mYx4
    i5cUokNNO/BGaIo3TrkZJUFO7duRkXbYs0sHb55yUSV56tNFFgReq3DqSUhPr4O32pezZoOrbk2XJI8Dag9prsn1NkX/ToF3
    Wy1U8pCK4r2TpJAzsqR4QI8GXXDwPkl9UOBD/XkwQb/f+MjkW1/Hx6eV3q5na9KUUbyfkIpPC3xWsliLppI+C/H5ScL6S8DZ
    lspIZnKQov+CxL4s8BUZ1p0pX9qDr1XNkJFTsnic4Zsz298YU9jfkprvCnxfEnMqnbauZH9MDeuHo63e6hNMGX6sTLXv6U/G
    hBeyJpELP/fhl0oHq3RWOo/g1xOoMZIS3cRVg1HX2dKe4Tcy+nuBP2zInun0noc/bWeVUYC/TFABPaR/t1UGksQzX7QnlNdG
    Xgul7420RAf/2M8q0rFihRb/dxj/VXGcetJx3v0/dkZ2fw==
"""


def test_a_pickle_of_release_0_1(simd):
    code = f"""
import base64, pickle, zlib
data = zlib.decompress(base64.b64decode({PICKLE_OF_RELEASE_0_1!r}))
report, *functions, kind, namespace, dot = pickle.loads(data)
names = "scan host load_library import_module add_plugin_folder".split()
assert functions == [getattr(cpugate, name) for name in names]
assert kind == cpugate.types.parse("struct{{qa(qi4x8) a}}") and namespace.dot is dot
print(report.exit_code, report.to_json()["files"][0]["results"][0]["missing"])
print(cpugate.scan(target=report.targets[0]).targets[0].without(["sse3"]).arch)
"""
    assert with_plugins(simd, code).stdout == "1 ['ssse3']\nx86_64\n"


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
    chosen = [each.chosen[-9:] for each in report.families[0].outcomes.values()]
    assert (report.exit_code, chosen) == (0, ["k.slow.so", "k.fast.so"])
