"""Message passing, from a model's blocks to its approximation."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.evaluate.forward import fill
from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import by_node
from hydedsl.inference.variational.approximation import Approximation, Draws
from hydedsl.inference.variational.bound import Bound
from hydedsl.inference.variational.climbing import Climber
from hydedsl.inference.variational.closed import closed_moments
from hydedsl.inference.variational.gaussian import Gaussian
from hydedsl.inference.variational.monomials import Beliefs
from hydedsl.inference.variational.propriety import require_proper
from hydedsl.inference.variational.structure import Structure
from hydedsl.inference.variational.tails import Tail
from hydedsl.network.network import reachable
from hydedsl.plan import Plan


def by_messages(
    bound: Bound, init: Mapping[str, np.ndarray], rng: np.random.Generator, tell: Callable[[int, float], None]
) -> Approximation:
    plan = bound.structure.plan
    climb = Climber(bound, tell).best(rng, init)
    if not climb.trace:
        raise InferenceError("the bound is not finite", hint="look for values that are far too large, or priors of 0")
    beliefs, shares, climb.way = climb.beliefs, bound.shares(climb.beliefs), {}
    _require_possible(bound, beliefs)
    require_proper(bound, beliefs, rng)
    return Approximation(
        plan,
        "message passing",
        describe(bound.structure),
        climb.height,
        climb.trace,
        climb.has_settled,
        partial(_drawer, plan, beliefs),
        partial(closed_moments, plan, bound.cutter, beliefs),
        {name: shares[name] for name in plan.network.nodes if name in shares},
        partial(Tail.of, plan, beliefs),
    )


def _require_possible(bound: Bound, beliefs: Beliefs) -> None:
    for part in (part for factor in bound.factors for part in factor.parts):
        if part.meets_a_zero(beliefs):
            message = f"the fit found no labels at which the chances of `{part.node}` are above 0"
            span = bound.structure.plan.network.nodes[part.node].span
            raise InferenceError(message, span, "leave `method` out, to sum over them exactly")
        part.forget()


def describe(structure: Structure) -> str:
    nodes, kept = structure.plan.network.nodes, []
    for name, unknown in structure.unknowns.items():
        if unknown.layout.own_axes and (unknown.family is Gaussian or unknown.layout.time is not None):
            kept.append(f"{name} along {' and '.join(nodes[name].axes[axis] for axis in unknown.layout.own_axes)}")
    return "Cells are taken to be independent" + f", but for those of {'; '.join(kept)}" * bool(kept) + "."


def _drawer(plan: Plan, beliefs: Beliefs, names: Sequence[str]) -> Draws:
    arcs, computed = plan.network.graph.reverse(copy=True), by_node(plan.computed)
    arcs.remove_edges_from([arc for arc in arcs.edges if arc[0] not in computed])
    read = reachable(arcs, names)
    blocks = in_order([piece for piece in plan.computed if piece.node.name in read], plan.known)

    def draws(count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        values = {name: belief.draws(count, rng) for name, belief in beliefs.items() if name in read}
        for name, array in values.items():
            if (latent := beliefs[name].unknown.layout.latent) is not None:
                np.copyto(array, plan.known.values[name], where=~latent)
        fill(evaluator := plan.known.given(values), blocks, count)
        return {name: evaluator.values[name] for name in names}

    return draws
