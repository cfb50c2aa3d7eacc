"""The features of 64-bit and 32-bit ARM, as rows of `Feature`.

Macros are from the Arm C Language Extensions.
Words: `hwcap` to `hwcap3`, from Linux's asm/hwcap.h;
`FEAT_*`, macOS's sysctls under `hw.optional.arm`;
`windows`, the numbers of IsProcessorFeaturePresent; `arm`, the architecture's version.
"""

_ = "__ARM_FEATURE_"  # how most macros begin; the name is short to keep the rows on one line

# Windows has no number for RDM, FCMA, LRCPC2 or FRINT: those rows name one that comes with
# them. macOS 11 has no FEAT_* names, and `detect` stands in for them.
# fmt: off
AARCH64 = (
    ("fp",       "",                    "hwcap:0",  "", "fp"),
    ("asimd",    "__ARM_NEON __ARM_NEON__", "hwcap:1", "fp", "simd", 0, "neon"),
    ("dcpop",    "",                    "hwcap:16 FEAT_DPB:0"),
    ("dcpodp",   "",                    "hwcap2:0 FEAT_DPB2:0", "dcpop"),
    ("dit",      "",                    "hwcap:24 FEAT_DIT:0"),
    ("ssbs",     "",                    "hwcap:28 FEAT_SSBS:0"),
    ("sb",       "",                    "hwcap:29 FEAT_SB:0"),
    ("flagm",    "",                    "hwcap:27 FEAT_FlagM:0"),
    ("flagm2",   "",                    "hwcap2:7 FEAT_FlagM2:0", "flagm"),
    ("rng",      "",                    "hwcap2:16"),
    ("mte",      "",                    "hwcap2:18 FEAT_MTE2:0", "", "", 0, "memtag"),
    ("wfxt",     "",                    "hwcap2:31 FEAT_WFxT:0"),
    ("hbc",      "",                    "hwcap2:44 FEAT_HBC:0"),
    ("crc32",    f"{_}CRC32",           "hwcap:7 FEAT_CRC32:0 windows:31", "", "crc"),
    ("aes",      f"{_}AES {_}CRYPTO",   "hwcap:3 FEAT_AES:0 windows:30", "asimd", "aes"),
    ("pmull",    f"{_}AES {_}CRYPTO",   "hwcap:4 FEAT_PMULL:0 windows:30", "aes", "aes"),
    ("sha1",     f"{_}SHA2 {_}CRYPTO",  "hwcap:5 FEAT_SHA1:0 windows:30", "asimd", "sha2"),
    ("sha2",     f"{_}SHA2 {_}CRYPTO",  "hwcap:6 FEAT_SHA256:0 windows:30", "sha1", "sha2"),
    ("sha3",     f"{_}SHA3",            "hwcap:17 FEAT_SHA3:0 windows:64", "sha2", "sha3"),
    ("sha512",   f"{_}SHA512",          "hwcap:21 FEAT_SHA512:0 windows:65", "sha2", "sha3"),
    ("sm3",      f"{_}SM3",             "hwcap:18", "asimd", "sm4"),
    ("sm4",      f"{_}SM4",             "hwcap:19", "asimd", "sm4"),
    ("atomics",  f"{_}ATOMICS",         "hwcap:8 FEAT_LSE:0 windows:34", "", "lse"),
    ("asimdrdm", f"{_}QRDMX",           "hwcap:12 FEAT_RDM:0 windows:43", "asimd", "rdma", 0,
     "rdm"),
    ("lrcpc",    f"{_}RCPC",            "hwcap:15 FEAT_LRCPC:0 windows:45", "", "rcpc"),
    ("ilrcpc",   "",                    "hwcap:26 FEAT_LRCPC2:0 windows:44", "lrcpc", "", 0,
     "rcpc2"),
    ("lrcpc3",   "",                    "hwcap2:46 FEAT_LRCPC3:0", "ilrcpc", "rcpc3"),
    ("lse128",   "",                    "hwcap2:47 FEAT_LSE128:0", "atomics", "lse128"),
    ("lsfe",     "",                    "hwcap3:2", "fp", "lsfe"),
    ("jscvt",    f"{_}JCVT",            "hwcap:13 FEAT_JSCVT:0 windows:44", "fp"),
    ("fcma",     f"{_}COMPLEX",         "hwcap:14 FEAT_FCMA:0 windows:44", "asimd"),
    # Where a kernel or a hypervisor hides it, an ARMv8.3 CPU still runs its instructions. JSCVT
    # alone does not prove ARMv8.3: the Kunpeng 920 has it, and neither LRCPC nor this.
    ("paca",     "",  "hwcap:30 hwcap:13 FEAT_JSCVT:0 windows:44", "lrcpc", "", 0, "pauth"),
    ("frint",    f"{_}FRINT",           "hwcap2:8 FEAT_FRINTTS:0 windows:47 windows:68", "fp"),
    ("mops",     f"{_}MOPS",            "hwcap2:43 FEAT_MOPS:0", "", "mops"),
    ("cssc",     f"{_}CSSC",            "hwcap2:34 FEAT_CSSC:0", "", "cssc"),
    ("cmpbr",    "",                    "hwcap:33", "", "cmpbr"),
    ("fprcvt",   f"{_}FPRCVT",          "hwcap:34", "fp", "fprcvt"),
    ("fphp",     f"{_}FP16_SCALAR_ARITHMETIC", "hwcap:9 FEAT_FP16:0 windows:67", "fp", "fp16"),
    ("asimdhp",  f"{_}FP16_VECTOR_ARITHMETIC", "hwcap:10 FEAT_FP16:0 windows:67", "fphp asimd",
     "fp16"),
    ("asimdfhm", f"{_}FP16_FML",        "hwcap:23 FEAT_FHM:0", "asimdhp", "fp16fml", 0, "fhm"),
    ("asimddp",  f"{_}DOTPROD",         "hwcap:20 FEAT_DotProd:0 windows:43", "asimd", "dotprod"),
    ("bf16",     f"{_}BF16 {_}BF16_SCALAR_ARITHMETIC {_}BF16_VECTOR_ARITHMETIC",
     "hwcap2:14 FEAT_BF16:0 windows:68", "asimd", "bf16"),
    ("i8mm",     f"{_}MATMUL_INT8",     "hwcap2:13 FEAT_I8MM:0 windows:66", "asimd", "i8mm"),
    ("lut",      f"{_}LUT",             "hwcap2:49", "asimd", "lut"),
    ("faminmax", f"{_}FAMINMAX",        "hwcap2:50", "asimd", "faminmax"),
    ("f8cvt",    f"{_}FP8",             "hwcap2:51", "asimd", "fp8"),
    ("f8fma",    f"{_}FP8FMA",          "hwcap2:52", "f8cvt", "fp8fma"),
    ("f8dp4",    f"{_}FP8DOT4",         "hwcap2:53", "f8cvt", "fp8dot4"),
    ("f8dp2",    f"{_}FP8DOT2",         "hwcap2:54", "f8cvt", "fp8dot2"),
    ("f8mm8",    f"{_}F8F32MM",         "hwcap:35", "f8cvt", "f8f32mm"),
    ("f8mm4",    f"{_}F8F16MM",         "hwcap:36", "f8cvt", "f8f16mm"),
    ("f16mm",    f"{_}F16MM",           "hwcap3:8", "asimdhp", "f16mm"),
    ("f16f32dot", f"{_}F16F32DOT",      "hwcap3:9", "asimdhp", "f16f32dot"),
    ("f16f32mm", f"{_}F16F32MM",        "hwcap3:10", "asimdhp", "f16f32mm"),
    ("sve",      f"{_}SVE",             "hwcap:22 windows:46", "asimdhp", "sve"),
    ("svebf16",  f"{_}SVE_BF16",        "hwcap2:12 windows:52", "sve bf16", "bf16"),
    ("svei8mm",  f"{_}SVE_MATMUL_INT8", "hwcap2:9 windows:57", "sve i8mm", "i8mm"),
    ("svef32mm", f"{_}SVE_MATMUL_FP32", "hwcap2:10 windows:58", "sve", "f32mm"),
    ("svef64mm", f"{_}SVE_MATMUL_FP64", "hwcap2:11 windows:59", "sve", "f64mm"),
    ("sve2",     f"{_}SVE2",            "hwcap2:1 windows:47", "sve", "sve2"),
    ("sveaes",   f"{_}SVE2_AES",        "hwcap2:2 windows:49", "sve2 aes", "sve2-aes"),
    ("svesha3",  f"{_}SVE2_SHA3",       "hwcap2:5 windows:55", "sve2 sha3", "sve2-sha3"),
    ("svesm4",   f"{_}SVE2_SM4",        "hwcap2:6 windows:56", "sve2 sm4", "sve2-sm4"),
    ("svebitperm", f"{_}SVE2_BITPERM",  "hwcap2:4 windows:51", "sve2", "sve2-bitperm"),
    ("sve2p1",   f"{_}SVE2p1",          "hwcap2:36 windows:48", "sve2", "sve2p1"),
    ("sveb16b16", f"{_}SVE_B16B16",     "hwcap2:45 FEAT_SVE_B16B16:0", "", "sve-b16b16"),
    ("svef16mm", f"{_}SVE_F16F32MM",    "hwcap:37", "sve", "sve-f16f32mm"),
    ("sveb16mm", f"{_}SVE_B16MM",       "hwcap3:4", "sve", "sve-b16mm"),
    ("sveaes2",  f"{_}SVE_AES2",        "hwcap:39", "", "sve-aes2"),
    ("svebfscale", f"{_}SVE_BFSCALE",   "hwcap:40", "", "sve-bfscale"),
    ("sve2p2",   f"{_}SVE2p2",          "hwcap:41", "sve2p1", "sve2p2"),
    ("sve2p3",   f"{_}SVE2p3",          "hwcap3:5", "sve2p2", "sve2p3"),
    ("sme",      f"{_}SME",             "hwcap2:23 FEAT_SME:0 windows:70", "bf16", "sme"),
    ("smei16i64", "",                   "hwcap2:24 FEAT_SME_I16I64:0", "sme"),
    ("smef64f64", "",                   "hwcap2:25 FEAT_SME_F64F64:0", "sme"),
    ("sme2",     f"{_}SME2",            "hwcap2:37 FEAT_SME2:0 windows:71", "sme", "sme2"),
    ("smeb16b16", f"{_}SME_B16B16",     "hwcap2:41 FEAT_SME_B16B16:0", "sme2", "sme-b16b16"),
    ("smef16f16", f"{_}SME_F16F16",     "hwcap2:42 FEAT_SME_F16F16:0", "sme2", "sme-f16f16"),
    ("smef8f16", f"{_}SME_F8F16",       "hwcap2:58", "sme2", "sme-f8f16"),
    ("smef8f32", f"{_}SME_F8F32",       "hwcap2:59", "sme2", "sme-f8f32"),
    ("smesf8fma", f"{_}SSVE_FP8FMA",    "hwcap2:60", "sme2", "ssve-fp8fma"),
    ("smesf8dp4", f"{_}SSVE_FP8DOT4",   "hwcap2:61", "sme2", "ssve-fp8dot4"),
    ("smesf8dp2", f"{_}SSVE_FP8DOT2",   "hwcap2:62", "sme2", "ssve-fp8dot2"),
    ("smeaes",   f"{_}SSVE_AES",        "hwcap:44", "sme2", "ssve-aes"),
    ("sme2p1",   f"{_}SME2p1",          "hwcap2:38 FEAT_SME2p1:0", "sme2", "sme2p1"),
    ("sme2p2",   f"{_}SME2p2",          "hwcap:42", "sme2p1", "sme2p2"),
    ("sme2p3",   f"{_}SME2p3",          "hwcap3:7", "sme2p2", "sme2p3"),
)

# What gcc or clang turns on with each version, beyond the one before.
_ADDED_BY_VERSION = {
    (8, 0): "",
    (8, 1): "crc32 atomics asimdrdm",
    (8, 2): "",
    (8, 3): "jscvt fcma lrcpc paca",
    (8, 4): "asimddp ilrcpc",
    (8, 5): "frint",
    (8, 6): "bf16 i8mm",
    (8, 7): "",
    (8, 8): "mops",
    (8, 9): "cssc",
    (9, 0): "sve2 asimdfhm",
    (9, 1): "svebf16 svei8mm",
    (9, 2): "",
    (9, 3): "",
    (9, 4): "sve2p1",
    (9, 5): "faminmax lut",
    (9, 6): "cmpbr",
    (9, 7): "fprcvt f16f32dot sve2p3",
}
AARCH64_VERSIONS = tuple(_ADDED_BY_VERSION)

# Compilers emit these for plain C, and some of their releases define no macro to say so.
UNANNOUNCED = "lrcpc ilrcpc lrcpc3 lse128 lsfe paca mops cssc cmpbr faminmax"

# No compiler emits these unless the source asks for them, so their macros are no needs.
ON_REQUEST = "dcpop dcpodp dit ssbs sb flagm flagm2 rng mte wfxt hbc smei16i64 smef64f64"
# Those of them that each version makes mandatory.
_ON_REQUEST_BY_VERSION = {
    (8, 2): "dcpop",
    (8, 4): "dit flagm",
    (8, 5): "dcpodp flagm2 sb",
    (8, 7): "wfxt",
    (8, 8): "hbc",
}

ARM = (
    ("armv5",    "",                    "arm:5"),
    ("edsp",     f"{_}DSP",             "hwcap:7"),
    ("armv6",    f"{_}SIMD32",          "arm:6",    "armv5"),
    ("iwmmxt",   "__IWMMXT__ __IWMMXT2__ __ARM_WMMX", "hwcap:9"),
    ("vfp",      "",                    "hwcap:6",  "", "fp"),
    # ARMv6T2 has ARMv7's MOVW and Thumb-2, and no CPU that runs Linux has only that.
    ("armv7",    "__ARM_ARCH_6T2__",    "arm:7",    "armv6"),
    ("vfpv3",    "",                    "hwcap:13", "vfp"),
    # NEON has 32 registers too. arm64 kernels, and those before 3.7, report only that.
    ("vfpd32",   "",                    "hwcap:19 hwcap:12", "vfpv3"),
    # Linux has no bit for half-precision conversion, which is part of VFPv4.
    ("vfphalf",  "",                    "hwcap:16", "vfpv3"),
    ("vfpv4",    f"{_}FMA",             "hwcap:16", "vfphalf"),
    ("idiva",    f"{_}IDIV",            "hwcap:17", "", "", 0, "idiv"),
    # A 32-bit kernel says "v7" of an ARMv8 CPU, but reports its CRC32.
    ("armv8",    f"{_}NUMERIC_MAXMIN {_}DIRECTED_ROUNDING", "arm:8 hwcap2:4", "armv7"),
    ("neon",     "__ARM_NEON __ARM_NEON__", "hwcap:12", "vfpd32", "simd", 0, "asimd"),
    ("crc32",    f"{_}CRC32",           "hwcap2:4", "armv8"),
    ("aes",      f"{_}AES {_}CRYPTO",   "hwcap2:0", "neon", "crypto"),
    ("pmull",    f"{_}AES {_}CRYPTO",   "hwcap2:1", "aes", "crypto"),
    ("sha1",     f"{_}SHA2 {_}CRYPTO",  "hwcap2:2", "neon", "crypto"),
    ("sha2",     f"{_}SHA2 {_}CRYPTO",  "hwcap2:3", "sha1", "crypto"),
    # Linux has no bit for RDM. Every CPU with half precision or the dot product has it.
    ("asimdrdm", f"{_}QRDMX",           "hwcap:23 hwcap:24", "neon"),
    ("fphp",     f"{_}FP16_SCALAR_ARITHMETIC", "hwcap:22", "armv8 vfpv4", "", 0, "fp16"),
    ("asimdhp",  f"{_}FP16_VECTOR_ARITHMETIC", "hwcap:23", "fphp neon"),
    ("asimdfhm", f"{_}FP16_FML",        "hwcap:25", "asimdhp"),
    # Nor for ARMv8.3's complex arithmetic, which every CPU with FHM or I8MM has.
    ("fcma",     f"{_}COMPLEX",         "hwcap:25 hwcap:27", "armv8 neon"),
    ("asimddp",  f"{_}DOTPROD",         "hwcap:24", "armv8 neon", "", 0, "dotprod"),
    ("asimdbf16", f"{_}BF16 {_}BF16_SCALAR_ARITHMETIC {_}BF16_VECTOR_ARITHMETIC", "hwcap:26",
     "armv8 neon", "", 0, "bf16"),
    ("i8mm",     f"{_}MATMUL_INT8",     "hwcap:27", "armv8 neon"),
)
# fmt: on


def aarch64_version_features(major: int, minor: int) -> list[str]:
    """What code built with -march=armvMAJOR.MINOR-a may use, less prerequisites."""
    return _up_to_version(_ADDED_BY_VERSION, major, minor)


def aarch64_version_on_request(major: int, minor: int) -> list[str]:
    """What every CPU of that version has besides, and compilers leave alone."""
    return _up_to_version(_ON_REQUEST_BY_VERSION, major, minor)


def _up_to_version(by_version: dict[tuple[int, int], str], major: int, minor: int) -> list[str]:
    # Armv9.N includes Armv8.(N+5).
    latest_minor = {8: minor + 5, 9: minor} if major >= 9 else {8: minor}
    features = []
    for (row_major, row_minor), added in by_version.items():
        if row_major in latest_minor and row_minor <= latest_minor[row_major]:
            features += added.split()
    return features
