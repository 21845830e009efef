"""What in the data of a tracker's step decides its plan: the blanks, and the branches and cells that its lines take."""

from collections.abc import Iterator

import networkx as nx
import numpy as np

from hydedsl.evaluate.expressions import Evaluator, Scope
from hydedsl.evaluate.pieces import line_pieces
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.steps import time_axis
from hydedsl.network.expressions import Apply, Cases, Expr, Lag, Over, Position, Reduce, Ref, Term, children, walk
from hydedsl.network.functions import FUNCTIONS
from hydedsl.network.laws import Choice, Point, leaves
from hydedsl.network.network import Network, Role, reachable
from hydedsl.plan import Plan
from hydedsl.plan.reach import counts_steps

LABEL = ""
"""Among the names of nodes, it stands for the step's own label."""


class Forks:
    """For the steps that follow the same lines as the last of a plan.

    Of a condition on the data itself, only the truth counts. Of the `steering` nodes, the very values do.
    """

    def __init__(self, plan: Plan) -> None:
        network, lines = plan.network, plan.observations.lines
        nodes = [node for node in network.nodes.values() if time_axis(network, node) is not None]
        pieces = [piece for node in nodes for piece in line_pieces(node, lines.get(node.name, np.array(-1)))]
        points = [(p.node.name, leaf) for p in pieces for leaf in leaves(p.law) if isinstance(leaf, Point)]
        computed = nx.DiGraph((name, source) for name, leaf in points for source in read_by(leaf, network))
        # An engine may pin such a node's state to its value.
        steering = {n.name for n in nodes if n.role is Role.RANDOM and n.finite and network.graph.out_degree(n.name)}
        unseen = {name for name, _ in points} | {
            p.node.name for p in (*plan.needed, *plan.afterwards) if not p.is_random
        }
        self._conditions: list[tuple[Expr, Scope]] = []
        for piece in pieces:
            for part, is_condition in _forks(piece.law, True):
                if is_condition and unseen.isdisjoint(read_by(part, network)):
                    self._conditions.append((part, piece.site().scope))
                else:
                    steering |= read_by(part, network)
        computed.add_nodes_from(steering)
        self.timed, self.steering, self._known = (
            [node.name for node in nodes],
            reachable(computed, steering),
            plan.known,
        )

    def key(self, question: Question) -> tuple:
        frame, values, known = question.observations.frame, question.observations.values, self._known
        parts = [values[name] if name in self.steering else np.isnan(values[name]) for name in self.timed]
        if self._conditions:
            timed = {name: values[name] for name in self.timed}
            data = Evaluator(known.network, frame, {**known.values, **timed}, values, known.fixed)
            parts += [np.sign(abs(data(*condition))) for condition in self._conditions]
        time = known.network.time
        labels = frame.labels[time.name].tolist() if time and LABEL in self.steering else ()
        return *(part.tobytes() for part in parts), *labels


def read_by(term: Term, network: Network) -> set[str]:
    assert network.time
    names = {part.node for part in walk(term) if isinstance(part, Ref)}
    return names | {LABEL} if counts_steps(term, network.time.name) else names


def _forks(term: Term, is_outermost: bool) -> Iterator[tuple[Expr, bool]]:
    """The parts that decide what else is read, and whether each is a condition outside any `for`."""
    match term:
        case Cases(conditions) | Choice(conditions):
            yield from ((condition, is_outermost) for condition in conditions)
        case Apply(function, arguments) if FUNCTIONS[function].settled_by is not None:
            yield from ((argument, is_outermost) for argument in arguments)
        case Reduce(where=where) if where is not None:
            yield where, False
        case Ref(indices=indices):
            yield from ((index, False) for index in indices if index and not isinstance(index, Position | Lag))
    for child in children(term):
        yield from _forks(child, is_outermost and not isinstance(term, Reduce | Over))
