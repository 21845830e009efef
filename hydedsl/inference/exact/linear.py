"""Reads a piece as rows of a linear Gaussian system, for each combination of its discrete parents."""

from dataclasses import dataclass
from math import prod

import numpy as np

from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.laws import Branch, Distribution, combined, resolve, spread_of
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.exact.columns import MOST_TABULATED, Columns, Variables, grid
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.network.degree import degree
from hydedsl.network.expressions import Ref, Term
from hydedsl.network.functions import FUNCTIONS
from hydedsl.network.laws import Choice, Draw, Law, Point

# A slope is read off over a long step, so that a large intercept does not cost it digits.
_STEP = 2.0**40


@dataclass(frozen=True)
class Rows:
    """In each row, `weights @ x[continuous] + constant` is Normal with mean 0 and `sd`: 0 if certain, infinite if flat.

    `discrete` and `continuous` are by row and column, with -1 for what is known. `child` is the cell whose
    law the row is. The others have a first axis over the combinations of the discrete columns, which have `sizes`.
    """

    discrete: np.ndarray
    sizes: tuple[int, ...]
    continuous: np.ndarray
    child: np.ndarray
    weights: np.ndarray
    constant: np.ndarray
    sd: np.ndarray


def rows_of(known: Evaluator, variables: Variables, piece: Piece) -> Rows:
    name, columns = piece.node.name, Columns(known, variables, piece, piece.law)
    smooth = {columns.all[place].node for place in columns.continuous}
    _require_linear(piece.law, name, smooth)
    trials, parents = columns.combinations, len(columns.continuous)
    cells, length = columns.cells, prod(piece.cells.event)
    if trials * (parents + length) * cells * length > MOST_TABULATED:
        raise OutOfReach(f"`{name}` has too many parents", name)
    *states, probe = grid([*columns.states, np.arange(parents + 1)])
    values = dict(zip(columns.discrete, states, strict=True))
    values |= {place: _STEP * (probe == number) for number, place in enumerate(columns.continuous, 1)}
    site = piece.site(draws=len(probe))
    branches = resolve(columns.evaluator(values, len(probe)), site)
    means, factors = zip(*(_moments(branch, bool(piece.event_axes)) for branch in branches), strict=True)
    mean = np.broadcast_to(combined(branches, list(means)), (*site.shape, length)).reshape(trials, -1, cells, length)
    factor = np.broadcast_to(combined(branches, list(factors)), (*site.shape, length, length))[:: parents + 1]
    factor = factor.reshape(trials, cells, length, length)
    sd = np.diagonal(factor, axis1=-2, axis2=-1)
    if not (sd >= 0).all() or not np.isfinite(mean).all():
        raise OutOfReach(f"the parameters of `{name}` are not valid for all values of its parents", name)
    # This turns a vector's entries into what each adds to those before it.
    unmix = sd[..., None] * FUNCTIONS["inv"](factor) if length > 1 else np.ones_like(factor)

    def own(array: np.ndarray) -> np.ndarray:
        return np.broadcast_to(piece.cells.read(array), piece.cells.full_shape).reshape(cells, length)

    ids = own(variables.ids[name]) if name in variables.ids else np.full((cells, length), -1)
    slopes = np.moveaxis((mean[:, 1:] - mean[:, :1]) / _STEP, 1, -1)
    offset = np.where(ids < 0, own(known.values[name]), 0) - mean[:, 0]
    count = cells * length
    return Rows(
        np.repeat(columns.ids(columns.discrete), length, axis=0),
        tuple(map(len, columns.states)),
        np.repeat(np.column_stack([ids, columns.ids(columns.continuous)]), length, axis=0),
        ids.ravel(),
        np.concatenate([unmix, -unmix @ slopes], axis=-1).reshape(trials, count, -1),
        (unmix @ offset[..., None]).reshape(trials, count),
        sd.reshape(trials, count),
    )


def _require_linear(law: Law, name: str, smooth: set[str]) -> None:
    def is_unknown(term: Term) -> bool:
        return isinstance(term, Ref) and term.node in smooth and not term.data

    match law:
        case Choice(conditions, branches):
            parts = [(condition, 0) for condition in conditions]
            for branch in branches:
                _require_linear(branch, name, smooth)
        case Point(value):
            parts = [(value, 1)]
        case Draw("Normal" | "MvNormal" | "Flat", parameters):
            parts = [(expr, int(key == "mu")) for key, expr in parameters]
        case _:
            raise OutOfReach(f"`{name}` is latent or has a latent continuous parent, and is not Normal", name)
    if any(degree(expr, is_unknown) > most for expr, most in parts):
        raise OutOfReach(f"`{name}` is not linear in its latent continuous parents", name)


def _moments(branch: Branch, is_vector: bool) -> tuple[np.ndarray, np.ndarray]:
    """The mean as a vector, and the Cholesky factor of the covariance."""
    law = branch.outcome
    if not isinstance(law, Distribution):
        if is_vector:
            raise OutOfReach("a vector is certain in some branches and drawn in others")
        return law[..., None], np.zeros((*law.shape, 1, 1))
    given = law.family.standard_form(law.parameters)
    if not law.family.proper:
        return np.zeros(1), np.full((1, 1), np.inf)
    if not is_vector:
        return given["mu"][..., None], np.where(given["sigma"] > 0, given["sigma"], np.nan)[..., None, None]
    return given["mu"], np.asarray(spread_of(given))
