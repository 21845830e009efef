"""Nodes of a PyTensor graph, in a form that `match` can take apart."""

from typing import Any


def operation_name(op: Any) -> str:
    """Of what is done to each entry or each matrix, whatever spreads it over an array."""
    return type(getattr(op, "scalar_op", None) or getattr(op, "core_op", op)).__name__


def parts(variable: Any) -> tuple[str, list[Any]]:
    node = variable.owner
    return (operation_name(node.op), node.inputs) if node else ("", [])
