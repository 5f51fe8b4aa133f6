"""Ctrl-C during a library call that would not notice it until the end."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np


def interruptibly[Result](job: Callable[[], Result]) -> Result:
    """Run `job` on a thread of its own. An interrupt abandons it, and exiting does not wait."""
    outcome: Future[Result] = Future()
    errors = np.geterr()

    def run() -> None:
        try:
            np.seterr(**errors)
            outcome.set_result(job())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)  # on Windows, only a wait with a timeout sees the signal
    return outcome.result()
