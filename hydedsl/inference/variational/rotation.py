"""Turns sources and their loadings together. Their product stays, so updates in turn only creep that way."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import combinations

import numpy as np
from scipy.optimize import minimize

from hydedsl.inference.variational.beliefs import Messages, Unknown
from hydedsl.inference.variational.bound import Bound
from hydedsl.inference.variational.factors import Factor
from hydedsl.inference.variational.gaussian import Gaussian, GaussianBelief, sorted_out
from hydedsl.inference.variational.monomials import Beliefs
from hydedsl.inference.variational.products import Product, nodes_in
from hydedsl.inference.variational.tensors import Axis, Tensor, contract
from hydedsl.inference.variational.windows import Window

_WIDEST, _MOST_STEPS = 48, 25


@dataclass(frozen=True, eq=False)
class Rotation:
    """Two nodes, and for each the factors that turning it changes. The `shared` ones stay as they are."""

    bound: Bound
    sides: dict[str, list[Factor]]
    shared: list[Factor]

    def __call__(self, beliefs: Beliefs) -> dict[str, GaussianBelief]:
        """Nothing, if no turn gains."""
        first, second = (_Side(self.bound, beliefs, name, factors) for name, factors in self.sides.items())
        width, scale = len(first.linear), max(first.count, second.count)

        def cost(entries: np.ndarray) -> tuple[float, np.ndarray]:
            back = np.linalg.inv(matrix := entries.reshape(width, width)).T
            (one, slopes), (other, back_slopes) = first.gain(matrix, back), second.gain(back, matrix)
            return -(one + other) / scale, (back @ back_slopes.T @ back - slopes).ravel() / scale

        options = {"maxiter": _MOST_STEPS, "ftol": 1e-13, "gtol": 1e-9}
        try:
            best = minimize(cost, np.eye(width).ravel(), jac=True, method="L-BFGS-B", options=options)
        except np.linalg.LinAlgError:
            return {}
        matrix = best.x.reshape(width, width)
        turns = zip(self.sides, (first.belief, second.belief), (matrix, np.linalg.inv(matrix).T), strict=True)
        turned = {name: belief.turned(own) for name, belief, own in turns} if best.fun < 0 else {}
        for part in (part for factor in self.shared for part in factor.parts):
            part.carry_over(beliefs, {**beliefs, **turned})
        return turned


class _Side:
    """What the bound gains as one node is turned: a quadratic in the matrix, and the change of the entropy."""

    def __init__(self, bound: Bound, beliefs: Beliefs, name: str, factors: list[Factor]) -> None:
        belief, layout = beliefs[name], bound.unknowns[name].layout
        assert isinstance(belief, GaussianBelief)
        self.belief, self.count = belief, layout.total(layout.vectors)
        parts = (_sums(belief, *told) for told in bound.told(name, beliefs, factors))
        self.linear, of_means, of_spread = reduce(lambda one, other: tuple(map(np.add, one, other)), parts)
        self._bends = (both := of_means + of_spread) + both.T
        self._slopes = self.linear.ravel() + (of_spread + of_spread.T) @ np.eye(layout.width).ravel()

    def gain(self, matrix: np.ndarray, back: np.ndarray) -> tuple[float, np.ndarray]:
        """And its slopes. `back` is the transpose of the matrix's inverse."""
        move = (matrix - np.eye(len(matrix))).ravel()
        pull = self._bends @ move
        gain = move @ (self._slopes + pull / 2) + self.count * np.linalg.slogdet(matrix)[1]
        return gain, (self._slopes + pull).reshape(matrix.shape) + self.count * back


def _sums(belief: GaussianBelief, window: Window, messages: Messages) -> tuple[np.ndarray, ...]:
    """Over some rows: the slopes times the means, and the bends times the means' products and the covariances."""
    earlier = belief.part(wider := belief.unknown.with_lags(window))
    partners = window.within(wider).cut(earlier.unknown.layout.partners(earlier.point), 2)
    slopes, bends, _ = sorted_out(layout := (part := belief.part(window)).unknown.layout, messages)
    lengths = (*layout.inward(part.point).shape[:-1], *[layout.width] * 5, layout.lags + 1)
    *rows, k, j, a, b, level, lag = _axes(lengths)

    def tensor(array: np.ndarray, *axes: Axis) -> Tensor:
        return Tensor.of(layout.inward(array), (*rows, *axes))

    def summed(kept: tuple[Axis, ...], *tensors: Tensor) -> np.ndarray:
        over, size = (*rows, lag) if len(kept) == 4 else rows, layout.width ** (len(kept) // 2)
        found = contract(1, tensors, over, kept).along(kept)
        return np.broadcast_to(found, [layout.width] * len(kept)).reshape(size, size)

    mean, weights = tensor(part.point, a), tensor(bends, k, lag, j)
    return (
        summed((k, a), tensor(slopes, k), mean),
        summed((k, a, j, b), weights, mean, tensor(partners, level, lag, b)),
        summed((k, a, j, b), weights, tensor(part.covariances, a, lag, b)),
    )


@lru_cache(maxsize=64)
def _axes(lengths: tuple[int, ...]) -> list[Axis]:
    """The same each time, so that a sum along them is planned once."""
    return list(map(Axis, lengths))


def rotations_of(bound: Bound) -> Iterator[Rotation]:
    """For Gaussian vectors that some mean reads only by their inner product."""

    def can_turn(name: str) -> bool:
        unknown = bound.unknowns[name]
        terms = (term for factor in bound.around[name] for term in (*factor.density.precision, *factor.density.plain))
        is_whole = unknown.family is Gaussian and not unknown.is_coupled and _has_whole_vectors(unknown)
        return is_whole and unknown.layout.width <= _WIDEST and name not in nodes_in(terms)

    for names in combinations(filter(can_turn, bound.unknowns), 2):
        shared = [factor for factor in bound.around[names[0]] if names[1] in factor.nodes]
        terms = [term for factor in shared for term in factor.density.residual if nodes_in([term]) & set(names)]
        if terms and all(_is_inner_product(bound, term, names) for term in terms):
            yield Rotation(
                bound, {name: [each for each in bound.around[name] if each not in shared] for name in names}, shared
            )


def _has_whole_vectors(unknown: Unknown) -> bool:
    """Each is latent, or is read by nothing, like the sources of a blank row."""
    if (latent := unknown.layout.latent) is None:
        return True
    vectors = unknown.layout.inward(latent)
    return bool((vectors == vectors[..., :1]).all() and np.isnan(unknown.given).all())


def _is_inner_product(bound: Bound, term: Product, names: tuple[str, str]) -> bool:
    atoms = [atom for atom in term.atoms if atom.node in names]
    inner = [bound.unknowns[atom.node].layout.inner for atom in atoms]
    if len(atoms) < 2 or inner == [None, None]:
        return len(atoms) == 2
    if None in inner:
        return False
    one, other = (atom.codes[axis or 0] for atom, axis in zip(atoms, inner, strict=True))
    tensors = [*term.data, *(code for atom in term.atoms for code in atom.codes)]
    is_whole = all(np.array_equal(one.array, np.arange(bound.unknowns[name].layout.width)) for name in names)
    return (
        is_whole and one.equals(other) and one.axes[0] in term.own and sum(one.axes[0] in t.axes for t in tensors) == 2
    )
