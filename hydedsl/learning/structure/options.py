"""How to search."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

from hydedsl.errors import InferenceError, did_you_mean, listing
from hydedsl.inference.options import check_count
from hydedsl.learning.structure.cases import Cases
from hydedsl.learning.structure.scores import Likelihood, Scores

SCORES = {"bic": "BIC", "ebic": "extended BIC", "aic": "AIC", "bdeu": "BDeu", "k2": "K2", "bge": "BGe"}
METHODS = {
    "auto": "a search over orders",
    "hill-climbing": "hill climbing",
    "pc": "PC-stable",
    "chow-liu": "Chow-Liu",
    "naive-bayes": "naive Bayes",
    "tan": "tree-augmented naive Bayes",
}
CLASSIFIERS = ("naive-bayes", "tan")
MOST_RESAMPLES = 100_000

_OTHER_NAMES = {"hc": "hill-climbing", "tabu": "hill-climbing", "pc-stable": "pc"}


def choice(option: str, given: Any, choices: dict[str, str]) -> str:
    word = str(given).lower().replace("_", "-").replace(" ", "-")
    if (word := _OTHER_NAMES.get(word, word)) not in choices:
        hint = did_you_mean(word, choices) or f"use one of {listing(choices)}"
        raise InferenceError(f"there is no {option} `{given}` for learning a structure", hint=hint)
    return word


@dataclass(frozen=True)
class Options:
    score: str = "bic"
    method: str = "auto"
    restarts: int | None = None
    alpha: float = 0.01
    prior_rows: float = 1

    def __post_init__(self) -> None:
        if self.restarts is not None:
            check_count("restarts", self.restarts, 0)
        for name, value, most in (("alpha", self.alpha, 1), ("prior_rows", self.prior_rows, 1e9)):
            if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < most:
                raise InferenceError(f"`{name}` must lie between 0 and {most:,.0f}, not {value!r}")

    @property
    def is_bayesian(self) -> bool:
        return self.score in ("bdeu", "k2", "bge")

    def scores(self, cases: Cases) -> Scores:
        if not self.is_bayesian:
            per_parameter = 1 if self.score == "aic" else math.log(cases.rows) / 2
            return Likelihood(cases, per_parameter, math.log(cases.width) if self.score == "ebic" else 0)
        from hydedsl.learning.structure.evidence import Dirichlet, NormalWishart

        if self.score == "bge":
            return NormalWishart(cases, self.prior_rows)
        return Dirichlet(cases, self.prior_rows if self.score == "bdeu" else None)
