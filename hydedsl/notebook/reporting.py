"""What a report says of a fit. A result holds its model's source and its data, so it needs nothing else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hydedsl.display import chains, predictive, tables
from hydedsl.display.tables import paragraph
from hydedsl.display.text import escaped
from hydedsl.errors import HydeError, InferenceError, counted, listing
from hydedsl.inference.calls import explain_fit
from hydedsl.inference.options import generator
from hydedsl.model import Model, parse
from hydedsl.network.laws import Censored, leaves
from hydedsl.network.network import Node, Role
from hydedsl.notebook.page import Report, folded_away, page, source_code
from hydedsl.notebook.unknowns import Unknown, unknowns_of
from hydedsl.plan.naming import Names
from hydedsl.results.stored import Fit, as_result, read_fit
from hydedsl.results.summary import summarise, summarise_moments, undrawn
from hydedsl.results.tree import SAMPLE_DIMS

_MOST_ROWS, _MOST_CELLS_OF_A_NODE, _FEW_CELLS = 1000, 50, 12
_MOST_TRACES, _MOST_CHECKS = 12, 8
_MOST_REPLICATES, _FEWEST_REPLICATES, _REPLICATED_CELLS = 500, 40, 10_000_000
_METHODS = {
    "nuts": "NUTS",
    "compound": "compound steps",
    "vb": "variational Bayes",
    "direct": "drawing directly",
    "forward": "drawing forward",
}


def report_on(posterior: Any, title: str | None, seed: Any) -> Report:
    tree, rng = as_result(posterior, needs_draws=False), generator(seed)
    if not {"source", "method", "converged", "verdict"} <= tree.attrs.keys():
        raise InferenceError("the posterior has lost its `attrs`", hint="pass the whole result of `sample`")
    model = parse(str(tree.attrs["source"]))
    subject = _Subject(model, read_fit(model._for_rows(tree)[0], tree, needs_draws=False))
    sections = {
        "Model": source_code(str(tree.attrs["source"])),
        "Graph": subject.graph(),
        "Plan": tables.plan_table(explain_fit(subject.fit).sections),
        "Summary": subject.summary(),
        "Convergence": subject.convergence(),
        "Predictive checks": subject.checks(rng),
    }
    return page("Report on a fit" if title is None else str(title), subject.verdict(), sections)


@dataclass(frozen=True)
class _Subject:
    model: Model
    fit: Fit

    @cached_property
    def _attrs(self) -> dict[Any, Any]:
        return self.fit.tree.attrs

    @cached_property
    def _names(self) -> Names:
        return Names(self.fit.network)

    @cached_property
    def _has_chains(self) -> bool:
        return self._attrs["method"] in ("nuts", "compound")

    @cached_property
    def _observed(self) -> list[str]:
        nodes = self.fit.network.nodes
        return [name for name, array in self.fit.values.items() if nodes[name].lines and not np.isnan(array).all()]

    def verdict(self) -> str:
        attrs, (count, length) = self._attrs, self.fit.layout
        if not attrs["converged"]:
            mood, headline = "bad", "Not converged: do not rely on this fit."
        elif attrs["method"] == "vb":
            mood, headline = "approximate", "Converged, to an approximation."
        else:
            mood, headline = "good", "Converged." if self._has_chains else "No convergence is needed."
        draws = f"{counted(count, 'chain')} of " * self._has_chains
        draws += counted(length if self._has_chains else count * length, "draw")
        draws = draws if count else "Means and sds without draws"
        facts = f"{draws}, by {_METHODS.get(attrs['method'], attrs['method'])}."
        words = f"<p><b>{headline}</b> {escaped(facts)}</p>{paragraph(str(attrs['verdict']))}"
        return f'<div class="verdict {mood}" id="verdict">{words}</div>'

    def graph(self) -> str:
        seen = [name for name in self._observed if name in self.model.network.nodes]
        try:
            return self.model.plot(observed=seen, legend=True).as_html("The model's network")
        except HydeError as reason:
            return paragraph(f"It is not drawn: {reason.diagnostics[0].message}.")

    @cached_property
    def _unknowns(self) -> list[Unknown]:
        return unknowns_of(self.fit)

    def summary(self) -> str:
        """Small nodes share a table. Each of the others has one that is folded away."""
        small, large, rows, left = list[pd.DataFrame](), list[str](), 0, 0
        for name, count, is_blanks, make in self._summaries():
            if rows >= _MOST_ROWS:
                left += 1
                continue
            rows += len(table := make()[:_MOST_ROWS])
            if count <= _FEW_CELLS and not is_blanks:
                small.append(table)
                continue
            cells = counted(count, "blank cell" if is_blanks else "cell")
            part = f"the first {_MOST_CELLS_OF_A_NODE} of " * (count > _MOST_CELLS_OF_A_NODE)
            large.append(folded_away(f"{name}: {part}{cells}", _summary_table(table)))
        first = _summary_table(pd.concat(small)) if small else ""
        more = paragraph(f"The result holds {counted(left, 'more node')}." * (left > 0))
        return first + "".join(large) + more or paragraph("The result holds no draws.")

    def _summaries(self) -> Iterator[tuple[str, int, bool, Callable[[], pd.DataFrame]]]:
        """Each node's name, its number of unknown cells, whether those are blanks, and what makes its table."""

        def of_draws(unknown: Unknown) -> pd.DataFrame:
            return summarise(unknown.first(_MOST_CELLS_OF_A_NODE), diagnostics=self._has_chains)

        for unknown in self._unknowns:
            yield unknown.name, unknown.count, unknown.is_blanks, partial(of_draws, unknown)
        observed = {self._names.nodes[name] for name in self._observed}
        for name, places in undrawn(self.fit.tree).items():
            make = partial(summarise_moments, self.fit.tree, name, places[:_MOST_CELLS_OF_A_NODE])
            yield name, len(places), name in observed, make

    def convergence(self) -> str:
        tree, cells = self.fit.tree, self._watched()
        if self._has_chains and cells:
            stats = tree["sample_stats"].data_vars if "sample_stats" in tree.children else {}
            chart = chains.traces(cells, stats["diverging"].values > 0 if "diverging" in stats else None)
            words = "The chains should lie on top of each other, without drifts. Of a node with dimensions, "
            return paragraph(words + "this is the cell that mixes worst.") + chart.as_html("Each chain's draws")
        is_independent = not self._has_chains and self.fit.layout[0] > 0
        parts = [paragraph("The draws are independent, so they have no R-hat and no trace." * is_independent)]
        if "elbo" in tree.children:
            parts.append(paragraph("The bound on the log evidence should have levelled off."))
            parts.append(chains.climb(tree["elbo"].dataset["trace"].values).as_html("The bound at each step"))
        if cells:
            parts.append(chains.histograms(cells).as_html("Histograms of the draws"))
        return "".join(parts) or paragraph("The result holds no draws of a sampled node.")

    def _watched(self) -> dict[str, np.ndarray]:
        """A cell of each node. If there is no room for all: sampled parameters first, and of those the worst."""
        found = list[tuple[tuple[bool, bool, float], str, np.ndarray]]()
        for unknown in sorted(self._unknowns[:_MOST_ROWS], key=lambda each: (each.is_minor, not each.is_sampled)):
            if len(found) < _MOST_TRACES or (unknown.is_sampled and not unknown.is_minor):
                for size, name, draws in unknown.worst(self._has_chains):
                    found.append(((unknown.is_minor, not unknown.is_sampled, size), name, draws))
        chosen = sorted(sorted(range(len(found)), key=lambda at: found[at][0])[:_MOST_TRACES])
        return {found[at][1]: found[at][2] for at in chosen}

    def checks(self, rng: np.random.Generator) -> str:
        if not self._observed:
            return paragraph("The fit observed nothing.")
        cells = sum(prod(self.fit.frame.shape(node)) for node in self.fit.network.nodes.values())
        (count, length), wanted = (
            self.fit.layout,
            np.clip(_REPLICATED_CELLS // cells, _FEWEST_REPLICATES, _MOST_REPLICATES),
        )
        thinned = self.fit.tree.isel(draw=slice(None, None, max(count * length // wanted, 1)), missing_dims="ignore")
        try:
            drawn = self.model.simulate(
                posterior=thinned, do=self._any_choices() or None, seed=int(rng.integers(2**32))
            )["posterior_predictive"]
        except HydeError as reason:
            return paragraph(f"New data cannot be drawn from this result: {reason}")
        names = [name for name in self._observed if self._names.nodes[name] in drawn.data_vars]
        if not names:
            return paragraph("No observed node can be drawn.")
        # A node without children is the likeliest to be what the model is for.
        shown = sorted(names, key=lambda name: self.fit.network.graph.out_degree(name) > 0)[:_MOST_CHECKS]
        chart = predictive.checks([self._replicated(name, drawn.dataset[self._names.nodes[name]]) for name in shown])
        words = (
            f"The data was drawn afresh for {counted(drawn.sizes['chain'] * drawn.sizes['draw'], 'draw')} of the "
            "posterior. The real data should look like one more of them. The check is lenient, since it was fitted."
        )
        if any(self.fit.network.graph.out_degree(name) for name in names):
            words += " Observed parents were drawn afresh too, so a cell's range does not use their values."
        if censored := [name for name in shown if _has_marked_bounds(self.fit.network.nodes[name])]:
            words += (
                f" The draws of {listing(censored)} are not censored, so the recorded bounds will differ from them."
            )
        more = f" These are {len(shown)} of {len(names):,} observed nodes." * (len(names) > len(shown))
        return paragraph(words + more) + chart.as_html("The data beside draws of it")

    def _any_choices(self) -> dict[str, Any]:
        """For the decisions that are open. Nothing that was observed depends on them."""
        return {
            name: self.fit.frame.labels_of(node.labels).tolist()[0]
            for name, node in self.fit.network.nodes.items()
            if node.role is Role.DECISION and node.labels and name not in self.fit.values
        }

    def _replicated(self, name: str, drawn: xr.DataArray) -> predictive.Replicated:
        node, seen = self.fit.network.nodes[name], self.fit.tree["observed_data"][str(drawn.name)]
        observed = seen.transpose(*drawn.dims[len(SAMPLE_DIMS) :]).values.astype(float).ravel()
        draws, is_seen = drawn.values.reshape(-1, observed.size), ~np.isnan(observed)
        is_series = self.fit.network.time and node.axes == (self.fit.network.time.name,)
        steps = drawn.indexes[drawn.dims[-1]][is_seen] if is_series else None
        labels = np.atleast_1d(drawn.attrs.get("labels", ())).tolist()
        return predictive.Replicated(name, observed[is_seen], draws[:, is_seen].astype(float), labels, steps)


def _has_marked_bounds(node: Node) -> bool:
    laws = (leaf for line in node.lines for leaf in leaves(line.law))
    return any(isinstance(law, Censored) and (law.left or law.right) for law in laws)


def _summary_table(table: pd.DataFrame) -> str:
    formats, headings = {"r_hat": "{:.3f}", "ess": "{:,.0f}"}, {"r_hat": "R-hat", "ess": "ESS"}
    texts = [["" if np.isnan(x) else formats.get(name, "{:.4g}").format(x) for x in table[name]] for name in table]
    head = ["", *(headings.get(name, name) for name in table)]
    return f"<div>{tables.text_table(head, zip(table.index, *texts, strict=True), 1)}</div>"
