"""Hands out the tasks, and gathers what comes of each."""

import pickle
import queue
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from hydedsl.errors import DataError, HydeError, InferenceError, listing, warn
from hydedsl.inference.many.local import LocalWorkers
from hydedsl.inference.many.task import Outcome, Warned, run_task
from hydedsl.memory import free_bytes

_WORKER_BYTES = 2**29
_MOST_OUT, _MOST_BYTES_OUT = 4096, 2**30
"""Tasks that an executor holds at once: enough for a large cluster, but not a copy of a large table for each."""


def check_executor(executor: Any) -> None:
    if executor is not None and not isinstance(executor, Executor):
        hint = "pass `client.get_executor()`" if hasattr(executor, "get_executor") else None
        raise InferenceError(
            f"`executor` must be one of `concurrent.futures`, not {type(executor).__name__}", None, hint
        )


def workers_for(tasks: int, cores: int) -> int:
    return max(1, min(tasks, cores, free_bytes() // _WORKER_BYTES))


@dataclass(frozen=True)
class _Task:
    position: int
    item: bytes
    is_local: bool


class Batch:
    """Runs `job` on the executor; or on so many local `workers`, which for one is the caller itself.

    What the executor loses, as when a worker is killed, is run on the local ones.
    """

    def __init__(self, job: Callable[[Any], Any], executor: Executor | None, workers: int) -> None:
        self._job, self._executor, self._workers = pickle.dumps(job, pickle.HIGHEST_PROTOCOL), executor, workers
        self._local = LocalWorkers(workers)
        self._out: dict[Future, _Task] = {}
        self._done = queue.SimpleQueue[Future]()
        self._bytes_out, self._has_lost = 0, False

    def outcomes(self, items: Iterable[Any]) -> Generator[tuple[int, Outcome], None, None]:
        """With the items' positions, as they finish. An item that is an error is its own outcome."""
        with closing(self):
            for position, item in enumerate(map(_packed, items)):
                if isinstance(item, HydeError):
                    yield position, Outcome(item)
                elif self._executor is None and self._workers == 1:
                    yield position, pickle.loads(run_task(self._job, item))
                else:
                    self._send(_Task(position, item, is_local=self._executor is None))
                while self._is_full() or not self._done.empty():
                    yield from self._receive()
            while self._out:
                yield from self._receive()

    def close(self) -> None:
        for future in self._out:
            future.cancel()
        self._local.close()

    def _is_full(self) -> bool:
        if self._executor is None:
            return len(self._out) > 2 * self._workers
        return len(self._out) >= _MOST_OUT or (self._bytes_out > _MOST_BYTES_OUT and len(self._out) > self._workers)

    def _send(self, task: _Task) -> None:
        if task.is_local or self._executor is None:
            future = self._local.submit(self._job, task.item)
        else:
            try:
                future = self._executor.submit(run_task, self._job, task.item)
            except Exception as failure:
                return self._send_here(task, failure)
        self._out[future] = task
        self._bytes_out += len(self._job) + len(task.item)
        return future.add_done_callback(self._done.put)

    def _send_here(self, task: _Task, failure: BaseException) -> None:
        if not self._has_lost:
            cause = f"{type(failure).__name__}: {failure}".removesuffix(": ")
            warn(f"The executor failed ({cause}). The work that it loses is run on this machine.", RuntimeWarning)
        self._has_lost = True
        self._send(_Task(task.position, task.item, is_local=True))

    def _receive(self) -> Iterator[tuple[int, Outcome]]:
        task = self._out.pop(future := self._done.get())
        self._bytes_out -= len(self._job) + len(task.item)
        try:
            outcome = pickle.loads(future.result())
        except Exception as failure:
            if not task.is_local:
                self._send_here(task, failure)
                return
            is_explained = isinstance(failure, HydeError)
            outcome = Outcome(failure if is_explained else InferenceError(f"its worker failed: {failure}"))
        yield task.position, outcome


def _packed(item: Any) -> bytes | HydeError:
    try:
        return item if isinstance(item, HydeError) else pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError, AttributeError) as failure:
        return DataError(f"this cannot be sent to a worker: {failure}", hint="use lists, arrays or tables")


def report(outcomes: Sequence[Outcome], names: Sequence[str], if_failed: str) -> None:
    """Gives the caller each warning once, with the items that it is about. If all failed, it raises the first error."""
    failed = [(name, each.value) for name, each in zip(names, outcomes, strict=True) if is_failure(each)]
    if failed and len(failed) == len(outcomes):
        failed[0][1].add_note(f"That is of {failed[0][0]}; none succeeded.")
        raise failed[0][1]
    about = defaultdict[Warned, list[str]](list)
    for name, outcome in zip(names, outcomes, strict=True):
        for warned in outcome.warned:
            about[warned].append(name)
    for name, error in failed:
        about[RuntimeWarning, f"failed, {if_failed}: {error}"].append(name)
    for (category, message), subjects in about.items():
        warn(f"{listing(subjects)}: {message}", category)


def is_failure(outcome: Outcome) -> bool:
    return isinstance(outcome.value, HydeError)
