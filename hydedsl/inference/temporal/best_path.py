"""The most probable path of a discrete chain under a posterior."""

from dataclasses import replace
from typing import Any

import numpy as np

from hydedsl.inference.averaged.runs import spread
from hydedsl.inference.exact.case import Impossible
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.markov import MarkovEngine
from hydedsl.inference.widening import in_each_draw
from hydedsl.results.stored import Fit

_MOST_COPIED, _FEWEST_DRAWS, _MOST_DRAWS = 1_000_000, 4, 200


def with_fitted_data(question: Question, fit: Fit) -> Question:
    """If it has no evidence and the fit's own steps, it is about the fitted series."""
    old, labels = question.observations, question.observations.frame.labels
    if question.findings or not all(
        np.array_equal(labels.get(name, ()), each) for name, each in fit.frame.labels.items()
    ):
        return question
    return replace(question, observations=replace(old, values={**fit.values, **old.values}))


def best_path(question: Question) -> dict[str, Any]:
    cells = 1 + sum(piece.mask.size for piece in (*question.unknown, *question.informative))
    which = spread(question, np.clip(_MOST_COPIED // cells, _FEWEST_DRAWS, _MOST_DRAWS))
    try:
        copies = MarkovEngine(in_each_draw(question, which)).most_probable(question.targets, len(which))
    except Impossible:
        raise OutOfReach("the evidence is impossible in some draws") from None
    found = {}
    for name, labels in copies.items():
        by_draw = labels.to_numpy().reshape(len(which), -1)
        if (by_draw != by_draw[0]).any():
            raise OutOfReach(f"`{name}` is not settled by the path", name)
        found[name] = labels.loc[0] if question.network.nodes[name].axes else labels.tolist()[0]
    return found
