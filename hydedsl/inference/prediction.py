"""The targets' distributions for each row of a table: a case of its own, or a cell of the model's dimensions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hydedsl.data import Data, Observations, bind, observations_on
from hydedsl.data.files import SUFFIXES
from hydedsl.data.needs import Needs
from hydedsl.data.sources import gather
from hydedsl.errors import DataError, InferenceError
from hydedsl.inference.averaged.rows import layout
from hydedsl.inference.exact.case import Impossible, case_of
from hydedsl.inference.exact.catalogue import Catalogue
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.exact.system import system_for
from hydedsl.inference.options import generator
from hydedsl.inference.queries import Queries
from hydedsl.inference.question import Question
from hydedsl.inference.widening import with_cases
from hydedsl.kernels.junction import WANTED
from hydedsl.network.network import Network
from hydedsl.network.rewriting import CASES

# Beyond this, what one row's own findings cut away is worth more than doing many rows at once.
_MOST_ENTRIES_TOGETHER = 500_000

type Tables = Mapping[str, pd.DataFrame]


def predict(queries: Queries, rows: Data, targets: Any, posterior: Any, seed: Any) -> pd.DataFrame:
    names, network, fit = queries.names(targets), queries.network, None
    if not names:
        raise InferenceError("`predict` needs one target at least")
    if posterior is not None:
        from hydedsl.inference.averaged import fitted
        from hydedsl.results.stored import read_fit

        fit = read_fit(network, posterior)
    rows, has_cases = _records_as_table(rows), not any(network.nodes[name].axes for name in names)
    if has_cases:
        network = with_cases(network, fitted.shared_by_cases(fit) if fit else ())
        for name in (name for name in names if not network.nodes[name].axes):
            raise InferenceError(f"`{name}` is the same in every row", network.nodes[name].span, "ask `query` for it")
    data = _without(rows, names)
    supply = gather(Needs(network), data) if fit or not has_cases else None
    if supply and not supply.keys():
        raise DataError("the rows give no node of the model", hint="pass a table, with a column for each that is known")
    if fit:
        question = fitted.ask_with(fit, network, names, data, ignored=names, supply=supply)
    else:
        observations = bind(network, data)
        values = {name: array for name, array in observations.values.items() if name not in names}
        question = Question(network, replace(observations, values=values), names, {})
    places, index = layout(question, None if has_cases else supply)
    tables, about = _tables(queries, question, generator(seed))
    table = pd.concat({name: _at(tables[name], places[name]) for name in names}, axis=1)
    if index is None:
        index = rows.index if isinstance(rows, pd.DataFrame) else pd.RangeIndex(len(table))
    table.index, table.attrs = index, about
    return table


def _at(table: pd.DataFrame, places: np.ndarray | None) -> pd.DataFrame:
    return table if places is None else table.reindex(places).reset_index(drop=True)


def _tables(queries: Queries, question: Question, rng: np.random.Generator) -> tuple[Tables, dict[str, Any]]:
    """Each target's, with a row for each cell, whether or not it exists; and how they were found."""
    why = ""
    if not question.kept:
        try:
            return _exactly(queries, question), {"method": "exact", "exact": True, "note": ""}
        except OutOfReach as reason:
            why = f"There is no exact answer within reach, because {reason}. "
    from hydedsl.inference.averaged.retrying import Tabled, sampled_tables, tables_by_kind_of_row

    def answered(part: Question) -> Tabled:
        if not part.kept:
            with suppress(OutOfReach):
                return _by_elimination(part), "exact", ""
        return sampled_tables(part, rng)

    try:
        found = tables_by_kind_of_row(question, answered)
    except (Impossible, DataError):
        found = None  # Only the whole question knows where a row was given, to name it.
    tables, method, note = found or sampled_tables(question, rng)
    is_exact = method == "exact" and not question.kept
    return tables, {"method": method, "exact": is_exact, "note": "" if is_exact else f"{why}{note}".strip()}


def _exactly(queries: Queries, question: Question) -> Tables:
    network, observations, names = question.network, question.observations, question.targets
    has_cases, values = CASES in network.dimensions, observations.values
    try:
        if has_cases and queries.catalogue:
            found = queries.catalogue.found(values, len(observations.frame.labels[CASES]))
            if found is not None:
                return _by_catalogue(queries.catalogue, found, names)
        return _by_elimination(question)
    except Impossible as failure:
        if not has_cases:
            queries.blame(question)
        row = failure.args[0] if failure.args else _first_impossible(network, observations)
        place = next((observations.place(name, (row,)) for name in values if values[name].ndim == 1), f"row {row + 1}")
        queries.blame(_some_rows(queries.network, observations, row), place.rpartition(", column")[0] or place)


def _by_elimination(question: Question) -> dict[str, pd.DataFrame]:
    marginals = case_of(system_for(question)).marginals(question.targets)
    return {name: marginals.table(name) for name in question.targets}


def _records_as_table(rows: Data) -> Data:
    """A dict of single values is one row, and a list of such dicts is several."""
    records = rows if isinstance(rows, list | tuple) else [rows]
    if records and all(isinstance(each, Mapping) and all(map(_is_single, each.values())) for each in records):
        return pd.DataFrame(list(records))
    return rows


def _is_single(value: Any) -> bool:
    return not value.lower().endswith(tuple(SUFFIXES)) if isinstance(value, str) else pd.api.types.is_scalar(value)


def _without(rows: Data, names: Sequence[str]) -> Data:
    """The rows in their own order, with whatever the targets' columns hold blanked out."""
    if isinstance(rows, pd.DataFrame):
        rows = rows.reset_index(drop=not any(rows.index.names) or not set(rows.index.names).isdisjoint(rows.columns))
        return rows.assign(**{name: np.nan for name in names if name in rows})
    if rows is None:
        raise DataError("`predict` needs rows", hint="pass a table, with a column for each node that is known")
    return rows


def _by_catalogue(catalogue: Catalogue, found: np.ndarray, names: Sequence[str]) -> Tables:
    system, graph = catalogue.system, catalogue.system.graph
    roles = np.zeros(len(found), np.int8)
    roles[[system.scalars[name] for name in names]] = WANTED
    # Nodes that every row gives drop out of the tables.
    if graph.cost <= _MOST_ENTRIES_TOGETHER or (found >= 0).all(axis=1).sum() == (found >= 0).any(axis=1).sum():
        logs, chances, _ = graph.solve(found, roles)
    else:
        distinct, which = np.unique(found, axis=1, return_inverse=True)
        solutions = [graph.solve(case[:, None].copy(), roles)[:2] for case in distinct.T]
        logs, chances = (np.concatenate(each, axis=-1)[..., which] for each in zip(*solutions, strict=True))
    if not (is_possible := logs > -np.inf).all():
        raise Impossible(int(is_possible.argmin()))
    ends = (roles * graph.sizes).cumsum()
    spans = {
        name: slice(ends[system.scalars[name]] - len(system.index(name)), ends[system.scalars[name]]) for name in names
    }
    return {name: pd.DataFrame(chances[span].T, columns=system.index(name), copy=False) for name, span in spans.items()}


def _some_rows(network: Network, observations: Observations, rows: slice | int) -> Question:
    """`rows` is a slice for the network of many cases, or one row for the network itself."""
    frame = observations.frame
    labels = {**frame.labels, CASES: np.atleast_1d(frame.labels[CASES][rows])}
    values = {name: np.asarray(array[rows]) for name, array in observations.values.items()}
    return Question(network, observations_on(network, replace(frame, labels=labels), values), (), {})


def _first_impossible(cases: Network, observations: Observations) -> int:
    low, high = 0, len(observations.frame.labels[CASES])
    while high - low > 1:
        middle = (low + high) // 2
        is_possible = case_of(system_for(_some_rows(cases, observations, slice(low, middle)))).is_possible()
        low, high = (middle, high) if is_possible else (low, middle)
    return low
