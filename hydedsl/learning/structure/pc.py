"""PC-stable: drop each link whose ends are independent given some of their neighbours, and direct the rest."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, count

from hydedsl.learning.structure.directions import Pattern
from hydedsl.learning.structure.graphs import Arc, Graph, Rules, arcs_of, members, set_of
from hydedsl.learning.structure.ticks import Tick

MOST_SETS = 200
"""Of one size, for one end of a link. Past that, they are drawn from its closest neighbours."""

type Test = Callable[[int, int, int], float]
"""The logarithm of the p-value for two nodes' independence, given a set of others."""


def pc_stable(test: Test, rules: Rules, alpha: float, tick: Tick) -> Graph:
    neighbours, separators = _skeleton(test, rules, math.log(alpha), tick)
    pattern = Pattern([(a, b) for a, b in arcs_of(neighbours) if a < b], rules)
    for _, a, middle, b in sorted(_colliders(test, neighbours, separators)):
        if pattern.can_direct(a, middle) and pattern.can_direct(b, middle):
            pattern.direct(a, middle)
            pattern.direct_somehow(b, middle)
    return pattern.completed(range(len(neighbours)))


def _skeleton(test: Test, rules: Rules, level: float, tick: Tick) -> tuple[Graph, dict[Arc, int]]:
    """Each node's neighbours, and the set that parted each pair."""
    neighbours, separators = list(rules.allowed), {}
    for parent, child in arcs_of(rules.allowed):
        neighbours[parent] |= 1 << child
    for size in count():
        links = [(a, b) for a, b in arcs_of(neighbours) if a < b]
        links = [(a, b) for a, b in links if not (rules.required[a] >> b | rules.required[b] >> a) & 1]
        if all(max(neighbours[a].bit_count(), neighbours[b].bit_count()) <= size for a, b in links):
            break
        # They stay as they are for all sets of this size, which is what makes it stable.
        closest = [sorted(members(them), key=partial(_alone, test, a)) for a, them in enumerate(neighbours)]
        for at, (a, b) in enumerate(links):
            tick(1 - (2 - at / len(links)) / 2 ** (size + 1), f"testing with {size} given")
            for given in _sets(closest[a], b, size), _sets(closest[b], a, size):
                if (found := next((each for each in given if test(a, b, each) > level), None)) is not None:
                    separators[a, b] = found
                    neighbours[a] &= ~(1 << b)
                    neighbours[b] &= ~(1 << a)
                    break
    return neighbours, separators


def _alone(test: Test, a: int, b: int) -> float:
    return test(a, b, 0)


def _sets(closest: list[int], without: int, size: int) -> Iterator[int]:
    pool = [node for node in closest if node != without]
    while math.comb(len(pool), size) > MOST_SETS:
        pool.pop()
    return map(set_of, combinations(pool, size))


def _colliders(test: Test, neighbours: Graph, separators: dict[Arc, int]) -> Iterator[tuple[float, int, int, int]]:
    """A common neighbour is one if two nodes look less independent given it. The clearer, the lower its number."""
    for (a, b), given in separators.items():
        for middle in members(neighbours[a] & neighbours[b]):
            with_it, without = test(a, b, given | 1 << middle), test(a, b, given & ~(1 << middle))
            if -math.inf < with_it < without and not given >> middle & 1:
                yield with_it - without, a, middle, b
