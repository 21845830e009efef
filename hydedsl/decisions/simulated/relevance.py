"""Which of the things that a decision knows can matter to it, and which stages its choice can change."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from hydedsl.decisions.agenda import ancestors
from hydedsl.decisions.simulated.layout import Layout


class Relevance:
    """A turn's rule needs only its `clues`. Some are not listed, but follow from what is, like a sum of cards."""

    def __init__(self, layout: Layout) -> None:
        agenda, never = layout.agenda, len(layout.agenda.decisions)
        self._layout, self._known_at, self._constants = layout, dict(agenda.known_at), set[int]()
        for variable in filter(layout.computed.__contains__, agenda.order):
            latest = max([self._known_at.get(parent, never) for parent in layout.parents[variable]], default=0)
            self._known_at[variable] = min(latest, self._known_at.get(variable, never))
            if self._constants.issuperset(layout.parents[variable]):
                self._constants.add(variable)
        self._parents, self._children = dict(layout.parents), defaultdict[int, list[int]](list)
        for child, parents in layout.parents.items():
            for parent in parents:
                self._children[parent].append(child)
        self.clues = [self._clues_of(turn) for turn in reversed(range(never))][::-1]
        self._readers = defaultdict[int, list[int]](list)
        for stage, read in {(agenda.after[a], agenda.after[b]) for a in self._parents for b in self._parents[a]}:
            self._readers[read].append(stage)

    def changed_by(self, turn: int) -> list[int]:
        """The later turns whose stages read its own, however indirectly."""
        return sorted(ancestors(self._readers, [turn]) - {turn})

    def unfolded(self, variables: Iterable[int], turn: int) -> tuple[list[int], list[int]]:
        """The listed variables on which these rest, and those that are worked out on the way."""
        listed_at, found = self._layout.agenda.known_at, set(variables)
        pending, between = list(found), []
        while pending:
            if listed_at.get(variable := pending.pop(), turn + 1) > turn or variable in self._constants:
                between.append(variable)
                pending += (parents := set(self._layout.parents[variable]) - found)
                found |= parents
        return sorted(found.difference(between)), between

    def _clues_of(self, turn: int) -> list[int]:
        """The later turns must have been asked, since their rules are arcs along which this choice acts."""
        decision = self._layout.agenda.decisions[turn]

        def is_known(variable: int) -> bool:
            return variable == decision or self._known_at.get(variable, turn + 1) <= turn

        stakes = self._layout.terms & ancestors(self._children, [decision])
        clues = sorted(_requisite(stakes, is_known, self._parents, self._children) - self._constants - {decision})
        self._parents[decision] = clues = min(clues, self.unfolded(clues, turn)[0], key=len)
        for clue in clues:
            self._children[clue].append(decision)
        return clues


def _requisite(
    targets: Collection[int],
    is_known: Callable[[int], bool],
    parents: Mapping[int, Iterable[int]],
    children: Mapping[int, Iterable[int]],
) -> set[int]:
    """The known variables that the others do not separate from the targets: Shachter's Bayes ball."""
    pending = [(target, True) for target in targets]
    visited = set(pending)
    while pending:
        variable, from_child = pending.pop()
        onward = set() if is_known(variable) else {(child, False) for child in children.get(variable, ())}
        if from_child != is_known(variable):
            onward |= {(parent, True) for parent in parents[variable]}
        pending += onward - visited
        visited |= onward
    return {variable for variable, _ in visited if is_known(variable)}
