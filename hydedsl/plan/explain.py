"""A plan in a modeller's words."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from hydedsl.errors import counted
from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import Piece, by_node
from hydedsl.network.labels import label_text
from hydedsl.network.laws import Law, base_draw, leaves
from hydedsl.network.network import Network, Role
from hydedsl.plan.helpers import owner_name
from hydedsl.plan.passes import Passes
from hydedsl.plan.planner import Plan


class Explanation(str):
    """Text that a notebook or a prompt shows as it prints. `sections` has each heading's rows."""

    sections: dict[str, dict[str, str]]

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from hydedsl.display.tables import plan_table

        return plan_table(self.sections)


def explain_plan(plan: Plan, passes: Passes, method: str) -> Explanation:
    return _laid_out(_sections(plan, passes), method)


def explain_without_data(network: Network) -> Explanation:
    """For a network whose plan depends on data that has not been given."""

    def having(*roles: Role) -> Iterator[tuple[str, str]]:
        for name, node in network.nodes.items():
            if node.role in roles:
                notes = [f"for each {' and '.join(node.axes)}" * bool(node.axes), _families(x.law for x in node.lines)]
                yield name, ", ".join(filter(None, notes))

    dimensions = (
        (name, f"{len(each.labels):,} labels" if each.labels else "labels from the data")
        for name, each in network.dimensions.items()
    )
    sections = [
        ("Dimensions", dimensions),
        ("Inputs, which the data must give", having(Role.INPUT, Role.DECISION)),
        ("Observed where the data has values, and otherwise sampled", having(Role.RANDOM)),
        ("Computed", having(Role.DETERMINISTIC, Role.UTILITY)),
    ]
    return _laid_out(sections, "It depends on the data: pass that too, to see the plan")


def _families(laws: Iterable[Law]) -> str:
    return " or ".join(dict.fromkeys(draw.family for law in laws for leaf in leaves(law) if (draw := base_draw(leaf))))


def _laid_out(headed_rows: Iterable[tuple[str, Iterable[tuple[str, str]]]], method: str) -> Explanation:
    sections = {heading: dict(rows) for heading, rows in headed_rows}
    sections = {heading: rows for heading, rows in sections.items() if rows} | {"Method": {method: ""}}
    width = max((len(name) for rows in sections.values() for name, words in rows.items() if words), default=0)
    paragraphs = [
        "\n".join([heading, *(f"  {name:<{width}}  {words}".rstrip() for name, words in rows.items())])
        for heading, rows in sections.items()
    ]
    text = Explanation("\n\n".join(paragraphs))
    text.sections = sections
    return text


def _sections(plan: Plan, passes: Passes) -> Iterator[tuple[str, Iterator[tuple[str, str]]]]:
    sources, nodes = plan.observations.sources, plan.network.nodes
    observed = by_node(plan.observed)
    yield "Dimensions", ((name, _extent(plan, name)) for name in plan.frame.labels)
    yield "Inputs", ((name, f"from {sources[name]}") for name in sources if not nodes[name].lines)
    yield "Observed", ((name, f"{_count(plan, parts)}, from {sources[name]}") for name, parts in observed.items())
    constants = [name for name in nodes if name in plan.settled and nodes[name].lines and name not in observed]
    yield "Constant", ((name, "worked out once") for name in constants)
    yield "Rows that are not worked through one by one", _shortcuts(passes)
    yield "Summed out, and drawn back afterwards", _summed(plan, passes)
    yield "Filtered out, and drawn back afterwards", ((n, c.describe()) for c in passes.chains for n in c.names)
    yield "Conjugate, so drawn directly", _rows(plan, [p for p in plan.latent if p.node.name in passes.conjugate])
    taken = (*map(owner_name, passes.summed), *passes.filtered, *passes.conjugate)
    sampled = [piece for piece in plan.latent if piece.node.name not in taken]
    yield "Sampled", _rows(plan, sampled, "a chain, as one density over all its steps")
    words = "non-centred where the data says little, and centred where it says much: a pilot run decides"
    yield (
        "Re-parameterised",
        ((owner_name(piece.node.name), words) for piece in (*passes.hierarchical, *passes.entangled)),
    )
    yield (
        "Computed while sampling",
        _rows(plan, [p for p in plan.needed if not p.is_random], "a recursion, step by step"),
    )
    yield (
        "Drawn afterwards, since nothing observed depends on them",
        _rows(plan, [p for p in plan.afterwards if p.is_random]),
    )
    yield "Computed afterwards", _rows(plan, [piece for piece in plan.afterwards if not piece.is_random])
    yield "Not used", ((words, "") for words in plan.observations.unused)


def _summed(plan: Plan, passes: Passes) -> Iterator[tuple[str, str]]:
    summed = {owner_name(name): states for name, states in passes.sums.states.items()} if passes.sums else {}
    for name, words in _rows(plan, [piece for piece in plan.latent if piece.node.name in summed]):
        states = summed[name]
        window = f"a window of {states.count} counts that NUTS moves, so no bound is needed"
        yield name, f"{words}, over {window if states.moving else f'{states.count:,} states'}"


def _shortcuts(passes: Passes) -> Iterator[tuple[str, str]]:
    notes: dict[str, list[str]] = {}
    tallies = list(passes.tallies.items())
    if sums := passes.sums:
        tallies += [(rows.piece, plate.kinds) for rows, plate in zip(sums.rows, sums.schedule.plates, strict=False)]
    for piece, kinds in tallies:
        if len(kinds.first) < len(kinds.of_row) and piece in passes.plan.observed:
            words = f"{len(kinds.of_row):,} cells are of {len(kinds.first):,} kinds, each counted once"
            notes.setdefault(piece.node.name, []).append(words)
    for piece, regression in passes.regressions.items():
        groups = f" in {len(regression.counts):,} groups" * (len(regression.counts) > 1)
        notes.setdefault(piece.node.name, []).append(f"a Gaussian regression on sufficient statistics{groups}")
    return ((name, "; ".join(words)) for name, words in notes.items())


def _extent(plan: Plan, name: str) -> str:
    labels = plan.frame.labels[name]
    first, last = (label_text(label) for label in labels[[0, -1]].tolist())
    words = f"{len(labels):,} {'rows' if name in plan.frame.counted else 'labels'}, {first} to {last}"
    series = plan.frame.series
    return f"{words}; each {series.per} has its own" if series and series.time == name else words


def _count(plan: Plan, pieces: Sequence[Piece]) -> str:
    node = pieces[0].node
    count, total = sum(int(np.count_nonzero(piece.mask)) for piece in pieces), int(plan.frame.exists(node).sum())
    return f"{count:,} of {total:,} cells" if count < total else counted(count, "cell")


def _rows(plan: Plan, pieces: Sequence[Piece], if_recursive: str = "") -> Iterator[tuple[str, str]]:
    context = plan.needed if any(piece.is_random for piece in pieces) else pieces
    blocks = in_order(context, plan.known) if if_recursive else []
    recursive = {piece.node.name for block in blocks if block.recursive for piece in block.pieces}
    grouped = by_node(pieces)
    for name in (name for name in plan.network.nodes if name in grouped):
        families = _families(piece.law for piece in grouped[name])
        yield name, ", ".join(filter(None, [_count(plan, grouped[name]), families, if_recursive * (name in recursive)]))
