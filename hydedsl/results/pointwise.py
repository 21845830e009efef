"""The `log_likelihood` group, which has no entry for a cell that was not observed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from hydedsl.evaluate.cells import Cells
from hydedsl.network.network import Node, Role
from hydedsl.plan import Plan
from hydedsl.results.stored import Fit
from hydedsl.results.tree import SAMPLE_DIMS, Groups, coordinate


class Pointwise(NamedTuple):
    """The joint log likelihood of `nodes`, by draw and cell of `axes`; `mask` picks the cells to keep.

    A value spans the `vectors` among the axes. A mask with an axis that has no name is of units that are only numbered.
    """

    name: str
    nodes: tuple[str, ...]
    axes: tuple[str, ...]
    vectors: tuple[int, ...]
    values: np.ndarray
    mask: np.ndarray


def with_log_likelihood(plan: Plan, fit: Fit, pointwise: Sequence[Pointwise]) -> xr.DataTree:
    """A copy of the fit's tree with the group."""
    names = Groups(plan).names
    dataset = xr.Dataset(coords={dim: fit.tree["posterior"].coords[dim].values for dim in SAMPLE_DIMS})
    for name, nodes, axes, vectors, values, mask in pointwise:
        stored = names.nodes[name] if name in nodes else names.fresh(name)
        cells, dims = Cells.of(mask), names.dims(Node(name, Role.RANDOM, axes))
        labels = [
            coordinate(plan.frame.labels[axis])[index.ravel()] for axis, index in zip(axes, cells.indices, strict=False)
        ]
        values = values[(slice(None), *cells.key)].reshape((*fit.layout, *cells.shape))
        if len(cells.shape) != len(dims):
            row = names.fresh(f"{stored}_cell")
            coords = {names.fresh(f"{stored}_{dim}"): (row, along) for dim, along in zip(dims, labels, strict=True)}
            array = xr.DataArray(values, {**coords, row: np.arange(cells.shape[0])}, (*SAMPLE_DIMS, row))
        else:
            # Nodes of one group share their dimensions' labels, so one with other blanks needs its own.
            own = [
                names.fresh(f"{dim}_{stored}")
                if dim in dataset.dims and not np.array_equal(dataset[dim], along)
                else dim
                for dim, along in zip(dims, labels, strict=True)
            ]
            array = xr.DataArray(values, dict(zip(own, labels, strict=True)), (*SAMPLE_DIMS, *own))
            array = array.squeeze([own[axis] for axis in vectors if len(labels[axis]) == 1], drop=True)
        dataset[stored] = array.assign_attrs(nodes=", ".join(nodes))
    tree = fit.tree.copy()
    tree["log_likelihood"] = xr.DataTree(dataset)
    return tree
