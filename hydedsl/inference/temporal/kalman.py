"""Exact answers for linear-Gaussian chains, by a square-root Kalman filter and smoother."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache, cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from hydedsl.errors import InferenceError, listing
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.memory import fits, require_room
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.evidence import log_likelihood
from hydedsl.inference.temporal.kalman_marginals import certain_marginal, normal_marginal
from hydedsl.inference.temporal.routine import Routine, density_for, routine_of
from hydedsl.inference.temporal.steps import at_last_step
from hydedsl.kernels.kalman_smoother import FILTER, SMOOTH, look_back
from hydedsl.kernels.kalman_steps import UNBOUNDED
from hydedsl.network.laws import leaves
from hydedsl.network.network import Role, reachable
from hydedsl.plan.equations import Unfit
from hydedsl.plan.recurrence import Recurrence, Tables
from hydedsl.plan.state_space import Reading, is_flat
from hydedsl.results.answer import Answer, Marginal

_MOST_CARRIED = 400
_NORMALS_AT_ONCE = 2**20
_LONG_STEP = 2.0**100
_DOUBLINGS = 64
_NEARLY_1 = 1 - 1e-7  # Rounding moves a repeated root of 1 by about this much.

type Belief = Mapping[tuple, np.ndarray]
"""For each chain, under its panel and its carried cells: by series and cell, the mean and then the loadings."""


class _Found(NamedTuple):
    """What the kernel gives for one chain. `cells` has the means and the sds, or the draws."""

    recurrence: Recurrence
    log_density: float
    last_log_density: float
    belief: np.ndarray
    cells: np.ndarray


class _LastStep(NamedTuple):
    """Each chain with its key in a belief and its tables; and the observed pieces that are in none."""

    chains: list[Recurrence]
    keys: list[tuple]
    tables: list[Tables]
    apart: list[Piece]

    def again(self, routine: Routine, known: Evaluator, belief: Belief) -> "_LastStep | None":
        """For another step of its routine, unless that has other terms."""
        if {key for key in self.keys if key[1]} != set(belief):
            return None
        chains, tables = [], []
        for chain, key, earlier in zip(self.chains, self.keys, self.tables, strict=True):
            if not (other := chain.knowing(known, routine.alters)):
                return None
            chains.append(other)
            tables.append(other.tables(start=_start(belief, key), like=earlier))
        return self._replace(chains=chains, tables=tables)


def _start(belief: Belief | None, key: tuple) -> np.ndarray | None:
    (_, series), cells = key
    return None if belief is None else belief[key] if cells else np.zeros((prod(series), 0, 1))


class KalmanEngine:
    def __init__(self, question: Question) -> None:
        if question.soft or question.kept or not question.network.time:
            raise OutOfReach("the Kalman filter needs a time, and takes neither weights nor a posterior")
        self._question, self._plan, self._time = question, question.plan, question.network.time.name
        # A routine's steps are only resumed, which reads the laws for itself if it must.
        self._others = [] if routine_of(question) else self._outside(self._hidden)

    @cached_property
    def _reading(self) -> Reading:
        return Reading(self._plan, self._question.unknown)

    @cached_property
    def _hidden(self) -> set[str]:
        return {piece.node.name for piece in self._question.unknown}

    def _outside(self, members: Collection[str]) -> list[Piece]:
        """The observed pieces that are in no chain of these nodes, whose own must all be equations."""
        taken = self._reading.pieces_of(members)
        for piece in taken:
            if obstacle := self._reading.obstacle(piece, members):
                raise OutOfReach(obstacle, piece.node.name)
        return [piece for piece in self._plan.observed if piece not in taken]

    def _chains_of(self, members: Collection[str], goes_on: bool = False) -> list[Recurrence]:
        try:
            return [self._reading.recurrence(*part, _MOST_CARRIED, goes_on) for part in self._reading.parts(members)]
        except Unfit as reason:
            raise OutOfReach(str(reason)) from None

    @cached_property
    def _chains(self) -> list[Recurrence]:
        if self._question.given:
            raise OutOfReach("some cells are known only to an earlier step")
        return self._chains_of(self._hidden)

    def smooth(self) -> Answer:
        return self._over_time(SMOOTH)

    def filter(self) -> Answer:
        return self._over_time(FILTER)

    def _over_time(self, wish: int) -> Answer:
        found = [_run(chain, chain.tables(), wish) for chain in self._chains]
        evidence = sum(each.log_density + each.recurrence.log_slope() for each in found)
        return self._answer(found, evidence + log_likelihood(self._plan.known, self._others), whole=True)

    def resume(self, belief: Belief | None) -> tuple[Answer, Belief]:
        routine, known = routine_of(self._question), self._plan.known
        if not routine or belief is None:
            step = self._last_step(belief)
        elif isinstance(routine.kept, _LastStep) and (again := routine.kept.again(routine, known, belief)):
            step = again
        else:
            step = routine.kept = self._last_step(belief)
        found = [_run(chain, tables, FILTER) for chain, tables in zip(step.chains, step.tables, strict=True)]
        last = len(self._plan.frame.labels[self._time]) - 1
        evidence = sum(each.last_log_density + each.recurrence.log_slope(last) for each in found)
        evidence += log_likelihood(known, step.apart, density_for(self._question))
        after = {key: each.belief.copy() for key, each in zip(step.keys, found, strict=True) if key[1]}
        return self._answer(found, evidence, whole=False), after

    def _last_step(self, belief: Belief | None) -> _LastStep:
        members = self._may_be_hidden() | {name for _, cells in belief or () for name, _, _ in cells}
        others, chains = self._outside(members), self._chains_of(members, goes_on=True)
        keys = [_key(chain) for chain in chains]
        if belief is not None and {key for key in keys if key[1]} != set(belief):
            raise OutOfReach("other nodes are hidden now than in the steps before")
        tables = [chain.tables(start=_start(belief, key)) for chain, key in zip(chains, keys, strict=True)]
        timeless = [piece for piece in others if self._time not in piece.node.axes and belief is None]
        return _LastStep(chains, keys, tables, [*timeless, *at_last_step(others, self._time)])

    @staticmethod
    def joined(belief: Belief, other: Belief, dimension: str) -> Belief | None:
        if [(key[0][0], key[1]) for key in belief] != [(key[0][0], key[1]) for key in other]:
            return None
        found = {}
        for pair in zip(belief.items(), other.items(), strict=True):
            (((panel, _), cells), _), _ = pair
            if dimension not in panel:
                return None
            parts = [array.reshape((*series, *array.shape[1:])) for ((_, series), _), array in pair]
            whole = np.concatenate(parts, panel.index(dimension))
            found[(panel, whole.shape[:-2]), cells] = whole.reshape((-1, *whole.shape[-2:]))
        return found

    def _may_be_hidden(self) -> set[str]:
        """A node that is observed so far may be blank later. If all lines allow, it is in the chain at once."""
        network = self._plan.network
        nodes = [node for node in network.nodes.values() if node.lines]
        drawn = (n.name for n in nodes if self._time in n.axes and n.role is Role.RANDOM and not n.finite)
        members = self._hidden | (reachable(network.graph, drawn) & {node.name for node in nodes})
        if members == self._hidden:
            return members
        laws = [Piece(n, law, x.vector_axes, np.array(True)) for n in nodes for x in n.lines for law in leaves(x.law)]
        reading = Reading(self._plan, laws)
        return self._hidden if any(reading.obstacle(law, members) for law in reading.pieces_of(members)) else members

    def paths(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        known, drawn = self._plan.known, dict[str, np.ndarray]()
        sizes = {name: known.values[name].size for name in self._hidden}
        require_room(count * sum(sizes.values()), sizes, "ask for fewer draws or steps")
        for chain in self._chains:
            tables, size = chain.tables(), max(1, _NORMALS_AT_ONCE // max(chain.normals, chain.cells))
            if _has_flat(chain):
                _run(chain, tables, SMOOTH)
            drawn |= {name: np.empty((count, *known.values[name].shape)) for name in chain.places}
            for start in range(0, count, size):
                some = min(size, count - start)
                found = _run(chain, tables, some, rng.standard_normal(some * chain.normals))
                for name, place in chain.places.items():
                    values, target = known.values[name], drawn[name][start : start + some]
                    target[:] = found.cells[:, place].reshape(target.shape)
                    if name in chain.layout.logged:
                        np.exp(target, out=target)
                    np.copyto(target, values, where=~np.isnan(values) | ~known.frame.exists(known.network.nodes[name]))
        return drawn

    def stationary(self) -> Answer:
        if self._question.findings:
            raise OutOfReach("a steady state takes no evidence")
        return self._answer([_steady(chain) for chain in self._chains], None, whole=False)

    def _answer(self, found: list[_Found], log_evidence: float | None, whole: bool) -> Answer:
        """For the `whole` time, or for the last step."""
        known, time, targets = self._plan.known, self._time, self._question.targets
        owners = {name: each for each in found for name in each.recurrence.places}

        @cache
        def compute(name: str) -> Marginal:
            if name not in targets:
                raise KeyError(name)
            node, values, is_logged = known.network.nodes[name], known.values[name], False
            means, sds = values, np.broadcast_to(0.0, values.shape)
            if owner := owners.get(name):
                means, sds = owner.cells[:, owner.recurrence.places[name]].reshape((2, *values.shape))
                is_logged = name in owner.recurrence.layout.logged
            if not whole and time in node.axes:
                values, means, sds = (array.take(-1, node.axes.index(time)) for array in (values, means, sds))
                node = replace(node, axes=tuple(axis for axis in node.axes if axis != time))
            if node.finite or node.labels:
                return certain_marginal(node, known.frame, values)
            return normal_marginal(node, known.frame, values, means, sds, is_logged)

        is_improper = any(_has_flat(each.recurrence) for each in found)
        return Answer(list(targets), compute, "kalman", True, None if is_improper else log_evidence)


def _run(chain: Recurrence, tables: Tables, wish: int, normals: np.ndarray | None = None) -> _Found:
    layout, count = chain.layout, len(chain.carried)
    series, end = prod(layout.series), chain.first_result + chain.cells * (wish if wish > 0 else 2)
    if end + tables.room > _NORMALS_AT_ONCE * 16 and not fits(end + tables.room):
        raise OutOfReach("the Kalman filter's record of its steps would not fit in memory")
    results = np.zeros(end + tables.room)
    given = np.concatenate([*tables.inputs, np.zeros(0) if normals is None else normals], axis=None)
    work = series * layout.steps * layout.count * (count + 3) ** 2 * max(wish, 1)
    look_back(work, tables.asking(wish, chain.cells, series, chain.shocks), given, results)
    if not np.isfinite(results[0]):
        raise OutOfReach(
            f"the parameters of {_listed(chain)} are not valid, or its spread is past the range of numbers"
        )
    belief = results[2 : chain.first_result].reshape(series, count, count + 1)
    cells = results[chain.first_result : end].reshape(-1, chain.cells)
    if wish == SMOOTH and _has_flat(chain) and (cells[1] > UNBOUNDED).any():
        raise OutOfReach(f"the data does not determine the Flat cells of {_listed(chain)}")
    if tables.room > 4 * end:  # An answer should not keep the filter's record alive.
        belief, cells = belief.copy(), cells.copy()
    return _Found(chain, float(results[0]), float(results[1]), belief, cells)


def _has_flat(chain: Recurrence) -> bool:
    return any(is_flat(equation.piece.law) for equation in chain.equations)


def _listed(chain: Recurrence) -> str:
    return listing(f"`{name}`" for name in chain.places)


def _key(chain: Recurrence) -> tuple:
    layout = chain.layout
    names = {slot: (name, entry) for name, slots in layout.slots.items() for entry, slot in enumerate(slots)}
    cells = tuple((*names[key % layout.count], key // layout.count) for key in chain.carried)
    return (layout.panel, layout.series), cells


def _steady(chain: Recurrence) -> _Found:
    """The last step's rules, applied 2, 4, 8, ... times. Cells without time keep their law."""
    layout, count = chain.layout, len(chain.carried)
    belief = _run(chain, chain.tables(), FILTER).belief

    def after(start: np.ndarray) -> np.ndarray:
        return _run(chain, chain.tables(start=start), FILTER).belief

    first = after(np.zeros_like(belief))
    shift, noise, motion = first[..., :1], first[..., 1:], np.zeros((len(belief), count, count))
    for cell in range(count):
        start = np.zeros_like(belief)
        start[:, cell, 0] = _LONG_STEP
        motion[..., cell] = (after(start)[..., 0] - shift[..., 0]) / _LONG_STEP
    moving = [layout.time in layout.known.network.nodes[name].axes for name, _, _ in _key(chain)[1]]
    if not np.isfinite(motion).all():
        raise OutOfReach(f"the law of {_listed(chain)} is undefined")
    if any(moving) and abs(np.linalg.eigvals(motion[:, moving][:, :, moving])).max() > _NEARLY_1:
        names = listing(dict.fromkeys(f"`{name}`" for name, _, _ in _key(chain)[1]))
        message = f"there is no single steady state, because the chain of {names} never forgets where it starts"
        raise InferenceError(message, hint="a random walk, a trend or a fixed season has none; `forecast` some steps")
    for _ in range(_DOUBLINGS):
        shift, noise, motion = shift + motion @ shift, _joined(noise, motion @ noise), motion @ motion
    belief = np.where(np.array(moving, bool)[:, None], 0, belief)
    start = np.concatenate([shift + motion @ belief[..., :1], _joined(noise, motion @ belief[..., 1:])], axis=-1)
    return _run(chain, chain.tables(start=start), FILTER)


def _joined(*loadings: np.ndarray) -> np.ndarray:
    """The lower triangular loadings of a sum of independent parts."""
    return np.linalg.qr(np.concatenate(loadings, axis=-1).swapaxes(-1, -2), mode="r").swapaxes(-1, -2)
