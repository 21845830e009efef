"""Checks that a vector or matrix of latent values has the form that its law needs.

With probabilities that do not sum to 1 there is next to nothing to sample, and a lopsided covariance is half ignored.
"""

from collections.abc import Callable, Iterator

import numpy as np

from hydedsl.errors import ModelError
from hydedsl.evaluate.choosers import Nearby
from hydedsl.evaluate.forward import fill
from hydedsl.evaluate.laws import Distribution, resolve
from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import Piece
from hydedsl.network.distributions import COVARIANCE, FACTOR, FAMILIES, PROBABILITY_SLACK, SIMPLEX, Constraint
from hydedsl.network.expressions import Expr, Ref
from hydedsl.network.laws import base_draw, leaves
from hydedsl.network.network import reachable
from hydedsl.plan.planner import Plan

_TRIES = 3


def _is_lopsided(x: np.ndarray) -> np.ndarray:
    sizes = np.sqrt(abs(np.diagonal(x, 0, -2, -1)))
    return (abs(x - x.mT) > 1e-5 * sizes[..., None] * sizes[..., None, :]).any((-2, -1))


_FORMS: dict[Constraint, tuple[Callable[[np.ndarray], np.ndarray], str]] = {
    SIMPLEX: (lambda x: abs(x.sum(-1) - 1) > 2 * PROBABILITY_SLACK, "divide weights by their sum: `w / sum(w)`"),
    COVARIANCE: (_is_lopsided, "fill in both triangles, or write `diag(s) @ R @ diag(s)`"),
    FACTOR: (lambda x: (abs(np.triu(x, 1)) > 0).any((-2, -1)), "write `diag(s) @ cholesky(R)`"),
}


def check_forms(plan: Plan, rng: np.random.Generator) -> None:
    """At a few ordinary values of the latent nodes. Only a rule that fails at all of them is held against the model."""
    doubtful = {piece: found for piece in (*plan.latent, *plan.observed) if (found := set(_built(plan, piece)))}
    if not doubtful:
        return
    parents = reachable(plan.network.graph.reverse(copy=False), {p for piece in doubtful for p in piece.parents})
    blocks = in_order([piece for piece in plan.needed if piece.node.name in parents], plan.known)
    for _ in range(_TRIES):
        evaluator = plan.known.given({})
        fill(evaluator, blocks, choose=Nearby(rng))
        failing = {
            piece: {
                (law.family.name, name, constraint)
                for branch in resolve(evaluator, piece.site())
                if isinstance(law := branch.outcome, Distribution)
                for name, value in law.parameters.items()
                if (constraint := law.family.parameter(name).constraint) in _FORMS
                if (_FORMS[constraint][0](value) & (True if branch.taken is None else branch.taken > 0)).any()
            }
            for piece in doubtful
        }
        if not (doubtful := {piece: left for piece in doubtful if (left := doubtful[piece] & failing[piece])}):
            return
    piece, [(family, name, constraint), *_] = next(iter(doubtful.items()))
    message = f"`{name}` of {family} must be {constraint.words}, whatever values the latent nodes take"
    raise ModelError(message, piece.law.span, _FORMS[constraint][1])


def _built(plan: Plan, piece: Piece) -> Iterator[tuple[str, str, Constraint]]:
    """Its parameters that have a form and depend on latent cells."""
    for draw in filter(None, map(base_draw, leaves(piece.law))):
        for name, expr in draw.parameters:
            constraint = FAMILIES[draw.family].parameter(name).constraint
            if constraint in _FORMS and not (plan.is_known(expr) or (constraint is SIMPLEX and _is_drawn(plan, expr))):
                yield draw.family, name, constraint


def _is_drawn(plan: Plan, expr: Expr) -> bool:
    """Whether it is one whole draw of a Dirichlet. A chain that picks it then need not be walked step by step."""
    if not isinstance(expr, Ref):
        return False
    axes, lines = (
        tuple(at for at, index in enumerate(expr.indices) if index is None),
        plan.network.nodes[expr.node].lines,
    )
    draws = ((base_draw(leaf), line.vector_axes) for line in lines for leaf in leaves(line.law))
    return all(draw and draw.family == "Dirichlet" and own[-1:] == axes for draw, own in draws)
