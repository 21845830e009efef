"""The most probable states where summing before maximising would need too large a table, as for a long noisy-OR.

Variables go in the order that suits a plain sum. A maximum cannot then be taken while a sum is still to come, so each
step hands on a set of *candidates*: choices of the maximised variables so far, each with its own table over the summed
ones. A candidate is dropped if another is as good in every entry, or if its upper bound is below the best answer known.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from hydedsl.inference.exact.graph import FactorGraph, OutOfReach, table_of
from hydedsl.kernels.factors import Factors

_WIDTHS = (16, 512, 16_384, 262_144)
"""The candidates that each pass may keep at a step. A narrow pass finds a good answer, which prunes the next."""
_MOST_ENTRIES = 20_000_000
_RIVALS = 16
_TIE = 1e-11  # In logarithms.

type Scope = tuple[int, ...]


class Table(NamedTuple):
    """Logarithms, with an axis for each variable of the sorted `scope`."""

    scope: Scope
    logs: np.ndarray


@dataclass(frozen=True)
class Step:
    """A factor, or the product of two earlier steps, without the variables that no other step has.

    `bound` is at least the table of every candidate: each maximum is taken entry by entry.
    """

    parts: tuple[int, ...]
    bound: Table


class Candidates(NamedTuple):
    """A row of `states` of the `chosen` variables for each, and a row of `logs` over the `summed` ones."""

    chosen: Scope
    states: np.ndarray
    summed: Scope
    logs: np.ndarray

    def some(self, rows: np.ndarray) -> "Candidates":
        return Candidates(self.chosen, self.states[rows], self.summed, self.logs[rows])

    def states_of(self, variables: Iterable[int]) -> list[np.ndarray]:
        return [self.states[:, self.chosen.index(variable)] for variable in variables]


def best_states(
    graph: FactorGraph, factors: Factors, used: np.ndarray, found: np.ndarray, maximised: np.ndarray
) -> dict[int, int] | None:
    """Of the maximised variables that are not `found`, to within a part in 1e9; None if the findings are impossible."""
    tables = [_sliced(*table_of(factors, factor, graph.sizes), found) for factor in np.flatnonzero(used).tolist()]
    search, best, height = _Search(tables, graph, maximised), None, -np.inf
    for width in _WIDTHS:
        candidates, is_complete = search.run(width, height)
        if len(candidates.logs):
            best, height = dict(zip(candidates.chosen, candidates.states[0].tolist(), strict=True)), candidates.logs[0]
        if is_complete:
            return best
    raise OutOfReach(f"a search would have to keep more than {_WIDTHS[-1]:,} rival explanations at once")


def _sliced(members: np.ndarray, chances: np.ndarray, found: np.ndarray) -> Table:
    scope = tuple(sorted(set(members[found[members] < 0].tolist())))
    chances = chances[(*(found[member] if found[member] >= 0 else slice(None) for member in members), ...)]
    axes = [scope.index(member) for member in members if found[member] < 0]
    with np.errstate(divide="ignore"):
        return Table(scope, np.log(np.einsum(chances, axes, range(len(scope)))))


def _spread(logs: np.ndarray, scope: Scope, wider: Scope) -> np.ndarray:
    return logs[(..., *(slice(None) if variable in scope else None for variable in wider))]


def _union(*scopes: Scope) -> Scope:
    return tuple(sorted(set().union(*scopes)))


def _summed(logs: np.ndarray, scope: Scope, gone: Iterable[int]) -> np.ndarray:
    for axis in sorted(scope.index(variable) - len(scope) for variable in gone):
        logs = np.logaddexp.reduce(logs, axis)
    return logs


class _Search:
    def __init__(self, tables: Sequence[Table], graph: FactorGraph, maximised: np.ndarray) -> None:
        self._tables, self._sizes, self._maximised = tables, graph.sizes, maximised
        self._steps = [Step((), table) for table in tables]
        self._plan(graph.rank)
        # For each step, a bound on all that lies outside it.
        self._outside = {len(self._steps) - 1: Table((), np.zeros(()))}
        for place, step in reversed(list(enumerate(self._steps))):
            for part in step.parts:
                rest = [self._outside[place], *(self._steps[other].bound for other in step.parts if other != part)]
                own = self._steps[part].bound
                self._outside[part] = self._bound([*rest, Table(own.scope, np.zeros(own.logs.shape))], own.scope)

    def _plan(self, rank: np.ndarray) -> None:
        buckets: dict[int, list[int]] = {}

        def file(step: int) -> None:
            buckets.setdefault(min(self._steps[step].bound.scope, key=rank.__getitem__, default=-1), []).append(step)

        for step in range(len(self._steps)):
            file(step)
        for variable in [*np.argsort(rank).tolist(), -1]:
            if members := buckets.get(variable):
                so_far = members[0]
                for other in members[1:-1]:
                    so_far = self._add((so_far, other), without=-1)
                last = self._add((so_far, *members[1:][-1:]), without=variable)
                if variable >= 0:
                    file(last)

    def _add(self, parts: tuple[int, ...], without: int) -> int:
        tables = [self._steps[part].bound for part in parts]
        scope = tuple(variable for variable in _union(*(table.scope for table in tables)) if variable != without)
        self._steps.append(Step(parts, self._bound(tables, scope)))
        return len(self._steps) - 1

    def _bound(self, tables: Sequence[Table], scope: Scope) -> Table:
        whole = _union(*(table.scope for table in tables))
        if (entries := prod(self._sizes[list(whole)].tolist())) > _MOST_ENTRIES // 10:
            raise OutOfReach(f"its tables would have at least {entries:.2g} entries, which is too many for a search")
        logs = sum((_spread(table.logs, table.scope, whole) for table in tables), np.zeros(()))
        left = [variable for variable in whole if variable in scope or self._maximised[variable]]
        logs = _summed(logs, whole, set(whole) - set(left))
        return Table(scope, logs.max(axis=tuple(axis for axis, variable in enumerate(left) if variable not in scope)))

    def run(self, width: int, height: float) -> tuple[Candidates, bool]:
        """The best candidate if one is above `height`, and whether none was lost for want of room."""
        ready: dict[int, Candidates] = {}
        is_complete = True
        for place, step in enumerate(self._steps):
            if not step.parts:
                candidates = self._listed(self._tables[place])
            elif len(step.parts) == 1:
                candidates = ready.pop(step.parts[0])
            else:
                candidates, is_whole = self._paired(*map(ready.pop, step.parts))
                is_complete &= is_whole
            summed = tuple(variable for variable in candidates.summed if variable in step.bound.scope)
            logs = _summed(candidates.logs, candidates.summed, set(candidates.summed) - set(summed))
            candidates = self._pruned(candidates._replace(summed=summed, logs=logs), self._outside[place], height)
            if not len(candidates.logs):
                break
            is_complete &= len(candidates.logs) <= width or not step.parts
            ready[place] = candidates.some(np.arange(len(candidates.logs))[: width if step.parts else None])
        return candidates, is_complete

    def _by_choice(self, table: Table) -> tuple[Scope, Scope, np.ndarray]:
        """The maximised variables, the summed ones, and the table with its axes in that order."""
        chosen, summed = (tuple(v for v in table.scope if self._maximised[v] == flag) for flag in (True, False))
        return chosen, summed, table.logs.transpose([table.scope.index(variable) for variable in (*chosen, *summed)])

    def _listed(self, table: Table) -> Candidates:
        chosen, summed, logs = self._by_choice(table)
        shape = logs.shape[: len(chosen)]
        states = np.indices(shape, np.min_scalar_type(self._sizes.max())).reshape(len(chosen), prod(shape)).T
        return Candidates(chosen, states, summed, logs.reshape((-1, *logs.shape[len(chosen) :])))

    def _keys(self, candidates: Candidates, variables: Sequence[int]) -> np.ndarray:
        keys = np.zeros(len(candidates.logs), np.int64)
        for variable, states in zip(variables, candidates.states_of(variables), strict=True):
            keys = keys * self._sizes[variable] + states
        return keys

    def _paired(self, a: Candidates, b: Candidates) -> tuple[Candidates, bool]:
        """The pairs that agree where both have chosen, and whether there was room for all."""
        shared, summed = sorted(set(a.chosen) & set(b.chosen)), _union(a.summed, b.summed)
        own = [place for place, variable in enumerate(b.chosen) if variable not in shared]
        keys, others = self._keys(a, shared), self._keys(b, shared)
        order = np.argsort(others, kind="stable")
        starts, ends = (np.searchsorted(others[order], keys, side) for side in ("left", "right"))
        room = _MOST_ENTRIES // (prod(self._sizes[list(summed)].tolist()) + (len(a.chosen) + len(own)) // 8)
        counts = np.where(np.cumsum(ends - starts) <= room, ends - starts, 0)
        first = np.repeat(np.arange(len(keys)), counts)
        second = order[np.arange(len(first)) + (starts + counts - np.cumsum(counts))[first]]
        states = np.column_stack([a.states[first], b.states[:, own][second]])
        logs = _spread(a.logs[first], a.summed, summed) + _spread(b.logs[second], b.summed, summed)
        chosen = (*a.chosen, *(b.chosen[place] for place in own))
        return Candidates(chosen, states, summed, logs), len(first) == (ends - starts).sum()

    def _pruned(self, candidates: Candidates, outside: Table, height: float) -> Candidates:
        """Those that may yet be best, the most promising first."""
        still_open, _, rest = self._by_choice(outside)
        entries = candidates.logs + rest[tuple(candidates.states_of(still_open))]
        entries = entries.reshape(len(entries), prod(entries.shape[1:]))
        bounds = np.logaddexp.reduce(entries, axis=1)
        rows = np.flatnonzero(bounds > height + _TIE)
        rows = rows[_unbeaten(self._keys(candidates, still_open)[rows], entries[rows])]
        return candidates.some(rows[np.argsort(-bounds[rows], kind="stable")])


def _unbeaten(keys: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """The rows left once those go that a near neighbour with the same key equals or beats in every entry."""
    rows = np.lexsort([*np.round(-entries.T[::-1], 10), keys])
    while True:
        columns, own_keys, is_beaten = entries[rows].T.copy(), keys[rows], np.zeros(len(rows), bool)
        for gap in range(1, min(_RIVALS + 1, len(rows))):
            is_covered = (columns[:, :-gap] >= columns[:, gap:] - _TIE).all(axis=0)
            is_beaten[gap:] |= is_covered & (own_keys[:-gap] == own_keys[gap:])
        rows = rows[~is_beaten]
        if is_beaten.sum() <= len(rows) // 20:
            return rows


def as_marginals(best: Mapping[int, int], graph: FactorGraph, found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """As the kernel gives them: the states of the wanted variables end to end, with a 1 at the best."""
    states = found.clip(0)
    states[list(best)] = list(best.values())
    marks = np.zeros(graph.first[-1])
    marks[graph.first[:-1] + states] = 1
    return marks[np.repeat(wanted, graph.sizes)]
