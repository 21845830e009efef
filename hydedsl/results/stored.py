"""Reads a fit back from its DataTree, which may have been through a file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from hydedsl.errors import InferenceError
from hydedsl.network.frame import Frame, Series, codes_in, label_array
from hydedsl.network.labels import as_label
from hydedsl.network.network import Network, Node
from hydedsl.plan.naming import Names
from hydedsl.results.tree import FIT_GROUP, FORMAT, SAMPLE_DIMS


@dataclass(frozen=True)
class Fit:
    """A fit in a network's terms. `values` is its data, and `sampled` masks the cells that its sampler explored."""

    network: Network
    tree: xr.DataTree
    frame: Frame
    values: Mapping[str, np.ndarray]
    sampled: Mapping[str, np.ndarray]

    @property
    def layout(self) -> tuple[int, int]:
        sizes = self.tree["posterior"].sizes
        return sizes.get("chain", 0), sizes.get("draw", 0)

    def holds(self, name: str) -> bool:
        return Names(self.network).nodes[name] in self.tree["posterior"].data_vars

    def draws(self, node: Node, frame: Frame) -> np.ndarray:
        """A node's draws in a row, with any labels coded as in `frame`."""
        names = Names(self.network)
        if not self.holds(node.name):
            hint = f"sample again, with `{node.name}` among the nodes of `keep`"
            raise InferenceError(f"the posterior has no draws of `{node.name}`", hint=hint)
        array = _decoded(self.tree["posterior"][names.nodes[node.name]], node, (*SAMPLE_DIMS, *names.dims(node)), frame)
        if array.shape[2:] != self.frame.shape(node):
            raise InferenceError(
                f"the posterior holds only some cells of `{node.name}`", hint="select draws, not labels"
            )
        return array.reshape((-1, *array.shape[2:]))


def as_result(tree: Any, needs_draws: bool = True) -> xr.DataTree:
    """A result of `sample`, from itself or from the path of its file."""
    tree = _opened(tree) if isinstance(tree, str | os.PathLike) else tree
    if not isinstance(tree, xr.DataTree) or not {"posterior", FIT_GROUP} <= set(tree.children):
        hint = "pass the whole result of `sample`, or the path of its netCDF file"
        raise InferenceError("`posterior` is not a result of hydedsl's `sample`", hint=hint)
    if tree.attrs.get("format", FORMAT) > FORMAT:
        raise InferenceError("this posterior was saved by a later hydedsl", hint="upgrade hydedsl")
    if not tree["posterior"].data_vars:
        if not needs_draws and "mean" in tree.children:
            return tree
        raise InferenceError("the posterior has no draws", hint="sample again, with the nodes that you need in `keep`")
    if not all(tree["posterior"].sizes.get(dim) for dim in SAMPLE_DIMS):
        raise InferenceError("the posterior has lost `chain` or `draw`", hint="select with lists: `sel(chain=[0])`")
    return tree


def read_fit(network: Network, posterior: Any, needs_draws: bool = True) -> Fit:
    tree = as_result(posterior, needs_draws)
    names, record = Names(network), tree[FIT_GROUP]
    labels = {
        dimension: _labels(record.coords[name].values)
        for (dimension, occurrence), name in names.dimensions.items()
        if occurrence == 1 and name in record.coords
    }
    time, series = network.time, None
    if time and time.per and "series_first" in record.attrs:
        series = Series(
            time.name, time.per, *(np.atleast_1d(record.attrs[f"series_{end}"]) for end in ("first", "last"))
        )
    frame = Frame(labels, frozenset(record.attrs["counted"].splitlines()), series)

    def arrays(group: str, nodes: Mapping[str, Node], decode: bool = True) -> dict[str, np.ndarray]:
        stored = tree[group].data_vars if group in tree.children else {}
        return {
            name: _decoded(stored[names.nodes[name]], node, names.dims(node), frame if decode else None)
            for name, node in nodes.items()
            if names.nodes[name] in stored
        }

    inputs = {name: node for name, node in network.nodes.items() if not node.lines}
    values = arrays("constant_data", inputs) | arrays("observed_data", network.nodes)
    sampled = {name: mask > 0 for name, mask in arrays(FIT_GROUP, network.nodes, decode=False).items()}
    if not sampled and record.data_vars:
        raise InferenceError("the posterior is that of another model: they have no latent node in common")
    return Fit(network, tree, frame, values, sampled)


def _labels(stored: np.ndarray) -> np.ndarray:
    if stored.dtype.kind == "M":
        return stored.astype("datetime64[us]")
    return stored if stored.dtype.kind in "if" else label_array([as_label(str(label)) for label in stored])


def _decoded(variable: Any, node: Node, dims: tuple[str, ...], frame: Frame | None) -> np.ndarray:
    if set(variable.dims) != set(dims):
        message = f"`{node.name}` has the dimensions ({', '.join(variable.dims)}) in the posterior"
        raise InferenceError(f"{message}, but ({', '.join(dims)}) in this model", hint="sample this model anew")
    array = variable.transpose(*dims).values
    if frame is None or node.labels is None:
        return np.asarray(array, np.float64)
    if array.dtype == object:
        raise InferenceError("the posterior holds text", hint="pass the result of `sample`, not that of `with_labels`")
    known, labels = ~np.isnan(array), frame.labels_of(node.labels)
    if "labels" in variable.attrs:
        stored = _labels(np.atleast_1d(np.array(variable.attrs["labels"], dtype=object)))
        codes = codes_in(stored, labels)[np.where(known, array, 0).astype(np.intp)]
    else:
        codes = codes_in(array, labels)
    return np.where(known & (codes >= 0), codes, np.nan)


def _opened(path: str | os.PathLike) -> xr.DataTree:
    try:
        return xr.load_datatree(path, engine="h5netcdf")
    except (OSError, ValueError):
        hint = "save one with `hyde sample --out`, or with a result's `to_netcdf`"
        raise InferenceError("it is not a readable netCDF file", str(path), hint) from None
