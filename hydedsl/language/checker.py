"""From a Program to its Network, or to all the mistakes that can be found in it without data."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace

import networkx as nx

from hydedsl.errors import ModelError
from hydedsl.language import syntax as s
from hydedsl.language.coverage import Coverage, Ruler
from hydedsl.language.decisions import check_decisions
from hydedsl.language.declarations import Declaration, declare
from hydedsl.language.dependencies import Dependencies
from hydedsl.language.dimensions import Dimensions
from hydedsl.language.learned import leaves_its_type_to_data
from hydedsl.language.names import mentions
from hydedsl.language.nodes import Lowered, first_guess, lower_node
from hydedsl.language.problems import Problems
from hydedsl.language.scope import Signature, Symbols
from hydedsl.network.learnable import open_labels
from hydedsl.network.network import Dimension, Network, Node, Role

# The outcomes of a recursion can narrow for a long time, and are sound wherever that is stopped.
_MOST_REVISIONS = 6


def check(program: s.Program) -> Network:
    """Raises a ModelError with every mistake, in source order."""
    if not program.node_statements:
        raise ModelError("this model has no nodes", program.name, "add a statement such as `y ~ Normal(0, 1)`")
    problems = Problems()
    dimensions = Dimensions(program.dimension_statements, problems)
    statements: dict[str, list[s.NodeStatement]] = {}
    for statement in program.node_statements:
        statements.setdefault(statement.name.name, []).append(statement)
    mentioned = mentions(program, statements, dimensions, problems)

    symbols = Symbols(dimensions, dict.fromkeys(statements, Signature(Role.RANDOM, (), is_broken=True)))
    declarations = {}
    for name in statements:
        with problems.noting():
            declarations[name] = declare(statements[name], dimensions)
            symbols.nodes[name] = first_guess(declarations[name])

    lowered = _lower_all(declarations, mentioned, symbols)
    while opened := _with_open_labels(declarations, symbols):
        declarations |= opened
        symbols.nodes |= {name: first_guess(declaration) for name, declaration in declarations.items()}
        lowered = _lower_all(declarations, mentioned, symbols)
    nodes = {name: _node(declarations[name], lowered[name], symbols, problems) for name in declarations}
    network = Network(dimensions.declared, nodes)
    _check_structure(network, symbols, problems)
    problems.raise_any()
    return network


def _with_open_labels(declarations: Mapping[str, Declaration], symbols: Symbols) -> dict[str, Declaration]:
    """The learned nodes that have just turned out to hold text, each in a new dimension of labels yet unknown."""
    opened = {}
    for name, declaration in declarations.items():
        is_undecided = name in symbols.read_as_text and declaration.labels is None
        if is_undecided and all(map(leaves_its_type_to_data, declaration.statements)):
            labels = open_labels(name)
            symbols.dimensions.declared[labels] = Dimension(labels, span=declaration.statements[0].span)
            opened[name] = replace(declaration, labels=labels)
    return opened


def _lower_all(
    declarations: Mapping[str, Declaration], mentioned: Mapping[str, Sequence[str]], symbols: Symbols
) -> dict[str, Lowered]:
    """Lowers each node after those that it mentions.

    In a recursion some must go on a guess, and are lowered again if that proves wrong.
    """
    graph = nx.DiGraph()
    graph.add_nodes_from(mentioned)
    graph.add_edges_from((name, other) for name, others in mentioned.items() for other in others)
    pending = deque(name for name in nx.dfs_postorder_nodes(graph) if name in declarations)
    waiting = set(pending)
    revisions: Counter[str] = Counter()
    lowered: dict[str, Lowered] = {}
    while pending:
        name = pending.popleft()
        waiting.remove(name)
        result = lower_node(declarations[name], symbols)
        if name in lowered and result.problems.found and not result.problems.diagnostics:
            # It gave up on reading a broken node, which its own mistake may have broken.
            result = replace(result, problems=lowered[name].problems) if lowered[name].problems.found else result
        lowered[name] = result
        if result.signature != symbols.nodes[name] and revisions[name] < _MOST_REVISIONS:
            revisions[name] += 1
            readers = [reader for reader in graph.predecessors(name) if reader in lowered and reader not in waiting]
            pending += readers
            waiting.update(readers)
        symbols.nodes[name] = result.signature
    return lowered


def _node(declaration: Declaration, lowered: Lowered, symbols: Symbols, problems: Problems) -> Node:
    with problems.noting():
        lowered.problems.raise_any()
    name, signature, first = declaration.name, lowered.signature, declaration.statements[0]
    for known in first.informed_by:
        if known.name not in symbols.nodes and known.name not in symbols.dimensions.reported:
            problems.add(f"a decision knows nodes, and `{known.name}` is not one", known.span)
    if signature.role is Role.INPUT:
        is_condition = name in symbols.conditions and signature.labels is None
    else:
        is_condition = signature.known is None and set(signature.outcomes or [None]) <= {0, 1}
    return Node(
        name,
        declaration.role,
        declaration.axes,
        signature.labels,
        lowered.lines or (),
        finite=signature.finite or is_condition,
        is_condition=is_condition,
        informed_by=tuple(dict.fromkeys(known.name for known in first.informed_by if known.name in symbols.nodes)),
        span=first.span,
    )


def _check_structure(network: Network, symbols: Symbols, problems: Problems) -> None:
    ruler = Ruler(symbols.dimensions)
    coverages = {}
    for name, node in network.nodes.items():
        if node.lines:
            with problems.noting():
                coverages[name] = Coverage(node, ruler)
    dependencies = Dependencies(coverages, ruler, symbols)
    dependencies.check_cycles(network, problems)
    dependencies.check_lags(problems)
    check_decisions(network, problems)
