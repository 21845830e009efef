"""The `%%hyde` cell magic, and the report on a fit. Both load when they are first used."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hydedsl.model import Posterior
    from hydedsl.notebook.page import Report


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext hydedsl` calls."""
    from hydedsl.notebook.magic import HydeMagics

    shell.register_magics(HydeMagics)


def report(
    posterior: Posterior, path: str | os.PathLike | None = None, *, title: str | None = None, seed: int | None = 0
) -> Report:
    """One self-contained HTML page on a result of `sample`, or on its file. It is saved if there is a `path`."""
    from hydedsl.notebook.reporting import report_on

    page = report_on(posterior, title, seed)
    return page if path is None else page.save(path)
