"""The errors for evidence that cannot hold, with as few of the findings as cannot hold together."""

from collections.abc import Callable

from hydedsl.errors import DataError, listing
from hydedsl.inference.question import Question

_MOST_SUSPECTS, _MOST_SAMPLED_SUSPECTS = 2000, 32
_HINT = "check the findings, or replace a probability of 0 in the model by a small one"

type Test = Callable[[Question], bool]


def impossible_evidence(question: Question, is_impossible: Test, place: str | None = None) -> DataError:
    suspects = _fewest(question, is_impossible, _MOST_SUSPECTS)
    together = " together" if len(suspects) > 1 else ""
    return DataError(f"this evidence is impossible{together}: {listing(suspects)}", place, _HINT)


def unmatched_evidence(question: Question, seems_impossible: Test, place: str | None = None) -> DataError:
    """Sampling cannot tell what is impossible from what is very rare."""
    suspects = listing(_fewest(question, seems_impossible, _MOST_SAMPLED_SUSPECTS))
    return DataError(f"no draw agrees with this evidence, which is impossible or very rare: {suspects}", place, _HINT)


def _fewest(question: Question, fails: Test, most: int) -> list[str]:
    suspects = question.findings
    width = len(suspects) // 2 if len(suspects) <= most else 0
    while width:
        for start in reversed(range(0, len(suspects), width)):
            if fails(question.with_findings(fewer := [*suspects[:start], *suspects[start + width :]])):
                suspects = fewer
        width //= 2
    return list(map(question.finding_in_words, suspects))
