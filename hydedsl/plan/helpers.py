"""Nodes that a pass adds to a plan. Results do not show them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hydedsl.evaluate.pieces import Piece
from hydedsl.network.expressions import Position, Ref
from hydedsl.network.network import Network, Node
from hydedsl.plan.planner import Plan


def helper_node(owner: Node, purpose: str) -> Node:
    """It has its owner's dimensions and parents. No name in a model can have a backtick."""
    return replace(owner, name=f"{owner.name}`s {purpose}")


def owner_name(name: str) -> str:
    return name.partition("`")[0]


def same_cell(piece: Piece, node: Node) -> Ref:
    """How a piece's law reads a helper of its node."""
    return Ref(
        node.name, tuple(None if at in piece.vector_axes else Position(axis) for at, axis in enumerate(node.axes))
    )


def with_helpers(plan: Plan, values: Mapping[Node, np.ndarray]) -> Plan:
    network = Network(plan.network.dimensions, {**plan.network.nodes, **{node.name: node for node in values}})
    known = replace(plan.known.given({node.name: array for node, array in values.items()}), network=network)
    settled = plan.settled | {node.name for node, array in values.items() if not np.isnan(array).any()}
    return replace(plan, network=network, known=known, settled=settled)
