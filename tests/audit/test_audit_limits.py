"""Each bound on the audit's work, from both sides. Past one, a check is presumed to hold."""

from itertools import pairwise

import pytest

import cpugate
from cpugate.audit import evaluation
from support.audits import WIDE, build, driver, inference, survives

COUNTING = WIDE + "static volatile int count;"


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.setenv("CPUGATE_CACHE", "off")


def verdict(path):
    (found,) = cpugate.scan(path, target="sandybridge").files[0].verdicts.values()
    return found


def steps_taken(path, monkeypatch):
    taken, real = [], evaluation._evaluate
    with monkeypatch.context() as patch:
        patch.setattr(evaluation, "_evaluate", lambda *a: taken.append(real(*a)) or taken[-1])
        verdict(path)
    return max(result.steps for result in taken)


def test_the_budget_of_steps(tmp_path, monkeypatch):
    path = build(tmp_path, WIDE + 'void run(void) { if (HAS("avx2")) wide(); }')
    needed = steps_taken(path, monkeypatch)
    monkeypatch.setattr(evaluation, "STEPS_FOR_EACH_BYTE", 0)
    found = []
    for budget in (2 * needed, needed // 2):  # callees are no longer entered past half of it
        monkeypatch.setattr(evaluation, "STEPS", budget)
        result = verdict(path)
        found.append((result.certainty, [warning.code for warning in result.warnings]))
    assert found == [("unreachable", []), ("presumed-guarded", ["audit-incomplete"])]


@pytest.mark.parametrize(("share", "certainty"), [(5, "reached"), (7, "presumed-guarded")])
def test_past_six_times_the_thorough_steps_no_way_is_followed(
    tmp_path, monkeypatch, share, certainty
):
    code = f"""
    __attribute__((constructor)) static void start(void) {{
        if (HAS("sse3")) {{ {"count++;" * 3000} }}
    }}
    void run(void) {{ wide(); count++; }}"""
    path = build(tmp_path, COUNTING + code, "-O0")
    assert not survives("SandyBridge", driver("gcc"), path)
    monkeypatch.setattr(evaluation, "THOROUGH_STEPS", steps_taken(path, monkeypatch) // share)
    assert verdict(path).certainty == certainty


@pytest.mark.parametrize(("rows", "certainty"), [(290, "unreachable"), (310, "presumed-guarded")])
def test_a_loop_over_a_table_is_followed_for_300_turns(tmp_path, rows, certainty):
    code = f"""
    static void plain(void) {{ count++; }}
    static struct row {{ int needs; void (*code)(void); }} table[] = {{
        {"{1, wide}," * rows} {{0, plain}} }};
    void run(void) {{
        int lacks = !HAS("avx2");
        struct row *row = table;
        while (row->needs & lacks) row++;
        row->code();
    }}"""
    path = build(tmp_path, COUNTING + code, "-O1")
    assert survives("SandyBridge", driver("gcc"), path)
    assert verdict(path).certainty == certainty


@pytest.mark.parametrize(("depth", "certainty"), [(22, "unreachable"), (25, "presumed-guarded")])
def test_start_up_follows_an_answer_through_24_calls(tmp_path, depth, certainty):
    calls = (f"static int f{n + 1}(void) {{ count++; return f{n}(); }}" for n in range(depth - 1))
    code = f"""
    static int f0(void) {{ return HAS("avx2"); }} {" ".join(calls)}
    __attribute__((constructor)) static void start(void) {{ if (f{depth - 1}()) wide(); }}"""
    path = build(tmp_path, COUNTING + code, "-O0")
    assert survives("SandyBridge", driver("gcc"), path)
    assert verdict(path).certainty == certainty


def work(steps):
    """Code that costs at least so many steps, and at most a few times as many."""
    return f'__asm__(".rept {steps}; inc %r11; .endr");'


def late_dispatcher(folder, calls=1, before=""):
    """So many calls lie between the check and its kernel."""
    names = ["wide", *(f"f{number}" for number in range(1, calls))]
    chain = "".join(
        f"__attribute__((noipa)) static void {caller}(void) {{ {callee}(); {work(20)} }}"
        for callee, caller in pairwise(names)
    )
    code = f'{chain} void run(void) {{ {before} if (HAS("avx2")) {names[-1]}(); count++; }}'
    return build(folder, COUNTING + code)


@pytest.mark.parametrize(("calls", "certainty"), [(2, "unreachable"), (3, "presumed-guarded")])
def test_a_dispatcher_is_within_two_calls_of_its_kernel(tmp_path, monkeypatch, calls, certainty):
    monkeypatch.setattr(evaluation, "THOROUGH_STEPS", 0)
    assert verdict(late_dispatcher(tmp_path, calls)).certainty == certainty


@pytest.mark.parametrize(("share", "certainty"), [(200, "unreachable"), (50, "presumed-guarded")])
def test_dispatchers_get_a_hundredth_of_the_budget(tmp_path, monkeypatch, share, certainty):
    path = late_dispatcher(tmp_path)
    monkeypatch.setattr(evaluation, "STEPS", share * steps_taken(path, monkeypatch))
    monkeypatch.setattr(evaluation, "STEPS_FOR_EACH_BYTE", 0)
    monkeypatch.setattr(evaluation, "THOROUGH_STEPS", 0)
    assert verdict(path).certainty == certainty


@pytest.mark.parametrize(
    ("steps", "certainty"), [(60_000, "unreachable"), (410_000, "presumed-guarded")]
)
def test_a_late_function_may_cost_400_000_steps(tmp_path, monkeypatch, steps, certainty):
    monkeypatch.setattr(evaluation, "STEPS", 10**9)
    monkeypatch.setattr(evaluation, "THOROUGH_STEPS", 0)
    assert verdict(late_dispatcher(tmp_path, before=work(steps))).certainty == certainty


EXPORTED = '__attribute__((noipa, visibility("protected")))'
ASKS = "unsigned a, b, c, d; __cpuid_count(7, 0, a, b, c, d);"


def replying(folder, code):
    path = build(folder, "#include <cpuid.h>\n" + code, "-O1")
    return {reply[0] for reply in inference(path).plainest.replies}


@pytest.mark.parametrize(("steps", "names"), [(30_000, {"fast"}), (110_000, set())])
def test_the_survey_spends_100_000_steps_on_a_function(tmp_path, steps, names):
    code = (
        f"int fast(volatile int *p) {{ {ASKS} {work(steps)} if (*p) *p = 0; return b >> 5 & 1; }}"
    )
    assert replying(tmp_path, code) == names


@pytest.mark.parametrize(("others", "is_found"), [(3, True), (16, False)])
def test_the_survey_spends_400_000_steps(tmp_path, others, is_found):
    code = "".join(f"void other{n}(void) {{ {ASKS} {work(25_000)} }}" for n in range(others))
    code += f"int fast(void) {{ {ASKS} {work(26_000)} return b >> 5 & 1; }}"
    assert ("fast" in replying(tmp_path, code)) == is_found


def test_the_survey_goes_out_for_twelve_rounds(tmp_path):
    code = f"{EXPORTED} int f1(void) {{ {ASKS} return b >> 5 & 1; }}"
    code += "".join(f"{EXPORTED} int f{n + 1}(void) {{ return f{n}() ^ 1; }}" for n in range(1, 14))
    assert replying(tmp_path, code) == {f"f{n}" for n in range(1, 13)}
