"""An answer from weighted draws, with its Monte Carlo error."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from hydedsl.network.frame import Frame
from hydedsl.network.network import Node
from hydedsl.plan import Plan
from hydedsl.results.answer import MOMENTS, MOST_STATES, QUANTILES, Answer, known_states, marginal, state_index
from hydedsl.results.statistics import rhat_and_ess
from hydedsl.results.tree import Groups

_KEPT_DRAWS = 20_000


def estimate(
    plan: Plan,
    draws: Mapping[str, np.ndarray],
    log_weights: np.ndarray,
    chains: int | None,
    rng: np.random.Generator,
    method: str,
    log_evidence: float | None,
    note: str,
    batches: int = 1,
) -> Answer:
    """`draws` lie in a row: independent ones, that many `chains` end to end, or `batches` that are independent."""
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    marginals, errors = {}, {}
    for name, values in draws.items():
        node, cells = plan.network.nodes[name], values.reshape(len(values), -1)
        columns, table, error = summed_up(node, plan.frame, cells, weights, chains, batches)
        shown = columns[: error.shape[1]]
        marginals[name] = marginal(node, plan.frame, columns, table.reshape((*values.shape[1:], -1)))
        errors[name] = marginal(node, plan.frame, shown, error.reshape((*values.shape[1:], -1)))
    kept = _equally_weighted(plan, draws, weights, chains, rng)
    return Answer(list(draws), marginals.__getitem__, method, False, log_evidence, errors, kept, note)


def summed_up(
    node: Node, frame: Frame, cells: np.ndarray, weights: np.ndarray, chains: int | None, batches: int
) -> tuple[pd.Index, np.ndarray, np.ndarray]:
    """From values by draw and cell: the columns, a row of them for each cell, and the error of the first or of all."""
    if (states := known_states(node, frame)) is None:
        states = np.unique(cells[weights > 0]) if node.finite else np.zeros(0)
    if not 0 < len(states := states[~np.isnan(states)]) <= MOST_STATES:
        return MOMENTS, *moments_of(cells, weights, chains, batches)
    pairs = [_mean(np.where(np.isnan(cells), np.nan, cells == state), weights, chains, batches) for state in states]
    table, error = (np.stack(each, axis=-1) for each in zip(*pairs, strict=True))
    return state_index(node, frame, states), table, error


def moments_of(
    cells: np.ndarray, weights: np.ndarray, chains: int | None, batches: int
) -> tuple[np.ndarray, np.ndarray]:
    mean, error = _mean(cells, weights, chains, batches)
    sd = np.sqrt(_mean((cells - mean) ** 2, weights, None)[0])
    uneven = None if (weights == weights[0]).all() else weights
    quantiles = np.quantile(cells, QUANTILES, axis=0, weights=uneven, method="inverted_cdf")
    return np.column_stack([mean, sd, *quantiles]), error[:, None]


def _mean(
    values: np.ndarray, weights: np.ndarray, chains: int | None, batches: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, and its standard error."""
    values = np.where(weights[:, None] > 0, values, 0)
    mean = np.einsum("d,dc->c", weights, values)  # BLAS takes longer to wake its threads than to add these up.
    pulls = weights[:, None] * (values - mean)
    if batches > 1:
        sums = np.add.reduceat(pulls, np.arange(batches) * len(pulls) // batches)
        return mean, np.sqrt((sums**2).sum(axis=0) * batches / (batches - 1))
    error = np.sqrt((pulls**2).sum(axis=0))
    if chains:
        _, effective = rhat_and_ess(pulls.reshape(chains, len(values) // chains, -1))
        error *= np.sqrt(len(values) / np.nan_to_num(effective, nan=len(values)))
    return mean, error


def _equally_weighted(
    plan: Plan, draws: Mapping[str, np.ndarray], weights: np.ndarray, chains: int | None, rng: np.random.Generator
) -> xr.Dataset:
    if (weights == weights[0]).all():
        chosen = np.arange(len(weights)).reshape(chains or 1, -1)
    else:
        chosen = rng.choice(len(weights), (1, _KEPT_DRAWS), p=weights)
    return Groups(plan).nodes({name: values[chosen] for name, values in draws.items()})
