"""An order for some of the variables, where the others must outlast them."""

from collections.abc import Collection, Sequence
from itertools import accumulate
from math import prod

import numpy as np

from hydedsl.elimination.buckets import make_buckets, volume
from hydedsl.elimination.ordering import greedy_order
from hydedsl.jit import Kernel

_ENTRIES_IN_ANY_ORDER = 5000  # One table over all the variables would cost less than planning.
_MOST_ATTEMPTS = 12
_ENTRIES_AN_ATTEMPT = 500_000  # Another order is tried for each so many entries that the best so far would take.


def order_of(variables: Collection[int], scopes: Sequence[Sequence[int]], sizes: Sequence[int]) -> list[int]:
    """`scopes` are those of all the tables that hold one of the variables."""
    if len(variables) < 2 or prod(sizes[each] for each in set().union(*scopes)) <= _ENTRIES_IN_ANY_ORDER:
        return list(variables)
    listed = list(variables)
    places = {variable: place for place, variable in enumerate(listed)}
    members = np.array([places.setdefault(variable, len(places)) for scope in scopes for variable in scope], np.int64)
    starts, late = np.array([0, *accumulate(map(len, scopes))]), np.arange(len(places)) >= len(listed)
    rank = _ranks(10 * len(members), starts, members, np.array([sizes[variable] for variable in places]), late)
    return [listed[place] for place in rank[: len(listed)].argsort().tolist()]


@Kernel
def _ranks(starts: np.ndarray, members: np.ndarray, sizes: np.ndarray, late: np.ndarray) -> np.ndarray:
    best, least, attempt = np.arange(len(sizes)), np.inf, 0
    while attempt < _MOST_ATTEMPTS and attempt * _ENTRIES_AN_ATTEMPT < least:
        rank = greedy_order(starts, members, sizes, late, attempt)
        buckets, cost = make_buckets(starts, members, sizes, rank, np.inf), 0.0
        for bucket in range(len(buckets.parent)):
            if not late[buckets.members[buckets.starts[bucket]]]:
                cost += volume(buckets.members, buckets.starts[bucket], buckets.starts[bucket + 1], sizes)
        if cost < least:
            best, least = rank, cost
        attempt += 1
    return best
