"""Fixed policies: the table that lists them, and the one that compares them."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hydedsl.data import bind
from hydedsl.decisions.problem import Cell, Problem
from hydedsl.errors import DataError, InferenceError, did_you_mean
from hydedsl.network.network import Dimension, Network
from hydedsl.network.rewriting import CASES
from hydedsl.results.answer import MOMENTS, MOST_STATES, QUANTILES

_MOST_POLICIES = 10_000


class Outcome(NamedTuple):
    """The utility under one policy. `shares` has the chance of each of the `totals`, which increase."""

    mean: float
    sd: float
    standard_error: float
    totals: np.ndarray
    shares: np.ndarray

    def quantiles(self) -> np.ndarray:
        below = self.shares.cumsum()
        return self.totals[np.searchsorted(below, below[-1] * (np.array(QUANTILES) - 1e-12))]


def sampled_distribution(utilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and their shares; where there are many, equally likely quantiles stand for them."""
    totals, counts = np.unique(utilities, return_counts=True)
    if len(totals) > MOST_STATES:
        places = ((np.arange(MOST_STATES) + 1 - 1e-9) * len(utilities) / MOST_STATES).astype(np.intp)
        places[-1] = (places[-2] + places[-1] + 1) // 2
        totals, counts = np.unique(totals.repeat(counts)[places], return_counts=True)
    return totals, counts / counts.sum()


class Comparison(pd.DataFrame):
    """A row for each policy. `distributions` maps a row's label to a Series of the chance of each utility."""

    _metadata = ["distributions"]  # noqa: RUF012 (pandas declares it so)
    distributions: Mapping[Any, pd.Series]


class Policies(NamedTuple):
    """`codes` has a row for each policy, and a column for each open cell."""

    codes: np.ndarray
    labels: pd.Index


def policies_in(problem: Problem, table: Any) -> Policies:
    """A decision's column sets all its open cells; or each has a column of its own, such as `treat[3]`."""
    cells = problem.open_cells
    if table is None:
        sizes = [len(problem.choices(cell.node)) for cell in cells]
        if prod(sizes) > _MOST_POLICIES:
            message = f"the decisions have more than {_MOST_POLICIES:,} combinations"
            raise InferenceError(message, hint="list those to compare in `policies`; `decide` finds the best")
        codes = np.indices(sizes).reshape(len(sizes), prod(sizes)).T
        columns = {problem.name_of(cell): (cell.node, codes[:, place]) for place, cell in enumerate(cells)}
    else:
        columns = _columns(problem, table)
        count = max((len(column) for _, column in columns.values()), default=0)
        if not 0 < count <= _MOST_POLICIES:
            names = ", ".join(f"`{node.name}`" for node in problem.decisions) or "none in this model"
            raise DataError(f"`policies` needs 1 to {_MOST_POLICIES:,} rows, and a column for each decision: {names}")
        codes = np.array([_column_for(problem, cell, columns) for cell in cells], np.intp).reshape(-1, count).T
    levels = [problem.choices(node)[codes].rename(name) for name, (node, codes) in columns.items()]
    return Policies(codes, pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else next(iter(levels), pd.Index([0])))


def _columns(problem: Problem, table: Any) -> dict[str, tuple[str, np.ndarray]]:
    """By heading, the decision and its codes. The rules for data read them, as the rows of a table."""
    if isinstance(table, Mapping | pd.Series):
        rows = max(
            (len(own) for _, own in table.items() if isinstance(own, Sized) and pd.api.types.is_list_like(own)),
            default=1,
        )
        table = {name: [own] * rows if pd.api.types.is_scalar(own) else own for name, own in table.items()}
    if isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table):
        table = pd.DataFrame(list(table))
    if isinstance(table, pd.DataFrame):
        table = table.reset_index(drop=not any(table.index.names)).dropna(how="all")
    owners = {node.name: node.name for node in problem.decisions}
    owners |= {problem.name_of(cell): cell.node for cell in problem.open_cells}
    nodes = {
        name: replace(node, name=name, axes=(CASES,), informed_by=(), labels=tuple(problem.choices(owner).tolist()))
        for name, owner in owners.items()
        for node in [problem.network.nodes[owner]]
    }
    columns = {}
    for name, codes in bind(Network({CASES: Dimension(CASES)}, nodes), table).values.items():
        if np.isnan(codes).any():
            raise DataError(f"row {np.isnan(codes).argmax() + 1} of `policies` has no choice for `{name}`")
        given = [problem.given(cell) for cell in problem.cells_of(owners[name])]
        if not np.isnan(given).any() and not np.equal.outer(codes, given).all():
            raise DataError(f"the evidence gives `{name}` another value than `policies` does")
        columns[name] = owners[name], codes.astype(np.intp)
    return columns


def _column_for(problem: Problem, cell: Cell, columns: Mapping[str, tuple[str, np.ndarray]]) -> np.ndarray:
    if found := columns.get(name := problem.name_of(cell)) or columns.get(cell.node):
        return found[1]
    hint = did_you_mean(name, columns) if cell.codes else None
    raise DataError(f"`policies` has no column `{name}`", hint=hint or "add one, or fix the decision in the evidence")


def comparison_of(labels: pd.Index, outcomes: Sequence[Outcome]) -> Comparison:
    rows = [(each.mean, each.sd, each.standard_error, *each.quantiles()) for each in outcomes]
    table = Comparison(np.array(rows), labels, ["expected_utility", "sd", "standard_error", *MOMENTS[2:]])
    table.distributions = {
        label: pd.Series(each.shares, pd.Index(each.totals, name="utility"), name="probability")
        for label, each in zip(labels.tolist(), outcomes, strict=True)
    }
    return table
