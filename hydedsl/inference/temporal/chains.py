"""The exact engines for chains, in the order in which they are tried."""

from collections.abc import Callable, Iterator

from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.engine import Engine

LONG = 64
"""From so many steps on, a plain query goes to the engines for chains first."""


def steps_in(question: Question) -> int:
    time = question.network.time
    return len(question.observations.frame.labels.get(time.name, ())) if time else 0


def _engines() -> Iterator[Callable[[Question], Engine]]:
    from hydedsl.inference.temporal.markov import MarkovEngine

    yield MarkovEngine
    from hydedsl.inference.temporal.kalman import KalmanEngine

    yield KalmanEngine


def by_chain_engine[T](question: Question, solve: Callable[[Engine], T]) -> T:
    """Raises `OutOfReach`, with the reason of each engine, if none takes the question."""
    if not steps_in(question) or question.soft:
        raise OutOfReach("it is no chain")
    reasons = []
    for engine in _engines():
        try:
            return solve(engine(question))
        except OutOfReach as reason:
            reasons.append(str(reason))
    raise OutOfReach(", and ".join(dict.fromkeys(reasons)))
