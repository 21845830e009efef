"""Sampled tables for `predict`, with the work where it is needed.

Rows that lack only labels are asked apart, since they can be exact. Those whose weights collapse are asked again.
"""

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np
import pandas as pd

from hydedsl.data import Observations
from hydedsl.inference.averaged import averaging
from hydedsl.inference.averaged.runs import Run
from hydedsl.inference.question import Held, Question
from hydedsl.inference.reuse import at_codes
from hydedsl.network.expressions import Anchor, Lag, Over, Position, Reduce, Ref, Term, children
from hydedsl.network.network import Network
from hydedsl.results.mixtures import moments
from hydedsl.results.tally import Points, Tally

type Tabled = tuple[dict[str, pd.DataFrame], str, str]
"""Each target's table, with a row for each cell; the method; and a note."""


def tables_by_kind_of_row(question: Question, answered: Callable[[Question], Tabled]) -> Tabled | None:
    """If some rows lack numbers and the others do not, and they can be asked apart."""
    if not (found := _rows_that_lack_numbers(question)):
        return None
    dimension, lacks = found
    plain, rest = np.flatnonzero(~lacks), np.flatnonzero(lacks)
    first, own_method, own_note = answered(_at_rows(question, dimension, plain))
    second, method, note = answered(_at_rows(question, dimension, rest))
    tables = {
        name: _joined(
            first[name].set_axis(_cells(question, name, dimension, plain)),
            second[name].set_axis(_cells(question, name, dimension, rest)),
        )
        for name in question.targets
    }
    others = own_note or "They are exact."
    note = f"{len(rest):,} of {len(lacks):,} rows lack a number. {note} The others were asked apart. {others}"
    return tables, own_method if method == "exact" else method, note


def _rows_that_lack_numbers(question: Question) -> tuple[str, np.ndarray] | None:
    """The dimension of the rows, and a mask along it."""
    nodes, frame = question.plan.network.nodes, question.plan.frame
    read = {name for piece in (*question.unknown, *question.informative) for name in piece.parents}
    pieces = [p for p in question.unknown if p.is_random and not p.node.finite and p.node.name in read]
    if not (axes := [axis for piece in pieces for axis in piece.node.axes]) or frame.series:
        return None
    dimension, own = max(axes, key=lambda axis: len(frame.labels[axis])), {*question.uncertain, *question.targets}
    if any(nodes[name].axes.count(dimension) != 1 or nodes[name].labels == dimension for name in own):
        return None
    lacks = np.zeros(len(frame.labels[dimension]), bool)
    for piece in pieces:
        mask = np.broadcast_to(piece.mask, frame.shape(piece.node))
        lacks[np.nonzero(mask)[piece.node.axes.index(dimension)]] = True
    return (dimension, lacks) if not lacks.all() and _are_apart(question, dimension) else None


def sampled_tables(question: Question, rng: np.random.Generator) -> Tabled:
    run = averaging.first_run(question, "auto", rng, is_detailed=False)
    if run.weak and not (found := _weak_rows(question, run)):
        run = averaging.rescued(question, run, rng)
        run.weak = {}
    tables, note = _tables(question, run), averaging.description(question, run)
    if run.weak and found:
        dimension, rows = found
        again, _, more = sampled_tables(_at_rows(question, dimension, rows), rng)
        for name, table in again.items():
            cells = _cells(question, name, dimension, rows)
            better = table.set_axis(cells)[run.weak[name].ravel()[cells]]
            tables[name] = _joined(tables[name].drop(index=better.index), better)
        note += f" {len(rows):,} of {len(question.plan.frame.labels[dimension]):,} rows were done again: {more}"
    return tables, run.method, note


def _cells(question: Question, name: str, dimension: str, rows: np.ndarray) -> np.ndarray:
    """The places of a node's cells in these rows, among all its cells."""
    node = question.network.nodes[name]
    shape = question.plan.frame.shape(node)
    return at_codes(np.arange(prod(shape)).reshape(shape), node.axes, {dimension: rows}).ravel()


def _tables(question: Question, run: Run) -> dict[str, pd.DataFrame]:
    tallies = dict(run.tallies)
    for name, draws in run.draws.items():
        tallies[name] = Tally(question.network.nodes[name], question.plan.frame, 1, with_quantiles=False)
        tallies[name].add(np.zeros(len(draws)), np.ones((len(draws), 1)), Points(draws.reshape(len(draws), -1)))
    return {name: tally.table() for name, tally in tallies.items()}


def _weak_rows(question: Question, run: Run) -> tuple[str, np.ndarray] | None:
    """The longest dimension of the evidence and the codes along it, if they are few and can be taken out alone."""
    nodes, frame = question.network.nodes, question.plan.frame
    axes = [axis for piece in question.informative for axis in piece.node.axes]
    if not axes or frame.series:
        return None
    dimension = max(axes, key=lambda axis: len(frame.labels[axis]))
    codes = [
        np.nonzero(mask)[nodes[name].axes.index(dimension)]
        for name, mask in run.weak.items()
        if dimension in nodes[name].axes
    ]
    rows = np.unique(np.concatenate(codes))
    is_apart = _are_apart(question, dimension)
    is_plain = all(nodes[name].axes.count(dimension) < 2 and nodes[name].labels != dimension for name in run.weak)
    return (dimension, rows) if is_apart and is_plain and 0 < len(rows) <= len(frame.labels[dimension]) // 2 else None


def _are_apart(question: Question, dimension: str) -> bool:
    return all(_keeps_to_own_row(question, each.law, dimension) for each in (*question.unknown, *question.informative))


def _keeps_to_own_row(question: Question, term: Term, dimension: str) -> bool:
    match term:
        case Reduce() if term in question.fixed:
            return True
        case Reduce(over=bound) if dimension in bound:
            return False
        case Over(bound) | Anchor(bound) | Lag(bound) | Position(bound) if bound == dimension:
            return False
        case Ref(name, indices):
            pairs = zip(question.network.nodes[name].axes, indices, strict=True)
            return all(
                index == Position(axis)
                if axis == dimension
                else not index or _keeps_to_own_row(question, index, dimension)
                for axis, index in pairs
            )
    return all(_keeps_to_own_row(question, child, dimension) for child in children(term))


def _at_rows(question: Question, dimension: str, rows: np.ndarray) -> Question:
    """Whatever the data settles keeps the value that it had among all the rows."""
    assert not isinstance(question.kept, Held)
    plan, only, kept = question.plan, {dimension: rows}, question.kept and question.kept.at(dimension, rows)
    nodes, lines = dict(plan.network.nodes), question.open_lines()
    lines |= {
        name: np.full(mask.shape, -1)
        for name, mask in (question.kept.cells if question.kept else {}).items()
        if name in nodes and name not in lines
    }
    nodes |= {name: replace(node, lines=(), informed_by=()) for name, node in nodes.items() if name not in lines}
    values, lines = (
        {name: at_codes(a, nodes[name].axes, only) for name, a in each.items()} for each in (plan.known.values, lines)
    )
    frame = replace(plan.frame, labels={**plan.frame.labels, dimension: plan.frame.labels[dimension][rows]})
    fixed = {term: (free, at_codes(array, free, only)) for term, (free, array) in question.fixed.items()}
    network, observations = Network(plan.network.dimensions, nodes), Observations(frame, values, lines)
    return replace(question, network=network, observations=observations, kept=kept, fixed=fixed)


def _joined(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Either may have values of a count that the other never drew, or so many that it gives moments instead."""
    if table.columns.equals(rows.columns):
        return pd.concat([table, rows]).sort_index()
    if "mean" in table or "mean" in rows:
        return _joined(_moments(table), _moments(rows))
    states = table.columns.union(rows.columns)
    return _joined(*(each.reindex(columns=states, fill_value=0.0) for each in (table, rows)))


def _moments(table: pd.DataFrame) -> pd.DataFrame:
    if "mean" in table:
        return table
    chances = table.to_numpy()
    mean, sd = moments(chances, np.broadcast_to(table.columns.to_numpy(float), chances.shape), np.zeros(()))
    return pd.DataFrame({"mean": mean, "sd": sd}, table.index)
