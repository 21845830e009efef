"""Collects what a file says of each node, in any format, and checks that it makes a network."""

import graphlib
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from hydedsl import limits
from hydedsl.errors import ModelError, did_you_mean, listing, shown
from hydedsl.formats.memory import without_remembered
from hydedsl.formats.numbers import parse_numbers
from hydedsl.formats.problems import Place, RowPlace
from hydedsl.memory import require_memory
from hydedsl.network.decisions import unordered_pairs
from hydedsl.network.distributions import PROBABILITY_SLACK
from hydedsl.network.labels import Label, as_label
from hydedsl.network.network import Role
from hydedsl.network.tables import Table, decision_table, network_of

_MOST_PARENTS = 31
_MOST_STATES = 1_000_000
_BYTES_A_CELL = 16
# A row this near to 1 is left alone, so that a network that is saved and loaded keeps every digit.
_ROUNDING = 1e-12


@dataclass(slots=True)
class Variable:
    """`name` and the keys of `codes` are what the rest of the file calls it and its states."""

    name: str
    codes: dict[str, int]
    place: Place
    true_name: str
    labels: tuple[Label, ...]
    role: Role

    def code(self, state: str, place: Place) -> int:
        if state not in self.codes:
            hint = f"its states are {listing(map(shown, self.codes))}"
            raise ModelError(f"{shown(self.name)} has no state {shown(state)}", place, hint)
        return self.codes[state]


@dataclass(slots=True)
class Family:
    """A node with its parents. Its rows run over the parents' states, with the last parent's varying fastest."""

    child: Variable
    parents: list[Variable]
    shape: tuple[int, ...]
    place: Place
    probabilities: np.ndarray | None = None

    @property
    def name(self) -> str:
        return self.child.name

    @property
    def width(self) -> int:
        return self.shape[-1]

    @property
    def row_count(self) -> int:
        return prod(self.shape[:-1])

    def numbers(self, text: str, place: Place) -> np.ndarray:
        """A whole table's numbers, as they come."""
        return parse_numbers(text, prod(self.shape), self.name, place)

    def fill(self, numbers: np.ndarray, place: Place | RowPlace, are_weights: bool = False) -> None:
        rows = np.ascontiguousarray(numbers).reshape(-1, self.width)
        if self.child.role is not Role.UTILITY:
            rows = distributions(rows, self.subject, place, are_weights)
        elif not (is_finite := np.isfinite(rows)).all():
            row = int(is_finite.argmin())
            message = f"the utility of {self.subject(row)} is {rows[row, 0]:g}"
            raise ModelError(message, place(row) if callable(place) else place, "it must be a finite number")
        self.probabilities = rows.reshape(self.shape)

    def subject(self, row: int) -> str:
        codes = zip(self.parents, np.unravel_index(row, self.shape[:-1]), strict=True) if self.parents else ()
        given = ", ".join(f"{shown(parent.name)} = {shown(list(parent.codes)[code])}" for parent, code in codes)
        return f"{shown(self.name)} given {given}" if given else shown(self.name)


def distributions(
    rows: np.ndarray, subject: Callable[[int], str], place: Place | RowPlace, are_weights: bool = False
) -> np.ndarray:
    """The rows, rescaled in place to sum to 1. Unless they `are_weights`, they must nearly do so already."""
    with np.errstate(all="ignore"):
        sums = rows.sum(1)
    gaps = abs(sums - 1)
    if rows.min() >= 0 and gaps.max() <= _ROUNDING:
        return rows
    is_scalable = (sums > 0) & (sums < np.inf) if are_weights else gaps <= PROBABILITY_SLACK + _ROUNDING
    is_valid = is_scalable & (rows >= 0).all(1)
    if not is_valid.all():
        row = int(is_valid.argmin())
        wrong = [number for number in rows[row] if not 0 <= number < np.inf]
        fault = f"include {wrong[0]:g}" if wrong else f"sum to {sums[row]:g}, not to 1"
        raise ModelError(f"the probabilities of {subject(row)} {fault}", place(row) if callable(place) else place)
    rows /= np.where(gaps > _ROUNDING, sums, 1)[:, None]
    return rows


def require_few_states(count: int, name: str, place: Place) -> None:
    if count > _MOST_STATES:
        raise ModelError(f"{shown(name)} has more than the limit of {_MOST_STATES:,} states", place)


class Assembly:
    """Takes each node's declaration, and later its family, which the reader then fills unless it is a decision's.

    `remembered` has what the file says under that name, by decision.
    """

    def __init__(self, file: str) -> None:
        self._file = file
        self.remembered: dict[str, str] = {}
        self._variables: dict[str, Variable] = {}
        self._families: dict[str, Family] = {}
        self._true_names: set[str] = set()
        self._labels: dict[tuple[str, ...], tuple[Label, ...]] = {}  # Most nodes share their states with others.
        self._room = limits.CELLS

    def declare(
        self,
        name: str,
        states: Sequence[str],
        place: Place,
        true_name: str = "",
        true_states: Sequence[str] = (),
        role: Role = Role.RANDOM,
    ) -> None:
        """The true name and states are for a file whose identifiers only stand in for them."""
        if role is Role.UTILITY:
            states = true_states = ()  # Some tools give it a dummy.
        true_name, texts = true_name or name, tuple(true_states or states)
        if not name:
            raise ModelError("this node has no name", place)
        if name in self._variables or true_name in self._true_names:
            raise ModelError(f"the node {shown(true_name)} is declared twice", place)
        require_few_states(len(states), name, place)
        if not states and role is not Role.UTILITY:
            raise ModelError(f"{shown(name)} has no states", place)
        for spellings in (states, texts):
            if len(set(spellings)) < len(spellings):
                raise ModelError(f"{shown(name)} has the state {shown(repeated(spellings))} twice", place)
        if texts not in self._labels:
            self._labels[texts] = _labels(texts)
        codes = {state: code for code, state in enumerate(states)}
        self._variables[name] = Variable(name, codes, place, true_name, self._labels[texts], role)
        self._true_names.add(true_name)

    def _variable(self, name: str, place: Place) -> Variable:
        if name not in self._variables:
            near = did_you_mean(name[:100], (known for known in self._variables if known.isprintable()))
            raise ModelError(f"there is no node {shown(name)}", place, near)
        return self._variables[name]

    def family(self, name: str, parents: Sequence[str], place: Place) -> Family:
        """Refuses a table that is too large before anything is allocated for it."""
        child, given = self._variable(name, place), [self._variable(parent, place) for parent in parents]
        if child.role is Role.DECISION and name in self._families and self._families[name].parents == given:
            return self._families[name]  # aGrUM has written some twice.
        if name in self._families:
            raise ModelError(f"{shown(name)} has a second table", place)
        if len(set(parents)) < len(parents):
            raise ModelError(f"{shown(name)} has the parent {shown(repeated(parents))} twice", place)
        if utility := next((parent for parent in given if parent.role is Role.UTILITY), None):
            raise ModelError(f"the utility {shown(utility.name)} cannot be a parent of {shown(name)}", place)
        if child.role is Role.DECISION:
            self._families[name] = Family(child, given, (), place)
            return self._families[name]
        shape = (*[len(parent.codes) for parent in given], len(child.codes) or 1)
        self._room -= prod(shape[: _MOST_PARENTS + 1])
        if self._room < 0:
            message = f"the full table of {shown(name)} takes the network past the limit of {limits.CELLS:,} cells"
            raise ModelError(message, place)
        if len(given) > _MOST_PARENTS:
            raise ModelError(f"{shown(name)} has more than the limit of {_MOST_PARENTS} parents", place)
        require_memory(_BYTES_A_CELL * prod(shape), ModelError, f"the full table of {shown(name)}", place)
        family = self._families[name] = Family(child, given, shape, place)
        return family

    def tables(self) -> list[Table]:
        if not self._variables:
            raise ModelError("this file has no nodes", f"{self._file}:1")
        tables, places = [], {}
        for variable in self._variables.values():
            family = self._families.get(variable.name)
            name, parents = variable.true_name, tuple([each.true_name for each in family.parents]) if family else ()
            if variable.role is Role.DECISION:
                tables.append(decision_table(name, variable.labels, parents))
            elif family and family.probabilities is not None:
                tables.append(Table(name, variable.labels, parents, family.probabilities, variable.role))
            else:
                numbers = "utilities" if variable.role is Role.UTILITY else "probabilities"
                raise ModelError(f"{shown(variable.name)} has no table of {numbers}", variable.place)
            places[name] = (family or variable).place
        _refuse_cycles(tables, places)
        if sum(table.role is Role.DECISION for table in tables) < 2:
            return tables
        for first, second in unordered_pairs(network_of(tables)):
            message = f"nothing says which of {shown(first.name)} and {shown(second.name)} is decided first"
            raise ModelError(message, places[second.name], "add an arc from the earlier to the later")
        counts = {self._variables[name].true_name: count for name, count in self.remembered.items()}
        return without_remembered(tables, counts)


def repeated(texts: Sequence[str]) -> str:
    return Counter(texts).most_common(1)[0][0]


def _labels(states: Sequence[str]) -> tuple[Label, ...]:
    """States that the language would take for one label (`1` and `01`), or for none (`1e999`), go in single quotes.

    All of a clash are quoted, so that evidence of `01` is an error, and is never taken for the state `1`.
    """
    labels = [as_label(state) for state in states]
    uses = Counter(labels)
    for at, label in enumerate(labels):
        if uses[label] > 1 or (isinstance(label, int | float) and abs(label) > sys.float_info.max):
            quoted = f"'{states[at]}'"
            while quoted in uses:
                quoted = f"'{quoted}'"
            labels[at] = quoted
    return tuple(labels)


def _refuse_cycles(tables: Sequence[Table], places: Mapping[str, Place]) -> None:
    try:
        graphlib.TopologicalSorter({table.name: table.parents for table in tables}).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        message = f"{shown(cycle[0])} is its own ancestor, by way of {listing(map(shown, cycle[1:]))}"
        raise ModelError(message, places[cycle[0]]) from None
