"""What x86 instructions say of the CPU that they were compiled for."""

import re

# iced-x86's names for features, where the feature table has no such spelling.
SPELLINGS = {"D3NOW": "3dnow", "D3NOWEXT": "3dnowext"}
# Every x86-64 CPU has the first five. No compiler emits the others unasked, and they are what
# checks and context switches are made of.
NO_NEED = frozenset(["CMOV", "MMX", "FXSR", "SSE", "SSE2", "XSAVE", "RTM"])
# An older CPU runs TZCNT as BSF, and compilers emit it for that. XGETBV is part of a check, and
# kills one that has not first looked at OSXSAVE.
BY_MNEMONIC: dict[str, tuple[str, ...]] = {"tzcnt": (), "xgetbv": ("xsave",)}

# Instruction forms that a compiler gives up once it may use the feature.
OLDER = {
    "bmi2": re.compile(r"(shl|shr|sar) r/m(32|64), cl"),
    "abm": re.compile(r"bsr .*"),
}

PACKED_ARITHMETIC = re.compile(
    r"v?(p(add|sub|mul|madd|min|max|avg|sad|s[lr][la]|abs|ack|shufb|alignr|clmul|dp|ro[lr]).*"
    r"|p(and|andn|or|test|movmskb|cmpgt.|cmpeq[bw]|cmp.str.)|movmskp.|perm.*|p?gather.*"
    r"|(add|sub|mul|div|min|max|sqrt|hadd|fn?m(add|sub)\w*)p[sdh]|aes.*|sha.*|gf2.*)"
)
