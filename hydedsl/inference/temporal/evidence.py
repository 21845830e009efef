"""What the exact engines for chains make of a log evidence, and of the data that bears on no hidden cell."""

from collections.abc import Iterable

import numpy as np

from hydedsl.evaluate.chances import RowDensity, interpreted, log_chances
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.laws import resolve
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.exact.case import Impossible
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.plan.state_space import is_flat


def log_likelihood(known: Evaluator, pieces: Iterable[Piece], density: RowDensity = interpreted) -> float:
    """Of observed pieces whose laws are known."""
    total = 0.0
    for piece in (piece for piece in pieces if not is_flat(piece.law)):
        site, values = piece.site(), piece.cells.read(known.values[piece.node.name])
        logs = log_chances(site, resolve(known, site), values, density=density)
        total += float(np.broadcast_to(logs, site.shape).sum())
    return possible(total)


def possible(log_evidence: float) -> float:
    if log_evidence == -np.inf:
        raise Impossible
    if not np.isfinite(log_evidence):
        raise OutOfReach("some density of the data is undefined or infinite")
    return log_evidence
