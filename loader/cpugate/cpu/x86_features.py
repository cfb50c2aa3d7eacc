"""The features of x86, 32 and 64 bit, as rows of `Feature`.

The columns are the name, the macros, the reported bit, the prerequisites, the compilers' flag, the
bits of XCR0, and other spellings. A feature without a macro or a flag is one that compilers never
use unasked.

A word is a CPUID "leaf.subleaf.register", in hex. The bits are from Intel's Software Developer's
Manual (volume 2A, "CPUID") and AMD's Architecture Programmer's Manual (volume 3, appendix E).
"""

# The bits of XCR0 for each set of registers: Intel's manual, volume 1, chapter 13.
YMM = 0x6
ZMM = 0xE6
TILES = 0x60000
APX = 0x80000
# clang can turn on each part of APX alone.
_APX_MACROS = "__APX_F__ __CCMP__ __CF__ __EGPR__ __JMPABS__ __NDD__ __NF__ __PPX__ __PUSH2POP2__"
_APX_MACROS += " __ZU__"

# fmt: off
FEATURES = (
    ("cmov",        "__i686__",             "1.0.edx:15"),
    ("mmx",         "__MMX__",              "1.0.edx:23",        "",       "mmx"),
    ("3dnow",       "__3dNOW__",            "80000001.0.edx:31", "mmx",    "3dnow"),
    ("3dnowext",    "__3dNOW_A__",          "80000001.0.edx:30", "3dnow",  "3dnowa"),
    ("fxsr",        "__FXSR__",             "1.0.edx:24",        "",       "fxsr"),
    ("sse",         "__SSE__",              "1.0.edx:25",        "cmov",   "sse"),
    ("sse2",        "__SSE2__",             "1.0.edx:26",        "sse",    "sse2"),
    ("lahf_lm",     "__LAHF_SAHF__",        "80000001.0.ecx:0",  "",       "sahf", 0, "lahf"),
    ("cx16", "__GCC_HAVE_SYNC_COMPARE_AND_SWAP_16", "1.0.ecx:13", "", "cx16", 0, "cmpxchg16b"),
    ("xsave",       "__XSAVE__",            "1.0.ecx:27",        "",       "xsave", 0, "osxsave"),
    ("xsaveopt",    "",                     "d.1.eax:0",         "xsave"),
    ("xsavec",      "",                     "d.1.eax:1",         "xsave"),
    ("rdtscp",      "",                     "80000001.0.edx:27"),
    ("fsgsbase",    "",                     "7.0.ebx:0"),
    ("pku",         "",                     "7.0.ecx:4",         "xsave",  "", 0, "ospke"),
    ("waitpkg",     "",                     "7.0.ecx:5"),
    ("mwaitx",      "",                     "80000001.0.ecx:29", "",       "", 0, "monitorx"),
    ("clzero",      "",                     "80000008.0.ebx:0"),
    ("rdpru",       "",                     "80000008.0.ebx:4"),
    ("rdrand",      "__RDRND__",            "1.0.ecx:30",        "",       "rdrnd"),
    ("rdseed",      "__RDSEED__",           "7.0.ebx:18",        "",       "rdseed"),
    ("rdpid",       "__RDPID__",            "7.0.ecx:22",        "",       "rdpid"),
    ("clflushopt",  "__CLFLUSHOPT__",       "7.0.ebx:23",        "",       "clflushopt"),
    ("clwb",        "__CLWB__",             "7.0.ebx:24",        "",       "clwb"),
    ("movdiri",     "__MOVDIRI__",          "7.0.ecx:27",        "",       "movdiri"),
    ("movdir64b",   "__MOVDIR64B__",        "7.0.ecx:28",        "",       "movdir64b"),
    ("serialize",   "__SERIALIZE__",        "7.0.edx:14",        "",       "serialize"),
    ("rtm",         "__RTM__",              "7.0.ebx:11",        "",       "rtm"),
    ("raoint",      "__RAOINT__",           "7.1.eax:3",         "",       "raoint"),
    ("cmpccxadd",   "__CMPCCXADD__",        "7.1.eax:7",         "",       "cmpccxadd"),
    ("movrs",       "__MOVRS__",            "7.1.eax:31",        "",       "movrs"),
    ("movbe",       "__MOVBE__",            "1.0.ecx:22",        "",       "movbe"),
    ("sse3",        "__SSE3__",             "1.0.ecx:0",         "sse2",   "sse3", 0, "pni"),
    ("sse4a",       "__SSE4A__",            "80000001.0.ecx:6",  "sse3",   "sse4a"),
    ("ssse3",       "__SSSE3__",            "1.0.ecx:9",         "sse3",   "ssse3"),
    ("popcnt",      "__POPCNT__ __ABM__",   "1.0.ecx:23",        "",       "popcnt"),
    ("abm",         "__LZCNT__ __ABM__",    "80000001.0.ecx:5",  "",       "lzcnt"),
    ("sse4_1",      "__SSE4_1__",           "1.0.ecx:19",        "ssse3",  "sse4.1"),
    ("sse4_2",      "__SSE4_2__ __CRC32__", "1.0.ecx:20",        "sse4_1", "sse4.2"),
    ("pclmulqdq",   "__PCLMUL__",           "1.0.ecx:1",         "sse2",   "pclmul", 0, "clmul"),
    ("aes",         "__AES__",              "1.0.ecx:25",        "sse2",   "aes", 0, "aesni"),
    ("sha_ni",      "__SHA__",              "7.0.ebx:29",        "sse2",   "sha"),
    ("gfni",        "__GFNI__",             "7.0.ecx:8",         "sse2",   "gfni"),
    ("tbm",         "__TBM__",              "80000001.0.ecx:21", "",       "tbm"),
    ("adx",         "__ADX__",              "7.0.ebx:19",        "",       "adx"),
    ("bmi1",        "__BMI__",              "7.0.ebx:3",         "",       "bmi"),
    ("bmi2",        "__BMI2__",             "7.0.ebx:8",         "",       "bmi2"),
    ("avx",         "__AVX__",              "1.0.ecx:28",        "sse4_2 xsave", "avx", YMM),
    ("f16c",        "__F16C__",             "1.0.ecx:29",        "avx",    "f16c", YMM),
    ("fma4",        "__FMA4__",             "80000001.0.ecx:16", "avx sse4a", "fma4", YMM),
    ("xop",         "__XOP__",              "80000001.0.ecx:11", "fma4",   "xop", YMM),
    ("fma",         "__FMA__",              "1.0.ecx:12",        "avx",    "fma", YMM, "fma3"),
    ("avx2",        "__AVX2__",             "7.0.ebx:5",         "avx",    "avx2", YMM),
    ("vaes",        "__VAES__",             "7.0.ecx:9",         "avx aes", "vaes", YMM),
    ("vpclmulqdq",  "__VPCLMULQDQ__",       "7.0.ecx:10", "avx pclmulqdq", "vpclmulqdq", YMM),
    ("sha512",      "__SHA512__",           "7.1.eax:0",         "avx",    "sha512", YMM),
    ("sm3",         "__SM3__",              "7.1.eax:1",         "avx",    "sm3", YMM),
    ("sm4",         "__SM4__",              "7.1.eax:2",         "avx",    "sm4", YMM),
    ("avx_vnni",         "__AVXVNNI__",         "7.1.eax:4",  "avx2", "avxvnni", YMM),
    ("avx_ifma",         "__AVXIFMA__",         "7.1.eax:23", "avx2", "avxifma", YMM),
    ("avx_ne_convert",   "__AVXNECONVERT__",    "7.1.edx:5",  "avx2", "avxneconvert", YMM),
    ("avx_vnni_int8",    "__AVXVNNIINT8__",     "7.1.edx:4",  "avx2", "avxvnniint8", YMM),
    ("avx_vnni_int16",   "__AVXVNNIINT16__",    "7.1.edx:10", "avx2", "avxvnniint16", YMM),
    ("avx512f",          "__AVX512F__", "7.0.ebx:16", "avx2 fma f16c", "avx512f", ZMM, "avx512"),
    ("avx512cd",         "__AVX512CD__",        "7.0.ebx:28", "avx512f",  "avx512cd", ZMM),
    ("avx512er",         "__AVX512ER__",        "7.0.ebx:27", "avx512f",  "avx512er", ZMM),
    ("avx512pf",         "__AVX512PF__",        "7.0.ebx:26", "avx512f",  "avx512pf", ZMM),
    ("avx512_4vnniw",    "__AVX5124VNNIW__",    "7.0.edx:2",  "avx512f",  "avx5124vnniw", ZMM),
    ("avx512_4fmaps",    "__AVX5124FMAPS__",    "7.0.edx:3",  "avx512f",  "avx5124fmaps", ZMM),
    ("avx512dq",         "__AVX512DQ__",        "7.0.ebx:17", "avx512f",  "avx512dq", ZMM),
    ("avx512bw",         "__AVX512BW__",        "7.0.ebx:30", "avx512f",  "avx512bw", ZMM),
    ("avx512vl",         "__AVX512VL__",        "7.0.ebx:31", "avx512f",  "avx512vl", ZMM),
    ("avx512ifma",       "__AVX512IFMA__",      "7.0.ebx:21", "avx512f",  "avx512ifma", ZMM),
    ("avx512vbmi",       "__AVX512VBMI__",      "7.0.ecx:1",  "avx512bw", "avx512vbmi", ZMM),
    ("avx512_vnni",      "__AVX512VNNI__",      "7.0.ecx:11", "avx512f",  "avx512vnni", ZMM),
    ("avx512_vbmi2",     "__AVX512VBMI2__",     "7.0.ecx:6",  "avx512f",  "avx512vbmi2", ZMM),
    ("avx512_bitalg",    "__AVX512BITALG__",    "7.0.ecx:12", "avx512f",  "avx512bitalg", ZMM),
    ("avx512_vpopcntdq", "__AVX512VPOPCNTDQ__", "7.0.ecx:14", "avx512f",  "avx512vpopcntdq", ZMM),
    ("avx512_vp2intersect", "__AVX512VP2INTERSECT__", "7.0.edx:8", "avx512f",
     "avx512vp2intersect", ZMM),
    ("avx512_bf16",      "__AVX512BF16__",      "7.1.eax:5",  "avx512bw", "avx512bf16", ZMM),
    ("avx512_fp16",      "__AVX512FP16__",      "7.0.edx:23", "avx512bw", "avx512fp16", ZMM),
    ("avx512_bmm",       "__AVX512BMM__", "80000021.0.eax:23", "avx512bw", "avx512bmm", ZMM),
    ("avx10_2", "__AVX10_2__ __AVX10_2_512__",  "avx10:2",    "avx512_fp16", "avx10.2", ZMM),
    ("apx_f",            _APX_MACROS,           "7.1.edx:21", "xsave",    "apxf", APX),
    ("amx_tile",         "__AMX_TILE__",        "7.0.edx:24", "xsave",    "amx-tile", TILES),
    ("amx_int8",         "__AMX_INT8__",        "7.0.edx:25", "amx_tile", "amx-int8", TILES),
    ("amx_bf16",         "__AMX_BF16__",        "7.0.edx:22", "amx_tile", "amx-bf16", TILES),
    ("amx_fp16",         "__AMX_FP16__",        "7.1.eax:21", "amx_tile", "amx-fp16", TILES),
    ("amx_complex",      "__AMX_COMPLEX__",     "7.1.edx:8",  "amx_tile", "amx-complex", TILES),
    ("amx_fp8",          "__AMX_FP8__",         "1e.1.eax:4", "amx_tile", "amx-fp8", TILES),
    ("amx_tf32",         "__AMX_TF32__",        "1e.1.eax:6", "amx_tile", "amx-tf32", TILES),
    ("amx_avx512",       "__AMX_AVX512__",      "1e.1.eax:7", "amx_tile", "amx-avx512", TILES),
    ("amx_movrs",        "__AMX_MOVRS__",       "1e.1.eax:8", "amx_tile", "amx-movrs", TILES),
)
# fmt: on

# No compiler emits these unless the source asks for them, so their macros are no needs.
ON_REQUEST = "xsaveopt xsavec rdtscp fsgsbase pku waitpkg mwaitx clzero rdpru"

# A CPU without one of these runs its instruction as another one, and gives a wrong result.
RUNS_AS = {"abm": "bsr"}
