"""The joint distribution of a few finite cells under a posterior, as that of one node which numbers their states."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from hydedsl.errors import InferenceError
from hydedsl.inference.averaged.averaging import first_run
from hydedsl.inference.question import Question
from hydedsl.network.expressions import Apply, Constant, Expr, Locate, Ref
from hydedsl.network.laws import Point
from hydedsl.network.network import Line, Node, Role
from hydedsl.results.answer import cell_index, state_index
from hydedsl.results.tally import Tally

_MOST_COMBINATIONS = 1024
_TOGETHER = "the targets together"

type Cell = tuple[str, tuple[int, ...]]


def _exactly(question: Question) -> dict[str, Tally]:
    # Nothing is drawn for an exact answer.
    return first_run(question, "exact", np.random.default_rng(0), is_detailed=False).tallies


def _joint(question: Question, states: dict[Cell, np.ndarray]) -> np.ndarray:
    shape = [len(each) for each in states.values()]
    if prod(shape) > _MOST_COMBINATIONS:
        message = (
            f"with a posterior, the targets may have {_MOST_COMBINATIONS:,} combinations of labels, and these have more"
        )
        raise InferenceError(message, hint="`query` and `predict` give each cell's own distribution")
    code: Expr = Constant(0.0)
    for (name, cell), own in states.items():
        found = Locate(Ref(name, tuple(Constant(float(index)) for index in cell)), tuple(own.tolist()))
        place = Apply("max", (found, Constant(0.0)))
        code = Apply("+", (Apply("*", (code, Constant(float(len(own))))), place))
    node = Node(_TOGETHER, Role.DETERMINISTIC, (), tuple(range(prod(shape))), (Line((), Point(code)),), finite=True)
    tallies = _exactly(replace(question.with_nodes({_TOGETHER: node}, {}), targets=[_TOGETHER]))
    return tallies[_TOGETHER].table().to_numpy().reshape(shape)


def _states(question: Question) -> dict[str, np.ndarray]:
    found = {}
    for name, tally in _exactly(question).items():
        if (states := tally.states) is None:
            raise InferenceError(f"`{name}` takes too many values to list", question.network.nodes[name].span)
        found[name] = states
    return found


def joint(question: Question) -> pd.Series:
    states, names = _states(question), list(question.targets)
    table = _joint(question, {(name, ()): each for name, each in states.items()})
    levels = [state_index(question.network.nodes[name], question.plan.frame, each) for name, each in states.items()]
    index = pd.MultiIndex.from_product(levels, names=names) if len(names) > 1 else levels[0].rename(names[0])
    return pd.Series(table.ravel(), index, name="probability")


def information(question: Question) -> pd.Series:
    """The bits that each other target which is not known tells about the first."""
    states, (target, *names) = _states(question), question.targets
    bits = pd.Series(0.0, [name for name in names if name not in question.plan.settled], name="bits")
    for name in bits.index:
        table = _joint(question, {(each, ()): states[each] for each in (target, name)})
        bits[name] = rel_entr(table, np.outer(table.sum(axis=1), table.sum(axis=0))).sum() / np.log(2)
    return bits.clip(lower=0).sort_values(ascending=False, kind="stable")


def may_list(question: Question) -> bool:
    """Whether the targets' unknown cells can have few enough combinations."""
    plan, bits = question.plan, 0.0
    for node in map(question.network.nodes.__getitem__, question.targets):
        labels = 2 if node.labels is None else len(plan.frame.labels_of(node.labels))
        bits += np.log2(labels) * (np.isnan(plan.known.values[node.name]) & plan.frame.exists(node)).sum()
    return bool(bits <= np.log2(_MOST_COMBINATIONS))


def most_probable(question: Question) -> dict[str, Any]:
    states, frame, nodes = _states(question), question.plan.frame, question.network.nodes
    values = {name: np.array(question.plan.known.values[name]) for name in states}
    blank = {name: np.argwhere(np.isnan(array) & frame.exists(nodes[name])) for name, array in values.items()}
    cells = {(name, tuple(cell)): states[name] for name in states for cell in blank[name].tolist()}
    table = _joint(question, {cell: own for cell, own in cells.items() if len(own) > 1})
    places = iter(np.unravel_index(table.argmax(), table.shape))
    for (name, cell), own in cells.items():
        values[name][cell] = own[next(places) if len(own) > 1 else 0]
    best = {}
    for name, array in values.items():
        node = nodes[name]
        labels = state_index(node, frame, states[name])[np.searchsorted(states[name], array[frame.exists(node)])]
        best[name] = pd.Series(labels, cell_index(node, frame), name=name) if node.axes else labels.tolist()[0]
    return best
