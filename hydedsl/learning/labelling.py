"""Settles from the data which learned nodes have labels, and writes those into the model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hydedsl import language
from hydedsl.data import Data
from hydedsl.data.entries import Supply
from hydedsl.data.kinds import MOST_WHOLE_LABELS, holds_truths, labels_or_numbers
from hydedsl.data.labels import Coded, labels_in, union
from hydedsl.data.needs import Needs, is_near_miss
from hydedsl.data.sources import gather, opened
from hydedsl.data.table import Column
from hydedsl.errors import DataError, listing
from hydedsl.inference.widening import with_cases
from hydedsl.language import syntax as s
from hydedsl.language.tables import label_literal
from hydedsl.network.distributions import FAMILIES, Shape
from hydedsl.network.expressions import Ref
from hydedsl.network.labels import Label, as_label
from hydedsl.network.laws import Learn
from hydedsl.network.learnable import learned_nodes, open_labels
from hydedsl.network.network import Network, Node, Role

MOST_LABELS = 1000


def has_cases(network: Network) -> bool:
    """A table's rows are separate cases, if a learned node has no dimensions."""
    return any(not node.axes for node in learned_nodes(network))


def with_rows_as_cases(network: Network) -> Network:
    return with_cases(network) if has_cases(network) else network


def labelled(program: language.Program, network: Network, data: Data) -> tuple[language.Program, Network, Data]:
    """With `in` on the learned nodes, and their inputs, whose columns hold labels; and the data, read."""
    learned = learned_nodes(network)
    inputs = {
        parent.value.node: network.nodes[parent.value.node]
        for law in (law for node in learned for law in _laws(node))
        for parent in law.parents
        if isinstance(parent.value, Ref) and network.nodes[parent.value.node].role is Role.INPUT
    }
    undecided = [node for node in (*learned, *inputs.values()) if _is_undecided(node)]
    needs = Needs(with_rows_as_cases(network), reads_values=False)
    data = opened(needs, data)
    supply = gather(needs, data)
    columns: dict[str, list[Column]] = {}
    for entry in supply.entries:
        columns.setdefault(entry.node.name, []).append(entry.column)
    for node in (node for node in learned if node.name not in columns):
        _refuse_absence(node, supply)
    found = {node.name: labels for node in undecided if (labels := _labels(node, columns.get(node.name, ())))}
    for node in (node for node in undecided if node.labels and node.name not in found):
        message = f"the model compares `{node.name}` with text, but its column holds numbers"
        raise DataError(message, str(columns[node.name][0]), "compare it with a number")
    if not found:
        return program, network, data
    items = []
    for item in program.items:
        if isinstance(item, s.NodeStatement) and item.name.name in found:
            item = replace(item, labels=label_list(found.pop(item.name.name)))
        items.append(item)
    program = replace(program, items=tuple(items))
    return program, language.check(program), data


def label_list(labels: Sequence[Label]) -> s.LabelList:
    return s.LabelList(tuple(map(label_literal, labels)))


def _laws(node: Node) -> list[Learn]:
    return [line.law for line in node.lines if isinstance(line.law, Learn)]


def _families(node: Node) -> set[str]:
    return {law.family for law in _laws(node) if law.family}


def _is_undecided(node: Node) -> bool:
    """Not if it has labels or is a condition, or if a family or another of its lines gives it numbers."""
    if node.labels is not None:
        return node.labels == open_labels(node.name)
    draws = {getattr(line.law, "family", None) for line in node.lines} - {None}
    return not node.is_condition and all(FAMILIES[str(family)].shape is Shape.CATEGORY for family in draws)


def _refuse_absence(node: Node, supply: Supply) -> None:
    """A node without a column is hidden, if the model says what it holds and no column seems to be meant for it."""
    for heading, description in supply.unused:
        if is_near_miss(heading, node.name):
            message = f"`{heading}` is not in the model, and `{node.name}` has no data"
            raise DataError(message, description, f"if it holds `{node.name}`, rename it so; if not, remove it")
    if _is_undecided(node):
        spare = f" (it has {listing(heading for heading, _ in supply.unused)} unused)" * bool(supply.unused)
        hint = f"add one; or if it is hidden, say what it holds: `{node.name} in {{a, b}}`, or `family=Normal`"
        raise DataError(f"the data has no column `{node.name}`{spare}", node.span, hint)


def _labels(node: Node, columns: Sequence[Column]) -> tuple[Label, ...] | None:
    families, found = _families(node), list(map(labels_or_numbers, columns))
    if families:
        found = [each if isinstance(each, Coded) else labels_in(own) for each, own in zip(found, columns, strict=True)]
    coded = [each for each in found if isinstance(each, Coded)]
    if not found or len(coded) < len(found):
        return None
    labels = union([each.labels for each in coded])
    is_numeric, is_declared = labels.dtype.kind in "if", all(column.categories is not None for column in columns)
    if is_numeric and (node.role is Role.INPUT or (len(labels) > MOST_WHOLE_LABELS and not (families or is_declared))):
        return None
    if holds_truths(columns[0], coded[0]):
        return False, True
    _require_usable(node, labels, columns[0], is_ordered=is_declared or labels.dtype != object)
    return tuple(map(as_label, labels.tolist()))


def _require_usable(node: Node, labels: np.ndarray, column: Column, is_ordered: bool) -> None:
    declare = f"`{node.name} in {{...}}`"
    if not len(labels):
        hint = f"fill it in; or if it is hidden, say what it holds: {declare}, or `family=Normal`"
        raise DataError(f"`{node.name}` is blank in every row", str(column), hint)
    if len(labels) > MOST_LABELS:
        hint = f"leave out a column of names or dates; if these are its labels, declare them: {declare}"
        raise DataError(f"`{node.name}` would have {len(labels):,} labels", str(column), hint)
    if "OrderedLogistic" in _families(node) and not is_ordered:
        raise DataError(f"the data cannot tell the order of `{node.name}`'s labels", node.span, f"list them: {declare}")
    if broken := next((each for each in labels.tolist() if isinstance(each, str) and {"\n", "\r"} & set(each)), None):
        raise DataError(f"a label has no line break, unlike {broken!r}", str(column), "remove it from the cell")
