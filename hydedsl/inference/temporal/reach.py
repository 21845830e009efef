"""How far a network's lines reach along the time, and along which dimensions its series keep to themselves."""

from collections.abc import Collection

from hydedsl.errors import InferenceError
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.pieces import line_pieces
from hydedsl.evaluate.reads import reads
from hydedsl.inference.question import Question, default_targets
from hydedsl.inference.temporal.steps import time_axis
from hydedsl.network.expressions import Anchor, End
from hydedsl.network.network import Network, reachable
from hydedsl.plan.reach import far_reads, keeps_apart, lags_in


def longest_lags(known: Evaluator) -> dict[str, int]:
    """For each node that is read through a lag."""
    lags: dict[str, int] = {}
    for ref, steps in (found for node in known.network.nodes.values() for found in lags_in(known, node)):
        lags[ref.node] = max(lags.get(ref.node, 0), steps)
    return lags


def independent_axes(network: Network, uncertain: Collection[str]) -> list[str]:
    """The dimensions of all these nodes along which no cell of theirs reads another label's."""
    nodes = [network.nodes[name] for name in uncertain]
    plain = (name for name, dimension in network.dimensions.items() if not dimension.is_time)
    return [name for name in plain if nodes and all(keeps_apart(network, node, name, uncertain) for node in nodes)]


def foresighted(question: Question) -> set[str]:
    """The nodes that depend on a later step than their own: for one without time, on any but the very first."""
    network, known = question.plan.network, question.plan.known
    if not network.time:
        return set()
    time, varying, found = network.time.name, set(default_targets(question.network)), set()
    for name, node in network.nodes.items():
        far = [ref for ref in far_reads(network, node, time) if ref.node in varying and not ref.data]
        if (axis := time_axis(network, node)) is None:
            first = None if known.frame.series else Anchor(time, End.FIRST)
            if any(ref.indices[network.nodes[ref.node].axes.index(time)] != first or not first for ref in far):
                found.add(name)
            continue
        for piece in line_pieces(node, question.observations.lines[name]) if far else ():
            site = piece.site()
            for read in (read for read in reads(known, piece.law, site.scope) if read.ref in far):
                codes, taken = read.codes(known)
                own = site.codes[axis][(..., *[None] * (taken.ndim - site.scope.ndim))]
                if (~(codes[network.nodes[read.ref.node].axes.index(time)] <= own) & taken).any():
                    found.add(name)
    return reachable(network.graph, found)


def refuse_foresight(network: Network, names: Collection[str], what: str, reach: str = "later ones") -> None:
    for name in sorted(names, key=list(network.nodes).index):
        message = f"{what} takes the steps in turn, but `{name}` depends on {reach}"
        raise InferenceError(message, network.nodes[name].span, "`smooth` takes all the steps together")
