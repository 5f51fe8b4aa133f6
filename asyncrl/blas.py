"""Keeping BLAS to one thread while learners run.

After each small solve its idle threads spin, and take a whole core from the compiled loops.
One thread also makes the last digits the same on every worker of a sweep.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

_lock = threading.Lock()
_holders = 0
# Leaving its context also frees the setting, which threadpoolctl 3.8 reserves for one thread.
_limit = contextlib.ExitStack()


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """The setting belongs to the process, so the last thread to leave restores it."""
    global _holders
    with _lock:
        if _holders == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()


@functools.cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
