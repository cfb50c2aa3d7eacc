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
        outcome = "failed" if call.error else "declined" if call.declined else "ok"
        thread = threading.get_native_id()
        self.events.append(Event(call.schema.name, call.key, outcome, thread, call.state, duration))

    def table(self) -> str:
        """A row for each operator and key, the most time first."""
        durations: dict[tuple[str, str], list[int]] = {}
        for event in self.events:
            durations.setdefault((event.name, event.key), []).append(event.duration_ns)
        rows = [("operator", "key", "calls", "total ms", "mean us")]
        for (name, key), each in sorted(durations.items(), key=lambda item: -sum(item[1])):
            total, calls = sum(each), len(each)
            rows.append((name, key, str(calls), f"{total / 1e6:.3f}", f"{total / calls / 1e3:.2f}"))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(f"{c:{side}{w}}" for c, side, w in zip(row, "<<>>>", widths, strict=True))
            for row in rows
        )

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
