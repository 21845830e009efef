"""The exact solution of a finite diagram: what a decision cannot know is summed out, and then it is maximised out.

Utilities stay apart as long as they can, as expectations given their scopes. Only what is linked to a decision is
summed out before it, so observations that cannot matter never meet in a table.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from math import prod

import numpy as np

from hydedsl.decisions.agenda import Agenda
from hydedsl.decisions.diagram import Diagram
from hydedsl.decisions.functions import Functions
from hydedsl.decisions.potentials import Pool, Potential, combined, contracted, joint_scope
from hydedsl.elimination.partial import order_of
from hydedsl.inference.exact.case import Impossible

_ROUNDING = 1e-14
_SAMPLED = 10_007  # Entries of a utility's table, for its scale.
_MOST_MULTIPLIED = 8  # More likelihoods than this are joined in logarithms.


@dataclass(frozen=True)
class Solution:
    """`choices` has each turn's best states. They may read variables that `functions` works out from known ones."""

    expected_utility: float
    choices: list[Potential]
    functions: Functions


def solve(diagram: Diagram, agenda: Agenda) -> Solution:
    """Raises `Impossible` or `OutOfReach`."""
    with np.errstate(all="ignore"):
        return _Induction(diagram, agenda).run()


def product_of(tables: list[Potential], variable: int, sizes: list[int]) -> Potential:
    """Up to a constant, with the variable's axis first. It has heads if all the tables have."""
    scope = joint_scope(tables, (variable,))
    if all(table.heads is not None for table in tables):
        heads = frozenset(head for table in tables for head in table.heads or ())
        return Potential(scope, combined(np.multiply, tables, scope, sizes), heads)
    if len(tables) <= _MOST_MULTIPLIED and (values := combined(np.multiply, tables, scope, sizes)).max() > 1e-100:
        return Potential(scope, values)
    logs = combined(np.add, [Potential(table.scope, np.log(table.values)) for table in tables], scope, sizes)
    if (peak := logs.max()) == -np.inf:
        raise Impossible
    return Potential(scope, np.exp(logs - peak))


def _without_idle_axes(choice: Potential) -> Potential:
    """What can change the utility need not change the choice."""
    scope, values = list(choice.scope), choice.values
    for axis in reversed(range(len(scope))):
        if (values == (first := values.take([0], axis))).all():
            del scope[axis]
            values = first.squeeze(axis)
    return Potential(tuple(scope), values)


class _Induction:
    def __init__(self, diagram: Diagram, agenda: Agenda) -> None:
        self._sizes, self._agenda = diagram.sizes, agenda
        self._chances, self._utilities = Pool(diagram.chances), Pool(diagram.utilities)
        self._functions = Functions(diagram, agenda)
        arrays = [table.values for table in diagram.utilities]
        self._is_finite = all(np.isfinite(array.sum()) for array in arrays)
        magnitudes = abs(np.concatenate([np.zeros(0), *(a.flat[:: 1 + a.size // _SAMPLED] for a in arrays)]))
        # Sums that cancel leave rounding on the scale of their terms, of which the smallest is a safe guess.
        usual = magnitudes[(magnitudes > 0) & (magnitudes < np.inf)]
        self._slack = 10 * _ROUNDING * usual.min() if len(usual) else 0.0

    def run(self) -> Solution:
        if not all(table.values for table in self._chances.scalars):
            raise Impossible
        self._drop_barren(self._agenda.order, len(self._agenda.decisions))
        choices = [self._choose(turn) for turn in reversed(range(len(self._agenda.decisions)))][::-1]
        self._sum_out_all(list(self._chances.holding))
        return Solution(float(sum(table.values for table in self._utilities.scalars)), choices, self._functions)

    def _drop_barren(self, variables: Iterable[int], turn: int) -> None:
        """Drops the distributions of those that the turn does not know, and that no other table holds."""
        pending, holding = list(variables), self._chances.holding
        while pending:
            if len(holding.get(variable := pending.pop(), ())) == 1 and not self._utilities.holding[variable]:
                [table] = holding[variable]
                if table.heads == {variable} and self._functions.known_at.get(variable, turn + 1) > turn:
                    pending += self._chances.take(variable)[0].scope

    def _choose(self, turn: int) -> Potential:
        decision, sizes = self._agenda.decisions[turn], self._sizes
        while hidden := self._hidden_around(decision, turn):
            self._sum_out_all(hidden, turn)
        for table in self._chances.take(decision):
            # What is left of the chances does not depend on the choice, except in rows that cannot arise.
            scope = tuple([each for each in table.scope if each != decision])
            self._chances.add(Potential(scope, table.values.max(table.scope.index(decision)), table.heads))
        if not (tables := self._utilities.take(decision)):
            return Potential((), np.zeros((), np.intp))
        tables = self._functions.at_their_smallest(tables, turn)
        scope = joint_scope(tables, (decision,))
        values = np.asarray(combined(np.add, tables, scope, sizes), order="C")
        best = values.max(axis=0)
        enough = np.fmin(best - np.maximum(_ROUNDING * abs(best), self._slack), best)
        choice = np.full(best.shape, sizes[decision] - 1, np.min_scalar_type(sizes[decision]))
        for state in reversed(range(sizes[decision] - 1)):
            np.putmask(choice, values[state] >= enough, state)
        self._utilities.add(Potential(scope[1:], best))
        return _without_idle_axes(Potential(scope[1:], choice))

    def _hidden_around(self, decision: int, turn: int) -> list[int]:
        """The variables that the turn does not know, and that tables link to its decision through such variables."""
        known_at, found = self._functions.known_at, {decision: None}
        pending = [*self._chances.holding[decision], *self._utilities.holding[decision]]
        while pending:
            for variable in pending.pop().scope:
                if variable not in found and known_at.get(variable, turn + 1) > turn:
                    found[variable] = None
                    pending += self._chances.holding[variable]
        return list(found)[1:]

    def _sum_out_all(self, variables: Collection[int], turn: int = -1) -> None:
        self._drop_barren(variables, turn)
        variables = [variable for variable in variables if self._chances.holding[variable]]
        scopes = [table.scope for pool in (self._chances, self._utilities) for table in pool.around(variables)]
        for variable in order_of(variables, scopes, self._sizes):
            self._sum_out(variable)

    def _sum_out(self, variable: int) -> None:
        weights, terms = product_of(self._chances.take(variable), variable, self._sizes), self._utilities.take(variable)
        if weights.heads != {variable}:
            total = weights.values.sum(axis=0)
            if weights.heads is None or variable not in weights.heads:
                self._chances.add(Potential(weights.scope[1:], total / total.max()))
            else:
                self._chances.add(Potential(weights.scope[1:], total, weights.heads - {variable}))
            if terms:
                weights = Potential(weights.scope, weights.values / np.where(total > 0, total, 1.0))
        terms = [self._functions.without_redundancy(term, weights.scope) for term in terms]
        for term in self._gathered(terms, weights):
            self._utilities.add(self._expected(weights, term, variable))

    def _gathered(self, terms: list[Potential], weights: Potential) -> list[Potential]:
        """Terms are added up where that makes no expectation larger than it would be."""
        if len(terms) < 2:
            return terms
        groups: list[tuple[set[int], list[Potential]]] = []
        for term in sorted(terms, key=lambda term: -prod(self._sizes[v] for v in {*term.scope, *weights.scope})):
            if group := next((members for scope, members in groups if scope.issuperset(term.scope)), None):
                group.append(term)
            else:
                groups.append(({*term.scope, *weights.scope}, [term]))
        scopes = [joint_scope(members) for _, members in groups]
        pairs = zip(scopes, groups, strict=True)
        return [Potential(scope, combined(np.add, members, scope, self._sizes)) for scope, (_, members) in pairs]

    def _expected(self, weights: Potential, term: Potential, variable: int) -> Potential:
        if self._is_finite:
            return contracted(weights, term, variable, self._sizes)
        # An infinite or undefined utility adds nothing where its chance is 0.
        scope = joint_scope([weights, term])
        products = combined(np.multiply, [weights, term], scope, self._sizes)
        return Potential(scope[1:], np.where(weights.over(scope) > 0, products, 0).sum(axis=0))
