"""Takes nodes whose children are all observed and conjugate out of the sampler's hands: they are drawn afterwards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hydedsl.evaluate.cells import pad
from hydedsl.evaluate.laws import Distribution, resolve
from hydedsl.evaluate.pieces import Piece, by_node, cells_in
from hydedsl.network.expressions import Apply, Constant, Expr, Ref
from hydedsl.network.laws import Draw
from hydedsl.plan.helpers import helper_node, same_cell, with_helpers
from hydedsl.plan.linear import Linear
from hydedsl.plan.planner import Plan

_ONE = Constant(1.0)


@dataclass(frozen=True)
class _Rule:
    """`gains` gives what a child adds to each of the prior's parameters.

    It takes the child's value `y`, the known multiple `w` of the node that its `parameter` is, and its other ones.
    """

    prior: str
    parameter: str
    gains: Callable[..., tuple[Any, ...]]


_RULES: dict[str, list[_Rule]] = {
    "Bernoulli": [_Rule("Beta", "p", lambda y, w: (y, 1 - y))],
    "Binomial": [_Rule("Beta", "p", lambda y, w, n: (y, n - y))],
    "Geometric": [_Rule("Beta", "p", lambda y, w: (1, y - 1))],
    "Poisson": [_Rule("Gamma", "mu", lambda y, w: (y, w))],
    "Exponential": [_Rule("Gamma", "lam", lambda y, w: (1, w * y))],
    "Gamma": [_Rule("Gamma", "beta", lambda y, w, alpha: (alpha, w * y))],
    "Normal": [
        _Rule("Gamma", "tau", lambda y, w, mu: (0.5, w * (y - mu) ** 2 / 2)),
        _Rule("InverseGamma", "var", lambda y, w, mu: (0.5, (y - mu) ** 2 / (2 * w))),
    ],
    "Categorical": [_Rule("Dirichlet", "p", lambda y, w: (1,))],
    "Multinomial": [_Rule("Dirichlet", "p", lambda y, w, n: (y,))],
}


def with_conjugates_apart(plan: Plan) -> tuple[Plan, list[str]]:
    """The plan that is left for the sampler, and the nodes taken out. A latent parent sees what their children said."""
    latent = by_node(plan.latent)
    priors = {name: [_standard(piece.law) for piece in pieces] for name, pieces in latent.items()}
    priors = {
        name: laws for name, laws in priors.items() if all(laws) and len({law.family for law in laws if law}) == 1
    }
    if not priors:
        return plan, []
    change = _Change(plan)
    taken = [name for name, laws in priors.items() if change.take(latent[name], [law for law in laws if law])]
    return change.result() if taken else plan, taken


def _standard(law: Any) -> Draw | None:
    match law:
        case Draw("Beta" | "Gamma" | "InverseGamma", (("alpha", _), ("beta", _))) | Draw("Dirichlet"):
            return law
        case Draw("Uniform", ((_, lower), (_, upper))) if (lower, upper) == (Constant(0.0), _ONE):
            return replace(law, family="Beta", parameters=(("alpha", _ONE), ("beta", _ONE)))
        case Draw("Exponential", ((_, rate),)):
            return replace(law, family="Gamma", parameters=(("alpha", _ONE), ("beta", rate)))
    return None


class _Change:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._linear = plan, Linear(plan)
        self._readers: dict[str, list[Piece]] = {}
        for piece in (*plan.needed, *plan.observed):
            for parent in piece.parents:
                self._readers.setdefault(parent, []).append(piece)
        self._observed = set(plan.observed)
        self._gone: set[Piece] = set()
        self._later: dict[Piece, None] = {}
        self._summaries: list[Piece] = []
        self._helpers: dict[Any, np.ndarray] = {}

    def result(self) -> Plan:
        plan = with_helpers(self._plan, self._helpers)
        needed, observed = (
            [piece for piece in pieces if piece not in self._gone] for pieces in (plan.needed, plan.observed)
        )
        return replace(
            plan, needed=needed, observed=observed + self._summaries, afterwards=[*self._later, *plan.afterwards]
        )

    def take(self, pieces: Sequence[Piece], priors: Sequence[Draw]) -> bool:
        node, family = pieces[0].node, priors[0].family
        reached = self._reached_from(node.name)
        children = [piece for piece in reached if piece in self._observed or piece.is_random]
        computed = [piece for piece in reached if piece not in children]
        gains = np.zeros((len(priors[0].parameters), *pieces[0].mask.shape))
        if not children or any(piece.node is node for piece in reached) or node.name in by_node(self._plan.observed):
            return False
        if not all(child in self._observed and self._add(gains, child, pieces, family) for child in children):
            return False
        has_parents = not all(self._plan.is_known(expr) for prior in priors for _, expr in prior.parameters)
        if has_parents and (
            family not in ("Beta", "Gamma")
            or (gains[0] % 1).any()
            or (family == "Gamma" and not gains[1][gains[0] > 0].all())
        ):
            return False
        helpers = [helper_node(node, f"gain in {name}") for name, _ in priors[0].parameters]
        self._helpers.update(zip(helpers, gains, strict=True))
        for piece, prior in zip(pieces, priors, strict=True):
            added = [same_cell(piece, helper) for helper in helpers]
            updated = (
                (name, Apply("+", (expr, more))) for (name, expr), more in zip(prior.parameters, added, strict=True)
            )
            self._later[replace(piece, law=replace(prior, parameters=tuple(updated)))] = None
            if has_parents:
                summary = replace(piece, node=helpers[0], law=_marginal(prior, *added))
                self._summaries += filter(None, [summary.within(gains.any(axis=0))])
        self._later.update(dict.fromkeys(computed))
        self._gone.update(pieces, reached)
        return True

    def _reached_from(self, name: str) -> list[Piece]:
        """The pieces that read a node, or read what is computed from it."""
        found = dict.fromkeys(self._readers.get(name, ()))
        pending = list(found)
        while pending:
            if not (piece := pending.pop()).is_random and piece not in self._observed:
                pending += (more := [each for each in self._readers.get(piece.node.name, ()) if each not in found])
                found.update(dict.fromkeys(more))
        return list(found)

    def _add(self, gains: np.ndarray, child: Piece, pieces: Sequence[Piece], family: str) -> bool:
        """Adds what a child says to `gains`, unless it is not conjugate."""
        if not isinstance(law := child.law, Draw) or child.site().entry_axes:
            return False
        known, site, given = self._plan.known, child.site(), dict(law.parameters)
        rule = next(
            (rule for rule in _RULES.get(law.family, ()) if rule.prior == family and rule.parameter in given), None
        )
        if not rule:
            return False
        part, *more = self._linear.parts(given[rule.parameter], site.scope)
        ref, weight = part.unknown, part.weight
        if more or not isinstance(ref, Ref) or ref.node != pieces[0].node.name or weight.ndim > site.scope.ndim:
            return False
        vectors = tuple(axis for axis, index in enumerate(ref.indices) if index is None)
        if (
            any(vectors != piece.event_axes for piece in pieces)
            or not (weight > 0 if "Gamma" in family else weight == 1).all()
        ):
            return False
        [branch] = resolve(known, site)
        assert isinstance(branch.outcome, Distribution)
        others = {name: value for name, value in branch.outcome.parameters.items() if name != rule.parameter}
        codes = known.axis_codes(ref, site.scope)
        if any(np.isnan(array).any() for array in (*others.values(), *codes)):
            return False
        value = child.cells.read(known.values[child.node.name])
        if law.family == "Categorical":  # It adds to the one entry that it picks.
            codes, vectors = [value if axis in vectors else code[..., 0] for axis, code in enumerate(codes)], ()
        ndim = site.scope.ndim + len(vectors)
        cells = tuple(code.astype(np.int64) for code in codes)
        if not np.broadcast_to(cells_in(pieces), gains.shape[1:])[cells].all():
            return False
        shape = (*site.shape, *(gains.shape[1 + axis] for axis in vectors))
        places = np.broadcast_to(np.ravel_multi_index(cells, gains.shape[1:]) if cells else 0, shape).ravel()
        added = rule.gains(value, np.broadcast_to(pad(weight, ndim), shape), **others)
        for total, gain in zip(gains.reshape(len(gains), -1), added, strict=True):
            total += np.bincount(places, np.broadcast_to(gain, shape).ravel(), len(total))
        return True


def _marginal(prior: Draw, first: Expr, second: Expr) -> Draw:
    """The law of the first gain with the node integrated out. As a function of its parents, it is the children's."""
    (_, alpha), (_, beta) = prior.parameters
    if prior.family == "Beta":
        return Draw("BetaBinomial", (("n", Apply("+", (first, second))), *prior.parameters), span=prior.span)
    mean = Apply("/", (Apply("*", (alpha, second)), beta))
    return Draw("NegativeBinomial", (("mu", mean), ("alpha", alpha)), span=prior.span)
