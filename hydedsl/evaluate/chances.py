"""Log densities as numbers. Those of labels, yes-or-no nodes and Gaussians are at hand, without importing PyMC."""

from collections.abc import Callable, Iterator, Sequence
from math import prod

import numpy as np

from hydedsl.evaluate.faults import invalid_cells
from hydedsl.evaluate.laws import Branch, Distribution, combined, spread_of
from hydedsl.evaluate.pieces import Site
from hydedsl.network.functions import FUNCTIONS

_AT_HAND = ("Bernoulli", "Categorical", "Normal", "MvNormal")
_ENTRIES_AT_ONCE, _WORTH_A_KERNEL, _PERIOD = 2**14, 2**17, 256

type RowDensity = Callable[[Distribution, np.ndarray], np.ndarray]
"""The log density of values that lie in a row, as the distribution's valid parameters do."""


def interpreted(row: Distribution, values: np.ndarray) -> np.ndarray:
    return _interpreted(row, values, values.shape[1:])


def _interpreted(distribution: Distribution, values: np.ndarray, event: tuple[int, ...]) -> np.ndarray:
    from hydedsl.evaluate.densities import log_density
    from hydedsl.native.interpret import interpret
    from hydedsl.native.stability import stabilised

    return interpret([stabilised(log_density([Branch(distribution)], values, event))], {})[0]


def log_chances(
    site: Site, branches: list[Branch], value: np.ndarray, slack: float = 1e-9, density: RowDensity = interpreted
) -> np.ndarray:
    """Of a value in each cell of a site, or NaN where the law is undefined. A point mass allows a relative `slack`."""
    entries = tuple(range(-len(site.cells.event), 0))
    with np.errstate(all="ignore"):
        hits = {
            place: np.isclose(value, branch.outcome, slack, 0).all(axis=entries)
            for place, branch in enumerate(branches)
            if not isinstance(branch.outcome, Distribution)
        }
        terms = []
        for place, branch in enumerate(branches):
            if not isinstance(branch.outcome, Distribution):
                terms.append(np.log(hits[place].astype(float)) + 0 * np.sign(branch.outcome).sum(axis=entries))
                continue
            term = _drawn(site, branch.outcome, value, density)
            for hit in () if branch.outcome.family.discrete else hits.values():
                term = np.where(hit, -np.inf, term)
            terms.append(term)
    return combined(branches, terms)


def write_log_chances(
    site: Site, branches: list[Branch], value: np.ndarray, out: np.ndarray, density: RowDensity = interpreted
) -> bool:
    """The same of observed values, into an array; and whether none is NaN or +inf. A Normal takes no other array."""
    law = branches[0].outcome
    if len(branches) == 1 and branches[0].taken is None and isinstance(law, Distribution) and _is_plain(law, "Normal"):
        with np.errstate(all="ignore"):
            _normal(law, value, out)
            sigma = law.family.standard_form(law.parameters)["sigma"]
            if not any(failing.any() for failing, _, _ in law.faults()) and np.isfinite([sigma, 1 / sigma]).all():
                return True
    else:
        out[...] = log_chances(site, branches, value, density=density)
    return bool(out.max(initial=0) < np.inf)


def is_at_hand(branches: list[Branch]) -> bool:
    """Whether their densities take no graph, which is slow to build."""
    laws = (branch.outcome for branch in branches if isinstance(branch.outcome, Distribution))
    return all(_is_plain(law, *_AT_HAND) for law in laws)


def _is_plain(law: Distribution, *families: str) -> bool:
    return law.family.name in families and not (law.is_truncated or law.censoring or law.ordered)


def _drawn(site: Site, distribution: Distribution, value: np.ndarray, density: RowDensity) -> np.ndarray:
    family = distribution.family
    if not _is_plain(distribution, *_AT_HAND):
        return _by_pymc(site, distribution, value, density)
    if family.name == "MvNormal":
        found, invalid = _multivariate_normal(distribution, value), invalid_cells(site, distribution)
        return np.where(invalid, np.nan, found) if invalid.any() else found
    if family.name == "Normal":
        return _normal(distribution, value)
    [(form, given)] = distribution.parameters.items()
    if family.name == "Bernoulli":
        logs = (
            [-np.logaddexp(0, given), -np.logaddexp(0, -given)]
            if form == "logit_p"
            else [np.log1p(-given), np.log(given)]
        )
        table = np.stack(logs, axis=-1)
    else:
        table = np.log(family.standard_form(distribution.parameters)["p"])
    inside = (value >= 0) & (value < table.shape[-1]) & (value % 1 == 0)
    picked = np.take_along_axis(table, np.where(inside, value, 0).astype(np.intp)[..., None], axis=-1)[..., 0]
    return np.where(family.parameter(form).constraint.holds(given), np.where(inside, picked, -np.inf), np.nan)


def _normal(distribution: Distribution, value: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """In one array, since a long series has an entry for each step and state."""
    family, standard = distribution.family, distribution.family.standard_form(distribution.parameters)
    mu, sigma = standard["mu"], standard["sigma"]
    logs = np.empty(np.broadcast_shapes(value.shape, mu.shape, sigma.shape)) if out is None else out
    scale, peak = np.sqrt(0.5) / sigma, -np.log(np.sqrt(2 * np.pi) * sigma)
    if out is None or out.size < _WORTH_A_KERNEL or not _in_one_pass(value, (mu, scale, peak), out):
        for values, means, scales, peaks, part in _in_blocks((value, mu, scale, peak, logs)):
            np.subtract(values, means, out=part)
            part *= scales
            np.subtract(peaks, np.square(part, out=part), out=part)
    for name, given in distribution.parameters.items():
        if not (holds := family.parameter(name).constraint.holds(given)).all():
            np.copyto(logs, np.nan, where=~holds)
    return logs


def _multivariate_normal(distribution: Distribution, value: np.ndarray) -> np.ndarray:
    """Each covariance is factored once, however many cells share it."""
    factor, mu = np.asarray(spread_of(distribution.parameters)), distribution.parameters["mu"]
    unmix, peaks = FUNCTIONS["inv"](factor), -np.log(np.sqrt(2 * np.pi) * np.diagonal(factor, 0, -2, -1)).sum(axis=-1)
    if unmix.ndim > 2 and unmix.shape[-3] == 1:
        # With the cells last, the loops are long.
        scores = unmix[..., 0, :, :] @ np.subtract(value.mT, mu.mT, order="C")
        return peaks - np.einsum("...ij,...ij->...j", scores, scores) / 2
    return peaks - np.square(unmix @ (value - mu)[..., None]).sum(axis=(-2, -1)) / 2


def _in_blocks(arrays: Sequence[np.ndarray]) -> Iterator[Sequence[np.ndarray]]:
    """Parts that stay in the cache, along the last axis of the last array, to which the others broadcast."""
    shape = arrays[-1].shape
    if not shape or shape[-1] < _ENTRIES_AT_ONCE:
        yield arrays
        return
    whole = [np.broadcast_to(array, shape) for array in arrays[:-1]] + [arrays[-1]]
    for begin in range(0, shape[-1], _ENTRIES_AT_ONCE):
        yield [array[..., begin : begin + _ENTRIES_AT_ONCE] for array in whole]


def _in_one_pass(value: np.ndarray, parameters: Sequence[np.ndarray], out: np.ndarray) -> bool:
    """If the parameters only differ by draw and along a few last entries."""
    shape = np.broadcast_shapes(*(each.shape[1:] for each in parameters))
    start = next((axis for axis, length in enumerate(shape) if length > 1), len(shape))
    row = (len(out), *shape[:start], *out.shape[1 + start :])
    if not prod(row[1:]) <= _PERIOD <= value.size:
        return False
    from hydedsl.kernels.normal import normal_logs

    tiled = np.empty((len(parameters), len(out), _PERIOD // prod(row[1:]), *row[1:]))
    for place, each in enumerate(parameters):
        tiled[place] = each[:, None]
    values = np.require(value.reshape(-1), float, ["C", "W"])
    normal_logs(out.size, values, *tiled.reshape(len(parameters), len(out), -1), out.reshape(len(out), -1))
    return True


def _by_pymc(site: Site, distribution: Distribution, value: np.ndarray, density: RowDensity) -> np.ndarray:
    from hydedsl.evaluate.draws import select

    valid, event = ~invalid_cells(site, distribution), site.cells.event
    if density is interpreted and not event and valid.all():
        # Without laying them in a row, what the cells share is worked out once.
        return _interpreted(distribution, np.broadcast_to(value, site.shape), ())
    result = np.full(site.shape, np.nan)
    if valid.any():
        chosen = select(distribution, site.shape, valid)
        values = np.broadcast_to(value, (*site.shape, *event))[valid]
        result[valid] = density(chosen, values)
    return result
