"""A model with `learn` lines as one with priors: to sample it, and to use its posterior later."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hydedsl import language
from hydedsl.data import Data
from hydedsl.errors import HydeError, InferenceError
from hydedsl.inference.options import Options, generator
from hydedsl.inference.posterior import sample as sample_posterior
from hydedsl.inference.widening import with_cases
from hydedsl.language import syntax as s
from hydedsl.learning.fitting import RESTARTS, estimated
from hydedsl.learning.labelling import has_cases
from hydedsl.learning.priors import Priors
from hydedsl.learning.problem import pose
from hydedsl.learning.writing import rewritten, with_labels_declared
from hydedsl.network.network import Network
from hydedsl.network.rewriting import CASES
from hydedsl.results.stored import as_result
from hydedsl.results.tree import FIT_GROUP

PRIORS = "priors"
"""The attribute of a posterior that has the statements which took the place of the model's own."""


class WithPriors(NamedTuple):
    """`network` has cases, if the model's rows are such. `changes` are the statements that differ from the model's."""

    network: Network
    data: Data
    changes: str
    starts: Mapping[str, np.ndarray] | None


def with_priors(
    program: s.Program, network: Network, data: Any, pseudocount: float = 1, rng: np.random.Generator | None = None
) -> WithPriors:
    """Given `rng`, it finds `starts` by EM if labels are hidden, so that all chains name those alike."""
    problem = pose(program, network, data, pseudocount)
    estimates, has_starts = problem.starts(np.random.default_rng(0)), False
    if rng and problem.has_random_starts:
        with suppress(InferenceError):  # Where it is beyond EM, the sampler finds its own starts.
            estimates, has_starts = estimated(problem, RESTARTS, rng, progress=False)[0], True
    priors = Priors(network)
    full = rewritten(
        problem.program, {each.lesson: priors.statements(each, estimates[each]) for each in problem.learners}
    )
    full = with_labels_declared(full, problem.plan, [each.lesson.node.labels for each in problem.learners])
    before, after = _by_subject(program), _by_subject(full)
    changes = [item for subject, items in after.items() if before.get(subject) != items for item in items]
    return WithPriors(
        in_rows(network, language.check(full)),
        problem.data,
        language.format_program(s.Program(tuple(changes))),
        priors.starts if has_starts else None,
    )


def sample(
    program: s.Program,
    network: Network,
    data: Any,
    pseudocount: float,
    options: Options,
    keep: Any,
    init: Any,
    seed: Any,
) -> xr.DataTree:
    rng = generator(seed)
    full = with_priors(program, network, data, pseudocount, rng if init is None else None)
    starts, source = full.starts if init is None else init, language.format_program(program)
    tree = sample_posterior(full.network, full.data, options, keep, starts, rng, source)
    tree.attrs[PRIORS] = full.changes
    return tree


def in_rows(learning: Network, full: Network) -> Network:
    """The network with priors, with a table's rows as cases that share the parameters; if the model has such."""
    return with_cases(full, full.nodes.keys() - learning.nodes.keys()) if has_cases(learning) else full


def _by_subject(program: s.Program) -> dict[tuple[type, str], list[s.Statement]]:
    found: dict[tuple[type, str], list[s.Statement]] = {}
    for item in program.items:
        if isinstance(item, s.DimensionStatement | s.NodeStatement):
            found.setdefault((type(item), item.name.name), []).append(item)
    return found


def record_of(posterior: Any) -> tuple[xr.DataTree, str, str]:
    """The result, the source that it was sampled from, and the statements that gave that priors."""
    tree = as_result(posterior, needs_draws=False)
    if PRIORS not in tree.attrs:
        hint = "pass the result of `sample` on a model with these `learn` lines"
        raise InferenceError("the posterior is that of a model without `learn` lines", hint=hint)
    return tree, str(tree.attrs["source"]), str(tree.attrs[PRIORS])


def as_sampled(program: s.Program, source: str, changes: str) -> s.Program:
    """The program with the changes, but for the statements that it has replaced since it was sampled."""
    try:
        then, made = (_by_subject(language.parse_program(text, "<posterior>")) for text in (source, changes))
    except HydeError:
        raise InferenceError("the posterior's record of its model is damaged", hint="sample it anew") from None
    now = _by_subject(program)
    kept = [item for subject, items in made.items() if now.get(subject) == then.get(subject) for item in items]
    result = language.replace_statements(program, language.format_program(s.Program(tuple(kept))))
    for statement in result.node_statements:
        if isinstance(statement.value, s.Call) and statement.value.function == "learn":
            message = f"the posterior was not sampled with this line for `{statement.name.name}`"
            raise InferenceError(message, statement.span, "sample this model anew")
    return result


def without_cases(tree: xr.DataTree) -> xr.DataTree:
    """What all cases share, which is all that bears on a new one."""
    groups = {name: group.to_dataset().drop_dims(CASES, errors="ignore") for name, group in tree.children.items()}
    counted = [name for name in groups[FIT_GROUP].attrs["counted"].splitlines() if name != CASES]
    groups[FIT_GROUP] = groups[FIT_GROUP].assign_attrs(counted="\n".join(counted))
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=tree.attrs), **groups})
