"""Draws as a table, a row for each cell."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from hydedsl.display.marginals import cell_texts
from hydedsl.network.labels import label_text
from hydedsl.results.statistics import rhat_and_ess
from hydedsl.results.tree import SAMPLE_DIMS

_QUANTILES = (0.025, 0.5, 0.975)
_NO_ROWS = "No node differs from draw to draw."


def summarise(group: xr.Dataset, diagnostics: bool) -> pd.DataFrame:
    """Nodes without dimensions come first. A node with text labels has a row for the chance of each."""
    variables, indexes = group.variables, group.indexes  # To make one DataArray, xarray goes through them all.
    names = sorted(group.data_vars, key=lambda name: variables[name].ndim > len(SAMPLE_DIMS))
    parts = [_rows(name, variables[name], indexes, diagnostics) for name in names]
    if not parts:
        return pd.DataFrame()
    columns = {column: np.concatenate([each[column] for _, each in parts]) for column in parts[0][1]}
    return pd.DataFrame(columns, index=[row for rows, _ in parts for row in rows])


def _rows(node: str, variable: xr.Variable, indexes: Mapping, diagnostics: bool) -> tuple[list[str], dict]:
    axes = [cell_texts(indexes[dim]) for dim in variable.dims[len(SAMPLE_DIMS) :]]
    cells = np.array([f"{node}[{', '.join(cell)}]" if cell else node for cell in product(*axes)])
    draws = variable.values.reshape((*variable.shape[:2], -1)).astype(np.float64, copy=False)
    defined = ~np.isnan(draws).all(axis=(0, 1))
    names, draws = cells[defined].tolist(), draws[..., defined]
    if labels := list(variable.attrs.get("labels", ())):
        names = [f"P({name} = {label})" for name in names for label in labels]
        draws = (draws[..., None] == np.arange(len(labels))).reshape((*draws.shape[:2], -1)).astype(np.float64)
    with np.errstate(all="ignore"):
        columns = {"mean": draws.mean(axis=(0, 1)), "sd": draws.std(axis=(0, 1))}
        ends = np.full((len(_QUANTILES), len(names)), np.nan) if labels else np.quantile(draws, _QUANTILES, axis=(0, 1))
        columns |= {f"{100 * share:g}%": values for share, values in zip(_QUANTILES, ends, strict=True)}
    if diagnostics:
        columns["r_hat"], columns["ess"] = rhat_and_ess(draws)
    return names, columns


def undrawn(tree: xr.DataTree) -> dict[str, np.ndarray]:
    """The nodes of which a variational fit has means and sds but no draws, and the places of their unknown cells."""
    means, found = tree["mean"].data_vars if "mean" in tree.children else {}, {}
    for name in sorted(means.keys() - tree["posterior"].data_vars.keys(), key=list(means).index):
        is_unknown = ~np.isnan(means[name].values[..., 0] if "of_labels" in means[name].attrs else means[name].values)
        if "observed_data" in tree.children and name in tree["observed_data"]:
            is_unknown &= tree["observed_data"][name].isnull().values
        found[str(name)] = np.flatnonzero(is_unknown)
    return {name: found[name] for name in sorted(found, key=lambda name: means[name].ndim > 0) if len(found[name])}


def summarise_moments(tree: xr.DataTree, name: str, places: np.ndarray) -> pd.DataFrame:
    mean = tree["mean"][name]
    axes = [mean.indexes[dim] for dim in mean.dims]
    labels = [label_text(label) for label in axes.pop().tolist()] if "of_labels" in mean.attrs else []
    codes = np.unravel_index(places, [len(axis) for axis in axes]) if axes else ()
    cells = zip(*(map(label_text, axis[own].tolist()) for axis, own in zip(axes, codes, strict=True)), strict=True)
    names = [f"{name}[{', '.join(cell)}]" for cell in cells] or [name] * len(places)
    columns = {
        group: tree[group][name].values.reshape(-1, len(labels) or 1)[places].ravel() for group in ("mean", "sd")
    }
    return pd.DataFrame(columns, index=[f"P({cell} = {label})" for cell in names for label in labels] or names)


def table_text(table: pd.DataFrame) -> str:
    formats = {"r_hat": "{:.3f}".format, "ess": "{:.0f}".format}
    return table.to_string(float_format="{:.4g}".format, formatters=formats, na_rep="") if len(table) else _NO_ROWS


def flat_columns(predictions: pd.DataFrame) -> pd.DataFrame:
    """With one name for each column, and the rows numbered from 1."""
    names = [f"{node}={label_text(label)}" for node, label in predictions.columns.tolist()]
    return predictions.set_axis(names, axis=1).set_axis(predictions.index + 1)


def spreadsheet_text(table: pd.DataFrame) -> str:
    """As CSV. An apostrophe keeps a spreadsheet from running a name as a formula."""
    names = [f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name for name in table.columns]
    return table.to_csv(index=False, header=names)
