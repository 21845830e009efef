"""The `Model` façade. Engines are imported when they are first used, so that checking a model starts at once."""

from __future__ import annotations

import gc
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, wraps
from typing import TYPE_CHECKING, Any, cast

from hydedsl import formats, language
from hydedsl.errors import DataError, InferenceError, ModelError, did_you_mean
from hydedsl.files import write_bytes
from hydedsl.inference.options import Options, check_amount, node_names
from hydedsl.memory import methods_within_memory, within_memory
from hydedsl.network import separation
from hydedsl.network.learnable import learned_nodes, not_yet_learned
from hydedsl.network.network import Network, Node
from hydedsl.network.tables import Table, network_of
from hydedsl.suffixes import MODEL_SUFFIX, suffix_of

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import networkx as nx
    import pandas as pd
    import pymc as pm
    import xarray as xr

    from hydedsl.data import Data
    from hydedsl.decisions.calls import Decisions
    from hydedsl.decisions.strategy import Strategy, Worth
    from hydedsl.display.networks import Diagram
    from hydedsl.inference.exact.export import FreeParameters
    from hydedsl.inference.queries import Queries
    from hydedsl.inference.temporal.calls import Temporal
    from hydedsl.inference.temporal.tracker import Tracker
    from hydedsl.learning.structure.summary import StructureSummary
    from hydedsl.learning.summary import FitSummary
    from hydedsl.plan.explain import Explanation
    from hydedsl.results.answer import Answer

type Names = str | Iterable[str]
type Posterior = xr.DataTree | str | os.PathLike


@contextmanager
def _without_collections() -> Iterator[None]:
    """Importing PyMC and building graphs make many objects and little garbage, and the collector doubles their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _needs_numbers[F: Callable](method: F) -> F:
    """With `learn` lines, the method is that of the model with priors from which its `posterior` was sampled."""

    @wraps(method)
    def call(self: Model, *arguments: Any, **options: Any) -> Any:
        if not self._learns:
            return method(self, *arguments, **options)
        full, tree = self._as_sampled(options.get("posterior"))
        from hydedsl.learning.bayesian import without_cases
        from hydedsl.results.answer import Answer

        found = method(full, *arguments, **options | {"posterior": without_cases(tree)})
        if isinstance(found, Answer) and found.scene:
            found.set_in(found.scene._replace(priors=full.network.nodes.keys() - self.network.nodes.keys()))
        return found

    return cast(F, call)


@methods_within_memory
@dataclass(frozen=True, repr=False)
class Model:
    """A checked Bayesian network. Make one with `load` or `parse`; it never changes."""

    _source: language.Program | tuple[Table, ...]
    fit_summary: FitSummary | None = field(default=None, compare=False)  # Of a model that `fit` gave.
    structure_summary: StructureSummary | None = field(default=None, compare=False)  # From `learn_structure`.
    network: Network = field(init=False, compare=False)

    def __post_init__(self) -> None:
        source = self._source
        object.__setattr__(self, "network", network_of(source) if isinstance(source, tuple) else language.check(source))

    def __reduce__(self) -> tuple:
        return Model, (self._source, self.fit_summary, self.structure_summary)

    @cached_property
    def _program(self) -> language.Program:
        return language.program_of(self._source, "<model>") if isinstance(self._source, tuple) else self._source

    @cached_property
    def _queries(self) -> Queries:
        with _without_collections():
            from hydedsl.inference.queries import Queries

            return Queries(self.network)

    @cached_property
    def _temporal(self) -> Temporal:
        with _without_collections():
            from hydedsl.inference.temporal.calls import Temporal

            return Temporal(self._queries)

    @cached_property
    def _decisions(self) -> Decisions:
        with _without_collections():
            from hydedsl.decisions.calls import Decisions

            return Decisions(self.network)

    @cached_property
    def _learns(self) -> list[Node]:
        return learned_nodes(self.network)

    @cached_property
    def _with_priors(self) -> Callable[[str, str], Model]:
        from hydedsl.learning.bayesian import as_sampled

        return lru_cache(maxsize=1)(lambda source, changes: Model(as_sampled(self._program, source, changes)))

    def _as_sampled(self, posterior: Posterior | None) -> tuple[Model, xr.DataTree]:
        if posterior is None:
            raise not_yet_learned(self._learns[0])
        from hydedsl.learning.bayesian import record_of

        tree, *record = record_of(posterior)
        return self._with_priors(*record), tree

    def _for_data(self, data: Data | None) -> tuple[Network, Any]:
        """The network that `sample` would run on this data, and the data."""
        if not self._learns:
            return self.network, data
        from hydedsl.learning.bayesian import with_priors

        return with_priors(self._program, self.network, data)[:2]

    def _for_rows(self, posterior: Posterior | None) -> tuple[Network, Posterior | None]:
        """The network that a table's rows were sampled with, and the posterior."""
        if not self._learns:
            return self.network, posterior
        model, tree = self._as_sampled(posterior)
        from hydedsl.learning.bayesian import in_rows

        return in_rows(self.network, model.network), tree

    def __str__(self) -> str:
        return self._formatted

    @cached_property
    def _formatted(self) -> str:
        return language.format_program(self._program)

    def __repr__(self) -> str:
        return f"<hydedsl.Model of {len(self.network.nodes):,} nodes>"

    @property
    def graph(self) -> nx.DiGraph:
        """A copy of the graph. Nodes have a `role` and `dims`; an arc is `lagged` if it only reaches back in time."""
        return self.network.graph.copy()

    def plot(
        self,
        path: str | os.PathLike | None = None,
        *,
        data: Data | None = None,
        observed: Names = (),
        steps: int | None = None,
        around: Names | None = None,
        reach: int = 1,
        direction: str = "down",
        legend: bool = False,
        colors: Mapping[str, Any] | None = None,
        shapes: Mapping[str, str] | None = None,
    ) -> Diagram:
        """The network as a picture, saved if there is a `path`: .svg, .png, .pdf or .dot.

        The nodes that `data` observes are shaded. `steps` unrolls time. `around` keeps the nodes within `reach` arcs of
        these. `colors` and `shapes` are by node or by kind, as in `{"observed": "gold"}`.
        """
        from hydedsl.display.networks import network_picture

        seen, labels = ((), None) if data is None else self._observed_by(data)
        seen = {*seen, *node_names(self.network, observed, "observed")}
        looks: dict[str, Any] = {"direction": direction, "legend": legend, "colors": colors, "shapes": shapes}
        return network_picture(self.network, seen, labels, steps=steps, around=around, reach=reach, **looks).saved_to(
            path
        )

    def _observed_by(self, data: Data) -> tuple[Iterable[str], list[Any] | None]:
        """The nodes for which the data has a value, and the labels of its steps."""
        from hydedsl.data import bind

        network, data = self._for_data(data)
        found = bind(network, data)
        steps = found.frame.labels.get(network.time.name) if network.time else None
        return found.observed, None if steps is None else steps.tolist()

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        hint = ": too large to draw unasked. Use `plot()`, or `plot(around=...)` for a part."
        printer.text(repr(self) + hint * (not self._picture))

    @cached_property
    def _picture(self) -> Diagram | None:
        from hydedsl.display.networks import is_drawn_unasked

        return self.plot() if is_drawn_unasked(self.network) else None

    def _repr_svg_(self) -> str | None:
        return self._picture._repr_svg_() if self._picture else None

    def _repr_html_(self) -> str | None:
        return self._picture._repr_html_() if self._picture else None

    def replace(self, text: str) -> Model:
        """A model in which these statements replace those of the same nodes."""
        return Model(language.replace_statements(self._program, _text(text)))

    def to_learn(self, nodes: Names | None = None, *, worth: float = 0) -> Model:
        """With `learn` for the tables of these nodes, or of all. Each row stays as a prior `worth` so many rows."""
        check_amount("worth", worth)
        names = None if nodes is None else node_names(self.network, nodes, "nodes")
        return Model(language.with_tables_learned(self._program, names, worth))

    @_without_collections()
    def fit(
        self,
        data: Data,
        *,
        pseudocount: float = 1,
        seed: int | None = None,
        restarts: int = 10,
        digits: int = 10,
        progress: bool | None = None,
    ) -> Model:
        """With numbers in place of each `learn`. Its `fit_summary` has the log-likelihood and the BIC."""
        from hydedsl.learning import fitting

        options = fitting.Options(pseudocount, restarts, digits, seed, progress)
        return Model(*fitting.fit(self._program, self.network, data, options))

    @_without_collections()
    def prune(self, data: Data, dimensions: Names | None = None, *, seed: int | None = None) -> Model:
        """Without the sources or components that do not raise the variational bound: of these dimensions, or of all."""
        from hydedsl.learning.pruning import pruned

        return Model(pruned(self._program, self.network, data, dimensions, seed))

    def save(self, path: str | os.PathLike) -> None:
        """Writes the format of the suffix: .hyde, or for a finite network .bif, .bifxml, .xdsl or .net."""
        if suffix_of(_path(path)) == MODEL_SUFFIX:
            write_bytes(path, str(self).encode())
        elif formats.is_network_file(path):
            from hydedsl.inference.exact.export import full_tables

            formats.write_tables(full_tables(self.network), path)
        else:
            raise ModelError("its suffix names no format", str(path), "use .hyde, .bif, .bifxml, .xdsl or .net")

    def independent(self, a: Names, b: Names, given: Names = ()) -> bool:
        """Whether the graph makes these nodes independent of those, given some others: d-separation."""
        lists = (node_names(self.network, names, word) for names, word in ((a, "a"), (b, "b"), (given, "given")))
        return separation.independent(self.network, *lists)

    def markov_blanket(self, a: str) -> set[str]:
        """A node's parents, its children and their other parents, without constants and inputs."""
        [name] = node_names(self.network, [a], "a")
        return separation.markov_blanket(self.network, name)

    def free_parameters(self) -> FreeParameters:
        """How many numbers a finite network's tables take, and how many one joint table would."""
        from hydedsl.inference.exact.export import free_parameters

        return free_parameters(self._queries.network)

    @_needs_numbers
    def query(
        self,
        targets: Names | None = None,
        evidence: Data | None = None,
        *,
        do: Data | None = None,
        soft: Mapping[str, Mapping[Any, float]] | None = None,
        posterior: Posterior | None = None,
        method: str = "auto",
        seed: int | None = None,
    ) -> Answer:
        """Each target's distribution given the evidence. `do` sets nodes by force; `soft` weighs a node's labels."""
        return self._queries.query(targets, evidence, do, soft, posterior, method, seed)

    @_needs_numbers
    def joint(self, targets: Names, evidence: Data | None = None, *, posterior: Posterior | None = None) -> pd.Series:
        """The probability of each combination of the targets' labels."""
        return self._queries.joint(targets, evidence, posterior)

    @_needs_numbers
    def most_probable(
        self, evidence: Data | None = None, targets: Names | None = None, *, posterior: Posterior | None = None
    ) -> dict[str, Any]:
        """The labels that are most probable together: of all unobserved finite nodes, or of the targets alone."""
        return self._queries.most_probable(evidence, targets, posterior)

    @_needs_numbers
    def most_informative(
        self, target: str, evidence: Data | None = None, *, posterior: Posterior | None = None
    ) -> pd.Series:
        """How many bits each unobserved finite node would tell about the target, the most first."""
        return self._queries.most_informative(target, evidence, posterior)

    @_needs_numbers
    def predict(
        self, rows: Data, targets: Names, *, posterior: Posterior | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """The targets' distributions for each row of a table, whose blanks are unknown."""
        from hydedsl.inference.prediction import predict

        return predict(self._queries, rows, targets, posterior, seed)

    @_needs_numbers
    def filter(
        self,
        data: Data | None = None,
        *,
        targets: Names | None = None,
        posterior: Posterior | None = None,
        method: str = "auto",
        seed: int | None = None,
    ) -> Answer:
        """Each step's cells given the data up to and with that step."""
        return self._temporal.filter(data, targets, posterior, method, seed)

    @_needs_numbers
    def smooth(
        self,
        data: Data | None = None,
        *,
        targets: Names | None = None,
        posterior: Posterior | None = None,
        method: str = "auto",
        seed: int | None = None,
    ) -> Answer:
        """Each step's cells given all the data."""
        return self._temporal.smooth(data, targets, posterior, method, seed)

    @_needs_numbers
    def forecast(
        self,
        data: Data | None,
        steps: int,
        *,
        inputs: Data | None = None,
        targets: Names | None = None,
        posterior: Posterior | None = None,
        method: str = "auto",
        seed: int | None = None,
    ) -> Answer:
        """The steps after the data's last, under the future `inputs`. The answer's `draws` are whole paths."""
        return self._temporal.forecast(data, steps, inputs, targets, posterior, method, seed)

    @_needs_numbers
    def stationary(
        self,
        inputs: Data | None = None,
        *,
        targets: Names | None = None,
        posterior: Posterior | None = None,
        seed: int | None = None,
    ) -> Answer:
        """The steady state, without the time dimension, if the `inputs` of one step hold for ever."""
        return self._temporal.stationary(inputs, targets, posterior, seed)

    @_needs_numbers
    def tracker(
        self,
        *,
        targets: Names | None = None,
        posterior: Posterior | None = None,
        method: str = "auto",
        seed: int | None = None,
    ) -> Tracker:
        """An online filter, whose `update` takes one step's data and gives its answer."""
        return self._temporal.tracker(targets, posterior, method, seed)

    @_needs_numbers
    def decide(
        self,
        evidence: Data | None = None,
        *,
        posterior: Posterior | None = None,
        method: str = "auto",
        draws: int | None = None,
        seed: int | None = 0,
    ) -> Strategy:
        """The policy for each decision that gives the greatest expected utility, and that utility."""
        return self._decisions.decide(evidence, posterior, method, draws, seed)

    @_needs_numbers
    def compare_policies(
        self,
        policies: Data | None = None,
        evidence: Data | None = None,
        *,
        posterior: Posterior | None = None,
        method: str = "auto",
        draws: int | None = None,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """The utility under each row of a table that has a column for each decision; by default, every combination."""
        return self._decisions.compare_policies(policies, evidence, posterior, method, draws, seed)

    @_needs_numbers
    def value_of_information(
        self,
        node: Names,
        decision: str,
        evidence: Data | None = None,
        *,
        posterior: Posterior | None = None,
        method: str = "auto",
        draws: int | None = None,
        seed: int | None = 0,
    ) -> Worth:
        """How much the best expected utility rises if the decision, and all later ones, also know the node."""
        return self._decisions.value_of_information(node, decision, evidence, posterior, method, draws, seed)

    @_without_collections()
    def explain(self, data: Data | None = None, *, method: str = "auto") -> Explanation:
        """What `sample` would do with this data, in words."""
        from hydedsl.inference import calls

        if self._learns and data is None:
            message = f"`{self._learns[0].name}` is learned from data, so the plan depends on the data"
            raise DataError(message, self._learns[0].span, "pass that too: `explain(data)`, or `--data FILE`")
        return calls.explain(*self._for_data(data), method)

    @_without_collections()
    def to_pymc(self, data: Data | None = None) -> pm.Model:
        """An ordinary PyMC model with every node under its name. Labelled nodes hold codes from 0."""
        from hydedsl.inference import calls

        return calls.to_pymc(*self._for_data(data))

    @_without_collections()
    def sample(
        self,
        data: Data | None = None,
        *,
        draws: int = 1000,
        tune: int | None = None,
        chains: int = 4,
        cores: int | None = None,
        seed: int | None = None,
        method: str = "auto",
        keep: Names | None = None,
        init: Data | None = None,
        target_accept: float | None = None,
        progress: bool | None = None,
        pseudocount: float = 1,
    ) -> xr.DataTree:
        """The posterior, as ArviZ's DataTree. `keep` names the nodes to store; `init` gives starting values."""
        from hydedsl.inference import posterior

        options = Options(draws, tune, chains, cores, method, target_accept, progress)
        if self._learns:
            from hydedsl.learning.bayesian import sample

            return sample(self._program, self.network, data, pseudocount, options, keep, init, seed)
        return posterior.sample(self.network, data, options, keep, init, seed, str(self))

    def sample_many(
        self, datasets: Iterable[Data] | Mapping[Any, Data], *, executor: Executor | None = None, **options: Any
    ) -> Any:
        """`sample` for each data set, on local cores or an executor: a list, or for a dict a dict.

        One that fails has its `HydeError` in place of its DataTree, and gives a warning.
        """
        from hydedsl.inference.many.sampling import sample_many

        return sample_many(self.sample, self.network, datasets, executor, _options_of_sample(options))

    @_without_collections()
    def simulate(
        self,
        data: Data | None = None,
        *,
        draws: int = 1000,
        posterior: Posterior | None = None,
        do: Data | None = None,
        seed: int | None = None,
    ) -> xr.DataTree:
        """Draws from the priors; or, for each draw of a `posterior`, from there onwards. `do` sets nodes by force."""
        from hydedsl.inference import calls

        network, posterior = self._for_rows(posterior)
        return calls.simulate(network, data, draws, posterior, do, seed, str(self))

    @_without_collections()
    def log_likelihood(self, data: Data | None, posterior: Posterior) -> xr.DataTree:
        """A copy of the posterior with the `log_likelihood` group that `arviz.loo` and `arviz.compare` read."""
        from hydedsl.inference import calls

        network, tree = self._for_rows(posterior)
        return calls.log_likelihood(network, data, tree)


def _text(text: Any) -> str:
    if not isinstance(text, str):
        raise ModelError(f"a model's text is a str, not {type(text).__name__}", hint="to read a file, use `load`")
    return text


@within_memory
@_without_collections()
def parse(text: str) -> Model:
    return Model(language.parse_program(_text(text)))


def _path(path: Any) -> str | os.PathLike:
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"a model's file is given by its path, not by {type(path).__name__}")
    return path


@within_memory
@_without_collections()
def load(path: str | os.PathLike) -> Model:
    """Reads a .hyde file; or BIF, XMLBIF, XDSL, NET or UAI, gzipped or not."""
    return Model(
        tuple(formats.read_tables(path)) if formats.is_network_file(_path(path)) else language.read_program(path)
    )


def compile_and_sample(model: Model | str | os.PathLike, data: Data | None = None, **options: Any) -> xr.DataTree:
    """`Model.sample` on a model, its text or its file."""
    options = _options_of_sample(options)
    if not isinstance(model, Model):
        is_text = isinstance(model, str) and any(sign in model for sign in "\n~=") and not _names_a_file(model)
        model = parse(model) if is_text else load(model)  # type: ignore[arg-type]
    return model.sample(data, **options)


def _options_of_sample(given: dict[str, Any]) -> dict[str, Any]:
    defaults = {name: each.default for name, each in list(inspect.signature(Model.sample).parameters.items())[2:]}
    for name in given.keys() - defaults:
        raise InferenceError(f"`sample` has no option `{name}`", hint=did_you_mean(name, defaults))
    return defaults | given


def _names_a_file(text: str) -> bool:
    return "\n" not in text and (text.lower().endswith(".hyde") or os.path.isfile(text))


def with_labels(idata: xr.DataTree) -> xr.DataTree:
    """A copy of a result in which nodes with text labels hold the text, and None where there is no value."""
    from hydedsl.results.tree import labelled_copy

    return labelled_copy(idata)
