"""A sparse Gaussian, given as rows whose residuals are independent standard normals.

The rows are rotated into a triangular factor. Forming the precision matrix instead would square the ratio of the
scales, and lose a vague prior beside a precise link.
"""

import numpy as np

from hydedsl.elimination.buckets import Buckets, linked_lists, make_buckets
from hydedsl.elimination.ordering import greedy_order
from hydedsl.jit import Kernel, jitable


def _condition(
    count: int, starts: np.ndarray, members: np.ndarray, weights: np.ndarray, targets: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The first rows have residuals `weights @ x - targets`. Any further ones are sums whose moments are wanted.

    Gives each variable's pivot; what is left of each target; and the mean and the variance of each wanted sum.
    All are empty if the factor would pass `limit` entries.
    """
    rows, sizes = len(targets), np.ones(count, np.int64)
    rank = greedy_order(starts, members, sizes + 1, np.zeros(count, np.bool_), 0)
    buckets = make_buckets(starts, members, sizes, rank, np.inf)
    if buckets.starts[len(buckets.parent)] > limit:
        return np.zeros(0), np.zeros(0), np.zeros(0), np.zeros(0)
    pivots, left, mean, covariance, place = _solve(buckets, count, starts, members, weights, targets)
    row = np.zeros(count)
    means, variances = np.zeros(len(starts) - 1 - rows), np.zeros(len(starts) - 1 - rows)
    for item in range(len(means)):
        start, end = starts[rows + item], starts[rows + item + 1]
        product = np.zeros(end - start)
        for entry in range(start, end):
            row[members[entry]] = weights[entry]
        _times_covariance(buckets, place, covariance, members[start:end], row, product)
        for entry in range(start, end):
            means[item] += weights[entry] * mean[members[entry]]
            variances[item] += weights[entry] * product[entry - start]
            row[members[entry]] = 0.0
    return pivots, left, means, variances


@jitable
def _solve(
    buckets: Buckets, count: int, starts: np.ndarray, members: np.ndarray, weights: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The pivots; what is left; the means; the covariance of each member of a bucket with its first; the buckets."""
    rows, total = len(targets), buckets.starts[len(buckets.parent)]
    factor, right, left, row = np.zeros(total), np.zeros(len(buckets.parent)), targets.copy(), np.zeros(count)
    first, following = linked_lists(buckets.home[:rows], len(buckets.parent))
    for home in range(len(buckets.parent)):
        item = first[home]
        while item >= 0:
            for entry in range(starts[item], starts[item + 1]):
                row[members[entry]] += weights[entry]
            left[item] = _rotate_in(buckets, home, factor, right, row, targets[item])
            item = following[item]
    pivots, mean, covariance = np.zeros(count), np.zeros(count), np.zeros(total)
    place = np.full(count, -1)
    for bucket in range(len(buckets.parent) - 1, -1, -1):
        start, end = buckets.starts[bucket], buckets.starts[bucket + 1]
        variable, pivot = buckets.members[start], factor[start]
        pivots[variable], place[variable], mean[variable], covariance[start] = (
            pivot,
            bucket,
            right[bucket] / pivot,
            pivot**-2,
        )
        for entry in range(start + 1, end):
            row[buckets.members[entry]] = -factor[entry] / pivot
            mean[variable] += row[buckets.members[entry]] * mean[buckets.members[entry]]
        # Takahashi's recurrence: only the covariances within the factor's own pattern are needed.
        _times_covariance(
            buckets, place, covariance, buckets.members[start + 1 : end], row, covariance[start + 1 : end]
        )
        for entry in range(start + 1, end):
            covariance[start] += row[buckets.members[entry]] * covariance[entry]
            row[buckets.members[entry]] = 0.0
    return pivots, left, mean, covariance, place


def _solve_planned(
    planned: tuple, count: int, starts: np.ndarray, members: np.ndarray, weights: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    return _solve(Buckets(*planned), count, starts, members, weights, targets)


condition, solve = Kernel(_condition), Kernel(_solve_planned)


@jitable
def _rotate_in(
    buckets: Buckets, bucket: int, factor: np.ndarray, right: np.ndarray, row: np.ndarray, target: float
) -> float:
    """Givens rotations take a row into the factor, and leave it zero. Gives what is left of its target."""
    while bucket >= 0:
        start, end = buckets.starts[bucket], buckets.starts[bucket + 1]
        lead = row[buckets.members[start]]
        if lead != 0:
            length = np.hypot(factor[start], lead)
            cosine, sine = factor[start] / length, lead / length
            for entry in range(start, end):
                old, new = factor[entry], row[buckets.members[entry]]
                factor[entry], row[buckets.members[entry]] = cosine * old + sine * new, cosine * new - sine * old
            right[bucket], target = cosine * right[bucket] + sine * target, cosine * target - sine * right[bucket]
            row[buckets.members[start]] = 0.0
        is_spent = True
        for entry in range(start + 1, end):
            is_spent &= row[buckets.members[entry]] == 0
        bucket = -1 if is_spent else buckets.parent[bucket]
    return target


@jitable
def _times_covariance(
    buckets: Buckets, place: np.ndarray, covariance: np.ndarray, clique: np.ndarray, row: np.ndarray, result: np.ndarray
) -> None:
    """Adds to `result` the covariance of a clique's variables times `row`, which is zero outside it."""
    position = {clique[member]: member for member in range(len(clique))}
    for member in range(len(clique)):
        bucket = place[clique[member]]
        for entry in range(buckets.starts[bucket], buckets.starts[bucket + 1]):
            other = buckets.members[entry]
            result[member] += covariance[entry] * row[other]
            if other != clique[member] and other in position:
                result[position[other]] += covariance[entry] * row[clique[member]]
