"""What an expression can see: the model's nodes, and the dimensions that its line and any `for` have bound."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from hydedsl.language import syntax as s
from hydedsl.language.dimensions import Dimensions, Shape
from hydedsl.network.expressions import Expr, Term, references
from hydedsl.network.labels import Labels
from hydedsl.network.network import Role


@dataclass(frozen=True, slots=True)
class Value:
    """A checked expression. With `labels` its entries are codes of them, and otherwise numbers.

    `known` is what it comes to, if it rests on constants alone; a scalar there stands for all its entries.
    """

    expr: Expr
    shape: Shape = ()
    labels: Labels | None = None
    known: np.ndarray | None = None


@dataclass(frozen=True, slots=True)
class Signature:
    """What the readers of a node need to know of it."""

    role: Role
    axes: tuple[str, ...]
    labels: Labels | None = None
    finite: bool = True
    outcomes: tuple[float, ...] | None = None  # Every number that it can be, if they are few.
    is_fixed: bool = False  # It is an input, or a function of inputs and constants.
    is_learned: bool = False
    is_broken: bool = False  # A mistake in its statements leaves open what it holds.
    known: np.ndarray | None = field(default=None, compare=False)


@dataclass
class Symbols:
    dimensions: Dimensions
    nodes: dict[str, Signature]
    conditions: set[str] = field(default_factory=set)  # The nodes that are used as conditions.
    read_as_text: set[str] = field(default_factory=set)  # Those without labels that are compared with text.

    def is_finite(self, term: Term) -> bool:
        """Whether a term is a function of finite nodes and inputs."""
        read = (self.nodes[ref.node] for ref in references(term))
        return all(node.finite or node.role is Role.INPUT for node in read)


@dataclass(frozen=True, slots=True)
class Scope:
    """`lower` is the way into the whole language of expressions, for the modules that each check one part of it."""

    symbols: Symbols
    lower: Callable[[s.Expression, Scope, Labels | None], Value]
    bound: frozenset[str] = frozenset()
    vector_axes: tuple[str, ...] = ()
    has_other_lines: bool = False
    is_guarded: bool = False  # By the condition of an `if`, a `match` or a `for`.
    is_idle: bool = False  # Constants decide whether this branch is taken, so it need not suit them.

    @property
    def dimensions(self) -> Dimensions:
        return self.symbols.dimensions

    @property
    def is_always_reached(self) -> bool:
        """Whether every cell of the node computes this expression."""
        return not (self.has_other_lines or self.is_guarded)
