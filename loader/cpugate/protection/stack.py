"""Run an examination where the stack is large enough. A program's own thread may have 32 KiB."""

from __future__ import annotations

import _imp
import _thread
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    _Result = TypeVar("_Result")

_STACK_BYTES = 16 << 20
_IMPORT_LOCK_WAIT_SECONDS = 0.5

# The size of new threads' stacks is one setting for the whole process.
_STARTING = _thread.allocate_lock()


def on_a_large_stack(job: Callable[[], _Result]) -> _Result:
    """The job's result or exception, from this thread or from one that is started for it."""
    if _is_first_thread() or not _may_wait_for_imports():
        return job()
    # The job imports modules, and this thread may be importing one of them. importlib sees such a
    # circle, and breaks it, only if every thread in it waits for a lock of its own kind.
    from importlib._bootstrap import _ModuleLock  # type: ignore[attr-defined]

    running = _ModuleLock("cpugate's examination")
    started = _thread.allocate_lock()
    started.acquire()
    results: list[_Result] = []
    errors: list[BaseException] = []

    def work() -> None:
        running.acquire()
        started.release()
        try:
            results.append(job())
        except BaseException as error:
            errors.append(error)
        finally:
            running.release()

    if not _start(work):
        return job()
    started.acquire()
    running.acquire()
    running.release()
    if errors:
        raise errors[0]
    return results[0]


def _is_first_thread() -> bool:
    """Linux grows its stack as needed, so a program without threads gets none from us."""
    return sys.platform == "linux" and _thread.get_native_id() == os.getpid()


def _may_wait_for_imports() -> bool:
    """Not if this thread holds the global import lock, as in a finder. Others hold it briefly."""
    deadline = time.monotonic() + _IMPORT_LOCK_WAIT_SECONDS
    while _imp.lock_held():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)
    return not sys.is_finalizing()


def _start(work: Callable[[], Any]) -> bool:
    """False where no thread can be started, as at exit and in some subinterpreters."""
    with _STARTING:
        programs_size = _thread.stack_size(_STACK_BYTES)
        try:
            _thread.start_new_thread(work, ())
        except RuntimeError:
            return False
        finally:
            _thread.stack_size(programs_size)
    return True
