"""A Gaussian fitted to any model's density, in the sampler's unbounded variables.

The bound is averaged over draws that stay fixed, so L-BFGS needs no step size and can tell when it is done.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from hydedsl.errors import InferenceError, listing
from hydedsl.inference.mcmc.geometry import Geometry, carried_over
from hydedsl.inference.mcmc.seeding import Seeds
from hydedsl.inference.mcmc.start import Start, require_possible
from hydedsl.inference.mcmc.target import Target
from hydedsl.inference.memory import require_room
from hydedsl.inference.variational.approximation import Approximation, Draws
from hydedsl.inference.variational.propriety import improper_nodes, undetermined
from hydedsl.inference.variational.statistics import LOG_2_PI
from hydedsl.lowering.lower import lower
from hydedsl.native.tracing import untraced
from hydedsl.plan import Plan
from hydedsl.plan.passes import Passes, run_passes

MOST_CORRELATED = 150
_FEW_PAIRS, _PAIRS_A_VARIABLE, _FEWEST_PAIRS = 16, 4, 100
_MOST_ROUNDS, _STEPS_A_ROUND, _SMALL_GAIN, _MOST_HALVINGS = 40, 60, 0.02, 100
_CHECKING_DRAWS, _NUMBERS_AT_ONCE = 2000, 2**22
_NEARBY, _WALL_DRAWS, _DRAWS_A_VARIABLE, _MOST_REWEIGHTINGS, _PATIENCE = 2.0, 100, 100, 60, 4
_ENDLESS = 1e9  # Times the sd that a number has when the others are known.

type Tell = Callable[[int, float], None]


@dataclass(frozen=True, eq=False)
class _Fit:
    """`root` has the sds, or is the Cholesky factor of the covariance."""

    target: Target
    mean: np.ndarray
    root: np.ndarray
    trace: list[float] = field(default_factory=list)
    has_settled: bool = False

    @property
    def entropy(self) -> float:
        sds = self.root if self.root.ndim == 1 else self.root.diagonal()
        return float(np.log(sds).sum()) + len(sds) * (1 + LOG_2_PI) / 2

    def at(self, noise: np.ndarray) -> np.ndarray:
        return self.mean + _times(noise, self.root)

    def points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.at(rng.standard_normal((count, len(self.mean))))

    def climbed(self, noise: np.ndarray, tell: Tell, rounds: int = _MOST_ROUNDS) -> _Fit:
        fit = self
        for _ in range(_MOST_HALVINGS):  # A wide start may reach where the density is 0.
            if np.isfinite(self.target.density(fit.at(noise))[1]).all():
                break
            fit = replace(fit, root=fit.root / 2)
        for _ in range(rounds):
            fit = fit._after_a_round(noise)
            tell(len(fit.trace), fit.trace[-1])
            if fit.has_settled:
                break
        return fit

    def _after_a_round(self, noise: np.ndarray) -> _Fit:
        """In its own units, in which the bound bends about equally every way."""
        size, is_full = len(self.mean), self.root.ndim == 2
        below = np.tril_indices(size * is_full, -1)

        def moved(step: np.ndarray) -> tuple[_Fit, np.ndarray]:
            growth = change = np.exp(step[size : 2 * size])
            if is_full:
                (change := np.diag(growth))[below] = step[2 * size :]
            root = self.root @ change if is_full else self.root * change
            return replace(self, mean=self.at(step[:size]), root=root), growth

        def cost(step: np.ndarray) -> tuple[float, np.ndarray]:
            fit, growth = moved(step)
            slopes, heights = self.target.density(fit.at(noise))
            if not (np.isfinite(height := heights.mean() + fit.entropy) and np.isfinite(slopes).all()):
                return 1 + 2 * abs(first), np.zeros(len(step))
            slopes = _times(slopes, self.root.T) / len(noise)
            others = (slopes.T @ noise)[below] if is_full else []
            return first - height, -np.concatenate(
                [slopes.sum(axis=0), (slopes * noise).sum(axis=0) * growth + 1, others]
            )

        first = float(self.target.density(self.at(noise))[1].mean()) + self.entropy
        options = {"maxiter": _STEPS_A_ROUND, "maxls": 40, "ftol": 0, "gtol": 1e-3, "maxcor": 20}
        best = minimize(cost, np.zeros(2 * size + len(below[0])), jac=True, method="L-BFGS-B", options=options)
        fit, gain = (moved(best.x)[0], -best.fun) if best.fun < 0 else (self, 0)
        return replace(fit, trace=[*self.trace, first + gain], has_settled=gain < _SMALL_GAIN + 1e-9 * abs(first))

    def checked(self, rng: np.random.Generator) -> tuple[float, float]:
        """The bound on fresh draws, and its standard error."""
        size, logs = len(self.mean), []
        rows = max(1, min(_CHECKING_DRAWS, _NUMBERS_AT_ONCE // size))
        for _ in range(max(_CHECKING_DRAWS // 20 // rows, 1)):
            noise = rng.standard_normal((rows, size))
            logs.append(self.target.density(self.at(noise))[1][:, 0] + ((noise**2).sum(axis=1) - size) / 2)
        # Draws where the density is 0 are left out of the approximation.
        is_valid = np.isfinite(ratios := np.concatenate(logs))
        elbo = ratios[is_valid].mean() + self.entropy + np.log(is_valid.mean())
        return float(elbo), float(ratios[is_valid].std() / np.sqrt(is_valid.sum()))

    def meets_a_wall(self, rng: np.random.Generator) -> bool:
        """Whether the density is 0 close by. L-BFGS then stops as soon as one of its draws gets there."""
        points = replace(self, root=_NEARBY * self.root).points(_WALL_DRAWS, rng)
        return not np.isfinite(self.target.density(points)[1]).all()

    def reweighted(self, rng: np.random.Generator) -> _Fit:
        """A step of EM for a Gaussian that is cut off, towards the moments of its draws weighted by the density."""
        noise = rng.standard_normal((max(_CHECKING_DRAWS, _DRAWS_A_VARIABLE * len(self.mean)), len(self.mean)))
        logs = self.target.density(self.at(noise))[1][:, 0] + (noise**2).sum(axis=1) / 2
        is_valid, weights = np.isfinite(logs), np.ones(len(noise))
        for power in 0.5 ** np.arange(40):  # Tempered, until enough draws count.
            own = softmax(power * logs[is_valid])
            if len(own) * (own @ own) < 2:
                break
        weights[is_valid] = own * len(own)
        root = np.linalg.cholesky(np.atleast_2d(np.cov(noise.T, aweights=weights)))
        return replace(self, mean=self.at(np.average(noise, 0, weights)), root=self.root @ root)

    def valid_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        points, pending = np.empty((count, len(self.mean))), np.arange(count)
        while len(pending):
            points[pending] = self.points(len(pending), rng)
            pending = pending[~np.isfinite(self.target.density(points[pending])[1][:, 0])]
        return points


def _times(rows: np.ndarray, root: np.ndarray) -> np.ndarray:
    return rows * root if root.ndim == 1 else rows @ root.T


def _noise(pairs: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Mirrored and whitened, so that the average is exact for a Gaussian density."""
    half = rng.standard_normal((pairs, size))
    if pairs > size:
        half = np.linalg.solve(np.linalg.cholesky(half.T @ half / pairs), half.T).T
    return np.concatenate([half := half / np.sqrt((half**2).mean(axis=0)), -half])


def passes_for_gradients(plan: Plan) -> Passes:
    if (passes := run_passes(plan, conjugacy=False)).stepped:
        names = listing(f"`{name}`" for name in passes.stepped)
        message = f"a variational fit has no gradient for discrete cells, and those of {names} cannot be summed out"
        raise InferenceError(message, hint="leave `method` out")
    return passes


@untraced
def by_gradients(plan: Plan, init: Mapping[str, np.ndarray], rng: np.random.Generator, tell: Tell) -> Approximation:
    target = Target(lower(passes := passes_for_gradients(plan)))
    if not target.size:
        elbo = require_possible(target).height(np.zeros(0))
        exact = "All the latent cells are summed out exactly."
        return Approximation(passes.plan, "gradients", exact, elbo, [elbo], True, lambda names: _drawer(target, names))
    require_room(200 * target.size, {}, "fit fewer rows at a time")
    start, few = Start(target, init, rng), _noise(_FEW_PAIRS, target.size, rng)
    sds = np.std([start(rng) for _ in range(6)], axis=0).clip(1e-8) / 10
    seeds = Seeds(target).points(start, rng) if plan.discrete and not init else []
    trials = [_Fit(target, point, sds).climbed(few, tell, rounds=2) for point in (start.centre, *seeds)]
    fits = [max(trials, key=lambda fit: fit.trace[-1]).climbed(few, tell)]
    fits += [fit.climbed(_noise(_FEW_PAIRS, len(fit.mean), rng), tell) for fit in _not_centred(fits[0], passes, rng)]
    fit = _correlated(apart := max(fits, key=lambda fit: fit.trace[-1]), rng, tell)
    _require_proper(plan, apart, fit, rng)
    if fit.meets_a_wall(rng):
        fit = _up_to_walls(fit, rng, tell) if fit.root.ndim == 2 else replace(fit, has_settled=False)
    elbo, error = fit.checked(rng)
    kept = "all their correlations" if fit.root.ndim == 2 else "no correlations"
    return Approximation(
        passes.plan,
        "gradients",
        f"It is a Gaussian over {len(fit.mean):,} unbounded numbers, with {kept}.",
        elbo,
        fit.trace,
        fit.has_settled,
        lambda names: _drawer(fit.target, names, fit),
        elbo_error=error,
    )


def _not_centred(fit: _Fit, passes: Passes, rng: np.random.Generator) -> list[_Fit]:
    """A hierarchy with little data is a funnel, which no Gaussian fits until it is standardised."""
    points = fit.valid_points(2 * _FEW_PAIRS, rng)
    if not fit.target.lowered.levels or not (evidence := Geometry(fit.target).evidence(points, rng)):
        return []
    target = Target(lower(passes, evidence))
    points = carried_over(fit.target, target, points, rng)
    is_valid = target.height(mean := points.mean(axis=0)) > -np.inf
    return [_Fit(target, mean, points.std(axis=0).clip(1e-12))] if is_valid else []


def _correlated(fit: _Fit, rng: np.random.Generator, tell: Tell) -> _Fit:
    if (size := len(fit.mean)) > MOST_CORRELATED:
        return fit
    noise = _noise(max(_FEWEST_PAIRS, _PAIRS_A_VARIABLE * size), size, rng)
    return replace(fit, root=np.diag(fit.root), trace=[]).climbed(noise, tell)


def _require_proper(plan: Plan, apart: _Fit, fit: _Fit, rng: np.random.Generator) -> None:
    """Along a level ridge, a fit with correlations gains entropy for ever, until rounding stops it."""
    if names := improper_nodes(plan):
        alone, together = (_drawer(fit.target, names, each)(_FEW_PAIRS, rng) for each in (apart, fit))
        if far := [n for n in names if (np.ptp(together[n], axis=0) > _ENDLESS * np.ptp(alone[n], axis=0)).any()]:
            raise undetermined(plan, far)


def _up_to_walls(fit: _Fit, rng: np.random.Generator, tell: Tell) -> _Fit:
    """Without gradients, which know nothing of where the density ends. A fit that began at a wall must first widen."""
    trace = [fit.checked(rng)[0]]
    for _ in range(_MOST_HALVINGS):
        if not (height := (wider := replace(fit, root=2 * fit.root)).checked(rng)[0]) > trace[-1]:
            break
        fit, trace[-1] = wider, height
    tried, misses = fit, 0
    for _ in range(_MOST_REWEIGHTINGS):
        height = (tried := tried.reweighted(rng)).checked(rng)[0]
        misses = 0 if height > trace[-1] + _SMALL_GAIN else misses + 1
        if height > trace[-1]:
            fit = tried
            trace.append(height)
        tell(len(trace), trace[-1])
        if misses == _PATIENCE:
            break
    return replace(fit, trace=trace, has_settled=misses == _PATIENCE)


@untraced
def _drawer(target: Target, names: Sequence[str], fit: _Fit | None = None) -> Draws:
    read = target.reader(names, whole=True)
    return lambda count, rng: read(fit.valid_points(count, rng) if fit else np.empty((count, 0)), rng)
