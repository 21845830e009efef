"""The log chances of a piece's values in many trials at once, and draws of the blank entries of an MvNormal."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from math import prod

import numpy as np
import pytensor.tensor as pt

from hydedsl.evaluate.chances import RowDensity, interpreted, log_chances
from hydedsl.evaluate.densities import log_density
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.forward import Chooser
from hydedsl.evaluate.laws import Branch, Distribution, resolve
from hydedsl.evaluate.pieces import Piece, Site
from hydedsl.native.compiled import Compiled
from hydedsl.native.stability import stabilised
from hydedsl.network.functions import FUNCTIONS
from hydedsl.plan import Plan

_WORTH_COMPILING = 2**17


@dataclass
class Scorer:
    """It keeps the machine code of the densities that were large enough to deserve it."""

    _compiled: dict[tuple, Compiled] = field(default_factory=dict)

    def __call__(self, evaluator: Evaluator, piece: Piece, trials: int, states: np.ndarray | None = None) -> np.ndarray:
        """By trial and cell, with an axis of 1 where it does not vary: of the data, or of a state for each trial."""
        site = piece.site(trials)
        branches = resolve(evaluator, site)
        if states is None:
            value = piece.cells.read(evaluator.data[piece.node.name])[None]
        else:
            value = states.reshape(-1, *[1] * len(piece.cells.shape))
        if piece.event_axes and np.isnan(value).any():
            return of_seen_entries(site, branches, value)
        logs = self._natively(piece, branches, value, is_data=states is None)
        return log_chances(site, branches, value) if logs is None else logs

    def _natively(self, piece: Piece, branches: list[Branch], value: np.ndarray, is_data: bool) -> np.ndarray | None:
        law = branches[0].outcome
        if branches[0].taken is not None or not isinstance(law, Distribution) or law.is_truncated or law.censoring:
            return None
        arrays = {**law.parameters, **({} if is_data else {"value": value})}
        if piece.event_axes or any(array.ndim != value.ndim for array in arrays.values()):
            return None
        trials, *cells = np.broadcast_shapes(value.shape, *(array.shape for array in arrays.values()))
        if trials * prod(cells) < _WORTH_COMPILING or any(failing.any() for failing, _, _ in law.faults()):
            return None
        if (key := (piece, *(array.shape[1:] for array in arrays.values()))) not in self._compiled:
            inputs = {name: pt.tensor(shape=array.shape[1:]) for name, array in arrays.items()}
            point = pt.specify_shape(pt.broadcast_to(inputs.get("value", value[0]), cells), cells)
            symbolic = replace(law, parameters={name: inputs[name] for name in law.parameters})
            density = stabilised(log_density([Branch(symbolic)], point, ()))
            self._compiled[key] = Compiled({each: each.type.shape for each in inputs.values()}, [[density]])
        if self._compiled[key].obstacle or not arrays:
            return None
        columns = [np.broadcast_to(a.reshape(len(a), -1), (trials, prod(a.shape[1:]))) for a in arrays.values()]
        return self._compiled[key](np.concatenate(columns, axis=1))[0].reshape(trials, *cells)


def _covariance(law: Distribution) -> np.ndarray:
    given = law.parameters
    if "chol" in given:
        return given["chol"] @ given["chol"].mT
    return given["cov"] if "cov" in given else FUNCTIONS["inv"](given["tau"])


def _among_seen(law: Distribution, is_seen: np.ndarray) -> np.ndarray:
    """The covariance with an independent standard Normal in place of each blank entry."""
    return np.where(is_seen[..., None] & is_seen[..., None, :], _covariance(law), np.eye(is_seen.shape[-1]))


def of_seen_entries(
    site: Site, branches: list[Branch], value: np.ndarray, density: RowDensity = interpreted
) -> np.ndarray:
    is_seen = ~np.isnan(value)

    def marginal(branch: Branch) -> Branch:
        law = branch.outcome
        parameters = {"mu": np.where(is_seen, law.parameters["mu"], 0), "cov": _among_seen(law, is_seen)}
        return replace(branch, outcome=replace(law, parameters=parameters))

    stand_ins = (~is_seen).sum(axis=-1) * -np.log(2 * np.pi) / 2
    return log_chances(site, list(map(marginal, branches)), np.nan_to_num(value), density=density) - stand_ins


def partly_seen(plan: Plan) -> list[Piece]:
    """The observed pieces that have vectors with blank entries."""
    vectors = (piece for piece in plan.observed if piece.event_axes)
    return [piece for piece in vectors if np.isnan(piece.cells.read(plan.known.values[piece.node.name])).any()]


def with_whole_vectors(plan: Plan, unknown: Sequence[Piece]) -> list[Piece]:
    """The pieces to draw. Those that only mark the blank entries of vectors give way to the vectors' own."""
    vectors = partly_seen(plan)

    def is_gap(piece: Piece) -> bool:
        return any(piece.node is vector.node and (piece.mask & vector.mask).any() for vector in vectors)

    return [*vectors, *filterfalse(is_gap, unknown)]


def given_seen_entries(choose: Chooser, plan: Plan) -> Chooser:
    """A chooser that draws an MvNormal's blank entries given those that the data has."""

    def conditioned(site: Site, law: Distribution, taken: np.ndarray) -> np.ndarray:
        drawn = choose(site, law, taken)
        if not law.family.rank or site.piece not in plan.observed:
            return drawn
        seen = site.cells.read(plan.known.values[site.piece.node.name])[None]
        is_seen = ~np.isnan(seen)
        # A draw of the whole vector, moved by its regression on what the seen entries differ by, is a conditional one.
        pull = FUNCTIONS["inv"](_among_seen(law, is_seen)) @ np.where(is_seen, seen - drawn, 0)[..., None]
        return np.where(is_seen, seen, drawn + (_covariance(law) @ pull)[..., 0])

    return conditioned
