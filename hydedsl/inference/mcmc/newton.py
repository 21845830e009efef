"""A rough search for a density's peak by Newton's method, which does not care about units."""

import numpy as np

from hydedsl.inference.mcmc.target import Target

_FEW, _MOST_STEPS, _RUNGS, _CLOSE = 30, 100, 40, 0.1


def peak_near(target: Target, point: np.ndarray, spans: list[slice]) -> np.ndarray:
    """Over these continuous variables. If they are many, each node's move together along their slope."""
    size, height, last = sum(span.stop - span.start for span in spans), target.height(point), np.zeros(target.size)
    spans = [slice(at, at + 1) for span in spans for at in range(span.start, span.stop)] if size <= _FEW else spans
    for _ in range(_MOST_STEPS if size else 0):
        slope = target.density(point)[0]
        moves = np.zeros((len(spans), target.size))
        for move, span in zip(moves, spans, strict=True):
            move[span] = slope[span]
        moves = moves if size <= _FEW else np.vstack([moves, last])
        with np.errstate(all="ignore"):
            last = _step(target, point, slope, moves[moves.any(axis=1)])
        before, (height, length) = height, _along(target, point, last, height)
        point = point + length * last
        if height - before < _CLOSE:
            break
    return point


def _step(target: Target, point: np.ndarray, slope: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Newton's, among these moves. Where the density bends the wrong way, it goes uphill all the same."""
    moves = moves / abs(moves).max(axis=1, keepdims=True)
    moves = moves * 1e-7 * abs(moves * point).max(axis=1, keepdims=True).clip(1e-3)
    smooth = moves[:, : len(slope)]
    curvature = np.nan_to_num((slope - target.density(point + moves)[0]) @ smooth.T, posinf=0, neginf=0)
    scales = np.nan_to_num(abs(np.diag(curvature)) ** -0.5, posinf=1)
    sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2 * scales * scales[:, None])
    return (scales * (axes @ (axes.T @ (scales * (smooth @ slope)) / abs(sizes).clip(1e-6)))) @ moves


def _along(target: Target, point: np.ndarray, step: np.ndarray, height: float) -> tuple[float, float]:
    """The best height that doubling or halving a step finds, and the multiple of it."""
    best = (height, 0.0)
    for factor in (2.0, 0.5):
        for length in factor ** np.arange(factor < 1, _RUNGS):
            if (reached := target.height(point + length * step)) > best[0]:
                best = (reached, length)
            elif best[1] or factor > 1:
                break
        if best[1]:
            break
    return best
