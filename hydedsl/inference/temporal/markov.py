"""Exact answers for discrete chains, in time linear in the steps."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from hydedsl.evaluate.forward import fill
from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import cells_in
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.memory import require_room
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.evidence import log_likelihood
from hydedsl.inference.temporal.markov_belief import MarkovBelief
from hydedsl.inference.temporal.markov_marginals import Marginals, in_node_order, require_summaries
from hydedsl.inference.temporal.markov_resumption import last_step
from hydedsl.inference.temporal.markov_steady import steady_chances
from hydedsl.inference.temporal.markov_stretches import best_paths
from hydedsl.inference.temporal.markov_system import Demands, Layout, lay_out, system_of
from hydedsl.inference.temporal.routine import density_for
from hydedsl.inference.temporal.steps import at_last_step
from hydedsl.inference.widening import DRAWS
from hydedsl.kernels.markov import FILTER, FILTER_IN_LOGS, SMOOTH
from hydedsl.network.network import Role
from hydedsl.results.answer import Answer, cell_index, known_states, state_index

_METHOD = "exact"


class MarkovEngine:
    """An `Engine`. Any of its methods may find the question out of its reach."""

    def __init__(self, question: Question) -> None:
        self._question, self._names = question, list(question.targets)
        if not question.network.time or question.soft or question.kept:
            raise OutOfReach("it is not a plain question about a chain")
        self._time = question.network.time.name
        if not any(node.finite and node.role is Role.RANDOM for node in question.network.nodes.values()):
            raise OutOfReach("it has no finite random node")

    @cached_property
    def _layout(self) -> Layout:
        if self._question.brought:
            raise OutOfReach("its earlier steps need a belief")
        return lay_out(self._question, Demands(), self._names)

    @cached_property
    def _summarised(self) -> Layout:
        require_summaries(self._layout, self._names)
        return self._layout

    def smooth(self) -> Answer:
        return self._answer(SMOOTH)

    def filter(self) -> Answer:
        """A node without time is given all the data."""
        return self._answer(FILTER)

    def _answer(self, task: int) -> Answer:
        layout = self._summarised
        chances, log_evidence = system_of(layout).chances(task)
        log_evidence += log_likelihood(layout.trellis.links.known, layout.apart)
        return Answer(self._names, Marginals(layout, self._names, chances), _METHOD, True, log_evidence)

    def resume(self, belief: MarkovBelief | None) -> tuple[Answer, MarkovBelief]:
        layout, system, held = last_step(self._question, belief)
        logs, log_evidence, apart = *system.chances(FILTER_IN_LOGS), layout.apart
        if system.shape[1] > 1:
            log_evidence -= system.during(slice(-1)).chances(FILTER)[1]
            apart = at_last_step(apart, self._time)
        log_evidence += log_likelihood(layout.trellis.links.known, apart, density_for(self._question))
        marginals = Marginals(layout, self._names, np.exp(logs[:, -1:]), last_only=True)
        after = MarkovBelief.of(layout.trellis, held, logs[:, -1])
        return Answer(self._names, marginals, _METHOD, True, log_evidence), after

    @staticmethod
    def joined(belief: MarkovBelief, other: MarkovBelief, dimension: str) -> MarkovBelief | None:
        return belief.joined(other, dimension)

    def paths(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Of the nodes with unknown cells that others read."""
        trellis, known = self._layout.trellis, self._layout.trellis.links.known
        cells = {name: known.values[name].size for name in trellis.states}
        require_room(count * (sum(cells.values()) + 2 * prod(trellis.panel) * trellis.steps), cells, "ask for fewer")
        log_likelihood(known, self._layout.apart)
        return _values(self._layout, system_of(self._layout).paths(count, rng))

    def stationary(self) -> Answer:
        layout = self._summarised
        if at_last_step(self._question.plan.observed, self._time):
            raise OutOfReach("its last step has data")
        chances, is_periodic = steady_chances(system_of(layout))
        note = "The chain goes round in a cycle: these are its shares of the steps in the long run." * is_periodic
        return Answer(self._names, Marginals(layout, self._names, chances[:, None], True), _METHOD, True, note=note)

    def most_probable(self, names: Sequence[str], draws: int = 0) -> dict[str, Any]:
        """The jointly most probable labels of some targets, which must include every random node that is hidden.

        A cell that is undefined has NaN. If the question has a copy for each of some `draws`, they agree on one path.
        """
        layout = self._layout
        drawn = [name for name, pieces in layout.unknown.items() if any(piece.is_random for piece in pieces)]
        if name := next((name for name in drawn if name in layout.trellis.states and name not in names), None):
            raise OutOfReach(f"`{name}` would have to be summed out first", name)
        if ends := [name for name in drawn if name in names and name not in layout.trellis.states]:
            layout = lay_out(self._question, Demands(dict.fromkeys(ends, 1)), ())
        trellis, known = layout.trellis, layout.trellis.links.known
        log_likelihood(known, layout.apart)
        if not draws:
            paths = best_paths(layout)
        elif trellis.links.series[:1] == [DRAWS]:
            from hydedsl.inference.temporal.markov_consensus import agreed_paths

            paths = agreed_paths(system_of(layout), draws)
        else:
            raise OutOfReach("the draws have no chains of their own")
        best = known
        if not set(names) <= set(trellis.states):
            best = known.given({name: values[0] for name, values in _values(layout, paths[:, None]).items()})
            fill(best, in_order([piece for pieces in trellis.links.computed.values() for piece in pieces], known))
        found = {}
        for name in names:
            node, frame = known.network.nodes[name], known.frame
            if name in trellis.states:
                states = trellis.states[name]
                of_state = np.searchsorted(states, trellis.values((name, 0), trellis.held))
                is_whole = trellis.held == [(name, 0)] and of_state.ndim == 1
                codes = in_node_order(trellis, name, paths if is_whole else of_state.take(paths, axis=0))
            elif (listed := known_states(node, frame)) is None:
                states, codes = np.unique(best.values[name], return_inverse=True)
            else:
                states, codes = listed, np.nan_to_num(best.values[name], nan=-1).astype(np.intp)
            codes = codes[frame.exists(node)] if frame.is_ragged(node.axes) else codes.reshape(-1)
            labels = state_index(node, frame, states)
            chosen = _labels_at(labels, codes) if name in trellis.states else pd.Series(labels).reindex(codes).array
            found[name] = (
                pd.Series(chosen, cell_index(node, frame), chosen.dtype, name, copy=False)
                if node.axes
                else chosen.tolist()[0]
            )
        return found


def _labels_at(labels: pd.Index, codes: np.ndarray) -> Any:
    """Whole numbers in a row take the place of their codes, which must be the caller's own."""
    if labels.dtype == codes.dtype and (np.diff(labels) == 1).all():
        codes += labels[0]
        return codes
    return labels.array.take(codes)


def _values(layout: Layout, paths: np.ndarray) -> dict[str, np.ndarray]:
    """From states by series, draw and step to the hidden nodes' arrays by draw. Cells that play no part are NaN."""
    trellis, found = layout.trellis, {}
    for name in trellis.states:
        values = trellis.values((name, 0), trellis.held)[paths]
        values = np.moveaxis(in_node_order(trellis, name, np.moveaxis(values, 1, -1)), -1, 0)
        if not (is_drawn := cells_in(layout.unknown.get(name, ()))).all():
            values = np.where(is_drawn, values, trellis.links.known.values[name])
        found[name] = values
    return found
