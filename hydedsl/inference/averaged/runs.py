"""What the engines that work within each draw of a posterior share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from hydedsl.errors import DataError
from hydedsl.inference.memory import require_room
from hydedsl.inference.question import Held, Question
from hydedsl.network.network import Node
from hydedsl.results.intervals import States, Weights
from hydedsl.results.tally import Tally

BATCHES = 20
FEWEST_DRAWS = 100


@dataclass
class Run:
    """What an engine found from `used` of the posterior's draws: `tallies`, or `draws` in their order.

    `weak` masks the cells whose weights collapsed, and `unmatched` is the error if no trial agreed at all.
    `repeated` gives what intervals are made from, for a run that has `draws`.
    """

    method: str
    used: int
    note: str = ""
    tallies: dict[str, Tally] = field(default_factory=dict)
    draws: dict[str, np.ndarray] = field(default_factory=dict)
    log_evidence: float | None = None
    weak: dict[str, np.ndarray] = field(default_factory=dict)
    unmatched: DataError | None = None
    repeated: Callable[[States], Sequence[Weights]] | None = None


def spread(question: Question, count: float) -> np.ndarray:
    """Up to so many of the posterior's draws, evenly spaced."""
    used = int(min(question.draws, max(count, 1)))
    return np.arange(used) * question.draws // used


def narrowed(question: Question, targets: Sequence[str], count: int) -> Question:
    """For some of the targets, and up to so many of the posterior's draws."""
    question, which = replace(question, targets=targets), spread(question, count)
    return replace(question, kept=Held(question.given, question.kept_draws(which), len(which)))


def target_sizes(question: Question) -> dict[str, int]:
    return {name: prod(question.plan.frame.shape(question.network.nodes[name])) for name in question.targets}


def tallies_for(
    question: Question, used: int, trials: int, is_detailed: bool, nodes: Mapping[str, Node] | None = None
) -> dict[str, Tally]:
    """If `is_detailed`, they give quantiles, errors and intervals."""
    nodes, batches = nodes or question.network.nodes, min(used, BATCHES) if is_detailed else 1
    if is_detailed:
        sizes = {name: size for name, size in target_sizes(question).items() if not nodes[name].finite}
        require_room(
            3 * used * trials * sum(sizes.values()), sizes, "`predict` gives means and sds without keeping them"
        )
    frame, draws = question.plan.frame, used * is_detailed
    return {name: Tally(nodes[name], frame, batches, is_detailed, draws) for name in question.targets}
