"""The error for an input that is missing where only some of a question's cells need theirs."""

from collections.abc import Callable

from hydedsl.errors import DataError
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.question import Question
from hydedsl.plan.needs import Needs
from hydedsl.plan.settling import settle


def require_inputs(question: Question, wanted_part: Callable[[Piece], Piece | None], hint: str) -> None:
    plan = question.plan
    if not plan.lacks_inputs:
        return
    found = settle(plan.network, plan.observations, question.filled, fixed=question.fixed)
    pieces = [*found.constant, *found.unknown]
    try:
        Needs(found.known, plan.observations, found.groups, pieces).require(
            list(filter(None, map(wanted_part, pieces)))
        )
    except DataError as lack:
        raise DataError(lack.diagnostics[0].message, hint=hint) from None
