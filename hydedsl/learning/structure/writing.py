"""A learned graph as `learn` statements, with what is known of its arcs in comments."""

from collections import defaultdict

from hydedsl.language import syntax as s
from hydedsl.language.printer import name_text
from hydedsl.learning.labelling import label_list
from hydedsl.learning.structure.columns import Variables
from hydedsl.learning.structure.graphs import Graph, parents_first
from hydedsl.learning.structure.summary import LearnedArc, StructureSummary

_EITHER_WAY = "either way"


def program_of(variables: Variables, graph: Graph, summary: StructureSummary, resamples: int) -> s.Program:
    """Parents come before their children, and otherwise the columns keep their order."""
    lines, into = [summary.headline, *summary.notes], defaultdict(list)
    if any(arc.reversible for arc in summary.arcs):
        lines.append(f'The data cannot tell the direction of an arc that is marked "{_EITHER_WAY}".')
    if resamples:
        lines.append(f"A percentage is the share of {resamples:,} resamples that link the two nodes.")
    for arc in summary.arcs:
        into[arc.child].append(arc)
    items: list[s.Item] = [*(s.Comment(f"# {line}") for line in lines), s.Blank()]
    for name in (variables.names[node] for node in parents_first(graph, variables.as_given)):
        labels = label_list(variables.declared[name]) if name in variables.declared else None
        law = s.Call("learn", tuple(s.Name(arc.parent) for arc in into[name]))
        remarks = ", ".join(filter(None, map(_remark, into[name])))
        comments = (s.Comment(f"# {remarks}", alone=False),) if remarks else ()
        items.append(s.NodeStatement(s.Name(name), labels=labels, sign="~", value=law, comments=comments))
    return s.Program(tuple(items), "<learned>")


def _remark(arc: LearnedArc) -> str:
    words = [*([] if arc.confidence is None else [f"{arc.confidence:.0%}"]), *[_EITHER_WAY] * arc.reversible]
    return " ".join([name_text(arc.parent), *words]) if words else ""
