"""What x86 instructions say of the CPU that they were compiled for, besides their needs."""

import re

# On any CPU these fault unless a shadow stack is on, so the unwinders that have them ask first.
ALWAYS_GUARDED = frozenset(["cet_ss"])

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
