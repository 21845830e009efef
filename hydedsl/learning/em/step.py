"""One step of EM."""

from collections.abc import Iterator

import numpy as np

from hydedsl.errors import DataError
from hydedsl.learning.design import Cases
from hydedsl.learning.em.factors import Estimates, Factor
from hydedsl.learning.em.latent import Latent
from hydedsl.learning.em.repeats import Repeats
from hydedsl.learning.em.sums import Listed, Source, Sums
from hydedsl.learning.learner import Estimate, Learner, Rows
from hydedsl.learning.problem import Problem
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.laws import Draw


class Step:
    """Called with estimates, it gives their log likelihood and better ones.

    The lines in `open` have cells that read a variable. The others are `settled` at once, since their data is whole.
    `reach` and `is_cut_short` are those of `Latent`.
    """

    def __init__(self, problem: Problem, starts: Estimates, reach: float) -> None:
        plan, latent = problem.plan, Latent(problem.plan, problem.known, reach)
        self.is_cut_short = latent.is_cut_short
        self._whole: dict[Learner, list[tuple[Rows, np.ndarray]]] = {learner: [] for learner in starts}
        self._constant, self._repeats = 0.0, Repeats(plan)
        factors = [
            Factor(latent, piece, problem.learner_of(piece))
            for piece in (*plan.observed, *latent.pieces)
            if not isinstance(piece.law, Draw) or FAMILIES[piece.law.family].proper
        ]
        sources = [source for factor in factors for source in self._sorted(factor, problem)]
        if latent.variables.continuous:
            from hydedsl.learning.em.integrals import Integrals

            sources.append(Integrals(latent, [factor for factor in factors if factor.continuous.size], self._repeats))
        self._sums = Sums(sources, latent.sizes) if sources else None
        touched = {factor.learner for factor in factors if factor.discrete.size or factor.continuous.size}
        self.open = [learner for learner in starts if learner in touched]
        self.settled = {each: each.improved(starts[each], self._whole[each]) for each in starts if each not in touched}
        self._constant += self._of_whole_cells(self.settled)

    def _sorted(self, factor: Factor, problem: Problem) -> Iterator[Source]:
        """Notes the cells that read no variable, and gives those that read only discrete ones."""
        is_smooth, is_listed = ((ids >= 0).any(axis=1) for ids in (factor.continuous, factor.discrete))
        if (is_whole := ~(is_smooth | is_listed)).any():
            self._add_whole(factor, None if is_whole.all() else np.flatnonzero(is_whole), problem)
        if is_listed.any():
            weights = self._repeats.weights(factor.piece)
            if len(places := np.flatnonzero(is_listed & ~is_smooth & (weights > 0))):
                yield Listed(factor, places, weights[places])

    def _add_whole(self, factor: Factor, places: np.ndarray | None, problem: Problem) -> None:
        rows, learner = factor.rows(places), factor.learner
        if not learner:
            self._constant += float(factor.log_chances({}, rows).sum())
        elif isinstance(rows, Cases):
            if rows.is_void.any():
                place = int(rows.is_void.argmax())
                raise _undefined(problem, factor, place if places is None else places[place])
            self._whole[learner].append((rows, np.broadcast_to(1.0, len(rows.values))))
        else:
            counts = np.bincount(rows)
            self._whole[learner].append((np.flatnonzero(counts), counts[counts > 0].astype(float)))

    def _of_whole_cells(self, estimates: Estimates) -> float:
        return sum(
            float(learner.log_chances(estimate, rows) @ weights)
            for learner, estimate in estimates.items()
            for rows, weights in self._whole[learner]
        )

    def __call__(self, estimates: Estimates) -> tuple[float, dict[Learner, Estimate]]:
        log_likelihood, shares = self._sums(estimates) if self._sums else (0.0, [])
        log_likelihood += self._constant + self._of_whole_cells(estimates)
        if not log_likelihood > -np.inf:
            return -np.inf, dict(estimates)
        data = {learner: list(self._whole[learner]) for learner in estimates}
        for learner, rows, weights in shares:
            data[learner].append((rows, weights))
        return log_likelihood, {learner: learner.improved(estimates[learner], data[learner]) for learner in estimates}


def _undefined(problem: Problem, factor: Factor, place: int) -> DataError:
    piece, observations = factor.piece, problem.plan.observations
    cell = tuple(int(index[0]) for index in piece.cells.at(np.array([place])).indices)
    message = f"a parent of `{piece.node.name}` is not a finite number here, as when `log` meets 0"
    return DataError(message, observations.place(piece.node.name, cell), "mend the row, or the parent's expression")
