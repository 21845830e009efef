"""The one place where draws and data become ArviZ's DataTree."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hydedsl.errors import InferenceError
from hydedsl.evaluate.counting import as_run
from hydedsl.evaluate.pieces import by_node, cells_in
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.labels import label_text
from hydedsl.network.laws import base_draw, leaves
from hydedsl.network.network import Node, Role
from hydedsl.plan import Plan
from hydedsl.plan.naming import Names
from hydedsl.version import __version__

FORMAT = 1
SAMPLE_DIMS = ("chain", "draw")
FIT_GROUP = "hydedsl_fit"


def coordinate(labels: np.ndarray) -> np.ndarray:
    """Labels as netCDF can hold them: where some are text, all are."""
    return np.array([label_text(label) for label in labels], dtype=object) if labels.dtype == object else labels


class Groups:
    """Makes the datasets of one plan."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.names = plan, Names(plan.network)
        labels = plan.frame.labels
        self._coords = {name: labels[pair[0]] for pair, name in self.names.dimensions.items() if pair[0] in labels}
        self._indexes: dict[str, xr.Coordinates] = {}
        self._label_dims: dict[str, str] = {}

    def dataset(self, variables: Mapping[str, xr.Variable], dims: Any = ()) -> xr.Dataset:
        sizes = {dim: size for variable in variables.values() for dim, size in variable.sizes.items()}
        coords = xr.Coordinates()
        for dim in map(str, (*sizes, *dims)):
            if dim not in self._indexes:
                labels = coordinate(self._coords[dim]) if dim in self._coords else np.arange(sizes[dim])
                self._indexes[dim] = xr.Coordinates(
                    {dim: pd.RangeIndex.from_range(found) if (found := as_run(labels)) else labels}
                )
            coords.update(self._indexes[dim])
        return xr.Dataset(variables, coords)

    def nodes(self, arrays: Mapping[str, np.ndarray]) -> xr.Dataset:
        """Nodes' arrays of numbers or codes, with or without `chain` and `draw` in front."""
        nodes = self._plan.network.nodes
        return self.dataset({self.names.nodes[name]: self._variable(nodes[name], a) for name, a in arrays.items()})

    def moments(self, arrays: Mapping[str, np.ndarray]) -> xr.Dataset:
        """Plain numbers by cell. A node with labels has one for each, along a last axis."""
        variables = {}
        for name, array in arrays.items():
            node, dims = self._plan.network.nodes[name], self.names.dims(self._plan.network.nodes[name])
            if node.labels is not None:
                if name not in self._label_dims:
                    self._label_dims[name] = self.names.fresh(f"{name}_label")
                    self._coords[self._label_dims[name]] = self._plan.frame.labels_of(node.labels)
                dims = (*dims, self._label_dims[name])
            variables[self.names.nodes[name]] = xr.Variable(dims, array, {"of_labels": 1} if node.labels else {})
        return self.dataset(variables)

    def _variable(self, node: Node, array: np.ndarray) -> xr.Variable:
        attrs, is_whole = {}, _is_whole(node)
        if node.labels is not None:
            labels = self._plan.frame.labels_of(node.labels)
            is_whole = labels.dtype.kind != "f"
            if labels.dtype.kind in "if":
                array = _label_values(labels, array)
            else:
                attrs["labels"] = [label_text(label) for label in labels.tolist()]
        if is_whole and array.dtype.kind == "f" and _is_complete(array):
            array = _as_integers(array)
        return xr.Variable((*SAMPLE_DIMS[: array.ndim - len(node.axes)], *self.names.dims(node)), array, attrs)

    def data(self) -> dict[str, xr.Dataset]:
        """ArviZ's groups of observed data and of constants."""
        plan, nodes = self._plan, self._plan.network.nodes
        observed = {name: array for name, array in plan.observations.values.items() if nodes[name].lines}
        constant = [
            name
            for name in nodes
            if name in plan.settled and name not in observed and (nodes[name].lines or name in plan.observations.values)
        ]
        groups = {"observed_data": observed, "constant_data": {name: plan.known.values[name] for name in constant}}
        # Copies, so that a caller who changes their own arrays does not change the record.
        return {g: self.nodes({n: np.array(a) for n, a in arrays.items()}) for g, arrays in groups.items() if arrays}

    def fit(self) -> xr.Dataset:
        """What a later call needs besides the data: all labels, the series' ends, and which cells were sampled."""
        plan, names = self._plan, self.names
        variables = {
            names.nodes[name]: xr.Variable(
                names.dims(pieces[0].node), np.broadcast_to(cells_in(pieces), pieces[0].mask.shape).astype(np.int8)
            )
            for name, pieces in by_node(plan.latent).items()
        }
        dataset = self.dataset(variables, dims=self._coords)
        dataset.attrs["counted"] = "\n".join(sorted(plan.frame.counted))
        if series := plan.frame.series:
            dataset.attrs |= {"series_first": series.first, "series_last": series.last}
        return dataset


def _label_values(labels: np.ndarray, codes: np.ndarray) -> np.ndarray:
    if not _is_complete(codes) or codes.min(initial=0) < 0:
        known = codes >= 0
        return np.where(known, labels[np.where(known, codes, 0).astype(np.intp)], np.nan)
    whole = _as_integers(codes)
    if labels.dtype.kind == "i" and (np.diff(labels) == 1).all() and abs(labels[0]) < 2**30:
        whole += int(labels[0])
        return whole
    return labels[whole]


def _as_integers(array: np.ndarray) -> np.ndarray:
    """Single precision marks a sampler's long arrays of codes, which are converted where they lie."""
    if array.dtype != np.float32 or not array.flags.c_contiguous:
        return array.astype(np.int64)
    for part in np.array_split(array.reshape(-1), 1 + array.size // 2**16):
        part.view(np.int32)[:] = part.astype(np.int32)
    return array.view(np.int32)


def _is_complete(array: np.ndarray) -> bool:
    """Whether it has no NaN, and nothing too large to be counted exactly."""
    return bool(array.min(initial=0) > -(2**53) and array.max(initial=0) < 2**53)


def _is_whole(node: Node) -> bool:
    draws = [base_draw(leaf) for line in node.lines for leaf in leaves(line.law)]
    is_count = node.role is Role.RANDOM and all(draw and FAMILIES[draw.family].discrete for draw in draws)
    return node.is_condition or is_count


def tree_of(groups: Mapping[str, xr.Dataset], attrs: Mapping[str, Any]) -> xr.DataTree:
    tree = xr.DataTree.from_dict(dict(groups))
    tree.attrs = {**attrs, "format": FORMAT, "inference_library": "hydedsl", "inference_library_version": __version__}
    return tree


def posterior_tree(
    plan: Plan,
    draws: Mapping[str, np.ndarray],
    stats: Mapping[str, np.ndarray],
    attrs: Mapping[str, Any],
    more: Callable[[Groups], Mapping[str, xr.Dataset]] = lambda maker: {},
) -> xr.DataTree:
    maker = Groups(plan)
    groups = {"posterior": maker.nodes(draws), **more(maker)}
    if stats:
        groups["sample_stats"] = maker.dataset({name: xr.Variable(SAMPLE_DIMS, array) for name, array in stats.items()})
    return tree_of(groups | maker.data() | {FIT_GROUP: maker.fit()}, attrs)


def labelled_copy(idata: xr.DataTree) -> xr.DataTree:
    if not isinstance(idata, xr.DataTree):
        raise InferenceError(f"`with_labels` takes a whole result, not a {type(idata).__name__}")

    def text(variable: xr.DataArray) -> xr.DataArray:
        if "labels" not in variable.attrs or variable.dtype == object:
            return variable
        labels = np.array([*np.atleast_1d(variable.attrs["labels"]).tolist(), None], dtype=object)
        codes = np.nan_to_num(variable.values, nan=-1).astype(np.intp)
        return variable.copy(data=np.asarray(labels[codes], dtype=object))

    copy = idata.copy()
    for group in copy.subtree:
        for name, variable in group.data_vars.items():
            group[str(name)] = text(variable)
    return copy
