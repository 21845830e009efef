"""The blank and hidden cells on which the data bears: the variables that EM sums and integrates over."""

from collections.abc import Mapping, Sequence

import networkx as nx
import numpy as np

from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.laws import Distribution, resolve
from hydedsl.evaluate.order import components
from hydedsl.evaluate.pieces import Piece, by_node, cells_in
from hydedsl.inference.exact.columns import Variables
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.learning.design import centre_and_scale
from hydedsl.network.distributions import FAMILIES, Shape
from hydedsl.network.laws import Ordered, Point, base_draw, leaves
from hydedsl.plan import Plan
from hydedsl.plan.planner import is_discrete
from hydedsl.results.answer import known_states

_MOST_STATES = 100_000


class Latent:
    """`pieces` are the variables' own. The `computed` ones are no variables: they are worked out where they are read.

    A continuous variable is handled as an unbounded number, which is about standard Normal if its node has data.
    A count without a bound is summed up to `reach` times a little over its greatest value; then it `is_cut_short`.
    """

    def __init__(self, plan: Plan, known: Evaluator, reach: float) -> None:
        self.known, values, self._reach, self.is_cut_short = known, known.values, reach, False
        unknown = [part for piece in plan.needed if (part := piece.within(np.isnan(values[piece.node.name])))]
        recursive = _recursive([piece for piece in unknown if not piece.is_random])
        self.pieces = [piece for piece in unknown if piece.is_random or piece.node.name in recursive]
        self.computed = by_node(piece for piece in unknown if piece not in self.pieces)
        self.variables, supports = Variables(), [np.zeros((4, 0))]
        for name, pieces in by_node(self.pieces).items():
            mask, node = np.broadcast_to(cells_in(pieces), pieces[0].mask.shape), pieces[0].node
            is_listed = node.finite or node.labels is not None or any(map(is_discrete, pieces))
            self.variables.add(name, mask, is_listed)
            if is_listed:
                self.variables.states[name] = self._states(pieces)
            else:
                supports.append(self._support(pieces)[:, mask])
        self._lower, self._upper, self._centre, self._scale = np.concatenate(supports, axis=1)
        self.sizes = np.zeros(self.variables.discrete, np.int64)
        for name, states in self.variables.states.items():
            self.sizes[self.variables.ids[name][self.variables.ids[name] >= 0]] = len(states)

    def _states(self, pieces: Sequence[Piece]) -> np.ndarray:
        node, given = pieces[0].node, self.known.values[pieces[0].node.name]
        if (states := known_states(node, self.known.frame)) is not None:
            return states
        ends = [
            branch.outcome.bounds() if isinstance(branch.outcome, Distribution) else (branch.outcome,) * 2
            for piece in pieces
            for branch in resolve(self.known, piece.site())
        ]
        least, most = np.min([lower.min() for lower, _ in ends]), np.max([upper.max() for _, upper in ends])
        if not most < np.inf and len(seen := given[~np.isnan(given)]):
            most, self.is_cut_short = np.ceil(self._reach * (seen.max() + 10)), True
        if pieces[0].event_axes or not most - least < _MOST_STATES or any(np.any(lower % 1) for lower, _ in ends):
            raise OutOfReach(f"the unknown cells of `{node.name}` have no short list of values", node.name)
        return np.arange(least, most + 1)

    def _support(self, pieces: Sequence[Piece]) -> np.ndarray:
        """By cell: the lower and upper bound, and the centre and scale of the unbounded number."""
        name, found = pieces[0].node.name, np.zeros((4, *pieces[0].mask.shape))
        for piece in pieces:
            if not all(map(_is_plain, leaves(piece.law))):
                raise OutOfReach(f"the unknown cells of `{name}` have no plain density", name)
            ends = [branch.outcome.bounds() for branch in resolve(self.known, piece.site())]
            lower, upper = (np.stack(np.broadcast_arrays(*side)) for side in zip(*ends, strict=True))
            for row, bound in enumerate((lower.min(axis=0), upper.max(axis=0))):
                bound = np.where(np.isnan(bound), (-np.inf, np.inf)[row], bound)
                found[row] = piece.cells.written(found[row], bound)
        mask = np.broadcast_to(cells_in(pieces), found.shape[1:])
        lower, upper, given = found[0][mask].min(), found[1][mask].max(), self.known.values[name]
        with np.errstate(all="ignore"):
            above, below = np.log(given - lower), -np.log(upper - given)
        free = sum(side for side, bound in ((above, lower), (below, upper)) if np.isfinite(bound))
        found[2], found[3] = centre_and_scale(np.ravel(free if np.isfinite([lower, upper]).any() else given))
        return found

    def values(self, ids: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of continuous variables at these unbounded numbers; and the logarithm of how fast they change with them."""
        lower, upper, scale = self._lower[ids], self._upper[ids], self._scale[ids]
        free = self._centre[ids] + scale * points
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        if not (has_lower.any() or has_upper.any()):
            return free, np.broadcast_to(np.log(scale), free.shape)
        with np.errstate(all="ignore"):
            share = -np.logaddexp(0, -free)
            cases = [np.broadcast_to(each, free.shape) for each in (has_lower & has_upper, has_lower, has_upper)]
            within = lower + (upper - lower) * np.exp(share)
            values = np.select(cases, [within, lower + np.exp(free), upper - np.exp(-free)], free)
            return values, np.select(cases, [np.log(upper - lower) + 2 * share - free, free, -free]) + np.log(scale)


def _is_plain(law: object) -> bool:
    draw = None if isinstance(law, Point | Ordered) else base_draw(law)  # type: ignore[arg-type]
    return draw is not None and FAMILIES[draw.family].shape in (Shape.SCALAR, Shape.VECTOR)


def _recursive(pieces: Sequence[Piece]) -> set[str]:
    """The nodes that are computed from their own earlier steps. They must be variables, and so have labels."""
    nodes: Mapping[str, list[Piece]] = by_node(pieces)
    graph = nx.DiGraph((parent, piece.node.name) for piece in pieces for parent in sorted(piece.parents))
    found = {name for names, is_cycle in components(graph) if is_cycle for name in names}
    for node in (nodes[name][0].node for name in sorted(found)):
        if node.labels is None and not node.is_condition:
            raise OutOfReach(f"`{node.name}` carries unknown values from step to step", node.name)
    return found
