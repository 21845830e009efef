"""Answers that are averaged over a posterior's draws, or sampled row by row; and the choice of an engine for them."""

import warnings
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from hydedsl.errors import ConvergenceWarning, InferenceError, listing
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference import weighting
from hydedsl.inference.averaged import by_copies, by_trials
from hydedsl.inference.averaged.leaves import closed_pieces
from hydedsl.inference.averaged.runs import BATCHES, Run
from hydedsl.inference.averaged.trials import Trials
from hydedsl.inference.blame import unmatched_evidence
from hydedsl.inference.exact.case import Impossible
from hydedsl.inference.exact.graph import OutOfReach, refusal
from hydedsl.inference.question import Question
from hydedsl.network.expressions import Apply, Cases, Constant, Ref
from hydedsl.network.laws import Draw
from hydedsl.network.network import Line, Node, Role
from hydedsl.results.answer import Answer, Intervals
from hydedsl.results.estimates import estimate
from hydedsl.results.intervals import with_intervals

# Without evidence to weigh, draws are as good as elimination, which is only worth this many cells.
_WORTH_ELIMINATING = 300_000


def averaged(question: Question, method: str, rng: np.random.Generator) -> Answer:
    """A query with a posterior."""
    if method == "loopy":
        raise InferenceError("loopy belief propagation cannot use a posterior", hint="leave `method` out")
    question, log_scale = with_weights_as_findings(question)

    def answer_from(run: Run) -> Answer:
        run = rescued(question, run, rng, may_chain=method != "weighting") if run.weak else run
        log_evidence = None if run.log_evidence is None else run.log_evidence + log_scale
        if run.method != "exact":
            note = description(question, run)
            logs = np.zeros(max(map(len, run.draws.values()), default=run.used))
            answer = estimate(
                question.plan, run.draws, logs, None, rng, run.method, log_evidence, note, min(run.used, BATCHES)
            )
            if not run.repeated or question.draws == 1:
                return answer
            return with_intervals(answer, question.network.nodes, lambda _: question.plan.frame, run.repeated)

        def draws() -> Any:
            return answer_from(_sampled_run(question, "auto", rng, is_detailed=True)).draws

        return replace(tallied_answer(question, run), log_evidence=log_evidence, sample=draws)

    return answer_from(first_run(question, method, rng, is_detailed=True))


def tallied_answer(question: Question, run: Run) -> Answer:
    errors = {name: tally.error() for name, tally in run.tallies.items()} if run.used > 1 else None
    marginal, note = cache(lambda name: run.tallies[name].marginal()), description(question, run)
    names, intervals = list(run.tallies), Intervals(run.tallies, cache(lambda name: run.tallies[name].interval()))
    return Answer(names, lambda name: marginal(name).copy(), "exact", False, None, errors, None, note, intervals)


def description(question: Question, run: Run) -> str:
    share = f"{run.used:,} of " * (run.used < question.draws) + f"the posterior's {question.draws:,} draws"
    how = "It is exact within each of" if run.method == "exact" else "It rests on"
    return (
        " ".join(filter(None, [f"{how} {share}.", run.note, _of_idle_findings(question)]))
        if question.kept
        else run.note
    )


def _of_idle_findings(question: Question) -> str:
    """Evidence that a user may expect to move the parameters, which keep their draws."""
    informative = {piece.node.name for piece in question.informative}
    names = listing(f"`{name}`" for name in question.findings if name not in informative)
    return f"The evidence on {names} does not reweight the posterior's draws." if names else ""


def first_run(question: Question, method: str, rng: np.random.Generator, is_detailed: bool) -> Run:
    """Exact within each draw if that can be had, and otherwise sampled. The weights may have collapsed.

    If `is_detailed`, the run can give quantiles, errors and the probability of the evidence.
    """
    note = ""
    if method in ("auto", "exact"):
        try:
            return _exact_run(question, rng, is_detailed, insist=method == "exact")
        except OutOfReach as reason:
            if method == "exact":
                raise refusal(reason, "exact inference within each draw", "`query` can sample instead") from None
            note = f"It is not exact within each draw, because {reason}. " * bool(question.kept)
    run = _sampled_run(question, method, rng, is_detailed)
    return replace(run, note=f"{note}{run.note}".strip())


def _scored(question: Question, is_detailed: bool) -> list[Piece]:
    """Evidence that tells nothing of unknown cells only matters to the probability of the evidence."""
    return question.plan.observed if is_detailed or not question.kept else question.informative


def _exact_run(question: Question, rng: np.random.Generator, is_detailed: bool, insist: bool) -> Run:
    can_draw = not weighting.obstacle_to_weighting(question)
    trials = (
        Trials(question, closed_pieces(question, is_detailed), _scored(question, is_detailed)) if can_draw else None
    )
    if trials and trials.is_exact:
        return by_trials.tallied(trials, rng, is_detailed)
    if not question.kept:
        raise OutOfReach("elimination has been tried")
    is_optional = not insist and trials and not trials.is_weighted
    try:
        return by_copies.eliminated(question, is_detailed, _WORTH_ELIMINATING if is_optional else np.inf)
    except Impossible:
        raise OutOfReach("the evidence is impossible in some draws") from None


def _sampled_run(question: Question, method: str, rng: np.random.Generator, is_detailed: bool) -> Run:
    obstacle, scored = weighting.obstacle_to_weighting(question), _scored(question, is_detailed)
    if obstacle and method == "weighting":
        raise obstacle
    try:
        if obstacle or (method == "mcmc" and question.uncertain):
            return by_copies.chained(question, rng)
        if is_detailed:
            return by_trials.resampled(Trials(question, (), scored, may_enumerate=method == "auto"), rng)
        return by_trials.tallied(Trials(question, closed_pieces(question, is_detailed), scored), rng, is_detailed)
    except OutOfReach as reason:
        raise refusal(reason, "an answer", "ask about fewer rows at a time") from None
    except weighting.NoAgreement:
        raise unmatched_evidence(question, lambda _: False) from None


def rescued(question: Question, run: Run, rng: np.random.Generator, may_chain: bool = True) -> Run:
    """Where the weights collapsed: MCMC if the question is small enough, or else the same run and a warning."""
    advice = 'Use `method="mcmc"`.'
    if may_chain:
        try:
            chained = by_copies.chained(question, rng)
            return replace(chained, note=f"The weights of independent trials collapsed. {chained.note}")
        except OutOfReach as reason:
            advice = f"Ask about fewer rows at a time: {reason}."
        except weighting.NoAgreement:  # Chains need a start in every draw, and trials only in some.
            advice = "MCMC found no start either: the evidence may be impossible in some draws."
    if run.unmatched:
        raise run.unmatched
    cells = listing(f"{count:,} of `{name}`" for name in question.targets if (count := run.weak[name].sum()))
    warnings.warn(f"Too few trials count for some cells: {cells}. {advice}", ConvergenceWarning, stacklevel=2)
    return run


def with_weights_as_findings(question: Question) -> tuple[Question, float]:
    """Soft evidence is an observed child whose chance goes with the weights; and the logarithm of their scale."""
    nodes, values, log_scale = {}, {}, 0.0
    for name, (states, weights) in question.soft.items():
        conditions = tuple(Apply("==", (Ref(name), Constant(state))) for state in states.tolist())
        chance = Cases(conditions, tuple(map(Constant, [*(weights / weights.max()).tolist(), 0.0])))
        child, line = f"the weights on {name}", Line((), Draw("Bernoulli", (("p", chance),)))
        nodes[child] = Node(child, Role.RANDOM, lines=(line,), finite=True, is_condition=True)
        values[child] = np.ones(())
        log_scale += float(np.log(weights.max()))
    return replace(question.with_nodes(nodes, values), soft={}), log_scale
