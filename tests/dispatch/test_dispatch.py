"""Keys, declining, caps, observers and `cpugate bench`."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import cpugate
from support.specimens import library, plugin_source
from support.tools import cli, cli_json

# Each build answers with its number. `pick` declines an argument above it, and `native` below.
BUILDS = {"x86-64": 1, "nocona": 2, "x86-64-v2": 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dispatch")
    for level, number in BUILDS.items():
        pick = f"if (a[0].i32 > {number}) return CPUGATE_DECLINED; r->i32 = {number}"
        kernels = {
            "route::pick(i32 x = 0) -> i32": pick,
            "route::native(i32 x) -> i32": pick.replace("i32 >", "i32 <"),
            "route::idle()": "",
            "route::fail()": "return CPUGATE_FAILED",
        }
        library(folder / f"route.{level}.so", level, code=plugin_source(kernels))
    library(folder / "fast.so", "x86-64-v2", code=plugin_source({"route::fast()": ""}))
    return folder


@pytest.fixture(scope="module")
def ops(folder):
    cpugate.add_plugin_folder(folder)

    @cpugate.declare("route::pick")
    class Pick(cpugate.Op):
        schema = "(i32 x = 0) -> i32"
        reference = staticmethod(lambda x: 0)

    return cpugate.ops.route


class Recorder(cpugate.Observer):
    def __init__(self, wants_inputs=False):
        self.wants_inputs = wants_inputs
        self.seen = []

    def before(self, call):
        self.seen.append((call.schema.name, call.key, call.inputs))

    def after(self, call):
        if call.declined:
            self.seen.append("declined")
        elif call.error:
            self.seen.append(type(call.error).__name__)
        else:
            self.seen.append(call.result)


def test_keys_go_from_override_to_reference(ops):
    with ops.pick.override(lambda x: 9 if x < 0 else NotImplemented):
        assert list(ops.pick.kernels) == ["override", "x86-64-v2", "nocona", "x86-64", "reference"]
        assert (ops.pick(-1), ops.pick(), ops.pick(4)) == (9, 3, 0)
    assert (ops.pick(-1), ops.pick.key) == (3, "x86-64-v2")
    assert [kernel() for kernel in ops.pick.kernels.values()] == [3, 2, 1, 0]


def test_a_declined_call_goes_to_the_next_key(ops):
    assert [ops.native(3), ops.native(x=2), ops.native(1)] == [3, 2, 1]
    with pytest.raises(cpugate.KernelError, match="every kernel declined"):
        ops.native(0)


def test_an_override_is_held_to_the_schema(ops):
    with ops.pick.override(lambda x: "text"):
        with pytest.raises(cpugate.ArgumentError, match="argument 'x'"):
            ops.pick(0.5)
        with pytest.raises(
            cpugate.KernelError, match=r"route::pick \(override\) gave a wrong result"
        ):
            ops.pick()


def test_a_cap_holds_for_its_thread_and_only_tightens(ops):
    assert ops.pick() == 3
    with cpugate.limit("nocona"), ThreadPoolExecutor(1) as pool:
        assert (ops.pick(), pool.submit(ops.pick).result()) == (2, 3)
        with cpugate.limit("haswell"):
            assert ops.pick() == 2
        with pytest.raises(cpugate.IncompatibleError, match=r"cpugate\.limit takes it away"):
            ops.fast()
    assert ops.pick() == 3


def test_a_task_keeps_its_cap_after_the_block_has_ended(ops):
    async def pick():
        return ops.pick()

    async def main():
        with cpugate.limit("x86-64"):
            capped = asyncio.create_task(pick())
        return ops.pick(), await capped, await asyncio.create_task(pick())

    assert asyncio.run(main()) == (3, 1, 3)


def test_observers_see_each_attempt_and_inputs_only_on_request(ops):
    with Recorder() as plain, Recorder(wants_inputs=True) as curious:
        ops.native(x=2)
    ops.native(2)
    name = "route::native"
    assert plain.seen == [(name, "x86-64-v2", None), "declined", (name, "nocona", None), 2]
    assert curious.seen == [(name, "x86-64-v2", (2,)), "declined", (name, "nocona", (2,)), 2]


def test_arguments_are_boxed_only_for_an_observer_that_asks(ops):
    class Counted:
        reads = 0

        def __index__(self):
            self.reads += 1
            return 0

    for wants_inputs, reads in ((False, 1), (True, 2)):
        with Recorder(wants_inputs):
            ops.pick(argument := Counted())
        assert argument.reads == reads


def test_an_observer_hears_of_a_failure(ops):
    with Recorder(True) as recorder, pytest.raises(cpugate.KernelError):
        ops.fail()
    assert recorder.seen == [("route::fail", "x86-64-v2", ()), "KernelError"]


def test_the_profiler_writes_a_table_and_a_trace(ops, tmp_path):
    with cpugate.Profiler() as profiler:
        ops.idle()
        (thread := threading.Thread(target=ops.idle)).start()
        thread.join()
        ops.pick(4)
    assert ["route::idle", "x86-64-v2", "2"] in [
        row.split()[:3] for row in profiler.table().splitlines()
    ]
    profiler.save_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["args"]["outcome"] for event in events] == ["ok"] * 2 + ["declined"] * 3 + ["ok"]
    assert len({event["tid"] for event in events}) == 2 and {event["ph"] for event in events} == {
        "X"
    }


def test_bench_checks_that_builds_agree(simd, folder):
    for name in ("dot", "axpy", "hamming", "crc32c"):
        report = cli_json(
            "bench", f"simd.{name}", env={"CPUGATE_PATH": simd, "CPUGATE_MAX": "nehalem"}
        )
        assert [(kernel["key"], kernel["outcome"]) for kernel in report["kernels"]] == [
            ("x86-64-v2", "agrees"),
            ("x86-64", "agrees"),
        ]
    done = cli("bench", "route::pick", "--set", "x=2", env={"CPUGATE_PATH": folder})
    assert (done.returncode, [line.split()[-1] for line in done.stdout.splitlines()[1:]]) == (
        1,
        ["differs", "agrees", "declined"],
    )
    assert cli("bench", "route::pick", "--set", "y=2", env={"CPUGATE_PATH": folder}).returncode == 2


def test_tasks_may_share_one_limit(ops):
    shared = cpugate.limit("nocona")

    async def pick():
        with shared:
            await asyncio.sleep(0)
            inside = ops.pick()
        return inside, ops.pick()

    async def main():
        return await asyncio.gather(pick(), pick())

    assert asyncio.run(main()) == [(2, 3), (2, 3)]
