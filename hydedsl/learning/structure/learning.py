"""`learn_structure`, from its arguments to a program and a summary."""

import math
import time
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from hydedsl.errors import DataError, InferenceError
from hydedsl.inference.many.batch import check_executor
from hydedsl.inference.options import check_count, generator
from hydedsl.language import syntax as s
from hydedsl.learning.structure.bootstrap import votes_of
from hydedsl.learning.structure.columns import Variables, columns_in, holds_codes, variables_of
from hydedsl.learning.structure.constraints import Constraints, column_names, ends_of
from hydedsl.learning.structure.graphs import Graph, arcs_of, members
from hydedsl.learning.structure.moments import MOST_TERMS
from hydedsl.learning.structure.options import CLASSIFIERS, METHODS, MOST_RESAMPLES, SCORES, Options
from hydedsl.learning.structure.report import summarise
from hydedsl.learning.structure.scores import MOST_ENTRIES
from hydedsl.learning.structure.search import Search
from hydedsl.learning.structure.summary import StructureSummary
from hydedsl.learning.structure.ticks import STEPS, paced, within
from hydedsl.learning.structure.writing import program_of
from hydedsl.progress import progress_bar


@dataclass(frozen=True)
class Knowledge:
    """What the caller knows of the columns and arcs, as it was given."""

    columns: Any
    ignore: Any
    labels: Any
    target: Any
    require: Any
    forbid: Any
    max_parents: int | None


def learn(
    data: Any,
    knowledge: Knowledge,
    options: Options,
    resamples: int,
    executor: Executor | None,
    seed: Any,
    progress: bool | None,
) -> tuple[s.Program, StructureSummary]:
    check_count("bootstrap", resamples, 0, MOST_RESAMPLES)
    check_executor(executor)
    own, for_resamples = generator(seed).spawn(2)
    variables, search = _posed(data, knowledge, options)
    with progress_bar("Learning", STEPS, progress) as report:
        tick, share, votes = paced(report), 1 / (resamples + 1), None
        began = time.perf_counter()
        graph, scores = search.run(own, within(tick, 0, share))
        _refuse_large_families(variables, graph)
        if resamples:
            seconds = time.perf_counter() - began
            votes = votes_of(search, resamples, seconds, for_resamples, executor, within(tick, share, 1))
            resamples = votes.resamples
        tick(1, f"{len(arcs_of(graph)):,} arcs")
    summary = summarise(variables, search, graph, scores, votes)
    return program_of(variables, graph, summary, resamples), summary


def _posed(data: Any, knowledge: Knowledge, options: Options) -> tuple[Variables, Search]:
    if knowledge.max_parents is not None:
        check_count("max_parents", knowledge.max_parents, 0)
    columns = columns_in(data)
    known = dict.fromkeys(column.name for column in columns)

    def named(option: str) -> set[str]:
        return set() if (given := getattr(knowledge, option)) is None else set(column_names(given, known, option))

    chosen, ignored, labelled = map(named, ("columns", "ignore", "labels"))
    names = (set(known) if knowledge.columns is None else chosen) - ignored
    targets = _targets(knowledge.target, options.method, list(known))
    require, forbid = (ends_of(getattr(knowledge, option), known, option) for option in ("require", "forbid"))
    if options.method in CLASSIFIERS:
        require.append((targets, None))
    constraints = Constraints(require, forbid, knowledge.max_parents)
    if lacking := sorted((needed := constraints.needed | set(targets)) - names):
        raise InferenceError(f"`{lacking[0]}` is left out, but it is the target or has a required arc")
    if not names:
        raise InferenceError("`columns` and `ignore` leave no column to learn from")
    columns = [column for column in columns if column.name in names]
    if options.method in CLASSIFIERS:
        labelled |= {column.name for column in columns if column.name in targets and holds_codes(column)}
    variables = variables_of(columns, chosen | needed | labelled, labelled)
    _refuse_unfit(variables, options, targets)
    rules = constraints.rules(variables)
    _refuse_large_families(variables, rules.required)
    return variables, Search(variables.cases, rules, options, *map(variables.names.index, targets))


def _targets(target: Any, method: str, known: list[str]) -> list[str]:
    """None or one."""
    targets = [] if target is None else column_names(target, known, "target")
    if len(targets) > 1 or (method in CLASSIFIERS and not targets):
        raise InferenceError(f"{METHODS[method]} needs one `target`", hint="name the column of the class")
    if targets and method not in (*CLASSIFIERS, "chow-liu"):
        hint = "use the method `tan` or `naive-bayes` for a classifier"
        raise InferenceError(f"{METHODS[method]} treats all columns alike, and takes no `target`", hint=hint)
    return targets


def _refuse_unfit(variables: Variables, options: Options, targets: list[str]) -> None:
    cases = variables.cases
    for name, size in zip(variables.names, cases.sizes, strict=True):
        if options.is_bayesian and (size > 1 if options.score == "bge" else not size):
            kind, others = ("labels", "numbers") if size else ("numbers", "labels")
            message = f"{SCORES[options.score]} scores only columns of {others}, and `{name}` holds {kind}"
            raise DataError(message, hint="the score `bic` takes any mixture")
        if name in targets and options.method in CLASSIFIERS and not size:
            raise DataError(f"the class `{name}` holds numbers", hint="if they are labels, name it in `labels`")
    if cases.numeric and (terms := cases.term_counts.sum()) > MOST_TERMS:
        message = f"the columns have {terms:,} numbers and labels to regress on, and the limit is {MOST_TERMS:,}"
        raise DataError(message, hint="leave out those with most labels")


def _refuse_large_families(variables: Variables, graph: Graph) -> None:
    sizes = variables.cases.sizes.tolist()
    for child, parents in enumerate(graph):
        if (entries := math.prod(sizes[node] for node in members(parents | 1 << child))) > MOST_ENTRIES:
            message = f"the table of `{variables.names[child]}` would have {entries:,} entries"
            raise InferenceError(
                f"{message}, and the limit is {MOST_ENTRIES:,}", hint="require fewer arcs, or set `max_parents`"
            )
