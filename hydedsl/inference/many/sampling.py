"""`sample_many`."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.typing import DataFrameGroupBy

from hydedsl.data import Data
from hydedsl.data.needs import Needs
from hydedsl.data.sources import opened
from hydedsl.errors import DataError, HydeError, InferenceError
from hydedsl.inference.many.batch import Batch, check_executor, is_failure, report, workers_for
from hydedsl.inference.many.task import Outcome
from hydedsl.inference.options import Options, available_cores, check_amount, generator, node_names
from hydedsl.network.network import Network
from hydedsl.progress import progress_bar

type Fit = xr.DataTree | HydeError

_STOPPED = Outcome(InferenceError("the call was interrupted first"))


def sample_many(
    sample: Callable[..., xr.DataTree], network: Network, datasets: Any, executor: Executor | None, options: dict
) -> list[Fit] | dict[Any, Fit]:
    """`options` has all those of `sample`."""
    check_executor(executor)
    needs, keyed = Needs(network), _keyed(datasets)
    options = _checked(needs, options)
    workers = workers_for(len(keyed), cores := options["cores"] or available_cores())
    # An executor counts a task as one core.
    own = {"cores": cores // workers if executor is None else options["cores"] or 1, "progress": False}
    batch = Batch(partial(_sample_one, sample, options | own), executor, workers)
    items = map(partial(_item, needs), keyed.values(), _seeds(options["seed"], len(keyed)))
    outcomes = _gathered(batch, items, len(keyed), options["progress"])
    report(outcomes, [f"datasets[{key!r}]" for key in keyed], "and the error stands in place of the result")
    fits = [outcome.value for outcome in outcomes]
    return dict(zip(keyed, fits, strict=True)) if isinstance(datasets, Mapping | DataFrameGroupBy) else fits


def _keyed(datasets: Any) -> dict[Any, Any]:
    if isinstance(datasets, DataFrameGroupBy):
        return dict(iter(datasets))
    is_one = isinstance(datasets, str | bytes | os.PathLike | pd.DataFrame | xr.Dataset | xr.DataTree)
    if is_one or not isinstance(datasets, Iterable):
        message = f"`datasets` must be a list or dict of data sets, not {type(datasets).__name__}"
        raise DataError(message, hint='for one, use `sample`; to split a table, pass `table.groupby("site")`')
    return dict(datasets) if isinstance(datasets, Mapping) else dict(enumerate(datasets))


def _checked(needs: Needs, options: dict[str, Any]) -> dict[str, Any]:
    """A wrong option is one mistake, found before any work starts."""
    Options(**{name: options[name] for name in Options.__dataclass_fields__})
    generator(options["seed"])
    check_amount("pseudocount", options["pseudocount"])
    keep, init = options["keep"], options["init"]
    return options | {
        "keep": None if keep is None else node_names(needs.network, keep, "keep"),
        "init": None if init is None else opened(needs, init),
    }


def _seeds(seed: Any, count: int) -> Iterable[Any]:
    """A generator would be copied for each task, and they would all draw the same numbers."""
    is_stream = isinstance(seed, np.random.Generator | np.random.BitGenerator | np.random.SeedSequence)
    return seed.spawn(count) if is_stream else [seed] * count


def _item(needs: Needs, data: Any, seed: Any) -> tuple[Data | None, Any] | HydeError:
    """Files are read here, since a cluster may not see them."""
    try:
        return None if data is None else opened(needs, data), seed
    except HydeError as mistake:
        return mistake


def _sample_one(sample: Callable[..., xr.DataTree], options: dict[str, Any], item: tuple[Any, Any]) -> xr.DataTree:
    data, seed = item
    tree = sample(data, **options | {"seed": seed})
    if tree.attrs.get("interrupted"):
        raise KeyboardInterrupt
    return tree


def _gathered(batch: Batch, items: Iterable[Any], count: int, progress: bool | None) -> list[Outcome]:
    """Ctrl-C keeps the fits that are finished."""
    outcomes, failures = [_STOPPED] * count, 0
    try:
        with progress_bar("Sampling", count, progress) as show, closing(batch.outcomes(items)) as finished:
            show(0, f"0 of {count:,} data sets")
            for done, (position, outcome) in enumerate(finished, 1):
                outcomes[position] = outcome
                failures += is_failure(outcome)
                show(done, f"{done:,} of {count:,} data sets" + f", {failures:,} failed" * bool(failures))
    except KeyboardInterrupt:
        if all(map(is_failure, outcomes)):
            raise
    return outcomes
