"""The one lock around discovery, loading and the registry. Only first calls of kernels take it."""

import _thread
import os

LOCK = _thread.RLock()

if hasattr(os, "register_at_fork"):
    # Hold the lock across fork, or the child could inherit it locked, in mid-registration.
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
