"""`fit`: from a program with `learn` lines and data, to one with numbers."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hydedsl import language
from hydedsl.data import Data
from hydedsl.errors import ConvergenceWarning, DataError, InferenceError, ModelError, listing
from hydedsl.inference.exact.graph import OutOfReach, refusal
from hydedsl.inference.options import check_count, generator
from hydedsl.language import syntax as s
from hydedsl.learning.em.climbing import Climb, best_climb
from hydedsl.learning.em.factors import Estimates
from hydedsl.learning.em.step import Step
from hydedsl.learning.fitted import comments, statement_for
from hydedsl.learning.learner import Estimate, Learner
from hydedsl.learning.lessons import Lesson
from hydedsl.learning.problem import Problem, pose
from hydedsl.learning.reductions import with_reductions_as_fitted
from hydedsl.learning.summary import FitSummary
from hydedsl.learning.writing import rewritten, with_labels_declared
from hydedsl.network.learnable import learned_nodes
from hydedsl.network.network import Network
from hydedsl.progress import progress_bar

RESTARTS = 10

_FIRST_REACH, _FURTHER, _NEGLIGIBLE_TAIL = 2.0, 1.25, 1e-4


@dataclass(frozen=True)
class Options:
    pseudocount: float
    restarts: int
    digits: int
    seed: Any
    progress: bool | None

    def __post_init__(self) -> None:
        check_count("restarts", self.restarts, most=10_000)
        check_count("digits", self.digits, least=4, most=17)


def fit(program: language.Program, network: Network, data: Data, options: Options) -> tuple[s.Program, FitSummary]:
    if not learned_nodes(network):
        hint = "write `y ~ learn(parents)`, or call `to_learn()` to learn its tables anew; for priors, use `sample`"
        raise ModelError("this model has no `learn` line to fit", program.name, hint)
    rng = generator(0 if options.seed is None else options.seed)
    problem = pose(program, network, data, options.pseudocount)
    estimates, climb = estimated(problem, options.restarts, rng, options.progress)
    replacements: dict[Lesson, list[s.Item]] = {}
    all_notes = _notes_on_the_whole(problem, climb)
    heading = list(all_notes)
    for learner in problem.learners:
        statement, notes = statement_for(learner, estimates[learner], options.digits)
        items: list[s.Item] = [*(comment for note in notes for comment in comments(note)), statement]
        is_long = notes or isinstance(statement.value, s.Match)
        replacements[learner.lesson] = [s.Blank(), *items, s.Blank()] if is_long else items
        all_notes += notes
    parameters = sum(int(np.count_nonzero(estimate.free)) for estimate in estimates.values())
    bic = parameters * log(problem.rows) - 2 * climb.log_likelihood
    summary = FitSummary(problem.rows, parameters, climb.log_likelihood, bic, tuple(climb.trace), tuple(all_notes))
    fitted = with_reductions_as_fitted(rewritten(problem.program, replacements), problem)
    read = (cause.dimension for lesson in replacements for cause in lesson.causes)
    fitted = with_labels_declared(fitted, problem.plan, [*read, *(lesson.node.labels for lesson in replacements)])
    top = [comment for text in (summary.headline, *heading) for comment in comments(text)]
    if not climb.has_settled:
        warnings.warn(heading[-1], ConvergenceWarning, stacklevel=3)
    return s.Program((*top, s.Blank(), *fitted.items), program.name), summary


@threadpool_limits.wrap(limits=1, user_api="blas")  # On designs this narrow, threads only wait for each other.
def estimated(
    problem: Problem, restarts: int, rng: np.random.Generator, progress: bool | None
) -> tuple[dict[Learner, Estimate], Climb]:
    starts = [problem.starts(rng, bool(at % 2)) for at in range(restarts if problem.has_random_starts else 1)]
    try:
        step = Step(problem, starts[0], reach := _FIRST_REACH)
        climb = _climbed(step, starts, progress)
        while step.is_cut_short and _gains(Step(problem, starts[0], _FURTHER * reach), climb):
            step = Step(problem, starts[0], reach := 2 * reach)
            climb = _climbed(step, starts, progress)
    except OutOfReach as reason:
        raise refusal(reason, "fitting by EM", "`sample` fits any model, and keeps the uncertainty too") from None
    if not climb.log_likelihood > -np.inf:
        fixed = [p.node.name for p in (*problem.plan.observed, *problem.plan.latent) if not problem.learner_of(p)]
        if not fixed:
            raise InferenceError("the likelihood is not finite", hint="look for values that are far too large")
        names = listing(f"`{name}`" for name in dict.fromkeys(fixed))
        raise DataError(
            f"whatever is learned, the lines of {names} make this data impossible", hint="check their zeros"
        )
    settled_penalty = sum(learner.penalty(estimate) for learner, estimate in step.settled.items())
    climb.trace = [height + settled_penalty for height in climb.trace[: None if step.open else 1]]
    return {**step.settled, **climb.estimates}, climb


def _climbed(step: Step, starts: Sequence[Estimates], progress: bool | None) -> Climb:
    with progress_bar("Fitting", len(starts), progress and bool(step.open)) as show:

        def tell(done: int, climb: Climb) -> None:
            show(done, f"step {climb.steps:,}, log-likelihood {climb.log_likelihood:,.2f}")

        climb = best_climb(step, [{each: start[each] for each in step.open} for start in starts], tell)
        tell(len(starts), climb)
    return climb


def _gains(wider: Step, climb: Climb) -> bool:
    """Whether blank counts have any weight beyond those summed over, as when it is the large ones that are blank."""
    return wider(climb.estimates)[0] > climb.log_likelihood + _NEGLIGIBLE_TAIL


def _notes_on_the_whole(problem: Problem, climb: Climb) -> list[str]:
    notes = []
    if hidden := [each.lesson for each in problem.learners if each.lesson.node.name in problem.hidden]:
        names = listing(dict.fromkeys(lesson.node.name for lesson in hidden))
        what = "which label is which" if all(lesson.labels for lesson in hidden) else "the order of labels or the scale"
        notes.append(f"Hidden, with no data: {names}. Learned lines alone cannot tell {what}.")
    if not climb.has_settled:
        notes.append(f"EM was still gaining after {climb.steps:,} steps: the data may not determine all these numbers.")
    return notes
