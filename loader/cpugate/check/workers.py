"""A pool of processes that leaves nothing behind, however the command ends."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def in_processes(
    work: Callable[[_Task], _Result], tasks: Sequence[_Task], workers: int
) -> Generator[tuple[_Task, _Result | None], None, None]:
    """Each task with its result, as they finish. The result is None if a worker was killed."""
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    # The workers' temporary files go here, so that none stays if they are killed.
    with tempfile.TemporaryDirectory(prefix="cpugate-") as scratch:
        pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(scratch,))
        try:
            futures = {pool.submit(work, task): task for task in tasks}
            for future in as_completed(futures):
                try:
                    yield futures[future], future.result()
                except BrokenExecutor:
                    yield futures[future], None
        except BaseException:
            for child in multiprocessing.active_children():
                child.kill()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


def _start_worker(scratch: str) -> None:
    """A worker leaves Ctrl-C to the command, and ends with it even if that is killed outright."""
    import multiprocessing
    import signal
    import threading

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    tempfile.tempdir = scratch
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()
