"""Which of a node's cells stay correlated: those of one vector, and those of nearby steps."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from math import prod

import numpy as np

from hydedsl.evaluate.cells import ramp
from hydedsl.inference.variational import regressions
from hydedsl.inference.variational.statistics import LOG_2_PI
from hydedsl.kernels.inverses import invert

_STANDARD_ENTROPY = (1 + LOG_2_PI) / 2
_FEWEST_FOR_KERNEL, _WIDEST_FOR_KERNEL = 16, 64


@dataclass(frozen=True, eq=False)
class Layout:
    """A *unit* is the cells along the `inner` axis and the `time` axis, either of which may be None.

    A *pairing* has a node's axes, and then a lag and a code along the inner axis, which lead to a second cell.
    Covariances are pairings, and so are `bends`: the slopes of the bound by them. Any array may have length 1 on an
    axis along which it is level. `latent` masks the cells that are not known, unless that is all.
    """

    shape: tuple[int, ...]
    inner: int | None = None
    time: int | None = None
    lags: int = 0
    latent: np.ndarray | None = None
    is_large: bool = False  # The whole node is worth waiting for a kernel.

    @property
    def width(self) -> int:
        return 1 if self.inner is None else self.shape[self.inner]

    @cached_property
    def own_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in (self.time, self.inner) if axis is not None)

    @property
    def identity(self) -> np.ndarray:
        """The pairing that has 1 for each cell with itself."""
        return _identity(len(self.shape) + 2, self.inner, self.lags, self.width)

    def inward(self, array: np.ndarray) -> np.ndarray:
        """A view that ends in the time and the inner axis at their full lengths, and then any of a pairing."""
        ndim, lengths = len(self.shape), list(array.shape)
        for axis in self.own_axes:
            lengths[axis] = self.shape[axis]
        view = array if array.shape == tuple(lengths) else np.broadcast_to(array, lengths)
        view = view[(*[slice(None)] * ndim, None, None)]
        return view.transpose(*_orders(ndim, self.time, self.inner)[0], *range(ndim + 2, view.ndim))

    def outward(self, array: np.ndarray) -> np.ndarray:
        ndim = len(self.shape)
        back = _orders(ndim, self.time, self.inner)[1]
        return array.transpose(*back, *range(ndim + 2, array.ndim)).squeeze((ndim, ndim + 1))

    def draws_inward(self, draws: np.ndarray) -> np.ndarray:
        return np.moveaxis(self.inward(np.moveaxis(draws, 0, -1)), -1, 0)

    def by_unit(self, array: np.ndarray) -> np.ndarray:
        """Sums over each unit's cells, and over a pairing's second cells."""
        array = array.sum(axis=(-2, -1)) if array.ndim > len(self.shape) else array
        repeats = prod(self.shape[axis] // array.shape[axis] for axis in self.own_axes)
        return repeats * array.sum(axis=self.own_axes, keepdims=True) if self.own_axes else array

    @property
    def vectors(self) -> np.ndarray:
        """How many latent ones each unit has."""
        return self.by_unit(np.ones([1] * len(self.shape)) if self.latent is None else self.latent) / self.width

    def total(self, by_unit: np.ndarray) -> float:
        units = prod(length for axis, length in enumerate(self.shape) if axis not in self.own_axes)
        return float(by_unit.mean()) * units

    def turned(self, matrix: np.ndarray, array: np.ndarray) -> np.ndarray:
        """The matrix times each vector; or on both sides of a pairing."""
        if array.ndim > len(self.shape):
            array = apply(matrix, array)
        if self.inner is None:
            return np.asarray(array * matrix.item())
        vectors = np.moveaxis(array, self.inner, -1)
        return np.moveaxis(apply(matrix, np.broadcast_to(vectors, (*vectors.shape[:-1], self.width))), -1, self.inner)

    def diagonal(self, pairing: np.ndarray) -> np.ndarray:
        if self.inner is None:
            return pairing[..., 0, 0]
        return self.outward(np.diagonal(self.inward(pairing)[..., 0, :], axis1=-2, axis2=-1))

    def partners(self, values: np.ndarray) -> np.ndarray:
        """A pairing of each cell's second cells' values, or 0 before the first step."""
        steps = self.inward(values)
        if not self.lags:
            return self.outward(steps[..., None, None, :])
        found = np.zeros((*steps.shape[:-1], 1, self.lags + 1, self.width), values.dtype)
        for lag in range(min(self.lags + 1, steps.shape[-2])):
            found[..., lag:, 0, lag, :] = steps[..., : steps.shape[-2] - lag, :]
        return self.outward(found)

    def pull(self, bends: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """How the slopes by the means change with these moves of the means."""
        if not self.own_axes:
            return 2 * bends[..., 0, 0] * moves
        bends, moves = self.inward(bends), self.inward(moves)
        pull = apply(bends[..., 0, :] + bends[..., 0, :].swapaxes(-1, -2), moves)
        for lag in range(1, self.lags + 1):
            pull[..., lag:, :] += apply(bends[..., lag:, :, lag, :], moves[..., :-lag, :])
            pull[..., :-lag, :] += apply(bends[..., lag:, :, lag, :].swapaxes(-1, -2), moves[..., lag:, :])
        return self.outward(pull)

    @property
    def _both_latent(self) -> np.ndarray:
        assert self.latent is not None
        return self.latent[..., None, None] & self.partners(self.latent)

    def padded(self, pairing: np.ndarray, standard: float = -0.5) -> np.ndarray:
        """Known cells become standard and apart from the rest."""
        return pairing if self.latent is None else np.where(self._both_latent, pairing, standard * self.identity)

    def of_latent(self, covariances: np.ndarray) -> np.ndarray:
        """Those of known cells become 0."""
        return covariances if self.latent is None else covariances * self._both_latent

    def entropies(self, log_sds: np.ndarray) -> np.ndarray:
        """By unit."""
        return log_sds + _STANDARD_ENTROPY * self.width * self.vectors

    def solve(self, bends: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Newton's step, the covariances, and each unit's entropy. Raises `LinAlgError` if there is no peak."""
        bends, slopes = self.padded(bends), slopes if self.latent is None else np.where(self.latent, slopes, 0)
        if not self.own_axes:
            if not (bends < 0).all():
                raise np.linalg.LinAlgError
            covariances = -0.5 / bends
            step, log_sds = covariances[..., 0, 0] * slopes, np.log(covariances[..., 0, 0]) / 2
        else:
            sides = self.inward(bends), self.inward(slopes)
            solved = _solve_chains(*sides) if self.lags else _solve_vectors(*sides, self.is_large)
            step, covariances, log_sds = map(self.outward, solved)
        return step, self.of_latent(covariances), self.entropies(log_sds)

    def noise(self, bends: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws about 0, along a new first axis."""
        bends, shape = self.inward(self.padded(bends)), self.inward(np.broadcast_to(0.0, self.shape)).shape
        noise = rng.standard_normal((count, *shape))
        if self.lags:
            noise = regressions.shaken(regressions.factorised(bends)[0], noise)
        elif self.own_axes:
            noise = apply(np.linalg.inv(np.linalg.cholesky(_precisions(bends))).swapaxes(-1, -2), noise)
        else:
            noise /= np.sqrt(-2 * bends[..., 0, 0])
        noise = np.moveaxis(self.outward(np.moveaxis(noise, 0, -1)), -1, 0)
        return noise if self.latent is None else noise * self.latent


@lru_cache(maxsize=64)
def _identity(ndim: int, inner: int | None, lags: int, width: int) -> np.ndarray:
    code = 0 if inner is None else ramp(width, inner, ndim)
    return 1.0 * ((ramp(lags + 1, ndim - 2, ndim) == 0) & (ramp(width, ndim - 1, ndim) == code))


@cache
def _orders(ndim: int, time: int | None, inner: int | None) -> tuple[list[int], list[int]]:
    """Of a node's axes, with two more of length 1 that stand in for the time and the inner axis; and the way back."""
    last = [ndim if time is None else time, ndim + 1 if inner is None else inner]
    order = [axis for axis in range(ndim + 2) if axis not in last] + last
    return order, np.argsort(order).tolist()


def _precisions(bends: np.ndarray) -> np.ndarray:
    return -(bends[..., 0, :] + bends[..., 0, :].swapaxes(-1, -2))


def _solve_vectors(bends: np.ndarray, slopes: np.ndarray, is_large: bool) -> tuple[np.ndarray, ...]:
    units, width = bends.shape[:-3], bends.shape[-1]
    if is_large and prod(units) >= _FEWEST_FOR_KERNEL and width <= _WIDEST_FOR_KERNEL:
        squares = np.require(bends, requirements=["C", "W"]).reshape(-1, width, width)
        covariances, log_sds = np.empty((*units, width, width)), np.zeros((*units, 1))
        if not invert(np.inf, squares, covariances.reshape(squares.shape), log_sds.reshape(-1)):
            raise np.linalg.LinAlgError
    else:
        roots = np.diagonal(np.linalg.cholesky(precisions := _precisions(bends)), axis1=-2, axis2=-1)
        covariances, log_sds = np.linalg.inv(precisions), -np.log(roots).sum(axis=-1, keepdims=True)
    return apply(covariances, slopes), covariances[..., None, :], log_sds


def _solve_chains(bends: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, ...]:
    factor, log_sds = regressions.factorised(bends)
    return regressions.pushed_on(factor, regressions.pulled_back(factor, slopes)), regressions.covaried(factor), log_sds


def apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each matrix times its vector. One matrix for all is one product."""
    if prod(matrices.shape[:-2]) > 1:
        return np.einsum("...kl,...l->...k", matrices, vectors)
    width = vectors.shape[-1]
    return (vectors.reshape(-1, width) @ matrices.reshape(width, width).T).reshape(vectors.shape)
