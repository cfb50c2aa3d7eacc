"""The files of a package check for each other, and choose among each other. QEMU is the judge."""

import sys
import zipfile

import pytest

import cpugate
from cpugate.check.python_imports import Opening, PythonCode
from support.audits import WIDE, build, driver, survives
from support.deployed import AVX2, MODULE, SUFFIX, install, package
from support.tools import cli, headers_of, run

ASKS = 'return PyBool_FromLong(__builtin_cpu_supports("avx2"));'
ORIGIN = "-Wl,-rpath,$ORIGIN"


def module(folder, name, at_import="", in_call=""):
    code = MODULE.format(at_import=at_import, in_call=in_call).replace("_core", name)
    return build(folder, code, headers_of(sys.executable), name=name + SUFFIX)


def library(folder, name, code, *flags):
    return build(folder, code, f"-Wl,-soname,{name}", ORIGIN, *flags, name=name)


def packed(folder, *binaries, source=""):
    """A wheel of the package `pkg`, which is also unpacked in `site`."""
    members = {f"pkg/{path.name}": path for path in binaries}
    wheel = package(folder, "pkg", {**members, "pkg/__init__.py": source.encode()})
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return wheel


def imports_on_nehalem(folder, name="pkg"):
    code = f"import sys; sys.path.append({str(folder / 'site')!r}); import {name}"
    return survives("Nehalem", sys.executable, "-S", "-c", code)


def runs_on_nehalem(path):
    return survives("Nehalem", driver("gcc"), path)


def outcome(path):
    """The exit codes without and with --strict, and whether anything may crash."""
    report, strict = (cpugate.scan(path, target="nehalem", strict=flag) for flag in (False, True))
    verdicts = [verdict for file in report.files for verdict in file.verdicts.values()]
    codes = {warning.code for verdict in verdicts for warning in verdict.warnings}
    return report.exit_code, strict.exit_code, "may-crash" in codes


SAFE, PRESUMED, MAY_CRASH, FAILS = (0, 0, False), (0, 2, False), (0, 2, True), (1, 1, False)
TWO_EXPORTS = WIDE + "void harmless(void) {} void harmful(void) { wide(); }"


@pytest.mark.parametrize(("called", "expected"), [("harmless", SAFE), ("harmful", FAILS)])
def test_a_linked_librarys_entry_points_are_what_its_users_import(tmp_path, called, expected):
    linked = library(tmp_path, "libtwo.so", TWO_EXPORTS)
    code = f"void {called}(void); void run(void) {{ {called}(); }}"
    user = library(tmp_path, "libuser.so", code, linked)
    assert runs_on_nehalem(user) == (expected == SAFE)
    assert outcome(packed(tmp_path, linked, user)) == expected
    assert outcome(tmp_path / "site") == expected
    # The cache has the library's audit for that user, and anyone may call into a named file.
    assert outcome(tmp_path / "site/pkg/libtwo.so") == FAILS


def test_a_new_import_is_not_judged_by_the_cached_audit(tmp_path):
    linked = library(tmp_path, "libtwo.so", TWO_EXPORTS)
    code = "void CALLED(void); void run(void) { CALLED(); }"
    packed(tmp_path, linked, library(tmp_path, "libuser.so", code, linked, "-DCALLED=harmless"))
    run("sleep", "0.05")  # a file that has only just been written is not cached
    assert outcome(tmp_path / "site") == SAFE
    library(tmp_path / "site/pkg", "libuser.so", code, linked, "-DCALLED=harmful")
    assert outcome(tmp_path / "site") == FAILS


def test_a_kernel_may_be_called_only_after_its_users_check(tmp_path):
    linked = library(tmp_path, "libtwo.so", TWO_EXPORTS)
    code = 'void harmful(void); void run(void) { if (__builtin_cpu_supports("avx2")) harmful(); }'
    user = library(tmp_path, "libuser.so", code, linked)
    assert runs_on_nehalem(user)
    assert outcome(packed(tmp_path, linked, user)) == MAY_CRASH


TABLE_BY_LEVEL = """
const long *level(void);
static void plain(long unused) {}
static void fast(long unused) { wide(); }
static void (*const table[])(long) = {plain, fast};
void run(void) { table[*level()](0); }
"""
LEVEL = "static long found; const long *level(void) { found = %s; return &found; }"


@pytest.mark.parametrize(
    ("level", "expected"), [('!!__builtin_cpu_supports("avx2")', PRESUMED), ("1", FAILS)]
)
def test_a_table_may_be_indexed_by_another_library_only_if_that_asks(tmp_path, level, expected):
    linked = library(tmp_path, "liblevel.so", LEVEL % level)
    user = library(tmp_path, "libuser.so", WIDE + TABLE_BY_LEVEL, linked)
    assert runs_on_nehalem(user) == (expected != FAILS)
    assert outcome(user) == expected


REPLYING = {
    "a mask": (
        'int flags(void) { return !!HAS("sse4.2") | !!HAS("avx2") << 1; }',
        "int flags(void); void run(void) { if (flags() & 1 << BIT) wide(); }",
    ),
    "a look-up": (
        """static char found[600];
        __attribute__((constructor)) static void start(void) {
            found[510] = !!HAS("sse4.2"); found[511] = found[512] = !!HAS("avx2"); }
        int has(int feature) { return found[feature]; }""",
        "int has(int); void run(void) { if (has(510 + BIT)) wide(); }",
    ),
}


@pytest.mark.parametrize(
    ("form", "bit", "expected"),
    [
        ("a mask", 0, FAILS),
        ("a mask", 1, SAFE),
        ("a look-up", 0, FAILS),
        ("a look-up", 1, SAFE),
        ("a look-up", 2, PRESUMED),  # past the numbers that are tried
    ],
)
def test_a_check_is_worked_out_with_what_another_library_replies(tmp_path, form, bit, expected):
    asking, using = REPLYING[form]
    linked = library(tmp_path, "libask.so", "#define HAS __builtin_cpu_supports\n" + asking)
    user = library(tmp_path, "libuser.so", WIDE + using, linked, f"-DBIT={bit}")
    assert runs_on_nehalem(user) == (expected != FAILS)
    assert outcome(user) == outcome(packed(tmp_path, linked, user)) == expected


FLAGS = """struct flags { long id; char padding[PADDING], sse3, avx2; int threads; };
extern struct flags flags;"""
DETECTING = """struct flags flags;
WHEN void detect(void) {
    __builtin_cpu_init();
    flags.sse3 = !!__builtin_cpu_supports("sse3");
    flags.avx2 = !!__builtin_cpu_supports("avx2");
}"""
CONSTRUCTOR = "__attribute__((constructor)) static"


def user_of_flags(folder, code, when=CONSTRUCTOR, padding=1, level="-O2", more=""):
    options = f"-DWHEN={when}", f"-DPADDING={padding}", level
    linked = library(folder, "libask.so", FLAGS + DETECTING + more, *options)
    return library(folder, "libuser.so", WIDE + FLAGS + code, linked, *options)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(("flag", "expected"), [("avx2", SAFE), ("sse3", FAILS)])
def test_a_check_is_worked_out_with_another_librarys_variable(tmp_path, flag, level, expected):
    user = user_of_flags(tmp_path, f"void run(void) {{ if (flags.{flag}) wide(); }}", level=level)
    assert runs_on_nehalem(user) == (expected != FAILS)
    assert outcome(user) == expected


@pytest.mark.parametrize(("padding", "expected"), [(1014, SAFE), (1015, PRESUMED)])
def test_flags_are_among_a_variables_first_1024_bytes(tmp_path, padding, expected):
    user = user_of_flags(tmp_path, "void run(void) { if (flags.avx2) wide(); }", padding=padding)
    assert runs_on_nehalem(user)
    assert outcome(user) == expected


@pytest.mark.parametrize(
    ("body", "runs", "expected"),
    [
        ("detect(); if (flags.avx2) wide();", True, SAFE),
        ("detect(); if (flags.sse3) wide();", False, PRESUMED),
        ("if (flags.sse3) wide();", True, PRESUMED),
        ("if (!flags.sse3) wide();", False, PRESUMED),
    ],
)
def test_a_variable_that_a_call_fills_may_be_read_before_it(tmp_path, body, runs, expected):
    user = user_of_flags(tmp_path, f"void detect(void); void run(void) {{ {body} }}", when="")
    assert runs_on_nehalem(user) == runs
    assert outcome(user) == expected


@pytest.mark.parametrize(
    "code",
    [
        "void run(void) { if (flags.threads) wide(); }",
        "void run(void) { flags.sse3 = 0; rand(); if (flags.sse3) wide(); }",
        "void off(void); void run(void) { off(); if (flags.sse3) wide(); }",
        "void limit(struct flags *); void run(void) { limit(&flags); if (flags.sse3) wide(); }",
        "static char *volatile flag = &flags.avx2; void run(void) { if (*flag) wide(); }",
    ],
)
def test_a_variable_whose_value_is_in_doubt_is_no_cause_for_a_refusal(tmp_path, code):
    more = "void limit(struct flags *own) { own->sse3 = 0; }"
    if "off" in code:
        more = "void off(void) { flags.sse3 = 0; }"
    user = user_of_flags(tmp_path, "int rand(void);" + code, more=more)
    assert runs_on_nehalem(user)
    assert outcome(user) == PRESUMED


@pytest.mark.parametrize(
    ("forcing", "more"),
    [
        ("flags.avx2 = 1; rand();", ""),
        ("force();", "void force(void) { flags.avx2 = 1; }"),
        ("force(10);", "void force(long at) { ((char *)&flags)[at] = 1; }"),
        ("force(&flags);", "void force(struct flags *own) { own->avx2 = 1; }"),
    ],
)
def test_a_variable_that_may_be_forced_on_closes_no_way(tmp_path, forcing, more):
    code = f"int rand(); void force(); void run(void) {{ {forcing} if (flags.avx2) wide(); }}"
    user = user_of_flags(tmp_path, code, more=more)
    assert not runs_on_nehalem(user)
    assert outcome(user) == PRESUMED


def test_a_flag_may_be_a_whole_int_or_be_read_as_an_element(tmp_path):
    code = f"""volatile int has[2]; {CONSTRUCTOR} void detect(void) {{
        __builtin_cpu_init(); has[0] = has[1] = !!__builtin_cpu_supports("avx2"); }}"""
    linked = library(tmp_path, "libask.so", code)
    for index, expected in (("1", SAFE), ("at / 256", PRESUMED)):
        code = f"extern int has[]; void run(void *data, int at) {{ if (has[{index}]) wide(); }}"
        user = library(tmp_path, "libuser.so", WIDE + code, linked)
        assert runs_on_nehalem(user)
        assert outcome(user)[:2] == expected[:2]


HARMLESS_ASKING = {
    "a wide mask": (
        'int has(long mask) { return mask == 1L << 33 ? HAS("avx2") : HAS("sse3"); }',
        "int has(long); void run(void) { if (has(1L << 33)) wide(); }",
    ),
    "constructors in order": (
        """static int level;
        __attribute__((constructor(101))) static void first(void) {
            __builtin_cpu_init(); __asm__(".nops 99"); level = 1 + !!HAS("sse3"); }
        __attribute__((constructor(102))) static void second(void) { if (!HAS("avx2")) level = 1; }
        int best(void) { return level; }""",
        "int best(void); void run(void) { if (best() == 2) wide(); }",
    ),
    "a setting": (
        """static int chosen;
        void choose(int backend) { chosen = backend; }
        int usable(void) { return chosen ? HAS("avx2") : HAS("sse3"); }""",
        "void choose(int); int usable(void); void run(void) { choose(1); if (usable()) wide(); }",
    ),
    "a setter that nobody calls": (
        """static int flags, ready;
        void force(void) { flags = !!HAS("sse3") | 2; ready = 1; }
        int get(void) { if (!ready) { flags = !!HAS("sse3") | !!HAS("avx2") << 1; ready = 1; }
            return flags; }""",
        "int get(void); void run(void) { if (get() & 2) wide(); }",
    ),
    "a reply in the heap": (
        'int level(void) { return HAS("avx2") ? 2 : 1; }',
        """int level(void); void prepare(int *context) { *context = level(); }
        void run(int *context) { if (*context >= 2) wide(); }""",
    ),
    "two callbacks": (
        'void best(void (*fast)(void), void (*slow)(void)) { (HAS("avx2") ? fast : slow)(); }',
        """void best(void (*)(void), void (*)(void)); static void plain(void) {}
        void run(void) { best(wide, plain); state[0]++; }""",
    ),
}


@pytest.mark.parametrize("form", HARMLESS_ASKING)
def test_a_right_check_through_another_library_is_not_refused(tmp_path, form):
    asking, using = HARMLESS_ASKING[form]
    linked = library(tmp_path, "libask.so", "#define HAS __builtin_cpu_supports\n" + asking)
    user = library(tmp_path, "libuser.so", WIDE + using, linked)
    assert runs_on_nehalem(user)
    assert outcome(user) != FAILS


def test_a_kernel_that_gets_a_reply_may_still_be_checked_for_by_its_user(tmp_path):
    base = library(
        tmp_path, "libbase.so", 'int lanes(void) { return 8 << !!__builtin_cpu_supports("avx"); }'
    )
    code = "int lanes(void); void harmful(void) { state[0] = lanes(); wide(); }"
    linked = library(tmp_path, "libkernel.so", WIDE + code, base)
    code = 'void harmful(void); void run(void) { if (__builtin_cpu_supports("avx2")) harmful(); }'
    user = library(tmp_path, "libuser.so", code, linked)
    assert runs_on_nehalem(user)
    assert outcome(user) == MAY_CRASH


def test_a_need_that_a_reply_only_excuses_may_crash(tmp_path):
    code = 'int lanes(void) { return 8 << !!__builtin_cpu_supports("avx"); }'
    base = library(tmp_path, "libbase.so", code)
    code = "int lanes(void); __attribute__((weak)) void run(void) { state[0] = lanes(); wide(); }"
    user = library(tmp_path, "libuser.so", WIDE + code, base)
    assert not runs_on_nehalem(user)
    assert outcome(user) == MAY_CRASH


def test_a_new_reply_is_not_judged_by_the_cached_audit(tmp_path):
    asking = "int fast(void) { return __builtin_cpu_supports(FEATURE); }"
    linked = library(tmp_path, "libask.so", asking, '-DFEATURE="avx2"')
    using = "int fast(void); void run(void) { if (fast()) wide(); }"
    user = library(tmp_path, "libuser.so", WIDE + using, linked)
    run("sleep", "0.05")  # a file that has only just been written is not cached
    assert outcome(user) == SAFE
    library(tmp_path, "libask.so", asking, '-DFEATURE="sse4.2"')
    assert outcome(user) == FAILS


def test_a_library_has_the_users_of_each_link_to_it(tmp_path):
    linked = library(tmp_path, "libtwo.so", TWO_EXPORTS)
    stand_in = library(tmp_path, "libalias.so", TWO_EXPORTS)
    code = "void CALLED(void); void run(void) { CALLED(); }"
    first = library(tmp_path, "libfirst.so", code, linked, "-DCALLED=harmless")
    second = library(tmp_path, "libsecond.so", code, stand_in, "-DCALLED=harmful")
    packed(tmp_path, linked, stand_in, first, second)
    alias = tmp_path / "site/pkg/libalias.so"
    alias.unlink()
    alias.symlink_to("libtwo.so")
    assert not runs_on_nehalem(tmp_path / "site/pkg/libsecond.so")
    assert outcome(tmp_path / "site") == FAILS


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("", SAFE),
        ("import ctypes\nKERNEL = 'harmful'", PRESUMED),
        ("import ctypes\nctypes.CDLL(_core.__file__)['harm' + 'ful']", PRESUMED),
    ],
)
def test_a_modules_spare_export_is_called_only_if_its_package_names_it(tmp_path, source, expected):
    code = TWO_EXPORTS + "void *PyInit__core(void) { return 0; }"
    core = build(tmp_path, code, name="_core" + SUFFIX)
    assert outcome(packed(tmp_path, core, source=source)) == expected
    assert outcome(core) == PRESUMED


def test_a_plain_library_under_a_modules_name_keeps_all_its_exports(tmp_path):
    core = build(tmp_path, TWO_EXPORTS, name="_core" + SUFFIX)
    assert outcome(packed(tmp_path, core)) == FAILS


def test_a_library_that_is_not_there_may_be_what_checks(tmp_path):
    linked = library(tmp_path, "liblevel.so", LEVEL % "1")
    user = library(tmp_path, "libuser.so", WIDE + TABLE_BY_LEVEL, linked)
    linked.unlink()
    assert outcome(user) == MAY_CRASH


OPENER = """#include <dlfcn.h>
void run(void) { if (%s) dlopen("$ORIGIN/libturbo.so", RTLD_NOW); }"""
AT_LOAD = WIDE + "__attribute__((constructor)) static void start(void) { wide(); }"


@pytest.mark.parametrize(
    ("condition", "expected"), [('__builtin_cpu_supports("avx2")', MAY_CRASH), ("1", FAILS)]
)
def test_a_library_that_a_sibling_opens_after_asking_only_may_crash(tmp_path, condition, expected):
    kernels = library(tmp_path, "libturbo.so", AT_LOAD)
    opener = library(tmp_path, "libopener.so", OPENER % condition, "-O1")  # no tail call
    assert runs_on_nehalem(opener) == (expected != FAILS)
    assert outcome(packed(tmp_path, kernels, opener)) == expected


def test_a_sibling_that_asks_excuses_no_library_that_it_does_not_name(tmp_path):
    kernels = library(tmp_path, "libother.so", AT_LOAD)
    opener = library(tmp_path, "libopener.so", OPENER % '__builtin_cpu_supports("avx2")')
    assert outcome(packed(tmp_path, kernels, opener)) == FAILS


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    return {
        "_probe": module(folder, "_probe", in_call=ASKS),
        "_fast": module(folder, "_fast", at_import=AVX2),
        "_core": module(folder, "_core", at_import=AVX2),
        "_core_generic": module(folder, "_core_generic"),
    }


CHOOSING = "from . import _probe\nif _probe.work():\n    from . import _fast\n"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (CHOOSING, MAY_CRASH),
        ("from . import _probe, _fast", FAILS),
        ("try:\n    from . import _fast\nexcept ImportError:\n    pass", FAILS),
    ],
    ids=["if", "always", "try"],
)
def test_python_may_choose_a_module_after_asking_a_sibling(tmp_path, modules, source, expected):
    wheel = packed(tmp_path, modules["_probe"], modules["_fast"], source=source)
    assert imports_on_nehalem(tmp_path) == (expected != FAILS)
    assert outcome(wheel) == outcome(tmp_path / "site") == expected


def test_a_condition_is_no_check_in_a_package_that_can_not_ask(tmp_path, modules):
    wheel = packed(tmp_path, modules["_fast"], source="if __name__:\n    from . import _fast")
    assert not imports_on_nehalem(tmp_path)
    assert outcome(wheel) == FAILS


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from . import _core", FAILS),
        ("from . import _core_generic", SAFE),
        ("import importlib; importlib.import_module('pkg._core_' + 'gene' + 'ric')", SAFE),
    ],
    ids=["unnamed", "named", "computed"],
)
def test_a_family_passes_only_through_a_member_that_code_names(tmp_path, modules, source, expected):
    wheel = packed(tmp_path, modules["_core"], modules["_core_generic"], source=source)
    assert imports_on_nehalem(tmp_path) == (expected != FAILS)
    assert outcome(wheel) == expected


def test_doctor_says_what_may_crash_and_fails_it_only_if_strict(tmp_path, modules):
    wheel = packed(tmp_path, modules["_probe"], modules["_fast"], source=CHOOSING)
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    install(tmp_path / "venv/bin/python", wheel)
    for options, code in (([], 0), (["--strict"], 2)):
        done = cli("doctor", "--python", tmp_path / "venv", "--target", "nehalem", *options)
        text = " ".join(done.stdout.split())
        assert done.returncode == code
        assert "pkg 1.0" in text and "may crash: it uses avx, avx2" in text
        assert "cpugate run --target nehalem -- COMMAND" in text


@pytest.mark.parametrize(
    ("sources", "opening"),
    [
        ({}, "ALWAYS"),
        ({"__init__": "def load():\n import _k"}, "ALWAYS"),
        ({"__init__": "if a:\n from . import _k\nelse:\n import _k"}, "ALWAYS"),
        ({"__init__": "if not has_avx2():\n raise ImportError\nimport _k"}, "ALWAYS"),
        ({"__init__": "importlib.import_module('pkg._k')"}, "ALWAYS"),
        ({"__init__": "if a: import _k", "other": "from ._k import b"}, "ALWAYS"),
        ({"__init__": "if a: import _k\n!"}, "ALWAYS"),
        ({"__init__": "import b", "a": "import b, _k", "b": "import a"}, "ALWAYS"),
        ({"__init__": "CDLL('_k.so' if os.name == 'posix' else '_k.dll')"}, "ALWAYS"),
        ({"__init__": "if sys.platform.startswith('linux'): import _k"}, "ALWAYS"),
        ({"__init__": "if os.name == 'posix' and a(): import _k"}, "BY_CHOICE"),
        ({"a": "import b\nif avx2: import _k", "b": "import a"}, "BY_CHOICE_OF_CPU"),
        ({"__init__": "__all__ = ['wrapper']", "wrapper": "import _k"}, "ALWAYS"),
        ({"__init__": "if a: import wrapper", "wrapper": "import _k"}, "BY_CHOICE"),
        ({"__init__": "try: import a\nexcept ImportError: import _k"}, "BY_CHOICE"),
        ({"__init__": "BUILDS = ['_k', '_j']"}, "BY_CHOICE"),
        ({"__init__": "if TYPE_CHECKING: import _k\nif a: import _k"}, "BY_CHOICE"),
        ({"__init__": "if 'avx2' in flags: import _k"}, "BY_CHOICE_OF_CPU"),
        ({"__init__": "def load():\n if not cpu.fast: return\n import _k"}, "BY_CHOICE_OF_CPU"),
        ({"__init__": "CDLL('_k.so' if has_avx2 else '_j.so')"}, "BY_CHOICE_OF_CPU"),
    ],
)
def test_the_surest_import_counts(sources, opening):
    code = PythonCode({f"pkg/{name}.py": text.encode() for name, text in sources.items()})
    assert code.opening_of("_k") == Opening[opening]


def test_an_export_that_python_looks_up_is_an_entry_point(tmp_path):
    linked = library(tmp_path, "libtwo.so", TWO_EXPORTS)
    code = "void harmless(void); void run(void) { harmless(); }"
    user = library(tmp_path, "libuser.so", code, linked)
    source = "import ctypes\nctypes.CDLL(__path__[0] + '/libtwo.so').harmful()"
    wheel = packed(tmp_path, linked, user, source=source)
    assert not imports_on_nehalem(tmp_path)
    assert outcome(wheel) == outcome(tmp_path / "site") == FAILS


@pytest.mark.parametrize("export", ["harmful", "harmless"])
def test_an_export_that_dlsym_looks_up_is_an_entry_point(tmp_path, export):
    linked = library(tmp_path, "libtwo.so", TWO_EXPORTS)
    code = f"""#include <dlfcn.h>
        void harmless(void);
        void run(void) {{ harmless(); ((void (*)(void))dlsym(0, "{export}"))(); }}"""
    user = library(tmp_path, "libuser.so", code, linked)
    assert (outcome(packed(tmp_path, linked, user)) == FAILS) == (not runs_on_nehalem(user))
    assert runs_on_nehalem(user) == (export == "harmless")


def test_a_user_may_link_a_library_only_through_another(tmp_path):
    linked = library(tmp_path, "libtwo.so", TWO_EXPORTS)
    code = "void harmless(void); void middle(void) { harmless(); }"
    middle = library(tmp_path, "libmiddle.so", code, linked)
    code = "void middle(void), harmful(void); void run(void) { middle(); harmful(); }"
    user = library(tmp_path, "libuser.so", code, middle)
    assert not runs_on_nehalem(user)
    assert outcome(packed(tmp_path, linked, middle, user)) == FAILS


def test_a_library_may_call_back_into_the_one_that_links_it(tmp_path):
    lower = library(tmp_path, "liblower.so", "void harmful(void); void lower(void) { harmful(); }")
    code = "void lower(void); void upper(void) { lower(); }"
    upper = library(tmp_path, "libupper.so", TWO_EXPORTS + code, lower)
    user = library(tmp_path, "libuser.so", "void upper(void); void run(void) { upper(); }", upper)
    assert not runs_on_nehalem(user)
    assert outcome(packed(tmp_path, lower, upper, user)) == FAILS


def test_a_circle_of_imports_is_no_choice(tmp_path, modules):
    members = {
        f"pkg/{modules['_fast'].name}": modules["_fast"],
        "pkg/__init__.py": b"",
        "pkg/first.py": b"from . import second, _fast",
        "pkg/second.py": b"from . import first",
    }
    wheel = package(tmp_path, "pkg", members)
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    assert not imports_on_nehalem(tmp_path, "pkg.first")
    assert outcome(wheel) == FAILS


@pytest.mark.parametrize(
    ("condition", "siblings"),
    [
        ("os.environ.get('DEVICE', 'cpu') == 'cpu'", []),
        ("os.cpu_count()", []),
        ("sys.platform != 'win32' and sys.version_info >= (3, 8)", ["_probe"]),
    ],
    ids=["device", "cores", "platform"],
)
def test_a_condition_that_no_feature_decides_is_no_check(tmp_path, modules, condition, siblings):
    source = f"import os, sys\nif {condition}:\n    from . import _fast"
    wheel = packed(tmp_path, *map(modules.get, ["_fast", *siblings]), source=source)
    assert not imports_on_nehalem(tmp_path)
    assert outcome(wheel) == FAILS
