"""An observer that times every kernel's call."""

from __future__ import annotations

import json
import os
import threading
import time
from typing import NamedTuple

from cpugate.dispatch.observed_call import Call
from cpugate.dispatch.observers import Observer


class Event(NamedTuple):
    name: str
    key: str
    outcome: str  # "ok", "declined" or "failed"
    thread: int
    start_ns: int
    duration_ns: int


class Profiler(Observer):
    """Records the calls made within its `with` block."""

    def __init__(self) -> None:
        self.events: list[Event] = []

    def before(self, call: Call) -> None:
        call.state = time.perf_counter_ns()

    def after(self, call: Call) -> None:
        duration = time.perf_counter_ns() - call.state
        thread = threading.get_native_id()
        event = Event(call.schema.name, call.key, _outcome(call), thread, call.state, duration)
        self.events.append(event)

    def table(self) -> str:
        """A row for each operator and key, the most time first."""
        durations: dict[tuple[str, str], list[int]] = {}
        for event in self.events:
            durations.setdefault((event.name, event.key), []).append(event.duration_ns)
        rows: list[tuple[str, ...]] = [("operator", "key", "calls", "total ms", "mean us")]
        totals = {kernel: sum(times) for kernel, times in durations.items()}
        for name, key in sorted(totals, key=totals.__getitem__, reverse=True):
            total = totals[name, key]
            calls = len(durations[name, key])
            rows.append((name, key, str(calls), f"{total / 1e6:.3f}", f"{total / calls / 1e3:.2f}"))
        return _aligned(rows)

    def save_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events to the file `path`, for chrome://tracing and Perfetto.

        Raises:
            OSError: The file can't be written.
        """
        events = [
            {
                "name": event.name,
                "cat": "cpugate",
                "ph": "X",
                "pid": os.getpid(),
                "tid": event.thread,
                "ts": event.start_ns / 1e3,
                "dur": event.duration_ns / 1e3,
                "args": {"key": event.key, "outcome": event.outcome},
            }
            for event in self.events
        ]
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"version": 1, "traceEvents": events}, file)


def _outcome(call: Call) -> str:
    if call.error:
        return "failed"
    return "declined" if call.declined else "ok"


def _aligned(rows: list[tuple[str, ...]]) -> str:
    """The two columns of names are flush left, and the numbers flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = zip(row, "<<>>>", widths, strict=True)
        lines.append("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells))
    return "\n".join(lines)
