"""First use from many threads at once, and `fork`."""

from support.specimens import library, plugin_source, with_plugins

COUNTING = {"demo::registrations() -> i32": "r->i32 = registrations"}


def counting_plugin(folder):
    source = "static int registrations;\n" + plugin_source(COUNTING, "++registrations * 0")
    library(folder / "demo.so", code=source)


def test_many_threads_register_a_plugin_once(tmp_path):
    counting_plugin(tmp_path)
    code = """
import sys, threading
sys.setswitchinterval(1e-6)
barrier, results = threading.Barrier(32), []
def first_use():
    barrier.wait()
    op = cpugate.ops.demo.registrations
    results.append((op, op()))
threads = [threading.Thread(target=first_use) for _ in range(32)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(len(results), len(set(results)), results[0][1])
"""
    for _ in range(3):
        assert with_plugins(tmp_path, code, {"CPUGATE_CACHE": "off"}).stdout == "32 1 1\n"


def test_a_child_forked_during_first_use_can_call(tmp_path):
    counting_plugin(tmp_path)
    code = """
import signal, threading
thread = threading.Thread(target=lambda: cpugate.ops.demo.registrations())
thread.start()
statuses = set()
while thread.is_alive() or not statuses:
    child = os.fork()
    if not child:
        signal.alarm(60)
        os._exit(cpugate.ops.demo.registrations())
    statuses.add(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
print(statuses)
"""
    assert with_plugins(tmp_path, code, {"CPUGATE_CACHE": "off"}).stdout == "{1}\n"


def test_a_fork_waits_for_what_a_first_load_imports(tmp_path):
    library(tmp_path / "calc.so")
    code = """
import signal, sys, threading, time
load, is_importing = cpugate.load_library, threading.Event()
def pause(frame, event, _):
    if event == "call" and frame.f_globals["__name__"] == "cpugate.targets.host":
        sys.setprofile(None), is_importing.set(), time.sleep(0.3)
threading.Thread(target=lambda: (sys.setprofile(pause), load("calc", folder))).start()
assert is_importing.wait(60)
if not os.fork():
    signal.alarm(20)
    os._exit(load("calc", folder).answer())
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert with_plugins(tmp_path, code, {"CPUGATE_DISABLE": "avx2"}).stdout == "42\n"
