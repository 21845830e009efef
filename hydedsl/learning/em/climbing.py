"""Steps of EM until they gain no more, sped up by extrapolation, from each of several starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import ceil

import numpy as np

from hydedsl.learning.em.factors import Estimates
from hydedsl.learning.em.step import Step

MOST_STEPS = 3000
_ROUNDS = ((15, 0.5), (45, 0.2))  # After so many steps, this share of the starts goes on.
_FINALISTS = 2
# The gain at which a climb stops: so much, and such a share of the log likelihood, whose sum has rounding errors.
_FINAL_GAIN, _TRIAL_GAIN = (1e-8, 2e-11), (1e-4, 1e-7)


@dataclass
class Climb:
    """`trace` has the penalised log likelihood of each estimate that was kept, the last being `estimates`."""

    estimates: Estimates
    log_likelihood: float = -np.inf
    trace: list[float] = field(default_factory=list)
    steps: int = 0
    has_settled: bool = False
    _next: Estimates | None = None
    _longest: float = 4.0

    @property
    def height(self) -> float:
        return self.trace[-1] if self.trace else -np.inf

    def _tried(self, step: Step, estimates: Estimates) -> bool:
        """Moves there, unless that is lower."""
        log_likelihood, better = step(estimates)
        height = log_likelihood + sum(learner.penalty(estimate) for learner, estimate in estimates.items())
        self.steps += 1
        if any(estimate.is_held != self.estimates[learner].is_held for learner, estimate in estimates.items()):
            self.trace = []  # The penalty is another from here on.
        if is_higher := height >= self.height:
            self.estimates, self.log_likelihood, self._next = estimates, float(log_likelihood), better
            self.trace.append(float(height))
        return is_higher

    def go_on(self, step: Step, gain: tuple[float, float], most_steps: int, tell: Callable[["Climb"], None]) -> None:
        self.has_settled = False
        if self._next is None:
            self._tried(step, self.estimates)
        while self.height > -np.inf and self.steps < most_steps and not self.has_settled:
            first, before = self.estimates, self.height
            if self._tried(step, self._next or {}) and not self._leapt(step, first):
                self._tried(step, self._next or {})
            self.has_settled = len(self.trace) > 2 and 0 <= self.height - before < gain[0] + gain[1] * abs(before)
            self.has_settled |= self.height == before
            tell(self)

    def _leapt(self, step: Step, first: Estimates) -> bool:
        """Varadhan and Roland's SQUAREM: along the curve through three estimates, as far as their pace suggests."""
        second, third = self.estimates, self._next or {}
        paces = {each: second[each].numbers - first[each].numbers for each in first}
        bends = {each: third[each].numbers - second[each].numbers - paces[each] for each in first}
        pace, bend = (sum(float(np.vdot(each, each)) for each in moves.values()) for moves in (paces, bends))
        if not bend or (length := min(np.sqrt(pace / bend), self._longest)) <= 1:
            return False
        leap = {
            each: each.moved(third[each], first[each].numbers + 2 * length * paces[each] + length**2 * bends[each])
            for each in first
        }
        has_leapt = self._tried(step, leap)
        self._longest = max(2.0, length / 2) if not has_leapt else self._longest * (4 if length == self._longest else 1)
        if has_leapt:  # The next pace must be that of plain steps, which the one after a leap is not.
            self._tried(step, self._next or {})
        return has_leapt


def best_climb(step: Step, starts: Sequence[Estimates], tell: Callable[[int, Climb], None]) -> Climb:
    """Each start gets a few steps, and the highest go on. `tell` is also told how many have dropped out."""
    climbs = [Climb(start) for start in starts]

    def told(climb: Climb) -> None:
        tell(len(starts) - len(climbs), climb)

    for steps, share in _ROUNDS:
        if (kept := max(_FINALISTS, ceil(share * len(starts)))) < len(climbs):
            for climb in climbs:
                climb.go_on(step, _TRIAL_GAIN, steps, told)
            climbs = sorted(climbs, key=lambda climb: -climb.height)[:kept]
    for climb in climbs:
        climb.go_on(step, _FINAL_GAIN, MOST_STEPS, told)
    return max(climbs, key=lambda climb: climb.height)
