"""A target's outcome in each trial. Where nothing reads a cell, its chances or moments can stand in for a draw."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.evaluate.cells import compact, pad
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.faults import parameter_faults
from hydedsl.evaluate.forward import batches
from hydedsl.evaluate.laws import Branch, Distribution, combined, resolve
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.question import Question
from hydedsl.network.laws import Draw, Point, leaves
from hydedsl.results.answer import known_states
from hydedsl.results.tally import Chances, Points

_MOMENTS: dict[str, Callable[..., list[np.ndarray]]] = {
    "Normal": lambda mu, sigma: [mu, sigma],
    "Poisson": lambda mu: [mu, np.sqrt(mu)],
    "NegativeBinomial": lambda mu, alpha: [mu, np.sqrt(mu + mu**2 / alpha)],
    "Exponential": lambda lam: [1 / lam, 1 / lam],
    "Gamma": lambda **form: [form["mu"], form["sigma"]] if "mu" in form else _gamma_moments(**form),
    "LogNormal": lambda mu, sigma: [mean := np.exp(mu + sigma**2 / 2), mean * np.sqrt(np.expm1(sigma**2))],
}


def _gamma_moments(alpha: np.ndarray, beta: np.ndarray) -> list[np.ndarray]:
    return [alpha / beta, np.sqrt(alpha) / beta]


def closed_pieces(question: Question, with_quantiles: bool) -> list[Piece]:
    """Those that need not be drawn. Only a Normal's quantiles follow from its mean and sd."""
    read = {name for piece in (*question.unknown, *question.plan.observed) for name in piece.parents}

    def is_closed(piece: Piece) -> bool:
        is_finite = known_states(piece.node, question.plan.frame) is not None
        families = ("Bernoulli", "Categorical") if is_finite else ("Normal",) if with_quantiles else _MOMENTS
        laws = [leaf for leaf in leaves(piece.law) if not isinstance(leaf, Point)]
        return piece.is_random and all(isinstance(law, Draw) and law.family in families for law in laws)

    return [piece for piece in question.unknown if piece.node.name not in read and is_closed(piece)]


def outcome(evaluator: Evaluator, name: str, closed: Sequence[Piece], weights: np.ndarray) -> Points | Chances:
    """`closed` are the node's own pieces that have no values. `weights` are by trial and cell."""
    node, trials = evaluator.network.nodes[name], len(weights)
    shape, states = evaluator.frame.shape(node), known_states(node, evaluator.frame)

    def flat(array: np.ndarray) -> np.ndarray:
        array = compact(np.broadcast_to(array, (trials, *shape)))
        cells = shape if prod(array.shape[1:]) > 1 else array.shape[1:]
        return np.broadcast_to(array, (len(array), *cells)).reshape(len(array), -1)

    values = evaluator.values[name]
    if not closed:
        return Points(flat(values))
    counts = np.broadcast_to(weights, (trials, prod(shape))).reshape(trials, *shape)
    if closed[0].cells.covers(shape):
        parts = _law_of(evaluator, closed[0], states, counts)
    else:
        parts = [np.array(np.broadcast_to(part, (trials, *shape))) for part in _of_values(values, states)]
        for piece in closed:
            key = (slice(None), *piece.cells.key)
            for whole, part in zip(parts, _law_of(evaluator, piece, states, counts[key]), strict=True):
                whole[key] = part
    return Points(*map(flat, parts)) if states is None else Chances(states, list(map(flat, parts)))


def _of_values(values: np.ndarray, states: np.ndarray | None) -> list[np.ndarray]:
    if states is None:
        return [values, np.zeros((1,) * values.ndim)]
    return [np.where(np.isnan(values), np.nan, values == state) for state in states]


def _law_of(evaluator: Evaluator, piece: Piece, states: np.ndarray | None, weights: np.ndarray) -> list[np.ndarray]:
    """The chance of each state, or the mean and the sd."""
    found, start = [], 0
    for part, count in batches(evaluator, [piece], len(weights)):
        assert count
        branches = resolve(part, piece.site(count))
        _require_valid(part, piece, branches, weights[start : start + count])
        each = zip(*(_of_branch(branch, states) for branch in branches), strict=True)
        found.append([combined(branches, list(values)) for values in each])
        if count < len(weights):
            found[-1] = [np.broadcast_to(array, piece.site(count).shape) for array in found[-1]]
        start += count
    return found[0] if len(found) == 1 else [np.concatenate(arrays) for arrays in zip(*found, strict=True)]


def _of_branch(branch: Branch, states: np.ndarray | None) -> list[np.ndarray]:
    law = branch.outcome
    if not isinstance(law, Distribution):
        return _of_values(law, states)
    with np.errstate(all="ignore"):
        given = law.family.standard_form(law.parameters)
        if states is None:
            return _MOMENTS[law.family.name](**given)
    return [1 - given["p"], given["p"]] if law.family.name == "Bernoulli" else list(np.moveaxis(given["p"], -1, 0))


def _require_valid(evaluator: Evaluator, piece: Piece, branches: Sequence[Branch], weights: np.ndarray) -> None:
    """In the trials that count. A parameter that is NaN, as for want of an input, only makes the answer NaN."""
    site = piece.site(len(weights))
    for branch in branches:
        if next(parameter_faults(site, branch, np.isnan), None):
            taken = (weights > 0) * pad(np.ones(()) if branch.taken is None else branch.taken, weights.ndim)
            for fault in parameter_faults(site, Branch(branch.outcome, taken), np.isnan):
                message = f"{evaluator.frame.cell_name(piece.node, fault.cell)} is undefined in some draws"
                raise InferenceError(f"{message}: {fault.words}", piece.law.span, "write it so that it stays valid")
