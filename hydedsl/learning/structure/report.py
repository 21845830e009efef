"""From a graph of numbers to its summary."""

import math
from collections.abc import Iterator

from hydedsl.errors import counted
from hydedsl.learning.structure.bootstrap import Votes
from hydedsl.learning.structure.columns import Variables
from hydedsl.learning.structure.directions import reversible_arcs
from hydedsl.learning.structure.graphs import Graph, arcs_of, parents_first
from hydedsl.learning.structure.options import METHODS, SCORES
from hydedsl.learning.structure.scores import Scores
from hydedsl.learning.structure.search import Search
from hydedsl.learning.structure.summary import LearnedArc, StructureSummary

_FEWEST_FLUKES, _SHARE_OF_FLUKES = 3, 0.1


def summarise(
    variables: Variables, search: Search, graph: Graph, scores: Scores | None, votes: Votes | None
) -> StructureSummary:
    names, options, cases = variables.names, search.options, search.cases
    reversible = reversible_arcs(graph, search.rules)
    places = {node: at for at, node in enumerate(parents_first(graph, variables.as_given))}

    def defined(child: int, parents: int) -> float:
        return scores.of(child, parents) + scores.withheld(child, parents) if scores else math.nan

    def described(parent: int, child: int) -> LearnedArc:
        has_it = graph[child] >> parent & 1
        gain = (
            round(defined(child, graph[child]) - defined(child, graph[child] ^ 1 << parent), 4) if has_it else math.nan
        )
        shares = (votes.confidence(parent, child), votes.direction(parent, child)) if votes else ()
        is_reversible = (parent, child) in reversible if has_it else shares[1:] == (0.5,)
        return LearnedArc(names[parent], names[child], is_reversible, gain if math.isfinite(gain) else None, *shares)

    arcs = [described(*arc) for arc in sorted(arcs_of(graph), key=lambda arc: (places[arc[1]], places[arc[0]]))]
    rivals = [described(*arc) for arc in votes.beyond(graph)] if votes else []
    total = math.nan if cases.has_blanks else sum(map(defined, range(len(graph)), graph))
    value = (total - cases.rows * cases.log_scale) * (1 if options.is_bayesian else -2)
    is_scored = math.isfinite(value)
    rows = counted(cases.rows, "row") + " with blanks" * cases.has_blanks
    score = f", {SCORES[options.score]} {value:z.2f}" * is_scored
    headline = f"Learned from {rows} by {METHODS[options.method]}: {counted(len(arcs), 'arc')}{score}."
    notes = (
        *(f"Left out {name!r}: {reason}." for name, reason in variables.left_out.items()),
        *_cautions(search, len(arcs)),
    )
    about = options.method, options.score, value if is_scored else None, cases.rows
    return StructureSummary(headline, notes, *about, tuple(arcs), tuple(rivals), variables.left_out)


def _cautions(search: Search, arcs: int) -> Iterator[str]:
    """BIC lets an arc of one parameter in by chance, as often as a chi-squared exceeds the logarithm of the rows."""
    cases, options = search.cases, search.options
    if options.score == "bic" and options.method in ("auto", "hill-climbing"):
        flukes = math.comb(int((cases.term_counts == 1).sum()), 2) * math.erfc(math.sqrt(math.log(cases.rows) / 2))
        if arcs and flukes >= max(_FEWEST_FLUKES, _SHARE_OF_FLUKES * arcs):
            yield f"Among so many columns, chance alone makes about {flukes:,.0f} arcs. The score `ebic` is stricter."
