"""Each bound on the audit's work, from both sides. Past one, a check is presumed to hold."""

import pytest

import cpugate
from cpugate.audit import evaluation
from support.audits import WIDE, build, driver, survives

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
