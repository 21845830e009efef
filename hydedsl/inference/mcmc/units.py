"""Makes a density's units not matter: a rough climb to where the mass is, and the scale of each variable there."""

from collections.abc import Callable, Sequence

import numpy as np

from hydedsl.inference.mcmc.target import Target

_FEW = 40
_SWEEPS = 10
_RUNGS = 150
# nutpie learns scales within about 1e-10 to 1e10.
_ORDINARY = 1e5


def _directions(target: Target) -> Sequence[slice]:
    """Entries of one node can have units of their own, and are taken singly if that is cheap."""
    return [slice(entry, entry + 1) for entry in range(target.size)] if target.size <= _FEW else target.spans


def _moved(point: np.ndarray, span: slice, step: np.ndarray) -> np.ndarray:
    moved = point.copy()
    moved[span] += step
    return moved


def climb(target: Target, point: np.ndarray) -> np.ndarray:
    """Moves one variable at a time while that gains a great deal. Going on to a mode could end in a funnel's neck."""
    for _ in range(_SWEEPS):
        height = before = target.height(point)
        worthwhile = 50 + 5 * target.size
        gains = {span: _line_search(target, point, span, height)[0] - height for span in _directions(target)}
        # The greatest gain goes first: a scale that is far too small distorts every other move.
        for span in sorted((span for span in gains if gains[span] > worthwhile), key=lambda span: -gains[span]):
            reached, step = _line_search(target, point, span, height)
            if reached > height + worthwhile:
                point, height = _moved(point, span, step), reached
        if height == before:
            break
    return point


def _line_search(target: Target, point: np.ndarray, span: slice, height: float) -> tuple[float, np.ndarray]:
    slope = target.density(point)[0][span]
    if not slope.any():
        return height, slope
    step = slope / abs(slope).max()

    def reach(size: float) -> float:
        return target.height(_moved(point, span, size * step))

    size, best = 1.0, reach(1.0)
    factor = 2.0 if best >= height else 0.5
    for _ in range(_RUNGS):
        if (further := reach(size * factor)) < best or (factor < 1 and further == best >= height):
            break
        size, best = size * factor, further
    return best, size * step


def unusual_scales(target: Target, point: np.ndarray) -> np.ndarray:
    """For each entry, a power of two near its scale at this point; or 1 if that is ordinary."""
    scales, height = np.ones(target.size), target.height(point)
    for span in _directions(target):
        signs = np.resize([1.0, -1.0], span.stop - span.start)

        def bends(size: float, span: slice = span, signs: np.ndarray = signs) -> bool:
            sides = (target.height(_moved(point, span, side * size * signs)) for side in (1, -1))
            return not abs(2 * height - sum(sides)) < len(signs) + 1e-12 * abs(height)

        scales[span] = _scale(bends)
    return scales


def _scale(bends: Callable[[float], bool]) -> float:
    """The step over which the density begins to bend."""
    rungs = 4.0 ** np.arange(_RUNGS)
    if bends(1 / _ORDINARY):
        return next((size for size in 2.0**-16 / rungs if not bends(size)), 1.0)
    return 1.0 if bends(_ORDINARY) else next((size for size in 2.0**16 * rungs if bends(size)), 1.0)
