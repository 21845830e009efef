"""Which of a node's cells stay correlated: those of one vector, and those of nearby steps."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from scipy.linalg import lapack

from hydedsl.evaluate.cells import ramp
from hydedsl.inference.variational.statistics import LOG_2_PI
from hydedsl.kernels import bands

_STANDARD_ENTROPY = (1 + LOG_2_PI) / 2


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

    @property
    def width(self) -> int:
        return 1 if self.inner is None else self.shape[self.inner]

    @cached_property
    def own_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in (self.time, self.inner) if axis is not None)

    @cached_property
    def identity(self) -> np.ndarray:
        """The pairing that has 1 for each cell with itself."""
        ndim = len(self.shape) + 2
        code = 0 if self.inner is None else ramp(self.width, self.inner, ndim)
        return 1.0 * ((ramp(self.lags + 1, ndim - 2, ndim) == 0) & (ramp(self.width, ndim - 1, ndim) == code))

    @cached_property
    def _order(self) -> list[int]:
        """Of the node's axes, with two more of length 1 that stand in for the time and the inner axis."""
        ndim = len(self.shape)
        last = [ndim if self.time is None else self.time, ndim + 1 if self.inner is None else self.inner]
        return [axis for axis in range(ndim + 2) if axis not in last] + last

    def inward(self, array: np.ndarray) -> np.ndarray:
        """A view that ends in the time and the inner axis at their full lengths, and then any of a pairing."""
        ndim, lengths = len(self.shape), list(array.shape)
        for axis in self.own_axes:
            lengths[axis] = self.shape[axis]
        view = array if array.shape == tuple(lengths) else np.broadcast_to(array, lengths)
        view = view[(*[slice(None)] * ndim, None, None)]
        return view.transpose(*self._order, *range(ndim + 2, view.ndim))

    def outward(self, array: np.ndarray) -> np.ndarray:
        ndim = len(self.shape)
        return array.transpose(*np.argsort(self._order), *range(ndim + 2, array.ndim)).squeeze((ndim, ndim + 1))

    def empty(self, shape: tuple[int, ...]) -> np.ndarray:
        """An array in which each unit's cells lie together."""
        return self.outward(np.empty(self.inward(np.broadcast_to(0.0, shape)).shape))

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

    def average(self, total: float) -> np.ndarray:
        return np.array(total / self.total(np.ones(())))

    def turned(self, matrix: np.ndarray, array: np.ndarray) -> np.ndarray:
        """The matrix times each vector; or on both sides of a pairing."""
        if array.ndim == len(self.shape):
            return self.outward(apply(matrix, self.inward(array)))
        return self.outward((matrix @ self.inward(array).swapaxes(-3, -2) @ matrix.T).swapaxes(-3, -2))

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

    @cached_property
    def _both_latent(self) -> np.ndarray:
        assert self.latent is not None
        return self.latent[..., None, None] & self.partners(self.latent)

    def _padded(self, pairing: np.ndarray, standard: float = -0.5, in_place: bool = False) -> np.ndarray:
        """Known cells become standard and apart from the rest."""
        if self.latent is None:
            return pairing
        return _masked(pairing, self._both_latent, standard * self.identity, in_place)

    def solve(
        self, bends: np.ndarray, slopes: np.ndarray, in_place: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Newton's step, the covariances, and each unit's entropy. Raises `LinAlgError` if there is no peak."""
        bends = self._padded(bends, in_place=in_place)
        slopes = slopes if self.latent is None else _masked(slopes, self.latent, np.zeros(()), in_place)
        if not self.own_axes:
            if not (bends < 0).all():
                raise np.linalg.LinAlgError
            covariances = -0.5 / bends
            step, log_sds = covariances[..., 0, 0] * slopes, np.log(covariances[..., 0, 0]) / 2
        else:
            sides = self.inward(bends), self.inward(slopes)
            solved = self._solve_chains(*sides, in_place) if self.lags else self._solve_vectors(*sides)
            step, covariances, log_sds = map(self.outward, solved)
        if self.latent is not None:
            covariances *= self._both_latent
        return step, covariances, log_sds + _STANDARD_ENTROPY * self.width * self.vectors

    def _solve_vectors(self, bends: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, ...]:
        precisions = -(bends[..., 0, :] + bends[..., 0, :].swapaxes(-1, -2))
        log_sds = -np.log(np.diagonal(np.linalg.cholesky(precisions), axis1=-2, axis2=-1))
        covariances = np.linalg.inv(precisions)
        return apply(covariances, slopes), covariances[..., None, :], log_sds.sum(axis=-1, keepdims=True)

    def _solve_chains(self, bends: np.ndarray, slopes: np.ndarray, in_place: bool) -> tuple[np.ndarray, ...]:
        pairings, shape = _by_series(bends, in_place), bends.shape[:-2]
        factor, wide = _factor(pairings), np.broadcast_shapes(shape, slopes.shape)
        # Series with the same precision share its factor, as further right sides.
        shared = [axis for axis, length in enumerate(shape) if length < wide[axis]]
        sides = np.moveaxis(
            slopes if slopes.shape == wide else np.broadcast_to(slopes, wide), shared, range(len(shared))
        )
        columns = sides.reshape(-1, prod(shape)).T
        step = lapack.dpbtrs(factor, columns, lower=1, overwrite_b=in_place)[0].T.reshape(sides.shape)
        bands.invert(factor.size * len(factor), pairings, log_sds := np.zeros(len(pairings)))
        step = np.moveaxis(step, range(len(shared)), shared)
        return step, pairings.reshape(bends.shape), log_sds.reshape(*shape[:-2], 1, 1)

    def bends_of(self, covariances: np.ndarray) -> np.ndarray:
        if not self.own_axes:
            return -0.5 / np.maximum(covariances, 1e-300)
        bends = np.zeros((padded := self.inward(self._padded(covariances, 1))).shape)
        bands.recover(self._work(padded), _by_series(padded, True), _by_series(bends, True))
        return self.outward(bends)

    def entropy_of(self, covariances: np.ndarray) -> float:
        """Of all the units, none of which share these."""
        padded = self.inward(self._padded(covariances, 1))
        log_sds = bands.recover(self._work(padded), _by_series(padded, True), np.empty((0,) * 5))
        return log_sds + _STANDARD_ENTROPY * self.width * self.total(self.vectors)

    def _work(self, pairing: np.ndarray) -> int:
        return pairing.size * self.width * (self.lags + 1) ** 2

    def noise(self, bends: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws about 0, along a new first axis."""
        bends, shape = self.inward(self._padded(bends)), self.inward(np.broadcast_to(0.0, self.shape)).shape
        noise = rng.standard_normal((count, *shape))
        if self.lags:
            factor = _factor(_by_series(np.broadcast_to(bends, (*shape, *bends.shape[-2:])), False))
            noise = lapack.dtbtrs(factor, noise.reshape(count, -1).T, uplo="L", trans="T", overwrite_b=1)[0].T
        elif self.own_axes:
            root = np.linalg.cholesky(-(bends[..., 0, :] + bends[..., 0, :].swapaxes(-1, -2)))
            noise = apply(np.linalg.inv(root).swapaxes(-1, -2), noise)
        else:
            noise /= np.sqrt(-2 * bends[..., 0, 0])
        noise = self.outward(np.moveaxis(noise.reshape(count, *shape), 0, -1))
        noise = np.moveaxis(noise, -1, 0)
        return noise if self.latent is None else noise * self.latent


def _masked(array: np.ndarray, is_kept: np.ndarray, other: np.ndarray, in_place: bool) -> np.ndarray:
    if not in_place or array.shape != np.broadcast_shapes(array.shape, is_kept.shape):
        return np.where(is_kept, array, other)
    np.copyto(array, other, where=~is_kept)
    return array


def _by_series(pairing: np.ndarray, may_be_a_view: bool) -> np.ndarray:
    """As the kernels take it."""
    copy = None if may_be_a_view and pairing.flags.writeable else True
    return np.array(pairing, order="C", copy=copy).reshape(-1, *pairing.shape[-4:])


def _factor(bends: np.ndarray) -> np.ndarray:
    """Cholesky's, of the precision of all the series end to end. It takes the bends' place, as LAPACK's band."""
    bands.pack(bends.size, bends)
    factor, failure = lapack.dpbtrf(bends.reshape(-1, prod(bends.shape[-2:])).T, lower=1, overwrite_ab=1)
    if failure:
        raise np.linalg.LinAlgError
    return factor


def apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each matrix times its vector. One matrix for all is one product."""
    if prod(matrices.shape[:-2]) > 1:
        return np.einsum("...kl,...l->...k", matrices, vectors)
    width = vectors.shape[-1]
    return (vectors.reshape(-1, width) @ matrices.reshape(width, width).T).reshape(vectors.shape)
