"""Start compilers and build tools so that all of them, and their children, can be stopped."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

_running: set[subprocess.Popen[str]] = set()
_is_stopping = False


@contextmanager
def started(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[str]]:
    """A process with no input and text output, which is stopped if the block raises."""
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        text=True,
        errors="backslashreplace",
        # In a group of its own, one signal reaches the programs that it starts too.
        start_new_session=True,
        **options,
    )
    with process:
        _running.add(process)
        try:
            if _is_stopping:
                _stop(process)
            yield process
        except BaseException:
            _stop(process)
            raise
        finally:
            _running.discard(process)


@contextmanager
def stopping_all_on_interrupt() -> Iterator[None]:
    """For a block that waits on threads: only the main thread hears of Ctrl-C."""
    global _is_stopping
    try:
        yield
    except Exception:
        raise  # an ordinary error lets the other processes finish
    except BaseException:
        _is_stopping = True
        for process in list(_running):
            _stop(process)
        raise


def _stop(process: subprocess.Popen[str]) -> None:
    # SIGTERM lets a compiler remove its temporary files.
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGTERM)
        else:
            process.terminate()
