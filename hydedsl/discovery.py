"""Models whose nodes are yet to be learned, from a sketch of the arrows or from a table alone."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from hydedsl.errors import ModelError
from hydedsl.language.formula import program_of_formula
from hydedsl.memory import within_memory
from hydedsl.model import Model, Names

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from hydedsl.data import Data

type Arcs = Iterable[tuple[Names, Names]]


def from_formula(formula: str) -> Model:
    """A model of `learn` nodes from HydeNet's formula, such as `"~ a + b | a + c | a*b"`."""
    if not isinstance(formula, str):
        raise ModelError(f"a formula is a str, not {type(formula).__name__}", hint='write "~ a + b | a + c | a*b"')
    return Model(program_of_formula(formula))


@within_memory
def learn_structure(
    data: Data,
    *,
    score: str = "bic",
    method: str = "auto",
    require: Arcs | None = None,
    forbid: Arcs | None = None,
    seed: int | None = 0,
    target: str | None = None,
    columns: Names | None = None,
    ignore: Names | None = None,
    labels: Names | None = None,
    max_parents: int | None = None,
    restarts: int | None = None,
    alpha: float = 0.01,
    prior_rows: float = 1,
    bootstrap: int = 0,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Model:
    """A model of `learn` nodes, one for each column, with the arcs that the rows support.

    `require` and `forbid` list `(parent, child)` pairs; either may be several names, or "*" for all others.
    The model's `structure_summary` says which arcs could point either way, and after a `bootstrap` how sure each is.
    """
    from hydedsl.learning.structure.learning import Knowledge, learn
    from hydedsl.learning.structure.options import METHODS, SCORES, Options, choice

    options = Options(choice("score", score, SCORES), choice("method", method, METHODS), restarts, alpha, prior_rows)
    knowledge = Knowledge(columns, ignore, labels, target, require, forbid, max_parents)
    program, summary = learn(data, knowledge, options, bootstrap, executor, seed, progress)
    return Model(program, structure_summary=summary)
