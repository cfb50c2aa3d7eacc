"""Stamp 1.1, written out here so that no later change can move it. None includes our headers."""

import pytest

from cpugate.formats.read import read_file
from support.tools import compile_to

MAGIC = r'"\0S\\s\":^p*L}"'
COMPILERS = {"__x86_64__=1": "gcc", "__aarch64__=1": "aarch64-linux-gnu-gcc"}


def stamp_with(folder, version, platform, *records):
    table = ["TF_PLAT_STR_VERSION=1.0", platform, f"CPUGATE_STAMP_VERSION={version}", *records]
    code = "const char stamp[] = " + " ".join(f'{MAGIC} "{record}"' for record in table) + ";"
    path = compile_to(folder / "a.so", code, cc=COMPILERS[platform], stamp=False)
    return read_file(str(path))[0].stamp


@pytest.mark.parametrize(
    ("platform", "record", "features"),
    [
        ("__aarch64__=1", "CPUGATE_NEEDS=mops+cssc", "mops cssc"),
        ("__aarch64__=1", "__ARM_FEATURE_RCPC=1", "lrcpc"),
        ("__aarch64__=1", "__ARM_FEATURE_RCPC=2", "lrcpc ilrcpc"),
        ("__aarch64__=1", "__ARM_FEATURE_RCPC=3", "lrcpc ilrcpc lrcpc3"),
        ("__aarch64__=1", "__ARM_ARCH=801", "fp asimd crc32 atomics asimdrdm"),
        ("__aarch64__=1", "__ARM_ARCH=9", ""),
        ("__aarch64__=1", "__ARM_FEATURE_FP8FMA=1", "fp asimd f8cvt f8fma"),
        ("__x86_64__=1", "__AMX_FP8__=1", "xsave amx_tile amx_fp8"),
        ("__x86_64__=1", "__AMX_AVX512__=1", "xsave amx_tile amx_avx512"),
        ("__x86_64__=1", "__AMX_MOVRS__=1", "xsave amx_tile amx_movrs"),
        ("__x86_64__=1", "__MOVRS__=1", "movrs"),
        ("__x86_64__=1", "__EGPR__=1", "xsave apx_f"),
        ("__x86_64__=1", "__USER_MSR__=1", ""),
    ],
)
def test_a_record_of_stamp_1_1(platform, record, features, tmp_path):
    stamp = stamp_with(tmp_path, "1.1", platform, record)
    assert (stamp.features, stamp.unreadable) == (set(features.split()), "")


def test_avx512_bmm_is_a_need(tmp_path):
    stamp = stamp_with(tmp_path, "1.1", "__x86_64__=1", "__AVX512BMM__=1")
    assert {"avx512_bmm", "avx512bw"} <= stamp.features


def test_a_stamp_of_1_0_is_read_by_the_same_rules(tmp_path):
    stamp = stamp_with(tmp_path, "1.0", "__aarch64__=1", "__ARM_FEATURE_RCPC=3")
    assert ("lrcpc3" in stamp.features, stamp.unreadable) == (True, "")


def test_a_declared_need_that_we_do_not_know_is_never_passed(tmp_path):
    assert "warp" in stamp_with(tmp_path, "1.1", "__aarch64__=1", "CPUGATE_NEEDS=warp").unreadable
