"""A piece's log density as a table over the states of summed cells."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.traversal import toposort

from hydedsl.evaluate.cells import broadcast, with_shape
from hydedsl.evaluate.densities import log_density
from hydedsl.evaluate.enumeration import Enumeration
from hydedsl.evaluate.laws import Branch, Distribution, resolve
from hydedsl.evaluate.pieces import Site
from hydedsl.native.interpret import failure_value
from hydedsl.network.arrays import Array, is_symbolic, shape_of


def log_table(evaluator: Enumeration, site: Site) -> Array:
    """By combination and cell, with length 1 where it does not vary."""
    branches, event = resolve(evaluator, site), site.cells.event
    value = evaluator.cells(site.piece.node.name, [index[None] for index in site.cells.indices], 2 + len(event))
    return table_of(branches, value, event)


def table_of(branches: list[Branch], value: Array, event: tuple[int, ...]) -> Array:
    """The same, for a law that is resolved."""
    ndim = value.ndim - len(event)
    shape = np.broadcast_shapes(*(shape_of(array)[:ndim] for array in (value, *_arrays(branches))))
    return separate_densities(branches, broadcast(value, (*shape, *event)), event)


def separate_densities(branches: list[Branch], value: Array, event: tuple[int, ...]) -> Array:
    """`log_density`, in which invalid parameters rule out their own cell alone."""
    density = log_density(branches, value, event)
    inputs = [array for array in (value, *_arrays(branches)) if is_symbolic(array)]
    density = with_shape(_checked_by_entry(density, inputs), shape_of(density))
    return pt.switch(pt.isnan(density), -np.inf, density)


def _arrays(branches: Sequence[Branch]) -> Iterator[Array]:
    for branch in branches:
        law, found = branch.outcome, [branch.taken]
        if isinstance(law, Distribution):
            found += [
                *law.parameters.values(),
                law.lower,
                law.upper,
                *(vars(law.censoring).values() if law.censoring else ()),
            ]
        else:
            found.append(law)
        yield from (array for array in found if array is not None)


def _checked_by_entry(density: Array, inputs: Sequence[Any]) -> Array:
    """PyMC judges each parameter as a whole."""
    rebuilt: dict[Any, Any] = {}
    for node in toposort([density], blockers=inputs):
        arguments = [rebuilt.get(variable, variable) for variable in node.inputs]
        if isinstance(node.op, CheckParameterValue):
            result = arguments[0]
            for holds in (holds for check in arguments[1:] for holds in _conditions(check)):
                holds = holds.all(axis=tuple(range(result.ndim, holds.ndim))) if holds.ndim > result.ndim else holds
                result = pt.switch(holds, result, np.float64(failure_value(node.op)))
            rebuilt[node.outputs[0]] = result
        elif arguments != node.inputs:
            rebuilt.update(zip(node.outputs, node.op.make_node(*arguments).outputs, strict=True))
    return rebuilt.get(density, density)


def _conditions(check: Any) -> Iterator[Any]:
    kind = type(check.owner.op).__name__ if check.owner else ""
    if kind in ("ScalarFromTensor", "MakeVector") or (kind == "All" and not check.ndim):
        for part in check.owner.inputs:
            yield from _conditions(part)
    else:
        yield check
