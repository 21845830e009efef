"""The laws of the cells that bear on the data, evaluated at supposed values of the variables that they read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from hydedsl.evaluate.cells import pad
from hydedsl.evaluate.chances import log_chances
from hydedsl.evaluate.expressions import Evaluator, Scope
from hydedsl.evaluate.laws import Distribution, resolve
from hydedsl.evaluate.pieces import Piece, Site
from hydedsl.evaluate.reads import reads
from hydedsl.evaluate.supposing import Supposing
from hydedsl.learning.em.latent import Latent
from hydedsl.learning.learner import Estimate, Learner, Rows
from hydedsl.learning.regression import RegressionLearner
from hydedsl.network.degree import CURVED, degree
from hydedsl.network.expressions import Ref, Term
from hydedsl.network.laws import Draw, value_of

type Estimates = Mapping[Learner, Estimate]


class Column(NamedTuple):
    """A node that is read, and its variable in each cell, or -1 where that is known."""

    node: str
    ids: np.ndarray


class _Fixed(NamedTuple):
    """The rows of a line that is not learned. Only a Normal one is `standardised`."""

    logs: np.ndarray
    standardised: tuple[np.ndarray, np.ndarray] | None


class Factor:
    """A piece, with its `learner` if it has one. `discrete` and `continuous` are its variables, by cell and column."""

    def __init__(self, latent: Latent, piece: Piece, learner: Learner | None) -> None:
        self.piece, self.learner, self._latent = piece, learner, latent
        self.cells = prod(piece.cells.shape)
        columns, states = self._columns(), latent.variables.states
        listed, smooth = ([each for each in columns if (each.node in states) == flag] for flag in (True, False))
        self.discrete, self.continuous = (
            np.array([each.ids for each in some], np.int64).reshape(len(some), self.cells).T
            for some in (listed, smooth)
        )
        self._nodes = [each.node for each in (*listed, *smooth)]
        self.sizes = np.array([len(states[each.node]) for each in listed], np.int64)

    def _columns(self) -> list[Column]:
        latent, piece, columns = self._latent, self.piece, list[Column]()
        found = list(_variables_in(latent, piece.law, piece.site().scope))
        if (name := piece.node.name) in latent.variables.ids:
            found.append((name, piece.cells.read(latent.variables.ids[name])))
        for name, ids in found:
            whole = np.broadcast_to(ids, (*piece.cells.shape, *ids.shape[len(piece.cells.shape) :]))
            for own in whole.reshape(self.cells, -1).T:
                for other in (column.ids for column in columns if column.node == name):
                    own = np.where(own == other, -1, own)
                if own.max() >= 0:
                    columns.append(Column(name, own))
        return columns

    @property
    def curvature(self) -> int:
        """The degree of its law's arguments in the continuous variables: a regression's causes, or a mean."""
        law, latent = self.piece.law, self._latent
        if self.learner:
            return max((_degree(latent, cause.value) for cause in self.learner.lesson.causes), default=0)
        if isinstance(law, Draw) and law.family == "Normal":
            return max(_degree(latent, expr) * (1 if name == "mu" else CURVED) for name, expr in law.parameters)
        return _degree(latent, law)

    @property
    def is_gaussian(self) -> bool:
        """Whether it is Normal, with a mean that is affine in the continuous variables, and a known sd."""
        law = self.piece.law
        return isinstance(law, Draw) and law.family == "Normal" and self.curvature <= 1

    def rows(
        self, places: np.ndarray | None, states: Sequence[np.ndarray] = (), values: Sequence[np.ndarray] = ()
    ) -> Rows:
        """For these cells, or all; with `states` for the discrete columns, and `values` for the continuous ones."""
        piece, listed = self.piece, self._latent.variables.states
        site = piece.site(cells=None if places is None else piece.cells.at(places))
        supposed = [listed[name].take(own) for name, own in zip(self._nodes, states, strict=False)]
        ids = [own.take(places) for own in (*self.discrete.T, *self.continuous.T)] if supposed or len(values) else []
        evaluator = _AtColumns(self._latent, list(zip(self._nodes, ids, [*supposed, *values], strict=False)))
        with np.errstate(all="ignore"):
            value = evaluator.at(piece.node.name, site.cells.indices, len(site.cells.full_shape))
            if not self.learner:
                return _fixed_rows(evaluator, site, value)
            causes = [evaluator(cause.value, site.scope) for cause in self.learner.lesson.causes]
        return self.learner.rows([flat(each, site) for each in causes], flat(value, site))

    def log_chances(self, estimates: Estimates, rows: Rows) -> np.ndarray:
        return self.learner.log_chances(estimates[self.learner], rows) if self.learner else rows.logs

    def standardised(self, estimates: Estimates, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Of one that `is_gaussian`: the residuals in standard deviations, and the logarithms of those."""
        if isinstance(self.learner, RegressionLearner):
            return self.learner.standardised(estimates[self.learner], rows)
        return rows.standardised


def flat(values: np.ndarray, site: Site) -> np.ndarray:
    return np.broadcast_to(values, site.shape).reshape(-1)


def _fixed_rows(evaluator: Evaluator, site: Site, value: np.ndarray) -> _Fixed:
    branches, standardised = resolve(evaluator, site), None
    if isinstance(law := branches[0].outcome, Distribution) and law.family.name == "Normal":
        standard = law.family.standard_form(law.parameters)
        standardised = flat((value - standard["mu"]) / standard["sigma"], site), flat(np.log(standard["sigma"]), site)
    # Values at which a law is undefined are ruled out, as they are for a sampler.
    return _Fixed(flat(np.fmax(log_chances(site, branches, value), -np.inf), site), standardised)


def _degree(latent: Latent, term: Term) -> int:
    def of_node(part: Term) -> int:
        if not isinstance(part, Ref) or part.data:
            return 0
        is_continuous = part.node in latent.variables.ids and part.node not in latent.variables.states
        computed = (value_of(piece.law) for piece in latent.computed.get(part.node, ()))
        return max([int(is_continuous), *(_degree(latent, each) for each in computed)])

    return degree(term, lambda part: of_node(part) > 0) + CURVED * degree(term, lambda part: of_node(part) > 1)


def _variables_in(
    latent: Latent, term: Term, scope: Scope, taken: np.ndarray | None = None
) -> Iterator[tuple[str, np.ndarray]]:
    """Each node that a term may read, with its ids over the scope's axes and any more."""
    known, ids = latent.known, latent.variables.ids
    for read in reads(known, term, scope, taken):
        if (ref := read.ref).data or (ref.node not in ids and ref.node not in latent.computed):
            continue
        # An index that is not known may read its whole axis.
        pairs = zip(ref.indices, read.codes(known)[0], strict=True)
        ref = replace(ref, indices=tuple(None if np.isnan(code).any() else index for index, code in pairs))
        codes, is_taken = replace(read, ref=ref).codes(known)
        if ref.node in ids:
            found = known.take(ids[ref.node], codes, is_taken.ndim)
            yield ref.node, np.where(is_taken & (found >= 0), found, -1).astype(np.int64)
        for piece in latent.computed.get(ref.node, ()):
            inside = is_taken & (known.take(piece.mask, codes, is_taken.ndim) > 0)
            yield from _variables_in(latent, piece.law, piece.scope_at(codes, is_taken.ndim), inside)


class _AtColumns(Supposing):
    """Each of the `columns` is a node, its variable in each cell of the scope, and a value for that."""

    def __init__(self, latent: Latent, columns: Sequence[tuple[str, np.ndarray, np.ndarray]]) -> None:
        super().__init__(latent.known, latent.variables.ids, latent.computed)
        self._ids, self._columns = latent.variables.ids, columns

    def supposed(self, name: str, codes: Sequence[np.ndarray], ndim: int) -> np.ndarray:
        found = self.take(self.values[name], codes, ndim)
        if columns := [column for column in self._columns if column[0] == name]:
            own = self.take(self._ids[name], codes, ndim)
            for _, ids, values in columns:
                found = np.where((own == pad(ids, ndim)) & (own >= 0), pad(values, ndim), found)
        return found
