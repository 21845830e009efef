"""The density and slopes of a chain with one hidden cell and one reading a step, from the general filter's tables.

A single variance can be updated without a subtraction, so it needs no square roots, and all stays in registers.
"""

import numpy as np

from hydedsl.jit import FlatKernel, inlined, jitable
from hydedsl.kernels.kalman_steps import (
    OFFSET,
    SD,
    SERIES,
    START,
    STOP,
    TERMS,
    VALUE,
    VARIES,
    Job,
    enter_series,
    job_of,
    place_of,
    rule_of,
)

_TOLERANCE = 1e-15

type _Place = tuple[int, int]


@inlined
def _places(job: Job, run: int, slot: int) -> tuple[_Place, _Place, _Place, _Place]:
    """Of a slot's offset, weight, sd and value, from step 0 on."""
    _, first, end, _, _ = rule_of(job, run, slot)
    weight = place_of(job, first + TERMS, 0) if end > first + TERMS else (job.zero, 0)
    return place_of(job, first + OFFSET, 0), weight, place_of(job, first + SD, 0), place_of(job, first + VALUE, 0)


@inlined
def _at(given: np.ndarray, place: _Place, step: int) -> float:
    # An unsigned index spares the test for a negative one.
    return given[np.uint64(place[0] + step * place[1])]


@inlined
def _add(slopes: np.ndarray, place: _Place, step: int, slope: float) -> None:
    if place[0] < len(slopes):
        slopes[np.uint64(place[0] + step * place[1])] += slope


@inlined
def _forward(job: Job, run: int, mean: float, variance: float) -> tuple[float, float, float]:
    """Records the moments before each step of a run. Gives those after it, and its log density."""
    given, means, variances, varies = job.given, job.past[0], job.factors[:, 0], job.runs[run, VARIES] > 0
    shift_at, motion_at, noise_at, _ = _places(job, run, 0)
    offset_at, weight_at, error_at, value_at = _places(job, run, 1)
    is_random, is_seen = rule_of(job, run, 0)[3], rule_of(job, run, 1)[4]
    start, stop = int(job.runs[run, START]), int(job.runs[run, STOP])
    motion, weight, gain, precision, log_spread, total, is_calm = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, False
    for step in range(start, stop):
        means[step], variances[step] = mean, variance
        if not is_calm:
            motion, noise, before = _at(given, motion_at, step), _at(given, noise_at, step), variance
            variance = motion * motion * variance + noise * noise
            if is_random and not noise > 0:
                return mean, variance, np.nan
            if is_seen:
                weight, error = _at(given, weight_at, step), _at(given, error_at, step)
                if not error > 0:
                    return mean, variance, np.nan
                precision = 1 / (weight * weight * variance + error * error)
                gain, log_spread = weight * variance * precision, np.log(2 * np.pi / precision)
                variance = variance * error * error * precision
            is_calm = not varies and abs(variance - before) <= _TOLERANCE * variance
        shift = _at(given, shift_at, step)
        if is_seen:
            rest = _at(given, value_at, step) - _at(given, offset_at, step) - weight * shift
            surprise = rest - weight * motion * mean
            total -= log_spread + surprise * surprise * precision
            mean = (shift + gain * rest) + (motion - gain * weight * motion) * mean
        else:
            mean = shift + motion * mean
    return mean, variance, total / 2


@inlined
def _backward(job: Job, run: int, by_mean: float, by_variance: float, slopes: np.ndarray) -> tuple[float, float]:
    """From the slopes by the moments after a run to those before it."""
    given, means, variances, is_seen = job.given, job.past[0], job.factors[:, 0], rule_of(job, run, 1)[4]
    shift_at, motion_at, noise_at, _ = _places(job, run, 0)
    offset_at, weight_at, error_at, value_at = _places(job, run, 1)
    for step in range(int(job.runs[run, STOP]) - 1, int(job.runs[run, START]) - 1, -1):
        motion, noise = _at(given, motion_at, step), _at(given, noise_at, step)
        if is_seen:
            weight, error = _at(given, weight_at, step), _at(given, error_at, step)
            mean = _at(given, shift_at, step) + motion * means[step]
            variance = motion * motion * variances[step] + noise * noise
            precision = 1 / (weight * weight * variance + error * error)
            gain, kept = weight * variance * precision, error * error * precision
            pull = (_at(given, value_at, step) - _at(given, offset_at, step) - weight * mean) * precision
            by_spread, by_offset = (pull * pull - precision) / 2, pull - by_mean * gain
            _add(slopes, offset_at, step, by_offset)
            _add(slopes, error_at, step, 2 * error * (by_spread + gain * (by_variance * gain - by_mean * pull)))
            if weight_at[0] < len(slopes):
                by_gain = 2 * weight * by_spread + by_mean * pull * (2 * kept - 1) - 2 * by_variance * gain * kept
                _add(slopes, weight_at, step, by_offset * mean + variance * by_gain)
            by_variance = by_variance * (kept * kept) + weight * (by_mean * pull * kept + weight * by_spread)
            by_mean = by_mean * kept + weight * pull
        _add(slopes, shift_at, step, by_mean)
        _add(slopes, noise_at, step, 2 * noise * by_variance)
        _add(slopes, motion_at, step, by_mean * means[step] + 2 * motion * variances[step] * by_variance)
        by_mean, by_variance = motion * by_mean, motion * motion * by_variance
    return by_mean, by_variance


@jitable
def _scalar_density(settings: np.ndarray, given: np.ndarray, results: np.ndarray) -> None:
    """The results are the log density, and its slopes by the first `settings[10]` given numbers."""
    smooth, run, total = int(settings[10]), 0, 0.0
    slopes, job = results[1 : 1 + smooth], job_of(settings, given, results[1 + smooth :], 0, _TOLERANCE)
    for place in range(smooth):
        slopes[place] = 0.0
    while run < len(job.runs) and total > -np.inf:
        first, mean, variance = run, 0.0, 0.0
        enter_series(job, run)
        while run < len(job.runs) and job.runs[run, SERIES] == job.runs[first, SERIES]:
            mean, variance, log_density = _forward(job, run, mean, variance)
            run, total = run + 1, total + log_density
        by_mean, by_variance = 0.0, 0.0
        for earlier in range(run - 1, first - 1, -1):
            by_mean, by_variance = _backward(job, earlier, by_mean, by_variance, slopes)
    results[0] = total if total < np.inf else -np.inf


scalar_density = FlatKernel(_scalar_density)
