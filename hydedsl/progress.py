"""A progress bar, for a terminal or a notebook."""

import html
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

type Report = Callable[[int, str], None]
"""Takes how much of the total is done, and a caption."""


@contextmanager
def progress_bar(title: str, total: int | None, shown: bool | None) -> Iterator[Report]:
    """By default it is shown only where a person is watching. The total may not be known."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    in_notebook = shell is not None and hasattr(shell(), "kernel")
    if not (in_notebook or (sys.stderr is not None and sys.stderr.isatty()) if shown is None else shown):
        yield lambda done, caption: None
    else:
        yield from _in_notebook(title, total) if in_notebook else _in_terminal(title, total)


def _in_terminal(title: str, total: int | None) -> Iterator[Report]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    words = TextColumn("{task.description}", markup=False)
    columns = title, BarColumn(), words, TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, caption: bar.update(task, completed=done, description=caption, refresh=True)


def _in_notebook(title: str, total: int | None) -> Iterator[Report]:
    from IPython.display import HTML, display

    def bar(done: int, caption: str) -> HTML:
        extent = f' max="{total}" value="{done}"' * bool(total)
        return HTML(f"{title} <progress style='vertical-align:middle'{extent}></progress> {html.escape(caption)}")

    handle = display(bar(0, ""), display_id=True)
    yield lambda done, caption: handle.update(bar(done, caption))
