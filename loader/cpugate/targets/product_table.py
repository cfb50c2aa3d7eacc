"""The names that CPUs are sold under, and the least that each part has.

A row is a named CPU with its changes, and then patterns of products. Spaces in a pattern mean
nothing, as in the name that it is held to. The first pattern that fits counts, so a part that is
older than its number says stands above the rest of its series. People leave out the letters
after a number, so there they are optional.
"""

_CORE = "(core)?"
_CELERON = "(celeron|pentium)(gold|silver)?(dual)?(core)?"
_XEON = "(xeon)?"
_SCALABLE = "(xeon)?(bronze|silver|gold|platinum|max)"
_RYZEN = "(ryzen [3579]? (pro)? | r[3579] (pro)?)"
_THREADRIPPER = "(ryzen)? threadripper (pro)?"
_APU = "(pro)? a(4|6|8|9|10|12) (pro)?"
_SUFFIX = "[a-z]{0,3}"  # as the K of i7-3770K, which tells no feature
_NO_PENTIUM = r"(?!00)\d\d"  # E5400 is a Pentium, and E5410 a Xeon

# Whether a program gets these is up to the microcode and the kernel, so no name tells.
UNTOLD_BY_A_NAME = ("rtm", "pku")

# fmt: off
PRODUCTS: tuple[tuple[str, ...], ...] = (
    # Intel Core. Its X series has the cores of the generation before.
    ("core2",
     r"core2 (duo|quad|extreme|solo)? (e?[46]\d{3} | q6\d{3} | qx6\d{3} | x[67]\d{3})",
     r"core2 (duo|solo)? (t[57]\d{3} | [lu]7\d{3})"),
    ("penryn,-xsave",
     r"core2 (duo|quad|extreme) (e[78] | q[89] | q?x9 | p[789] | t[689] | s[lpu]9 | su7) \d{3} s?"),
    ("westmere,+aes",
     rf"{_CORE} i5 (k? 6\d\d k? | [mu] 5\d\d | 5\d\d u?m | 520e)",
     rf"{_CORE} i7 ([mlu]? 6\d\d {_SUFFIX} | x? 9[89]0 x? | 970)"),
    ("nehalem", rf"{_CORE} i[357] [mqusx]? [3-9]\d\d {_SUFFIX}"),
    ("sandybridge,+aes",
     rf"{_CORE} i[57] 2[3-7]\d\d [kpst]?", rf"{_CORE} i7 (3820 | 39[367]0 [kx]?)"),
    ("sandybridge", rf"{_CORE} i[357] 2\d{{3}} {_SUFFIX}"),
    ("ivybridge,-rdrand", rf"{_CORE} i3 3\d{{3}} {_SUFFIX}"),
    ("ivybridge,+aes", rf"{_CORE} i[57] 3\d{{3}} {_SUFFIX}", rf"{_CORE} i7 (4820 | 49[36]0) [kx]?"),
    ("haswell", rf"{_CORE} i3 4\d{{3}} [me]"),
    ("haswell,+aes", rf"{_CORE} i[357] 4\d{{3}} {_SUFFIX}", rf"{_CORE} i7 (5820 | 59[36]0) [kx]?"),
    ("broadwell,+aes",
     rf"{_CORE} i[357] 5\d{{3}} {_SUFFIX}", rf"{_CORE} i7 6[89][05]0 [kx]?",
     rf"{_CORE} m? 5y\d\d [a-c]?"),
    ("skylake-avx512", rf"{_CORE} i[79] [79][89]\d0 xe?", rf"{_CORE} i9 79\d0"),
    ("cascadelake", rf"{_CORE} i9 109\d0 xe?"),
    ("cannonlake", rf"{_CORE} i3 8121u"),
    ("icelake-client", rf"{_CORE} i[357] 10\d\d n? g[147]"),
    ("skylake",
     rf"{_CORE} i[3579] ([6-9] | 10) \d{{3}} {_SUFFIX}",
     rf"{_CORE} [im][357] ([67]y\d\d | 8100y)"),
    ("tigerlake", rf"{_CORE} i[3579] (11\d\d g[47] (r?e)? | 11\d{{3}} (h[ke]? | k?b))"),
    ("rocketlake", rf"{_CORE} i[579] 11\d{{3}} [kft]{{0,2}}"),
    ("alderlake",
     rf"{_CORE} i[3579] (1[234]\d{{3}} {_SUFFIX} | 1[23]\d\d [pu] (l|r?e)?)",
     rf"core [3579] [12]\d\d {_SUFFIX}",
     rf"{_CORE} (i?3)? n (50 | 9[57] | [12][05]0 | 3[05][05])",
     r"(atom)? x7\d{3} [a-z]{1,2}"),
    ("meteorlake", rf"{_CORE} ultra [3579] (1\d\d {_SUFFIX} | 2\d\d u)"),
    ("lunarlake", rf"{_CORE} ultra [579] 2\d\d v"),
    ("arrowlake", rf"{_CORE} ultra [579] 2\d\d h"),
    ("arrowlake-s", rf"{_CORE} ultra [3579] 2\d\d (k?f? | t | hx) (plus)?"),
    ("pantherlake", rf"{_CORE} ultra x? [579] 3\d\d h?", r"core [357] 3\d\d"),

    # Atom, and the Pentiums and Celerons that have its cores.
    ("bonnell", r"atom ([23]30 | [dn][45]\d\d | [dn]2[5-8]\d0 | s12\d\d)"),
    ("goldmont",
     rf"({_CELERON})? ([jn]3[34]5[05] | [jn]420[05]) e?",
     rf"(atom)? (c3\d{{3}} {_SUFFIX} | (x[57])? e39\d0)"),
    ("silvermont,+aes",
     rf"({_CELERON})? [jn]3[017]\d0", r"(atom)? (c2\d{3} | e38\d\d | x[57] z8\d{3})"),
    ("silvermont",
     rf"({_CELERON})? (j[12][789]\d0 | n2[89]\d\d | n35\d0)", rf"(atom)? z37\d\d {_SUFFIX}"),
    ("goldmont-plus", rf"({_CELERON})? [jn] (4[01]\d | 50[0-4]) \d c?"),
    ("tremont",
     rf"({_CELERON})? (n450[05] | n5095a? | n510[05] | n600[05] | [jn]6[24]\d\d)",
     rf"atom (x6\d{{3}} | [cp]5\d{{3}}) {_SUFFIX}"),
    ("tremont,-movdiri,-movdir64b,-waitpkg", rf"{_CORE} i[35] l1[36]g[47]"),

    # The other Pentiums and Celerons. Until Tiger Lake, none has AVX.
    ("core2", rf"{_CELERON} (e[1-356]\d{{3}} | t[34]\d{{3}} | t2[34]\d0 | 4[2-5]0 | 900)"),
    ("westmere-celeron", rf"{_CELERON} ([pu][3-6]\d{{3}} | g1101 | g69[56]\d)"),
    ("sandybridge-celeron", rf"{_CELERON} (g[4-8]\d\d t? | b[7-9]\d\d | [89]\d7)"),
    ("ivybridge-celeron",
     rf"({_CELERON})? g(16|2[01])\d\d t?", rf"{_CELERON} (10|2[01])\d\d [muy]"),
    ("haswell-celeron",
     rf"({_CELERON})? g(18|3[24])\d\d (te?)?", rf"{_CELERON} (29|35)\d\d [muy]"),
    ("broadwell-celeron", rf"{_CELERON} (32\d5 | 37\d5 | 38[02]5) u"),
    ("skylake-celeron",
     rf"({_CELERON})? g(39|4[4569]|5[4569]|6[456])\d\d (t?e? | f)",
     rf"{_CELERON} (3[89] | 4[234] | 5[234] | 64) \d\d [uy]"),
    ("tigerlake", rf"{_CELERON} (6305e? | 7505)"),
    ("alderlake", rf"({_CELERON})? g(69|74)00 t?e?", rf"{_CELERON} (730[05] | 850[05]) l?e?"),

    # Xeon. The brand strings of the first E5s have "0" in place of a version.
    ("core2", r"xeon ([elx]? (3[02] | 5[13] | 7[23]) \d\d)"),
    ("penryn,-xsave", rf"{_XEON} [elx] (33|54|74) {_NO_PENTIUM}", r"xeon [elx] (31 | 52) \d\d"),
    ("nehalem", rf"{_XEON} [elwx] (3[45] | 55 | 75) {_NO_PENTIUM}", r"xeon [elx] 65\d\d"),
    ("westmere,+aes", rf"{_XEON} ([elwx] [35]6\d\d | e7 [248]8\d\d l?)"),
    ("sandybridge,+aes", rf"{_XEON} (e3 1[12]\d\d | e5 [124][46]\d\d) {_SUFFIX} (0|v1)?"),
    ("ivybridge,+aes", rf"{_XEON} e[357] [1248]\d{{3}} {_SUFFIX} v2"),
    ("haswell,+aes", rf"{_XEON} e[357] [1248]\d{{3}} {_SUFFIX} v3"),
    ("broadwell,+aes",
     rf"{_XEON} e[357] [1248]\d{{3}} {_SUFFIX} v4", rf"{_XEON} d 1[56]\d\d {_SUFFIX}"),
    ("skylake",
     rf"{_XEON} e3 1[25]\d\d {_SUFFIX} v[56]", rf"xeon e 2[12]\d\d {_SUFFIX}",
     rf"{_XEON} w (12\d\d | 10\d{{3}}) {_SUFFIX}"),
    ("rocketlake", rf"xeon e 23\d\d {_SUFFIX}", rf"{_XEON} w 13\d\d {_SUFFIX}"),
    ("tigerlake", rf"{_XEON} w 11\d{{3}} {_SUFFIX}"),
    ("alderlake", r"xeon (e 24\d\d | 63\d\d p)"),
    ("skylake-avx512",
     rf"{_SCALABLE} [3-8]1\d\d {_SUFFIX}", rf"{_XEON} ([dw] 21\d\d {_SUFFIX} | w 3175x)"),
    ("cascadelake", rf"{_SCALABLE} [3-9]2\d\d {_SUFFIX}", rf"{_XEON} w [23]2\d\d m?"),
    ("cooperlake", rf"{_SCALABLE} [568]3\d\d hl?"),
    ("icelake-server",
     rf"{_SCALABLE} [4-8]3\d\d {_SUFFIX}", rf"{_XEON} d [12][78]\d\d {_SUFFIX}", r"xeon w 33\d\d"),
    ("sapphirerapids",
     rf"{_SCALABLE} [3-9][45]\d\d {_SUFFIX} \+?", rf"{_XEON} w[3579] [23][45]\d\d x?"),
    ("graniterapids", r"xeon 6? (6[579]\d\d p [bc]? | 6\d\d x)"),
    ("sierraforest", r"xeon 6? 67\d\d e"),
    ("mic-knl", r"xeon phi 72\d0 f?"),

    # AMD, before Zen.
    ("k8", r"athlon 64 (fx \d\d | \d{4} \+)", r"sempron \d{4} \+", r"turion 64 m[lt] \d\d"),
    ("k8-sse3,+lahf_lm",
     r"athlon 64 x2 \d{4} \+", r"sempron le 1\d{3}", r"opteron [128]2\d\d (he|se|ee)?",
     r"turion (64)? (x2)? (ultra)? (rm|zm|tl) \d\d"),
    ("k8", r"opteron [128]\d\d (he|se|ee)?"),
    ("btver2", rf"{_APU} 33[45]0 b"),
    ("k10",
     r"phenom (ii)? (x[2346])? [bnpx]? \d{2,4} [a-z]?", r"sempron 1[3-9]\d u?",
     r"(athlon|turion) ii (neo)? (x[234])? [bkmnp]? \d{2,3} [a-z]?",
     r"opteron ([128]3 | [28]4 | [46]1) \d\d (he|se|ee)?",
     rf"{_APU} 3\d{{3}} {_SUFFIX}", r"e2 3000m"),
    ("btver1", r"(e [234]\d0 | c [3567]0 | e1 1[25]00 | e2 (1800|2000) | g t\d\d [a-z])"),
    ("btver2",
     rf"{_APU} (1[234]\d0 | 5[012]00 | [67][234]10 | 9820)", r"e[12] ([23]\d00 | [67][01]10)",
     r"athlon 5[13][57]0", r"gx [24]\d\d [a-z]{2}"),
    ("bulldozer", r"fx [468][12]\d0", r"opteron [346]2\d\d (he|se|ee)?"),
    ("piledriver,-bmi1", rf"{_APU} 4\d{{3}} m"),
    ("piledriver",
     r"fx [4689][35]\d0 e?", r"opteron [346]3\d\d p? (he|se|ee)?", r"athlon x4 7\d0 k?",
     rf"{_APU} [456]\d{{3}} {_SUFFIX}", r"a4 (pro)? 7300 b?"),
    # Linux hides these chips' RDRAND, which breaks after a suspend.
    ("excavator,-rdrand",
     rf"{_APU} (7[46]80 | 8\d00 [bp] | 8\d70 e? | 9\d{{3}} {_SUFFIX})", r"fx (8800 | 98\d0) p",
     r"athlon x4 (8[34]5 | 9\d0)", r"opteron x3\d{3}", r"e2 90[01]0 e?"),
    ("steamroller",
     rf"{_APU} [78]\d{{3}} {_SUFFIX}", r"fx 7[56]00 p?", r"athlon x4 8\d0 k?", r"rx 42\d bb"),

    # Zen. A laptop's or an APU's cores are often older than its number says.
    ("zen4", r"ryzen [3579] (pro)? 2[1-7]\d"),
    ("zen",
     rf"{_RYZEN} ([12]\d{{3}} {_SUFFIX} | 3\d{{3}} (ge?|[uhc]) | 3[2-4]00 | 3[2-7][58]0)",
     rf"{_THREADRIPPER} [12]9\d0 w?x", r"ryzen embedded (v1|r[12]) \d{3} [a-z]?",
     r"athlon (gold|silver)? (pro)? ([23]\d0 (ge|u) | 3[01]\d\d (ge?|[uce]))", r"30[12][05] c?e",
     r"epyc (7[0-9a-z]\d1 p? | 3[1-4][05]1)"),
    ("zen2",
     rf"{_RYZEN} ([34]\d{{3}} {_SUFFIX} | 5[357]00 u | 5300 | 7\d20 [uc]?)",
     rf"{_THREADRIPPER} 39\d\d w?x", r"ryzen embedded v2\d{3}", r"ryzen z2 a",
     r"athlon (gold|silver) 7[12]20 [uc]", r"epyc 7[0-9a-z]\d2 p?"),
    ("zen3",
     rf"{_RYZEN} ([56]\d{{3}} | 7\d3\d) (x3d | {_SUFFIX})",
     rf"{_THREADRIPPER} 59\d\d wx", r"ryzen embedded v3[0-9c]\d\d i?", r"ryzen z2 go",
     r"epyc 7[0-9a-z]{2}3 [px]?"),
    ("zen4",
     rf"{_RYZEN} (7\d[045]\d | 8\d{{3}}) (h?x3d | {_SUFFIX})",
     rf"{_THREADRIPPER} 79\d\d w?x", r"ryzen (z1 (extreme)? | z2)",
     rf"epyc [489][0-9a-z]\d4 {_SUFFIX}"),
    ("zen5",
     rf"{_RYZEN} 9\d{{3}} (h?x3d | {_SUFFIX})", rf"{_THREADRIPPER} 99\d\d w?x",
     r"ryzen ai ([579] | max \+?) (hx?)? (pro)? [34]\d\d", r"ryzen (ai)? z2 extreme",
     rf"epyc [49][0-9a-z]\d5 {_SUFFIX}"),

    # Apple's, whose larger chips have the same cores.
    *((f"m{number}", rf"m{number} (pro|max|ultra)") for number in (1, 2, 3, 4)),
)
# fmt: on
