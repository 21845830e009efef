"""How many steps of a chain make one draw."""

import numpy as np

from hydedsl.results.statistics import rhat_and_ess

_WANTED_ESS, _USUAL_DRAWS, _MOST_STEPS = 1000, 4000, 25


def steps_a_draw(so_far: np.ndarray, draws: int, enough: float = 1) -> int:
    """So that the usual number of draws is worth a thousand, going by earlier points by chain and draw.

    It is 1 if they would already be worth the share `enough` of that.
    """
    steps = _WANTED_ESS / (worth_of_a_step(so_far) * max(_USUAL_DRAWS, draws * len(so_far)))
    return 1 if steps * enough <= 1 else int(min(_MOST_STEPS, np.ceil(steps)))


def worth_of_a_step(so_far: np.ndarray) -> float:
    """In independent draws of the slowest variable."""
    count = len(so_far) * so_far.shape[1]
    # More steps would not bring chains in different modes together, but they would those that are only slow.
    apart, centred = (rhat_and_ess(each)[1] for each in (so_far, so_far - np.median(so_far, axis=1, keepdims=True)))
    return float(np.fmin.reduce(np.fmax(apart, centred / 3), initial=count) / count)
