"""A progress bar, for a terminal or a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

type Report = Callable[[int, int], None]
"""Takes the number of draws made so far, warm-up included, and the number that diverged."""


@contextmanager
def progress_bar(total: int, shown: bool | None) -> Iterator[Report]:
    """By default it is shown only where a person is watching."""
    ipython = sys.modules.get("IPython")
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    if not (in_notebook or (sys.stderr is not None and sys.stderr.isatty()) if shown is None else shown):
        yield lambda done, divergences: None
    else:
        yield from _in_notebook(total) if in_notebook else _in_terminal(total)


def _caption(done: int, total: int, divergences: int) -> str:
    return f"{done:,} of {total:,} draws" + (f", {divergences:,} divergent" if divergences else "")


def _in_terminal(total: int) -> Iterator[Report]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    columns = "Sampling", BarColumn(), "{task.description}", TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, redirect_stdout=False) as bar:
        task = bar.add_task(_caption(0, total, 0), total=total)
        yield lambda done, bad: bar.update(task, completed=done, description=_caption(done, total, bad), refresh=True)


def _in_notebook(total: int) -> Iterator[Report]:
    from IPython.display import HTML, display

    def bar(done: int, divergences: int) -> HTML:
        return HTML(f'Sampling <progress max="{total}" value="{done}"></progress> {_caption(done, total, divergences)}')

    handle = display(bar(0, 0), display_id=True)
    yield lambda done, divergences: handle.update(bar(done, divergences))
