"""Trials of the unknown cells within each draw of a posterior, weighed island by island.

Where an island has one cell of each of a few finite nodes, its trials run through their states, and the weights are
exact. Other cells are drawn, parents first. Without a posterior there is one draw, which holds nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hydedsl.errors import InferenceError, listing
from hydedsl.evaluate.cells import pad
from hydedsl.evaluate.choosers import AtRandom
from hydedsl.evaluate.expressions import Evaluator, Scope
from hydedsl.evaluate.forward import batches, fill
from hydedsl.evaluate.laws import Branch, Distribution, resolve
from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import Piece, by_node, cells_in
from hydedsl.inference.averaged.islands import Islands, picker
from hydedsl.inference.averaged.scoring import Scorer, given_seen_entries, with_whole_vectors
from hydedsl.inference.exact.columns import grid
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.exact.tabulation import outcomes
from hydedsl.inference.question import Question, overridden, value_text
from hydedsl.network.expressions import Ref
from hydedsl.plan import Plan
from hydedsl.results.answer import known_states
from hydedsl.results.convergence import warn_of_lost_draws

_MOST_COMBINATIONS = 256
_ENTRIES_AT_ONCE, _MOST_ENTRIES = 2**21, 2**24


class Batch(NamedTuple):
    """Trials of some draws, the first of which is at `start` among those asked for.

    `weights` are by draw, trial and island. A draw's add up to 1, or to 0 if no trial agrees with the evidence.
    """

    start: int
    evaluator: Evaluator
    weights: np.ndarray


@dataclass
class Record:
    """How a run went. By island: the draws in which a trial agreed with the evidence, and the sum of all draws' greed.

    A draw's greed is 1 over the number of its trials that count. `log_evidence` is by draw.
    """

    possible: np.ndarray
    greed: np.ndarray
    log_evidence: np.ndarray

    @property
    def effective(self) -> np.ndarray:
        """By island, how many of a draw's trials count."""
        return len(self.log_evidence) / self.greed


class _Sparing(Evaluator):
    """What is the same in all cells, as an enumerated state is, stays one number for each trial."""

    def read(self, ref: Ref, scope: Scope) -> np.ndarray:
        array = super().read(ref, scope)
        return array[(*(slice(None if stride else 1) for stride in array.strides[: scope.ndim]), ...)]


class Trials:
    """`closed` pieces get no values. Of the observed pieces, only the `scored` count."""

    def __init__(
        self, question: Question, closed: Sequence[Piece], scored: Sequence[Piece], may_enumerate: bool = True
    ) -> None:
        self.question, self.closed, self._scored, plan = question, closed, scored, question.plan
        unknown = with_whole_vectors(plan, question.unknown)
        random = [piece for piece in unknown if piece.is_random and piece not in closed]
        needed = [piece for piece in random if piece in plan.needed or piece in plan.observed]
        choices = [random, needed] if may_enumerate else []
        self._listed: list[Piece] = []
        self._states: dict[str, np.ndarray] = {}
        if not any(self._enumerate(pieces, unknown) for pieces in dict.fromkeys(map(tuple, choices)) if pieces):
            self.islands = Islands(question, unknown, scored)
        self.combinations = prod(map(len, self._states.values()))
        self.is_exact = len(self._listed) == len(random)
        self.is_weighted = not set(needed) <= set(self._listed)
        self.cells = 1 + sum(prod(piece.cells.full_shape) for piece in (*unknown, *scored))
        self._blocks = in_order([p for p in unknown if p not in closed and p not in self._listed], plan.known)
        self._score = Scorer()

    def _enumerate(self, pieces: Sequence[Piece], unknown: Sequence[Piece]) -> bool:
        grouped = by_node(pieces)
        states = {name: _states(self.question.plan, own) for name, own in grouped.items()}
        if not 0 < prod(map(len, states.values())) <= _MOST_COMBINATIONS:
            return False
        islands = Islands(self.question, unknown, [*pieces, *self._scored])
        if any(np.bincount(np.concatenate(list(map(islands.of_piece, own)))).max() > 1 for own in grouped.values()):
            return False
        self.islands, self._listed, self._states = islands, list(pieces), states
        return True

    @cached_property
    def width(self) -> int:
        """How many numbers one trial holds."""
        plan, names = self.question.plan, {*by_node(self.question.unknown), *by_node(self._scored), *self.question.read}
        return 1 + sum(prod(plan.frame.shape(plan.network.nodes[name])) for name in names)

    def record(self, draws: int) -> Record:
        return Record(np.zeros(self.islands.count + 1), np.zeros(self.islands.count + 1), np.zeros(draws))

    def run(
        self, which: np.ndarray, repeats: int, rng: np.random.Generator, record: Record, whole: bool = False
    ) -> Iterator[Batch]:
        """`repeats` of each combination in each of these draws. If `whole`, a draw's trials come in one batch."""
        count = repeats * self.combinations
        # Each batch goes through a recursion step by step, so there the fewer the better.
        room = _MOST_ENTRIES if any(block.recursive for block in self._blocks) else _ENTRIES_AT_ONCE
        size = max(1, room // (count * self.width))
        step = count if whole or count * self.width <= _MOST_ENTRIES else max(1, room // self.width)
        parts = [np.arange(first, min(first + step, count)) for first in range(0, count, step)]
        for start in range(0, len(which), size):
            kept = self.question.kept_draws(draws := which[start : start + size])
            tried = partial(self._tried, kept, len(draws), parts, int(rng.integers(2**63)))
            # Trials that do not fit in memory together are made twice: first to learn what they all add up to.
            held = list(tried()) if len(parts) == 1 else None
            total, squares = np.array(-np.inf), np.array(-np.inf)
            for _, weights, logs in held or tried():
                total = np.logaddexp(total, logs) if len(parts) > 1 else logs
                if self.is_weighted:
                    with np.errstate(divide="ignore"):
                        squares = np.logaddexp(squares, 2 * logs + np.log(np.einsum("dku,dku->du", weights, weights)))
            is_possible = total != -np.inf
            record.possible += is_possible.sum(axis=0)
            record.log_evidence[start : start + size] = total.sum(axis=1) - total.shape[1] * np.log(count)
            total = np.where(is_possible, total, 0)
            record.greed += np.where(is_possible, np.exp(squares - 2 * total), 1).sum(axis=0) if self.is_weighted else 0
            for evaluator, weights, logs in held or tried():
                yield Batch(start, evaluator, weights if held else weights * np.exp(logs - total)[:, None])

    def _tried(self, kept: dict[str, np.ndarray], draws: int, parts: list[np.ndarray], seed: int) -> Iterator[tuple]:
        rng = np.random.default_rng(seed)
        return (self._weighed(kept, draws, part, rng) for part in parts)

    def _weighed(
        self, kept: dict[str, np.ndarray], draws: int, part: np.ndarray, rng: np.random.Generator
    ) -> tuple[Evaluator, np.ndarray, np.ndarray]:
        """Some trials of each draw: their values, their shares of their own total, and the logarithm of that."""
        columns = grid(list(self._states.values()))
        states = {
            name: np.tile(column[part % len(column)], draws) for name, column in zip(self._states, columns, strict=True)
        }
        evaluator = self._filled(kept, states, draws, len(part), rng)
        logs = self._logs(evaluator, states, draws * len(part)).reshape(draws, len(part), -1)
        if np.isnan(peak := logs.max(axis=1)).any():
            logs = self._where_undefined(evaluator, states, logs)
            peak = logs.max(axis=1)
        peak[peak == -np.inf] = 0
        logs -= peak[:, None]
        total = np.exp(logs, out=logs).sum(axis=1)
        logs *= (1 / np.maximum(total, 1))[:, None]
        with np.errstate(divide="ignore"):
            return evaluator, logs, np.log(total) + peak

    def _filled(
        self,
        kept: dict[str, np.ndarray],
        states: dict[str, np.ndarray],
        draws: int,
        each: int,
        rng: np.random.Generator,
    ) -> Evaluator:
        plan, known = self.question.plan, self.question.plan.known.values
        values = overridden(kept, {name: known[name] for name in kept if not np.isnan(known[name]).all()})
        values = {name: array.repeat(each, axis=0) if each > 1 else array for name, array in values.items()}
        for name, pieces in by_node(self._listed).items():
            mask, shape = cells_in(pieces), pieces[0].mask.shape
            column = states[name].reshape(-1, *[1] * len(shape))
            column = column if mask.all() else np.where(mask, column, {**known, **values}[name])
            values[name] = np.broadcast_to(column, (draws * each, *shape))
        evaluator = _Sparing(**vars(plan.known.given(values)))
        choose = AtRandom(plan.frame, rng, plan.lacks_inputs)
        fill(evaluator, self._blocks, draws * each, given_seen_entries(choose, plan))
        warn_of_lost_draws(choose.lost)
        return evaluator

    @cached_property
    def _sums(self) -> dict[Piece, slice | sparse.csr_array]:
        """For each piece that is weighed, its cells' islands if each has its own, or the matrix that adds them."""
        sums: dict[Piece, slice | sparse.csr_array] = {}
        for piece in dict.fromkeys([*self._listed, *self._scored]):
            islands = self.islands.of_piece(piece)
            if isinstance(run := picker(islands), slice) and run.stop - run.start == len(islands):
                sums[piece] = run
            else:
                places = islands, np.arange(len(islands))
                sums[piece] = sparse.csr_array((np.ones(len(islands)), places), (self.islands.count + 1, len(islands)))
        return sums

    def _terms(self, evaluator: Evaluator, states: dict[str, np.ndarray], trials: int) -> Iterator[tuple]:
        """A piece; some of the trials; some islands; and the piece's log chances in those."""
        for piece, sums in self._sums.items():
            start, own = 0, states[piece.node.name] if piece in self._listed else None
            for part, count in batches(evaluator, [piece], trials):
                assert count
                rows = slice(start, start := start + count)
                logs = self._score(part, piece, count, None if own is None else own[rows])
                if own is not None:
                    # As if each state had been drawn with an even chance: then an island may lack a cell of some node.
                    logs = logs + np.log(len(self._states[piece.node.name]))
                logs = np.broadcast_to(logs, (count, *piece.cells.shape)).reshape(count, -1)
                if isinstance(sums, slice):
                    yield piece, rows, sums, logs
                else:
                    yield piece, rows, slice(None), (sums @ logs.T).T

    def _logs(self, evaluator: Evaluator, states: dict[str, np.ndarray], trials: int) -> np.ndarray:
        logs = np.zeros((trials, self.islands.count + 1))
        for _, rows, islands, term in self._terms(evaluator, states, trials):
            logs[rows, islands] += term
        return logs

    def _where_undefined(self, evaluator: Evaluator, states: dict[str, np.ndarray], logs: np.ndarray) -> np.ndarray:
        """A trial in which a law is undefined has no weight. Among exact weights, it must have had none anyway."""
        flat = logs.reshape(-1, logs.shape[-1])
        is_undefined, culprits = np.isnan(flat), []
        for piece, rows, islands, term in () if self.is_weighted else self._terms(evaluator, states, len(flat)):
            is_undefined[rows, islands] &= term != -np.inf
            culprits += [piece] * bool(np.isnan(term).any())
        if self.is_weighted or not is_undefined.any():
            return np.fmax(logs, -np.inf)
        if not self.question.plan.lacks_inputs:
            message = f"`{culprits[0].node.name}` is undefined in some draws, for some values of its parents"
            raise InferenceError(message, culprits[0].law.span, "write it so that its parameters stay valid")
        return np.where(is_undefined.reshape(logs.shape), np.nan, np.fmax(logs, -np.inf))

    def masks_of(self, is_chosen: np.ndarray) -> dict[str, np.ndarray]:
        """Masks of the targets', the unknown and the observed cells that lie in the chosen islands."""
        plan, masks = self.question.plan, {}
        for name in {*self.question.targets, *self.question.uncertain}:
            masks[name] = is_chosen[self.islands.of_node(name)].reshape(plan.frame.shape(plan.network.nodes[name]))
        for piece in self._scored:
            mask = masks.setdefault(piece.node.name, np.zeros(piece.mask.shape, bool))
            own = is_chosen[self.islands.of_piece(piece)].reshape(piece.cells.shape)
            mask[piece.cells.key] |= pad(own, len(piece.cells.full_shape))
        return {name: np.asarray(mask) for name, mask in masks.items()}

    def findings_in(self, island: int) -> tuple[str, str | None]:
        """An island's evidence in words, and where the first of it was given."""
        observations, words, places = self.question.observations, [], []
        for piece in self._scored:
            is_there = (self.islands.of_piece(piece) == island).reshape(piece.cells.shape)
            if is_there.any():
                node, cell = piece.node, piece.site().cell_at(is_there)[1]
                value, more = (
                    observations.values[node.name][cell],
                    ", ..." * bool(is_there.sum() > 1 or piece.event_axes),
                )
                words.append(
                    f"{observations.frame.cell_name(node, cell)} = {value_text(node, observations.frame, value)}{more}"
                )
                places += [observations.place(node.name, cell)] * (node.name in observations.sources)
        return listing(words), next(iter(places), None)


def _states(plan: Plan, pieces: Sequence[Piece]) -> np.ndarray:
    """All the values of a node's pieces, or none unless the data alone gives a list of them."""
    if (states := known_states(pieces[0].node, plan.frame)) is not None and not any(p.event_axes for p in pieces):
        return states
    found = []
    for piece in pieces:
        for branch in resolve(plan.known, piece.site()):
            law = branch.outcome
            if any(np.isnan(end).any() for end in (law.bounds() if isinstance(law, Distribution) else [law])):
                return np.zeros(0)
            try:
                found.append(outcomes(piece, Branch(law)))
            except OutOfReach:
                return np.zeros(0)
    return np.unique(np.concatenate(found, axis=None))
