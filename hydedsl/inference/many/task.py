"""What a worker does with one item, in whichever process or thread it runs. Bytes go in and out."""

import pickle
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from hydedsl.errors import ConvergenceWarning, HydeError, InferenceError

type Warned = tuple[type[Warning], str]


@dataclass(frozen=True)
class Outcome:
    """`value` is the job's result, or the error that stopped it."""

    value: Any
    warned: tuple[Warned, ...] = ()


def run_task(job: bytes, item: bytes) -> bytes:
    """A job's failure is an outcome too, so that an exception always means that the executor failed."""
    function, argument = pickle.loads(job), pickle.loads(item)
    with _SETTINGS.held() as warned:
        try:
            value = function(argument)
        except HydeError as mistake:
            value = mistake
        except Exception as fault:
            value = InferenceError(f"it failed with {traceback.format_exception_only(fault)[0].strip()}")
            value.add_note(traceback.format_exc())
    return pickle.dumps(Outcome(value, tuple(dict.fromkeys(warned))), pickle.HIGHEST_PROTOCOL)


class _Settings:
    """Warnings and BLAS are set for a whole process. So the first task to start sets them, and the last resets them."""

    def __init__(self) -> None:
        self._lock, self._undo = threading.Lock(), ExitStack()
        self._by_thread: dict[int, list[Warned]] = {}

    @contextmanager
    def held(self) -> Iterator[list[Warned]]:
        thread = threading.get_ident()
        with self._lock:
            if not self._by_thread:
                self._set()
            self._by_thread[thread] = []
        try:
            yield self._by_thread[thread]
        finally:
            with self._lock:
                del self._by_thread[thread]
                if not self._by_thread:
                    self._undo.close()

    def _set(self) -> None:
        import scipy.linalg  # noqa: F401  It has a BLAS of its own, which must be loaded to be limited.

        # More threads would fight the other workers', and their number changes how sums are rounded.
        self._undo.enter_context(threadpool_limits(1, "blas"))
        self._undo.enter_context(warnings.catch_warnings())
        for category in (ConvergenceWarning, RuntimeWarning):
            warnings.simplefilter("always", category)
        show = warnings.showwarning

        def keep(message: Warning | str, category: type[Warning], *place: Any) -> None:
            if (warned := self._by_thread.get(threading.get_ident())) is None:
                show(message, category, *place)
            else:
                warned.append((category, str(message)))

        warnings.showwarning = keep  # type: ignore[assignment]


_SETTINGS = _Settings()
