"""Builds graphs without PyTensor's notes on where each variable was made."""

from collections.abc import Callable
from functools import wraps

import pytensor


def untraced[**P, R](call: Callable[P, R]) -> Callable[P, R]:
    """Those take a tenth of the time to compile."""

    @wraps(call)
    def call_untraced(*args: P.args, **kwargs: P.kwargs) -> R:
        if pytensor.config.traceback__limit == 0:  # Another thread's call will put it back.
            return call(*args, **kwargs)
        with pytensor.config.change_flags(traceback__limit=0):
            return call(*args, **kwargs)

    return call_untraced
