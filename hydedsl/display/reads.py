"""Which steps of which nodes a line reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from hydedsl.network import expressions as e
from hydedsl.network.functions import FUNCTIONS
from hydedsl.network.network import Line, Network, Node

_MOST_LAGS = 10_000


@dataclass(frozen=True)
class Read:
    """Of a node with time, it is `lags` steps back, or at an `anchor`; with neither, it may be at any step.

    `is_lagged` holds also where only the data can tell how far back.
    """

    node: str
    lags: tuple[int, ...] = ()
    anchor: e.Anchor | None = None
    is_lagged: bool = False


def time_axis(network: Network, node: Node) -> int | None:
    return node.axes.index(network.time.name) if network.time and network.time.name in node.axes else None


def reads_of(network: Network, line: Line) -> list[Read]:
    return list(dict.fromkeys(_reads(network, line.law, False)))


def _reads(network: Network, term: e.Term, is_bound: bool) -> Iterator[Read]:
    """Under `for t`, the time `is_bound`, and no longer the step of the cell on the left."""
    if isinstance(term, e.Ref) and not term.data:
        axis = time_axis(network, network.nodes[term.node])
        yield Read(term.node) if axis is None else _over_time(network, term.node, term.indices[axis], is_bound)
    if network.time and isinstance(term, e.Over | e.Reduce):
        is_bound |= network.time.name in ((term.dimension,) if isinstance(term, e.Over) else term.over)
    for child in e.children(term):
        yield from _reads(network, child, is_bound)


def _over_time(network: Network, name: str, index: e.Expr | None, is_bound: bool) -> Read:
    assert network.time
    match index:
        case e.Anchor():
            return Read(name, anchor=index)
        case e.Position(network.time.name) if not is_bound:
            return Read(name, (0,))
        case e.Lag(network.time.name, steps) if not is_bound:
            return Read(name, tuple(sorted({int(n) for n in _values(network, steps) if n >= 0})), is_lagged=True)
    return Read(name)


def _values(network: Network, expr: e.Expr) -> set[float]:
    """All that a lag may be, or nothing if that is not plain."""
    match expr:
        case e.Constant(value):
            return set(np.ravel(value).tolist())
        case e.LabelValue(_, labels, False):
            listed = (network.dimensions[labels].labels or ()) if isinstance(labels, str) else labels
            return {label for label in listed[:_MOST_LAGS] if isinstance(label, int | float)}
        case e.Apply(function, arguments):
            options = [_values(network, argument) for argument in arguments]
            if 0 < np.prod([len(each) for each in options], dtype=float) <= _MOST_LAGS:
                with np.errstate(all="ignore"):
                    found = FUNCTIONS[function](*np.array(list(product(*options)), float).T)
                return {value for value in np.ravel(found).tolist() if np.isfinite(value)}
    return set()
