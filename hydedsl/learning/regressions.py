"""Weighted regressions on bare arrays. A design is dense or sparse, and its columns are on similar scales."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hydedsl.errors import InferenceError

type Design = np.ndarray | sparse.csr_array

_ALIASED = 1e-11  # The share of a column's sum of squares that the earlier ones leave unexplained.
_MOST_STEPS, _CAUTIOUS_STEPS, _MOST_HALVINGS = 200, 40, 40
_NEGLIGIBLE_GAIN = 1e-13
# Where there is no maximum, Newton's steps keep a length near 1 while their gain vanishes.
_ENDLESS_STEP = 0.05
_LONGEST_STEP, _LEAST_BEND = 10.0, 1e-8


class Batch(NamedTuple):
    design: Design
    values: np.ndarray
    weights: np.ndarray


class Shape(NamedTuple):
    """A log likelihood in each row: its value, its slope by predictor, and minus its curvature by any two."""

    logs: np.ndarray
    slopes: np.ndarray
    bend: Callable[[int, int], np.ndarray]


type Batches = Callable[[], Iterable[Batch]]
type Likelihood = Callable[[np.ndarray, np.ndarray], Shape]
"""It takes the predictors, by predictor and row, and the values."""


def gram(design: Design, weights: np.ndarray) -> np.ndarray:
    product = design.T @ (design * weights[:, None])
    return product if isinstance(product, np.ndarray) else product.toarray()


def independent_columns(products: np.ndarray) -> np.ndarray:
    """A mask of the columns that the earlier ones do not add up to, from their `gram`."""
    kept, factor = np.zeros(len(products), bool), np.zeros(products.shape)
    for at, own in enumerate(products.diagonal()):
        left = products[at:, at] - factor[at:, :at] @ factor[at, :at]
        if left[0] > _ALIASED * own and own > 1e-30 * products[0, 0]:
            kept[at], factor[at:, at] = True, left / np.sqrt(left[0])
    return kept


def _solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Raises `LinAlgError` unless the matrix is positive definite."""
    with np.errstate(all="ignore"):
        scale = 1 / np.sqrt(matrix.diagonal())
        if not np.isfinite(scaled := matrix * scale * scale[:, None]).all():
            raise np.linalg.LinAlgError
    np.linalg.cholesky(scaled)
    return scale * np.linalg.solve(scaled, scale * right)


def _uphill(bend: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Newton's step as if the likelihood bent downwards along every axis."""
    scale = 1 / np.sqrt(np.where(bend.diagonal(), abs(bend.diagonal()), 1))
    spectrum, axes = np.linalg.eigh(bend * scale * scale[:, None])
    return scale * (axes @ ((scale * slope) @ axes / np.maximum(abs(spectrum), _LEAST_BEND)))


def least_squares(batches: Batches, products: np.ndarray, kept: np.ndarray, start: np.ndarray) -> tuple:
    """The coefficients, and the weighted sum of squared residuals.

    The normal equations are solved for the residuals, and again for those that are left, which wins back their digits.
    """
    coefficients, squares = np.where(kept, start, 0), 0.0
    for _ in range(3):
        pull, squares = np.zeros(len(kept)), 0.0
        for design, values, weights in batches():
            residuals = values - design @ coefficients
            pull += (weighted := weights * residuals) @ design
            squares += float(weighted @ residuals)
        coefficients[kept] += (step := _solve(products[np.ix_(kept, kept)], pull[kept]))
        squares -= (explained := step @ pull[kept])
        if explained < 1e3 * squares:
            break
    return coefficients, max(squares, 0.0)


def least_deviations(batches: Sequence[Batch], kept: np.ndarray) -> tuple[np.ndarray, float]:
    """The coefficients, and the weighted sum of absolute residuals. Newton's method would stall at a kink of that."""
    from scipy.optimize import linprog

    design = sparse.vstack([sparse.csr_array(each.design) for each in batches]).tocsc()[:, kept]
    values, weights = (
        np.concatenate([each.values for each in batches]),
        np.concatenate([each.weights for each in batches]),
    )
    # The solver's tolerances are absolute, so the bulk of the values must be near 1, whatever the outliers.
    middle = np.median(values)
    unit = np.median(abs(values - middle)) or 1.0
    # The dual programme has a constraint for each column, not each row. Its prices are the coefficients.
    bounds, zeros = np.column_stack([-weights, weights]), np.zeros(design.shape[1])
    dual = linprog((middle - values) / unit, A_eq=design.T, b_eq=zeros, bounds=bounds, method="highs-ipm")
    if not dual.success:
        raise InferenceError("a Laplace regression found no solution", hint="look for values that are far too large")
    coefficients = np.zeros(len(kept))
    coefficients[kept] = -unit * dual.eqlin.marginals
    coefficients[0] += middle
    return coefficients, float(weights @ abs(values - design @ coefficients[kept]))


def softmax(predictors: np.ndarray, codes: np.ndarray) -> Shape:
    """The first label's predictor is 0, and is left out."""
    peak = predictors.max(axis=0, initial=0)
    chances = np.exp(predictors - peak)
    total = chances.sum(axis=0) + np.exp(-peak)
    chances /= total
    is_own = codes == np.arange(1, len(predictors) + 1)[:, None]
    logs = np.einsum("kn,kn->n", predictors, is_own) - peak - np.log(total)
    return Shape(logs, is_own - chances, lambda a, b: chances[a] * ((a == b) - chances[b]))


class Peak(NamedTuple):
    """`coefficients` are by predictor and column. If `is_endless`, some would grow for ever."""

    coefficients: np.ndarray
    value: float
    is_endless: bool


def maximise(batches: Batches, likelihood: Likelihood, start: np.ndarray, free: np.ndarray, ridge: np.ndarray) -> Peak:
    """Newton's method on the `free` coefficients. `ridge` has the precision of a Normal prior on each, or 0."""

    def examined(at: np.ndarray, by_slopes: bool = False) -> tuple[float, np.ndarray, np.ndarray]:
        value, slope = -float((ridge * at**2).sum()) / 2, -ridge * at
        bend = np.diag(ridge.ravel()).reshape(*at.shape, *at.shape)
        for design, values, weights in batches():
            with np.errstate(all="ignore"):
                shape = likelihood(np.ascontiguousarray(at @ design.T), values)
                value += float(weights @ shape.logs)
                slope += (shape.slopes * weights) @ design
                for a, b in _pairs(len(at)):
                    curve = shape.slopes[a] * shape.slopes[b] if by_slopes else shape.bend(a, b)
                    bend[a, :, b] += (block := gram(design, weights * curve))
                    bend[b, :, a] += block * (a != b)
        return value, slope[free], bend[free][:, free]

    point, step = start.copy(), np.zeros(start.shape)
    value, slope, bend = examined(point)
    for count in range(_MOST_STEPS):
        try:
            step[free] = _solve(bend, slope)
        except np.linalg.LinAlgError:
            # The products of the slopes stand in for the curvature. They are safe, but crawl if one row outweighs all.
            stand_in = examined(point, by_slopes=True)[2] if count < _CAUTIOUS_STEPS else bend
            step[free] = _uphill(np.nan_to_num(stand_in), np.nan_to_num(slope))
        if (gain := slope @ step[free]) < _NEGLIGIBLE_GAIN * (1 + abs(value)):
            is_endless = bool(_reach(batches, step).max() > _ENDLESS_STEP)
            return Peak(point if is_endless else point + step, value, is_endless)
        step *= min(1, _LONGEST_STEP * (1 + abs(point).max()) / abs(step).max())
        for _ in range(_MOST_HALVINGS):
            if (tried := examined(point + step))[0] > value:
                break
            step, gain = step / 2, gain / 2
            if gain < _NEGLIGIBLE_GAIN * (1 + abs(value)):
                return Peak(point, value, False)
        else:
            return Peak(point, value, False)
        point, (value, slope, bend) = point + step, tried
    return Peak(point, value, True)


def _pairs(count: int) -> Iterator[tuple[int, int]]:
    return ((a, b) for a in range(count) for b in range(a + 1))


def _reach(batches: Batches, step: np.ndarray) -> np.ndarray:
    """How far a step moves any row's predictor."""
    return np.array([0, *(abs(design @ step.T).max(initial=0) for design, _, _ in batches())])
