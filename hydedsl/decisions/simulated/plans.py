"""The best plan for a run of choices that are made before anything is learned."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations, islice, product
from math import prod

import numpy as np

MOST_LISTED = 256
_MOST_PAIRS = 300  # Plans that change two choices, in each round.
_MOST_ROUNDS = 10

type Plan = tuple[int, ...]


def plans_tried(sizes: Sequence[int]) -> int:
    """Roughly."""
    return prod(sizes) if prod(sizes) <= MOST_LISTED else 4 * sum(sizes) + _MOST_PAIRS


def best_plan(sizes: Sequence[int], value: Callable[[Plan], float], rng: np.random.Generator) -> Plan:
    """The best of all, if they are few. Otherwise, a climb from the best plan that always makes the same choice."""
    if prod(sizes) <= MOST_LISTED:
        return max(product(*map(range, sizes)), key=value)
    value = cache(value)
    plan = max((tuple(min(code, size - 1) for size in sizes) for code in range(max(sizes))), key=value)
    for _ in range(_MOST_ROUNDS):
        start = plan
        for turn, size in enumerate(sizes):
            plan = max([plan, *(_changed(plan, {turn: code}) for code in range(size))], key=value)
        if plan == start:
            for changes in islice(_pairs(start, sizes, rng), _MOST_PAIRS):
                plan = max(plan, _changed(plan, changes), key=value)
        if plan == start:
            break
    return plan


def _changed(plan: Plan, changes: dict[int, int]) -> Plan:
    return tuple(changes.get(turn, code) for turn, code in enumerate(plan))


def _pairs(plan: Plan, sizes: Sequence[int], rng: np.random.Generator) -> Iterator[dict[int, int]]:
    """Under a budget, one choice can only rise if another falls."""
    for first, second in rng.permutation(list(combinations(range(len(plan)), 2))).tolist():
        for step in (1, -1):
            if 0 <= plan[first] + step < sizes[first] and 0 <= plan[second] - step < sizes[second]:
                yield {first: plan[first] + step, second: plan[second] - step}
