"""Which cell of each target a row of `predict`'s result is about."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hydedsl.data.dimensions import codes_of
from hydedsl.data.entries import Supply
from hydedsl.data.needs import Needs, signature
from hydedsl.errors import InferenceError, listing
from hydedsl.inference.question import Question
from hydedsl.network.network import Node, Role
from hydedsl.results.answer import cell_index


def layout(question: Question, supply: Supply | None) -> tuple[Mapping[str, np.ndarray | None], pd.Index | None]:
    """For each target, the rows' places among its cells, or -1; and the index, unless the rows are the table's own.

    Without a `supply` the rows are cases, in the order of the cells.
    """
    if supply is None:
        return dict.fromkeys(question.targets), None
    nodes, frame = [question.network.nodes[name] for name in question.targets], question.observations.frame
    codes, needs = _codes_by_row(question, supply), Needs(question.network)
    roots = {node.name: [needs.root(axis) for axis in node.axes] for node in nodes}
    if codes and all(len(set(axes) & codes.keys()) == len(axes) for axes in roots.values()):
        count = len(next(iter(codes.values())))
        return {
            node.name: _places([codes[root] for root in roots[node.name]], frame.shape(node), count) for node in nodes
        }, None
    widest: Node = max(nodes, key=lambda node: len(node.axes))
    if any(node.axes not in ((), widest.axes) for node in nodes):
        message = f"these rows do not say which cells of {listing(map(signature, nodes))} belong together"
        raise InferenceError(
            message, hint="pass one table with a column for each dimension, or predict them one by one"
        )
    cells = np.flatnonzero(frame.exists(widest))
    is_counted = len(widest.axes) == 1 and widest.axes[0] in frame.counted
    index = pd.RangeIndex(len(cells)) if is_counted else cell_index(widest, frame)
    return {node.name: cells if node.axes else 0 * cells for node in nodes}, index


def _codes_by_row(question: Question, supply: Supply) -> dict[str, np.ndarray]:
    """If the data is one table, each row's code along the dimensions that it labels, counts, or gives by an input."""
    if len(supply.row_keys) != 1:
        return {}
    needs, observations = Needs(question.network), question.observations
    keys = [key for key in supply.row_keys[0] if key.dimension in observations.frame.labels]
    codes = {key.dimension: codes_of(needs, key, observations.frame.labels[key.dimension]) for key in keys}
    holders: dict[str, list[Node]] = {}
    for node in (question.network.nodes[name] for name in observations.values):
        if node.role is Role.INPUT and isinstance(node.labels, str) and node.axes:
            holders.setdefault(needs.root(node.labels), []).append(node)
    for dimension, (node, *others) in holders.items():
        if not others and dimension not in codes and all(needs.root(axis) in codes for axis in node.axes):
            own = [codes[needs.root(axis)] for axis in node.axes]
            places = _places(own, observations.frame.shape(node), len(own[0]))
            codes[dimension] = np.nan_to_num(np.append(observations.values[node.name], -1)[places], nan=-1).astype(int)
    return codes


def _places(codes: list[np.ndarray], shape: tuple[int, ...], count: int) -> np.ndarray:
    places = np.zeros(count, np.int64)
    for own, length in zip(codes, shape, strict=True):
        places = np.where((places < 0) | (own < 0), -1, places * length + own)
    return places
