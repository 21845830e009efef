"""Every node's means and sds, as far as the beliefs give them in closed form."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from hydedsl.evaluate.cells import either, ramp
from hydedsl.evaluate.pieces import Piece, by_node
from hydedsl.inference.variational.approximation import Closed, Moments
from hydedsl.inference.variational.beliefs import Belief
from hydedsl.inference.variational.cutting import Cutter
from hydedsl.inference.variational.derived import Derived
from hydedsl.inference.variational.gaussian import GaussianBelief
from hydedsl.inference.variational.monomials import Beliefs
from hydedsl.inference.variational.statistics import STATES, VALUE
from hydedsl.plan import Plan


def closed_moments(plan: Plan, cutter: Cutter, beliefs: Beliefs) -> Iterator[tuple[str, Closed]]:
    for each in beliefs.values():
        each.forget()
    others = by_node([*plan.computed, *plan.afterwards])
    derived, nodes = Derived(plan, cutter, beliefs), plan.network.nodes
    # Labels come last, and latent ones the very last, since their beliefs then make room.
    for name in sorted(plan.unsettled, key=lambda name: nodes[name].labels is not None and 1 + (name in beliefs)):
        given, belief, pieces = plan.known.values[name], beliefs.get(name), others.get(name, ())
        if (labels := nodes[name].labels) is None:
            closed = _of_numbers(given, belief, pieces, derived)
        else:
            closed = _of_labels(given, len(plan.frame.labels_of(labels)), belief, pieces, derived)
        if not closed.lacking.all():
            yield name, closed


def _of_numbers(given: np.ndarray, belief: Belief | None, pieces: Sequence[Piece], derived: Derived) -> Closed:
    if belief:
        means, variances = _means(belief), belief.by_parts(_variances)
    else:
        means, variances = np.array(given), np.where(np.isnan(given), np.nan, 0)
    lacking = reduce(either, (derived.write(piece, means, variances) for piece in pieces), np.array(False))
    return Closed(Moments(means, np.sqrt(variances, out=variances)), lacking)


def _of_labels(
    given: np.ndarray, states: int, belief: Belief | None, pieces: Sequence[Piece], derived: Derived
) -> Closed:
    if belief:
        chances, latent = belief.by_parts(lambda part: np.array(part.moment(STATES))), belief.unknown.layout.latent
        belief.lighten()
    else:
        chances, latent = 1.0 * (given == ramp(states, 0, given.ndim + 1)), np.array(False)
    if latent is not None:
        np.copyto(chances, np.nan, where=np.isnan(given) & ~latent)
    lacking = reduce(either, (derived.write_chances(piece, chances) for piece in pieces), np.array(False))
    return Closed(Moments.of_chances(np.moveaxis(chances, 0, -1)), lacking)


def _means(belief: Belief) -> np.ndarray:
    """A Gaussian's take the place of its point, of which nothing reads the cells that are not latent."""
    is_its_point = isinstance(belief, GaussianBelief) and belief.point.flags.writeable
    means = belief.point if is_its_point else belief.by_parts(lambda part: np.array(part.moment(VALUE)))
    if (latent := belief.unknown.layout.latent) is not None:
        np.copyto(means, belief.unknown.given, where=~latent)
    return means


def _variances(belief: Belief) -> np.ndarray:
    latent, known = belief.unknown.layout.latent, np.where(np.isnan(belief.unknown.given), np.nan, 0)
    return np.where(True if latent is None else latent, belief.covariance(), known)
