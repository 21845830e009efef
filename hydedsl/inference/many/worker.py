"""A local worker process: tasks come on standard input, and their outcomes go to standard output."""

import os
import pickle
import queue
import sys
import threading

from hydedsl.inference.many.task import run_task

_IDLE_SECONDS = 300


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not be taken for a reply.
    tasks = queue.SimpleQueue[tuple[bytes, bytes]]()
    threading.Thread(target=_listen, args=(tasks,), daemon=True).start()
    while True:
        try:
            task = tasks.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            os._exit(0)
        pickle.dump(run_task(*task), replies)
        replies.flush()


def _listen(tasks: queue.SimpleQueue) -> None:
    """The pipe closes when the caller ends, however it does, and the worker ends with it."""
    try:
        while True:
            tasks.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve()
