"""Runs a schedule of elimination in PyTensor: up to the sum, and back down to a draw of the summed cells."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from math import prod
from operator import add

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from hydedsl.elimination.plates import Plate, Step, Term
from hydedsl.evaluate.cells import broadcast, ramp, take, with_shape
from hydedsl.evaluate.enumeration import Enumeration
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.lowering.runs import sum_of_runs
from hydedsl.lowering.tables import log_table
from hydedsl.network.arrays import Array, shape_of
from hydedsl.plan.summing import Rows, Sums

# A window's weights are close to a Gaussian's, and vanish over six of its standard deviations from the middle.
_TAPER = 20


class Summation:
    """`positions` has the middle of the window of each variable of a `moving` node, in a row.

    A window's weights have the same integral over its position for every count. So the position is an auxiliary
    variable that leaves the posterior as it is, and makes the density smooth.

    A table has an axis for each member, and a last for the kinds of rows. Any of them may have length 1 instead.
    """

    def __init__(self, evaluator: Evaluator, sums: Sums, positions: Mapping[str, Array]) -> None:
        self._evaluator, self._sums, self._ids = evaluator, sums, sums.coupling.ids
        self._least = dict(sums.variables.least)
        self._variables = replace(sums.variables, least=self._least)
        windows = []
        for name in sums.moving:
            width = sums.states[name].count
            least, ids = disconnected_grad(pt.floor(positions[name])) - (width // 2 - 1), self._ids[name]
            reach = (least + np.arange(float(width))[:, None] - positions[name]) / (width / 2)
            windows.append(_TAPER * pt.log1p(-(reach**2)))
            self._least[name] = take(least, [(ids - ids[ids >= 0].min()).clip(0)], ids.ndim)
        self._tables = [self._table(*pair) for pair in zip(sums.rows, sums.schedule.plates, strict=False)] + windows
        self._joined = []
        for step in sums.schedule.steps:
            self._joined.append(
                broadcast(reduce(add, (self._term(term, step) for term in step.terms)), _shape(step.joined))
            )
            self._tables.append(_log_sum(self._joined[-1]))

    def totals(self) -> Iterator[tuple[int, Array]]:
        """The plates that have no members, each with its log density for one row of each kind."""
        for place, (plate, table) in enumerate(zip(self._sums.schedule.plates, self._tables, strict=True)):
            if not plate.shape:
                yield place, broadcast(table, _shape(plate))

    def drawn(self, uniforms: Array) -> dict[str, Array]:
        """The summed nodes, drawn from their joint conditional with a number between 0 and 1 for each variable."""
        states = pt.zeros(self._sums.coupling.count)
        for step, table in zip(reversed(self._sums.schedule.steps), reversed(self._joined), strict=True):
            own, *others = step.joined.members.T
            codes = [take(states, [members[None]], 2).astype("int64") for members in others]
            logs = take(table, [ramp(step.joined.shape[0], 0, 2), *codes, step.joined.kinds.of_row[None]], 2)
            running = pt.cumsum(pt.exp(logs - logs.max(axis=0, keepdims=True)), axis=0)
            state = (running[:-1] <= take(uniforms, [own], 1) * running[-1]).astype("float64").sum(axis=0)
            states = _added_at(states, own, state)
        values = {}
        for name, ids in self._ids.items():
            value = self._least[name] + take(states, [np.maximum(ids, ids[ids >= 0].min())], ids.ndim)
            values[name] = value if (ids >= 0).all() else pt.where(ids >= 0, value, self._evaluator.values[name])
        return values

    def _table(self, rows: Rows, plate: Plate) -> Array:
        if runs := rows.runs:
            densities = self._densities(rows, runs.rows, np.array(np.unravel_index(runs.starts, plate.shape))[:, None])
            table = sum_of_runs(runs, broadcast(densities[0], runs.rows.shape), (prod(plate.shape), len(plate.members)))
        else:
            states = np.indices(plate.shape).reshape(len(plate.shape), prod(plate.shape), 1)
            table = self._densities(rows, plate.kinds.first, states)
        combinations, kinds = shape_of(table)
        shape = (*(plate.shape if combinations > 1 else [1] * len(plate.shape)), kinds)
        return table if shape_of(table) == shape else with_shape(table.reshape(shape), shape)

    def _densities(self, rows: Rows, chosen: np.ndarray, states: np.ndarray) -> Array:
        # An index that a state takes past an end rules that state out.
        evaluator = Enumeration(
            replace(self._evaluator, undefined=np.nan), self._variables, rows.members[chosen], states
        )
        return log_table(evaluator, rows.piece.site(states.shape[1], rows.piece.cells.at(rows.places[chosen])))

    def _term(self, term: Term, step: Step) -> Array:
        table, ndim = self._tables[term.source], len(step.joined.shape) + 1
        *lengths, kinds = shape_of(table)
        width = len(step.joined.kinds.first)
        # Where every target has as many rows, they lie in layers, whose sum is vector code. A scatter is not.
        is_even = np.array_equal(term.targets, np.repeat(np.arange(width), len(term.targets) // width))
        columns, weights = (
            each.reshape(width, -1).T if is_even else each[None] for each in (term.columns, term.weights)
        )
        axes = [ramp(length, axis, ndim + 1) for length, axis in zip(lengths, term.axes, strict=True)]
        if kinds > width and np.array_equal(columns.ravel(), np.arange(kinds)):
            layers = with_shape(table.reshape(shape := (*lengths, *columns.shape)), shape)
            part = take(
                layers, [*axes, *(ramp(n, at, ndim + 1) for at, n in enumerate(columns.shape, ndim - 1))], ndim + 1
            )
        else:
            columns = columns if kinds > 1 else np.zeros((len(columns), 1), np.int64)
            part = take(table, [*axes, columns[(None,) * (ndim - 1)]], ndim + 1)
        part = (part * weights.astype(float) if (weights > 1).any() else part).sum(axis=-2)
        if is_even:
            return part
        part = broadcast(part, (*shape_of(part)[:-1], len(term.targets)))
        return _added_at(pt.zeros((*shape_of(part)[:-1], width)), term.targets, part)


def _shape(plate: Plate) -> tuple[int, ...]:
    return (*plate.shape, len(plate.kinds.first))


def _added_at(array: Array, places: np.ndarray, part: Array) -> Array:
    """Along the last axis."""
    if shape_of(array)[-1] == 1:
        return array + part.sum(axis=-1, keepdims=True)
    is_run = (np.diff(places) == 1).all()
    return with_shape(
        array[..., slice(int(places[0]), int(places[-1]) + 1) if is_run else places].inc(part), shape_of(array)
    )


def _log_sum(table: Array) -> Array:
    """Over the first axis. Where every state is ruled out, it is minus infinity."""
    peak = disconnected_grad(pt.maximum(table.max(axis=0), -1e300))
    return peak + pt.log(pt.exp(table - peak).sum(axis=0))
