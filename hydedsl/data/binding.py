"""A network and its data, to the arrays that engines read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hydedsl.data.cells import Placed, fill, mentions, place_entries
from hydedsl.data.dimensions import frame_of
from hydedsl.data.entries import Supply
from hydedsl.data.lines import line_mask
from hydedsl.data.needs import Headings, Needs, signature
from hydedsl.data.sources import Data, gather
from hydedsl.errors import DataError, Diagnostic, listing
from hydedsl.network.expressions import Ref, walk
from hydedsl.network.frame import Frame
from hydedsl.network.network import Network, Role


@dataclass(frozen=True)
class Observations:
    """What the data says of a network.

    `values` has each node that the data mentions: float64 in its full shape, NaN where missing, codes for labels.
    `lines` has each node that has lines: for each cell the index of its line, or -1 where the cell does not exist.
    `sources` says in words where each node's values came from, and `unused` what the model had no use for.
    """

    frame: Frame
    values: Mapping[str, np.ndarray]
    lines: Mapping[str, np.ndarray]
    sources: Mapping[str, str] = field(default_factory=dict)
    unused: tuple[str, ...] = ()
    _parts: Mapping[str, Sequence[Placed]] = field(default_factory=dict, repr=False, compare=False)

    @property
    def observed(self) -> list[str]:
        """The nodes, other than inputs, that have a value in one cell at least."""
        return [name for name, array in self.values.items() if name in self.lines and not np.isnan(array).all()]

    def place(self, node: str, cell: tuple[int, ...]) -> str:
        """Where a cell was given or left blank, as in "catch.csv, row 5, column cpue"; failing that, its source."""
        found = mentions(self._parts.get(node, ()), cell)
        return found[0][0].place(found[0][1]) if found else self.sources.get(node, "the data")

    def has_row(self, node: str) -> np.ndarray:
        """Masks the cells for which the data has a place, blank or not."""
        mask = np.zeros(self.values[node].shape, bool)
        for part in self._parts.get(node, ()):
            codes = np.broadcast_arrays(*part.codes)
            is_labelled = np.min(codes, axis=0) >= 0
            mask[tuple(each[is_labelled] for each in codes)] = True
        return mask


def bind(
    network: Network,
    data: Data | None,
    *,
    frame: Frame | None = None,
    settled: Frame | None = None,
    any_node: bool = False,
    do: Data | None = None,
    code_type: type = np.float64,
) -> Observations:
    """Reads data for a network. Given a `frame`, the data must keep to its labels. It may omit what `do` will set.

    It must keep to those of a `settled` frame too, but that may lack some dimensions.
    `any_node` is for values that are set and not observed, such as starting points: any node may have one,
    a scalar fills every cell, and nothing is required. A narrower `code_type` makes large tables of labels smaller.
    """
    needs = Needs(network, frame or settled, any_node, code_type=code_type)
    supply = gather(needs, data)
    if not any_node:
        _refuse_omissions(needs, supply, do)
    frame = frame or frame_of(needs, supply)
    parts = place_entries(needs, frame, supply.entries)
    values = {name: fill(frame, node, parts[name]) for name, node in network.nodes.items() if name in parts}
    return replace(
        observations_on(network, frame, values),
        sources={name: listing(dict.fromkeys(str(part.column) for part in parts[name]), 3) for name in values},
        unused=tuple(description for _, description in supply.unused),
        _parts=parts,
    )


def observations_on(network: Network, frame: Frame, values: Mapping[str, np.ndarray]) -> Observations:
    """Observations from a frame and arrays that are already known."""
    lines = {name: line_mask(frame, node) for name, node in network.nodes.items() if node.lines}
    return Observations(frame, dict(values), lines)


def _refuse_omissions(needs: Needs, supply: Supply, do: Data | None) -> None:
    """An input that something reads must be given, and a misspelt column must not leave its node unobserved."""
    given = {entry.node.name for entry in supply.entries}
    if do is not None and any(node.role is Role.INPUT and n not in given for n, node in needs.network.nodes.items()):
        given |= {entry.node.name for entry in gather(Needs(needs.network, None, True), do).entries}
    absent = [node for node in needs.network.nodes.values() if node.name not in given]
    spare = [heading for heading, _ in supply.unused]
    problems, headings = [], Headings(spare if absent else [])
    for node in absent:
        if node.role is Role.INPUT and _is_read(needs.network, node.name):
            hint = f"add a column or key `{node.name}`" + (f"; the data has {listing(spare)} unused" if spare else "")
            if near := headings.near(node.name):
                hint = f"the data has `{spare[near[0]]}`: rename it `{node.name}`"
            problems.append(Diagnostic(f"the data does not give the input {signature(node)}", node.span, hint))
        elif spare and needs.is_childless_random(node):
            for heading, description in map(supply.unused.__getitem__, headings.near(node.name)):
                message = f"`{heading}` is not in the model, and `{node.name}` has no data"
                hint = f"if it holds `{node.name}`, rename it so; if not, remove it or give it another name"
                problems.append(Diagnostic(message, description, hint))
    if problems:
        raise DataError(problems)


def _is_read(network: Network, name: str) -> bool:
    terms = (term for node in network.nodes.values() for line in node.lines for term in walk(line))
    return network.graph.out_degree(name) > 0 or any(isinstance(term, Ref) and term.node == name for term in terms)
