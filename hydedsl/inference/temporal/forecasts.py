"""Forecasts: exact where the steps to come can be smoothed, and otherwise drawn forward from the past."""

from dataclasses import replace

import numpy as np

from hydedsl.evaluate.expressions import Fixed
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.choice import Exactly, answered
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.horizon import Horizon
from hydedsl.inference.temporal.inputs import require_inputs
from hydedsl.network.expressions import Reduce, walk
from hydedsl.results.answer import Answer, Marginal


def forecast(horizon: Horizon, method: str, exactly: Exactly, rng: np.random.Generator, is_asked: bool) -> Answer:
    """`is_asked` says that the caller named the targets, so that computed ones need their inputs too."""
    whole = horizon.question(_reductions(horizon.past))

    def wanted_part(piece: Piece) -> Piece | None:
        is_wanted = piece.node.name in whole.targets and (piece.is_random or is_asked)
        return (
            piece.within(horizon.is_future(piece.node)) if is_wanted and horizon.time.name in piece.node.axes else None
        )

    require_inputs(whole, wanted_part, "give the steps to come in `inputs=`, and the earlier ones in the data")

    def drawn(question: Question, note: str) -> Answer:
        from hydedsl.inference.temporal.projection import projected

        return projected(horizon, question, method, rng, note)

    def future_of(question: Question) -> Answer:
        smoothed = exactly(question)

        def compute(name: str) -> Marginal:
            return horizon.future_rows(question.network.nodes[name], smoothed[name])

        return replace(smoothed, compute=compute, sample=lambda: drawn(whole, "").draws)

    if not horizon.past.kept:
        return answered(whole, method, future_of, drawn)
    from hydedsl.inference.temporal.forecast_intervals import with_forecast_intervals

    return with_forecast_intervals(drawn(whole, ""), horizon, whole, method, rng.spawn(1)[0])


def _reductions(past: Question) -> Fixed:
    """`mean(x)` is that of the data, however the scenario goes on."""
    if past.kept or not any(isinstance(term, Reduce) for node in past.network.nodes.values() for term in walk(node)):
        return past.fixed
    from hydedsl.inference.reuse import reductions_of

    return reductions_of(past.network, past.observations)
