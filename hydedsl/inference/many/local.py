"""Worker processes on this machine.

`multiprocessing` would fork a process that has threads, or run the caller's script again; and its pools, like loky's,
fail every task when one worker dies. These are fresh interpreters with a pipe each.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from hydedsl.errors import InferenceError

_ATTEMPTS = 2
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class _Worker:
    def __init__(self) -> None:
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is the caller's to handle.
        )

    def run(self, job: bytes, item: bytes) -> bytes | None:
        """None if the process died."""
        try:
            pickle.dump((job, item), self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError):  # What was left to send cannot be.
            self.process.__exit__(None, None, None)


_idle: list[_Worker] = []
"""They wait for the next call, which then need not import PyMC again."""


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _idle.pop().stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


class LocalWorkers:
    """Each has a thread here, which hands it one task at a time. A task whose worker dies is tried in a new one."""

    def __init__(self, count: int) -> None:
        self._threads, self._lock = ThreadPoolExecutor(count), threading.Lock()
        self._busy, self._is_closed = set[_Worker](), False

    def submit(self, job: bytes, item: bytes) -> Future[bytes]:
        return self._threads.submit(self._run, job, item)

    def close(self) -> None:
        """Ends the tasks that are still running."""
        with self._lock:
            self._is_closed = True
            for worker in self._busy:
                worker.process.kill()
        self._threads.shutdown(cancel_futures=True)

    def _run(self, job: bytes, item: bytes) -> bytes:
        for _ in range(_ATTEMPTS):
            worker = self._take()
            reply = worker.run(job, item)
            with self._lock:
                self._busy.remove(worker)
                if reply is not None and not self._is_closed:
                    _idle.append(worker)
                    return reply
            worker.stop()
        message = f"its worker process died, and so did the next, with status {worker.process.returncode}"
        raise InferenceError(message, hint="it may have run out of memory")

    def _take(self) -> _Worker:
        with self._lock:
            if self._is_closed:
                raise InferenceError("it was stopped")
            worker = _living_idle() or _Worker()
            self._busy.add(worker)
            return worker


def _living_idle() -> _Worker | None:
    with suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.stop()
        return worker
    return None
