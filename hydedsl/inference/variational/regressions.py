"""The kernels of a Gaussian chain on arrays that are turned inward. Series may share a factor."""

from math import prod

import numpy as np

from hydedsl.jit import Kernel
from hydedsl.kernels import bands


def factorised(bends: np.ndarray, given: int = 0, added: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """And the sum of each series' log sds. `added` are bends of the last steps. Raises `LinAlgError` without a peak."""
    factor = np.array(_for_series_of(added, bends), order="C")
    factor[..., :given, :, :, :] = 0
    if added is not None:
        factor[..., -added.shape[-4] :, :, :, :] += added
    rows, log_sds = _rows(factor), np.zeros((*factor.shape[:-4], 1, 1))
    if not bands.factorise(rows.size * rows.shape[-1], rows, given, log_sds.reshape(-1)):
        raise np.linalg.LinAlgError
    return factor, log_sds


def covaried(factor: np.ndarray, before: np.ndarray | None = None) -> np.ndarray:
    """The covariances, which begin with those of the steps `before`. Without any, they may take the factor's place."""
    if before is not None:
        factor = np.concatenate([_for_series_of(factor, before), _for_series_of(before, factor)], axis=-4)
    rows = _rows(factor)
    bands.covary(rows.size * rows.shape[-1], rows, 0 if before is None else before.shape[-4])
    return rows.reshape(factor.shape)


def regressed(covariances: np.ndarray, given: int = 0) -> np.ndarray:
    rows, factor = _rows(covariances), np.zeros(covariances[..., given:, :, :, :].shape)
    bands.regress(rows.size * rows.shape[-1] ** 2, rows, _rows(factor))
    return factor


def pulled_back(factor: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    return _through(bands.pull_back, factor, slopes)


def pushed_on(factor: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return _through(bands.push_on, factor, steps)


def shaken(factor: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Draws about 0, from standard noise. In the given steps it has the draws already."""
    noise[..., -factor.shape[-4] :, :] *= np.sqrt(np.diagonal(factor[..., 0, :], axis1=-2, axis2=-1))
    return pushed_on(factor, noise)


def _through(kernel: Kernel, factor: np.ndarray, values: np.ndarray) -> np.ndarray:
    series = np.broadcast_shapes(own := factor.shape[:-4], values.shape[:-2])
    result = np.array(np.broadcast_to(values, (*series, *values.shape[-2:])), order="C")
    chosen = np.broadcast_to(np.arange(prod(own)).reshape(own), series).flatten()
    kernel(result.size * prod(factor.shape[-2:]), _rows(factor), chosen, result.reshape(-1, *values.shape[-2:]))
    return result


def _for_series_of(other: np.ndarray | None, pairing: np.ndarray) -> np.ndarray:
    if other is None:
        return pairing
    return np.broadcast_to(pairing, np.broadcast_shapes(pairing.shape, (*other.shape[:-4], 1, 1, 1, 1)))


def _rows(pairing: np.ndarray) -> np.ndarray:
    steps, width, lags, _ = pairing.shape[-4:]
    return np.require(pairing, requirements=["C", "W"]).reshape(-1, steps, width, lags * width)
