"""The exact distribution of the utility under fixed policies, which lie side by side along one more variable."""

from dataclasses import dataclass
from functools import reduce
from math import prod

import numpy as np

from hydedsl.decisions.agenda import ancestors
from hydedsl.decisions.diagram import Diagram
from hydedsl.decisions.potentials import Pool, Potential, Scope, joint_scope, require_room
from hydedsl.elimination.partial import order_of

_MOST_SHARES = 2**23
_TOTALS = -1  # In a scope, the axis of the totals.
_TABLES_IN_A_STEP = 4


@dataclass(eq=False, slots=True, kw_only=True)
class Spread(Potential):
    """Chances, and in each of their entries the `mean` and `variance` of a part of the utility.

    `shares` has the chance of each of the part's `totals` along a last axis, unless there are too many.
    """

    mean: np.ndarray
    variance: np.ndarray
    totals: np.ndarray
    shares: np.ndarray | None

    def laid(self, array: np.ndarray, scope: Scope) -> np.ndarray:
        more = (_TOTALS,) * (array.ndim - len(self.scope))
        return Potential((*self.scope, *more), array).over((*scope, *more))


def spread_of(diagram: Diagram, decisions: list[int], policies: np.ndarray) -> tuple[Spread, float]:
    """By policy, and its unit. `policies` has a row of the decisions' states for each. Raises `OutOfReach`."""
    policy, sizes = len(diagram.sizes), [*diagram.sizes, len(policies)]
    choices = dict(zip(decisions, policies.T, strict=True))
    needed = ancestors(diagram.parents, joint_scope([*diagram.utilities, *diagram.likelihoods]))
    chances = [table for table in diagram.chances if table.heads is None or table.heads <= needed]
    # In this unit, a power of 2, no square overflows.
    peaks = [abs(table.values).max(initial=0, where=np.isfinite(table.values)) for table in diagram.utilities]
    unit = 2.0 ** (np.frexp(max(peaks, default=1))[1] - 1)
    with np.errstate(all="ignore"):
        pool = Pool(_of_chances(_under(table, choices, policy)) for table in chances)
        pool.add(_of_chances(Potential((policy,), np.ones(len(policies)))))
        for table in diagram.utilities:
            pool.add(_of_utilities(_under(Potential(table.scope, table.values / unit), choices, policy)))
        variables = [variable for variable in pool.holding if variable != policy]
        for variable in order_of(variables, [table.scope for table in pool.around(variables)], sizes):
            pool.add(_summed(_all_joined(pool.take(variable), sizes), variable))
        return _all_joined([*pool.take(policy), *pool.scalars], sizes), unit


def _under(table: Potential, choices: dict[int, np.ndarray], policy: int) -> Potential:
    if not (made := tuple(variable for variable in table.scope if variable in choices)):
        return table
    rest = tuple(variable for variable in table.scope if variable not in choices)
    values = table.over((*made, *rest))
    require_room(len(choices[made[0]]) * prod(values.shape[len(made) :]))
    return Potential((policy, *rest), values[tuple(map(choices.__getitem__, made))])


def _of_chances(table: Potential) -> Spread:
    zero = np.zeros([1] * len(table.scope))
    return Spread(table.scope, table.values, mean=zero, variance=zero, totals=np.zeros(1), shares=1 + zero[..., None])


def _of_utilities(table: Potential) -> Spread:
    zero, values = np.zeros([1] * len(table.scope)), np.asarray(table.values)
    totals, codes = np.unique(values, return_inverse=True)
    shares = codes[..., None] == np.arange(len(totals)) if values.size * len(totals) <= _MOST_SHARES else None
    return Spread(table.scope, 1 + zero, mean=values, variance=zero, totals=totals, shares=shares)


def _all_joined(parts: list[Spread], sizes: list[int]) -> Spread:
    require_room(_TABLES_IN_A_STEP * prod(sizes[variable] for variable in joint_scope(parts)))
    return reduce(_joined, sorted(parts, key=lambda part: len(part.scope)))


def _joined(a: Spread, b: Spread) -> Spread:
    scope = joint_scope([a, b])
    chances = a.over(scope) * b.over(scope)
    mean, variance = (a.laid(x, scope) + b.laid(y, scope) for x, y in ((a.mean, b.mean), (a.variance, b.variance)))
    totals, shares = a.totals, None
    if a.shares is not None and b.shares is not None:
        first, second = a.laid(a.shares, scope)[..., None], b.laid(b.shares, scope)[..., None, :]
        if len(a.totals) == len(b.totals) == 1:
            totals, shares = a.totals + b.totals, np.multiply(first, second, dtype=float)[..., 0]
        elif prod(shape := np.broadcast_shapes(first.shape, second.shape)) <= _MOST_SHARES:
            sums = np.add.outer(a.totals, b.totals).ravel()
            order = sums.argsort()
            # Totals that differ only by rounding are one.
            starts = np.flatnonzero(~np.isclose(sums[order], np.append(np.nan, sums[order][:-1]), 1e-13, 0))
            pairs = np.multiply(first, second, dtype=float).reshape(*shape[:-2], -1)
            totals, shares = sums[order][starts], np.add.reduceat(pairs[..., order], starts, axis=-1)
    return Spread(scope, chances / (chances.max() or 1), mean=mean, variance=variance, totals=totals, shares=shares)


def _summed(part: Spread, variable: int) -> Spread:
    axis, scope = part.scope.index(variable), tuple(each for each in part.scope if each != variable)
    total = part.values.sum(axis, keepdims=True)
    weights = part.values / np.where(total > 0, total, 1)

    def expected(values: np.ndarray) -> np.ndarray:
        return np.where(weights > 0, weights * values, 0).sum(axis, keepdims=True)

    mean = expected(part.mean) if part.mean.shape[axis] > 1 else part.mean
    variance = expected(part.variance + (part.mean - mean) ** 2)
    if (shares := part.shares) is not None and shares.shape[axis] > 1:
        is_small = prod(np.broadcast_shapes((*weights.shape, 1), shares.shape)) <= _MOST_SHARES
        shares = (weights[..., None] * shares).sum(axis, keepdims=True) if is_small else None
    chances, mean, variance = (array.squeeze(axis) for array in (total, mean, variance))
    shares = None if shares is None else shares.squeeze(axis)
    return Spread(scope, chances, mean=mean, variance=variance, totals=part.totals, shares=shares)
