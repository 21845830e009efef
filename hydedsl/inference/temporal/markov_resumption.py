"""The last step of a discrete chain, after a belief about the others. It is laid out once for each routine."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.densities import compiled_density
from hydedsl.inference.temporal.markov_belief import MarkovBelief, carried
from hydedsl.inference.temporal.markov_marginals import require_summaries
from hydedsl.inference.temporal.markov_system import Demands, Layout, System, lay_out, system_of
from hydedsl.inference.temporal.markov_tables import Table, table_of
from hydedsl.inference.temporal.routine import Routine, routine_of
from hydedsl.plan.windows import is_open_ended


class LastStep(NamedTuple):
    """`held` has the nodes that later steps can read, and how many steps of each."""

    layout: Layout
    system: System
    held: Mapping[str, int]


def last_step(question: Question, belief: MarkovBelief | None) -> LastStep:
    routine = routine_of(question)
    if not (routine and belief):
        return _laid_out(question, belief)
    kept = routine.kept
    if isinstance(kept, _Repeater) and (step := kept.again(routine, question.plan.known, belief)):
        return step
    step = _laid_out(question, belief)
    may_repeat = step.system.is_defined and step.layout.trellis.links.known.network is question.plan.network
    routine.kept = _Repeater(step, belief) if may_repeat and _keeps_its_states(step.layout, routine) else None
    return step


def _laid_out(question: Question, belief: MarkovBelief | None) -> LastStep:
    frame, nodes, names = question.observations.frame, question.network.nodes, question.targets
    if frame.series and (frame.series.last < len(frame.labels[frame.series.time]) - 1).any():
        raise OutOfReach("some series end before the last step")
    later = carried(question.network, question.plan.known)
    if missing := [name for name in later if name not in names and name not in question.plan.settled]:
        question = replace(question, targets=[*names, *missing])
    uncertain = {*(later.keys() - question.plan.settled), *(belief.states if belief else ())}
    held = {name: steps for name, steps in later.items() if name in uncertain and nodes[name].finite}
    demands = Demands(held)
    if belief:
        demands = Demands(held, belief.seeds, belief.series if belief.members else None, last_only=True)
    layout = lay_out(question, demands, names)
    for name in (name for name in later if name not in held and (name in layout.unknown or name in question.brought)):
        raise OutOfReach(f"later steps read `{name}`, which is neither known nor finite", name)
    require_summaries(layout, names)
    return LastStep(layout, system_of(layout, belief.starts(layout.trellis) if belief else None), held)


def _keeps_its_states(layout: Layout, routine: Routine) -> bool:
    """Whether other numbers leave the hidden nodes the same values, and pin them to the same."""
    is_open = (is_open_ended(piece.node) for piece in layout.own if routine.alters(piece))
    return routine.changing.isdisjoint(layout.trellis.states) and not any(is_open)


@dataclass(frozen=True)
class _Repeater:
    """It puts another step's numbers into the tables of the `first`, which came after the `belief`."""

    first: LastStep
    belief: MarkovBelief

    @cached_property
    def _tables(self) -> dict[Piece, Table]:
        layout = self.first.layout
        return {piece: table_of(layout.trellis, piece, layout.own, False, compiled_density) for piece in layout.factors}

    def again(self, routine: Routine, known: Evaluator, belief: MarkovBelief) -> LastStep | None:
        if not belief.is_laid_out_as(self.belief):
            return None
        layout, system, held = self.first
        layout, tables = layout.knowing(known), system.tables.copy()
        trellis = layout.trellis
        for piece, span in system.spans.items():
            shape = self._tables[piece].rows.of_cell.shape
            if routine.alters(piece):
                table = table_of(trellis, piece, layout.own, False, compiled_density)
            elif (table := self._tables[piece]).logs is None:
                table = replace(table, value=piece.cells.read(known.values[piece.node.name])[None])
            else:
                continue
            if table.rows.of_cell.shape != shape or not table.write(tables[span], compiled_density):
                return None
        system = replace(system, trellis=trellis, tables=tables, starts=belief.starts(trellis))
        return LastStep(layout, system, held)
