"""A node's table, from the Kalman filter's means and sds or from values that are known."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from hydedsl.kernels.kalman_steps import UNBOUNDED
from hydedsl.network.frame import Frame
from hydedsl.network.network import Node
from hydedsl.results.answer import MOMENTS, QUANTILES, Marginal, cell_index, known_states, marginal, state_index


def _summary(values: np.ndarray, means: np.ndarray, sds: np.ndarray, is_logged: bool) -> np.ndarray:
    """By column of `MOMENTS` and then by cell. Where a value is known, it is certain.

    A cell that a Flat one still leaves open has an infinite sd, and nothing else.
    """
    table = np.empty((len(MOMENTS), *values.shape))
    table[0], table[1] = means, sds
    with np.errstate(all="ignore"):
        for place, share in enumerate(QUANTILES, 2):
            np.multiply(sds, NormalDist().inv_cdf(share), out=table[place, ...])
            table[place] += means
        if is_logged:
            np.exp(table[2:], out=table[2:])
            table[0] = np.exp(means + sds**2 / 2)
            table[1] = table[0] * np.sqrt(np.expm1(sds**2))
    if (is_open := sds > UNBOUNDED).any():
        np.copyto(table, np.nan, where=is_open)
    if (is_known := ~np.isnan(values)).any():
        np.copyto(table, values, where=is_known)
        np.copyto(table[1, ...], 0, where=is_known)
    np.copyto(table[1, ...], np.nan, where=np.isnan(table[0]))
    np.copyto(table[1, ...], np.inf, where=is_open)
    return table


def normal_marginal(
    node: Node, frame: Frame, values: np.ndarray, means: np.ndarray, sds: np.ndarray, is_logged: bool
) -> Marginal:
    summary = _summary(values, means, sds, is_logged)
    if not node.axes or frame.is_ragged(node.axes):
        return marginal(node, frame, MOMENTS, np.moveaxis(summary, 0, -1))
    # pandas keeps a column in one piece, so this is not copied.
    return pd.DataFrame(summary.reshape(len(MOMENTS), -1).T, cell_index(node, frame), MOMENTS, copy=False)


def certain_marginal(node: Node, frame: Frame, values: np.ndarray) -> Marginal:
    listed = known_states(node, frame)
    states = np.unique(values[~np.isnan(values)]) if listed is None else listed
    table = np.where(np.isnan(values), np.nan, 0)[..., None] + (values[..., None] == states)
    return marginal(node, frame, state_index(node, frame, states), table)
