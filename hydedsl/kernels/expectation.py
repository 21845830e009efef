"""Sums over one tree of buckets again and again, as the numbers in its factors change, and finds each one's share.

The place of every number that a bucket multiplies is worked out once, so that a sweep is two plain loops.
"""

import numpy as np

from hydedsl.elimination.buckets import Buckets, linked_lists, make_buckets, volume
from hydedsl.elimination.ordering import greedy_order
from hydedsl.jit import Kernel, jitable
from hydedsl.kernels.factors import Factors

_TINY = 1e-200


def _plan(starts: np.ndarray, members: np.ndarray, sizes: np.ndarray, limit: float) -> tuple:
    rank = greedy_order(starts, members, np.maximum(sizes, 2), np.zeros(len(sizes), np.bool_), 0)
    return make_buckets(starts, members, sizes, rank, limit)[:]


def _wire(planned: tuple, own: tuple, sizes: np.ndarray, count: int) -> tuple:
    """Where each bucket's table, message and places start, and the places: a run for each thing that it takes in.

    The factors' `values` say which of `count` numbers each of their entries is. Messages lie after those numbers.
    A table's own variable changes slowest.
    """
    buckets, factors = Buckets(*planned), Factors(*own)
    total = len(buckets.parent)
    first_factor, next_factor = linked_lists(buckets.home, total)
    first_child, next_child = linked_lists(buckets.parent, total)
    tables, messages, starts = np.zeros(total + 1, np.int64), np.full(total + 1, count), np.zeros(total + 1, np.int64)
    for owners in (buckets.home, buckets.parent):
        for owner in owners:
            starts[owner + 1] += owner >= 0
    for bucket in range(total):
        entries = int(volume(buckets.members, buckets.starts[bucket], buckets.starts[bucket + 1], sizes))
        tables[bucket + 1] = tables[bucket] + entries
        messages[bucket + 1] = messages[bucket] + entries // sizes[buckets.members[buckets.starts[bucket]]]
        starts[bucket + 1] = starts[bucket] + starts[bucket + 1] * entries
    places, strides = np.empty(starts[total], np.uint32), np.zeros(len(sizes), np.int64)
    for bucket in range(total):
        at, factor, child = starts[bucket], first_factor[bucket], first_child[bucket]
        while factor >= 0:
            for entry in range(factors.starts[factor], factors.starts[factor + 1]):
                strides[factors.members[entry]] += factors.strides[entry]
            end = _spread(buckets, bucket, sizes, strides, factors.offsets[factor], places, at)
            for place in range(at, end):
                places[place] = factors.values[places[place]]
            at, factor = end, next_factor[factor]
        while child >= 0:
            stride = 1
            for entry in range(buckets.starts[child + 1] - 1, buckets.starts[child], -1):
                strides[buckets.members[entry]] = stride
                stride *= sizes[buckets.members[entry]]
            at, child = _spread(buckets, bucket, sizes, strides, messages[child], places, at), next_child[child]
    return tables, messages, starts, places


@jitable
def _spread(
    buckets: Buckets, bucket: int, sizes: np.ndarray, strides: np.ndarray, offset: int, places: np.ndarray, at: int
) -> int:
    """Writes the place that goes with each entry of a bucket's table, and gives their end. It clears `strides`."""
    places[at], count = offset, 1
    for entry in range(buckets.starts[bucket + 1] - 1, buckets.starts[bucket] - 1, -1):
        variable = buckets.members[entry]
        for place in range(at + count, at + count * sizes[variable]):
            places[place] = places[place - count] + strides[variable]
        count *= sizes[variable]
        strides[variable] = 0
    return at + count


def _sweep(wired: tuple, weights: np.ndarray, numbers: np.ndarray, shares: np.ndarray, table: np.ndarray) -> float:
    """Gives the logarithm of the whole sum, and adds to `shares` each number's. `weights` are by bucket."""
    tables, messages, starts, places = wired
    whole = 0.0
    for bucket in range(len(weights)):
        first, entries = np.uint64(tables[bucket]), np.uint64(tables[bucket + 1] - tables[bucket])
        message, length = np.uint64(messages[bucket]), np.uint64(messages[bucket + 1] - messages[bucket])
        start, end = np.uint64(starts[bucket]), np.uint64(starts[bucket + 1])
        total = scale = 0.0
        for entry in range(entries):
            product = 1.0
            for place in range(start + np.uint64(entry), end, entries):
                product *= numbers[places[place]]
            table[first + np.uint64(entry)] = product
            total += product
        if total < _TINY:
            own = table[first : first + entries]
            scale = _in_logs(places[start:end], numbers, own)
            total = own.sum()
            if not total > 0:
                return -np.inf
        whole += weights[bucket] * (scale + np.log(total))
        for entry in range(length):
            mass = 0.0
            for place in range(first + np.uint64(entry), first + entries, length):
                mass += table[place]
            numbers[message + np.uint64(entry)] = mass / total
            # The table is left as the chances of its own variable, given the others.
            for place in range(first + np.uint64(entry), first + entries, length):
                table[place] = table[place] / mass if mass else 0.0
    for bucket in range(len(weights) - 1, -1, -1):
        first, entries = np.uint64(tables[bucket]), np.uint64(tables[bucket + 1] - tables[bucket])
        message, length = np.uint64(messages[bucket]), np.uint64(messages[bucket + 1] - messages[bucket])
        start, end = np.uint64(starts[bucket]), np.uint64(starts[bucket + 1])
        for entry in range(length):
            above = weights[bucket] if length == 1 else shares[message + np.uint64(entry)]
            for own_entry in range(np.uint64(entry), entries, length):
                share = above * table[first + np.uint64(own_entry)]
                for place in range(start + np.uint64(own_entry), end, entries):
                    shares[places[place]] += share
    return whole


@jitable
def _in_logs(places: np.ndarray, numbers: np.ndarray, table: np.ndarray) -> float:
    """Fills a table whose products underflow, with a peak of 1, and gives the logarithm that was taken out."""
    peak = -np.inf
    for entry in range(len(table)):
        table[entry] = 0.0
        for place in range(entry, len(places), len(table)):
            table[entry] += np.log(numbers[places[place]])
        peak = max(peak, table[entry])
    for entry in range(len(table)):
        table[entry] = np.exp(table[entry] - peak)
    return peak


plan, wire, sweep = Kernel(_plan), Kernel(_wire), Kernel(_sweep)
