"""How far a network's lines reach along a dimension."""

from collections.abc import Collection, Iterator

import numpy as np

from hydedsl.evaluate.expressions import Evaluator, Scope
from hydedsl.network.expressions import Lag, Over, Position, Reduce, Ref, Term, children, walk
from hydedsl.network.network import Network, Node


def far_reads(network: Network, term: Term, dimension: str, is_rebound: bool = False) -> Iterator[Ref]:
    """The references that read along a dimension other than at the cell's own label, or a lag before it."""
    if isinstance(term, Ref):
        for axis, index in zip(network.nodes[term.node].axes, term.indices, strict=True):
            is_own = isinstance(index, Position | Lag) and index.dimension == dimension and not is_rebound
            if axis == dimension and not is_own:
                yield term
    bound = term.over if isinstance(term, Reduce) else (term.dimension,) if isinstance(term, Over) else ()
    for child in children(term):
        yield from far_reads(network, child, dimension, is_rebound or dimension in bound)


def keeps_apart(network: Network, node: Node, dimension: str, among: Collection[str]) -> bool:
    """Whether a node has the dimension, and none of its cells reads another label's in these nodes."""
    return (
        node.axes.count(dimension) == 1
        and not any(node.axes.index(dimension) in line.vector_axes for line in node.lines)
        and not any(ref.node in among and not ref.data for ref in far_reads(network, node, dimension))
    )


def lags_in(known: Evaluator, term: Term) -> Iterator[tuple[Ref, int]]:
    """Each reference through a lag, and the most steps that it goes back."""
    for ref in (part for part in walk(term) if isinstance(part, Ref)):
        for lag in (index for index in ref.indices if isinstance(index, Lag)):
            over = sorted({part.dimension for part in walk(lag.steps) if isinstance(part, Position)})
            yield ref, int(np.nanmax(known(lag.steps, known.scope_over(over, Scope({}, 0)))))


def counts_steps(term: Term, time: str) -> bool:
    """Whether it uses the step other than to index a node."""
    if isinstance(term, Position | Lag):
        return term.dimension == time
    inner = (part for part in children(term) if not (isinstance(term, Ref) and isinstance(part, Position | Lag)))
    return any(counts_steps(part, time) for part in inner)
