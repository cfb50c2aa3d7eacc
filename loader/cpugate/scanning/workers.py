"""Read many files' facts, on all cores when that pays."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from zipfile import ZipInfo

from cpugate.cache.audits import auditor_for, read_audited
from cpugate.containers.wheel import read_members
from cpugate.cpu.target import Target
from cpugate.formats.library import Library
from cpugate.formats.read import read_file

Facts = tuple[Library, ...]
AuditTargets = Sequence[Target] | None  # those to work out checks for; None for no audit
Progress = Callable[[int, int], None]  # bytes done, bytes in all

_BATCH_BYTES = 8 << 20  # a wheel's directory is read once for each batch
_BYTES_WORTH_A_POOL = 16 << 20
_MAX_WORKERS = 8  # each may hold a large library's tables


@dataclass(frozen=True)
class Job:
    """A file, or some members of the wheel at `path`."""

    path: str
    size: int
    members: tuple[ZipInfo, ...] = ()
    name: str = ""  # in an archive, if `path` is a temporary copy, which is not worth caching


def wheel_jobs(path: str, members: Sequence[ZipInfo]) -> Iterator[Job]:
    batch: list[ZipInfo] = []
    size = 0
    ordered = sorted(members, key=lambda info: -info.file_size)
    for info in ordered:
        batch.append(info)
        size += info.file_size
        if size >= _BATCH_BYTES or info is ordered[-1]:
            yield Job(path, size, tuple(batch))
            batch, size = [], 0


def run_job(job: Job, audit_for: AuditTargets) -> list[Facts]:
    auditor = None if audit_for is None else auditor_for(audit_for)
    if job.members:
        return read_members(job.path, job.members, auditor)
    if job.name or audit_for is None:
        return [read_file(job.path, auditor, job.name)]
    return [read_audited(job.path, audit_for)]


def run_jobs(
    jobs: Sequence[Job], audit_for: AuditTargets, parallel: bool, progress: Progress
) -> dict[Job, list[Facts]]:
    total, done = sum(job.size for job in jobs), 0
    results: dict[Job, list[Facts]] = {}
    workers = min(os.cpu_count() or 1, len(jobs), _MAX_WORKERS)
    progress(done, total)
    if parallel and workers > 1 and total >= _BYTES_WORTH_A_POOL:
        finished = _in_processes(jobs, audit_for, workers)
    else:
        finished = ((job, run_job(job, audit_for)) for job in jobs)
    with closing(finished):
        for job, facts in finished:
            results[job] = facts
            done += job.size
            progress(done, total)
    return results


def _in_processes(
    jobs: Sequence[Job], audit_for: AuditTargets, workers: int
) -> Generator[tuple[Job, list[Facts]], None, None]:
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    # The workers' temporary files go here, so that none stays if they are killed.
    with tempfile.TemporaryDirectory(prefix="cpugate-") as scratch:
        pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(scratch,))
        try:
            largest_first = sorted(jobs, key=lambda job: -job.size)
            futures = {pool.submit(run_job, job, audit_for): job for job in largest_first}
            for future in as_completed(futures):
                job = futures[future]
                try:
                    yield job, future.result()
                except BrokenExecutor:
                    lost = (Library(damage="the process that read it was killed"),)
                    yield job, [lost] * max(len(job.members), 1)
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
        for parent in filter(None, [multiprocessing.parent_process()]):
            parent.join()
        os._exit(1)

    tempfile.tempdir = scratch
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()
