"""From a plan to factors: a table for each piece over the discrete cells that it reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import networkx as nx
import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.evaluate.chances import log_chances
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.faults import parameter_faults
from hydedsl.evaluate.laws import Branch, Distribution, certain_value, resolve
from hydedsl.evaluate.order import components, in_order
from hydedsl.evaluate.pieces import Piece, Site, by_node, cells_in
from hydedsl.inference.exact.columns import MOST_TABULATED, Columns, Variables, grid
from hydedsl.inference.exact.graph import Block, FactorGraph, OutOfReach, pack
from hydedsl.inference.exact.splitting import Splitter
from hydedsl.network.expressions import Lag, walk
from hydedsl.network.network import Network, reachable
from hydedsl.plan import Plan
from hydedsl.plan.planner import is_discrete
from hydedsl.results.answer import known_states

_MOST_STATES = 100_000
_MOST_SHARES = 30
_MOST_UNSPLIT = 2**18  # Entries in the table of a term.
_LEAST_SAFE_LOG = -700  # Below this, a ratio of likelihoods is about to underflow.


@dataclass(frozen=True)
class Tabulated:
    """`log_scale` has been taken out of the likelihoods. `gaussian` are the pieces that read or are continuous cells.

    `drawn` names the hidden nodes that are random. `values` are the tables of the terms that were asked for.
    """

    known: Evaluator
    variables: Variables
    blocks: list[Block]
    log_scale: float
    gaussian: list[Piece]
    drawn: frozenset[str]
    values: list[Block]

    def graph(self) -> FactorGraph:
        return FactorGraph(self.variables.sizes(), pack(self.blocks))


def tabulate(plan: Plan, unknown: Sequence[Piece], split: bool = True, terms: Sequence[Piece] = ()) -> Tabulated:
    """`unknown` must hold all the pieces that they, the plan's observed ones or the `terms` read.

    Terms are computed from discrete cells alone. They get a table of their values, however many those are.
    """
    return _Tabulator(plan, unknown, split).run(terms)


class _Tabulator:
    def __init__(self, plan: Plan, unknown: Sequence[Piece], split: bool) -> None:
        network = Network(plan.network.dimensions, dict(plan.network.nodes))
        self._known = replace(plan.known.given({}), network=network)
        self._plan, self._split, self._pieces = plan, split, by_node(unknown)
        self._variables = Variables()
        self._ready: list[Piece] = []
        self._blocks: list[Block] = []
        self._doubts: list[tuple[Block, Exception]] = []
        self._log_scale = 0.0
        self._likelihoods: list[Block] = []  # Their tables are logarithms, with a peak of 0.

    def run(self, terms: Sequence[Piece]) -> Tabulated:
        graph = nx.DiGraph()
        graph.add_nodes_from(self._pieces)
        graph.add_edges_from(
            (p, name)
            for name, pieces in self._pieces.items()
            for each in pieces
            for p in sorted(each.parents)
            if p in graph
        )
        smooth = reachable(
            graph, (n for n, pieces in self._pieces.items() if any(p.is_random and not is_discrete(p) for p in pieces))
        )
        for name, pieces in self._pieces.items():
            self._variables.add(name, np.broadcast_to(cells_in(pieces), pieces[0].mask.shape), name not in smooth)
        gaussian: list[Piece] = []
        for names, is_cycle in components(graph):
            pieces = [piece for name in names for piece in self._pieces[name]]
            if names[0] in smooth:
                gaussian += map(self._smaller, pieces)
            elif is_cycle:
                self._find_recursive_states(pieces)
            else:
                for piece in pieces:
                    self._settle(self._smaller(piece))
        for piece in map(self._smaller, self._plan.observed):
            columns = self._columns(piece)
            if columns.continuous or (piece.event_axes and piece.node.name in smooth):
                gaussian.append(piece)
            else:
                self._add_likelihood(piece, columns)
        self._leave_logs()
        values = list(map(self._values, terms))
        for piece in self._ready:
            self._add_distribution(piece)
        drawn = frozenset(
            p.node.name for p in self._ready if p.is_random and p.node.name not in self._plan.network.nodes
        )
        tabulated = Tabulated(self._known, self._variables, self._blocks, self._log_scale, gaussian, drawn, values)
        self._raise_doubts(tabulated)
        return tabulated

    def _columns(self, piece: Piece) -> Columns:
        return Columns(self._known, self._variables, piece, piece.law)

    def _smaller(self, piece: Piece) -> Piece:
        def add_hidden(hidden: Piece) -> None:
            self._variables.add(hidden.node.name, hidden.mask, is_discrete=True)
            self._settle(hidden)

        is_whole = piece.table or not self._split
        return piece if is_whole else Splitter(self._known, self._variables, piece, add_hidden).split()

    def _settle(self, piece: Piece) -> None:
        self._add_states(piece)
        self._ready.append(piece)

    def _find_recursive_states(self, pieces: Sequence[Piece]) -> None:
        """Each round finds the states of one more step, so there are no more rounds than steps."""
        time = self._plan.network.time
        pieces = [piece for block in in_order(pieces, self._known) for piece in block.pieces]
        for name in {piece.node.name for piece in pieces if piece.node.labels is None}:
            # A piece that reads both known steps and its own has no states to start from otherwise.
            given = self._known.values[name]
            self._variables.states[name] = np.unique(given[~np.isnan(given)])
        for _ in range(len(self._plan.frame.labels[time.name]) if time else 1):
            if not sum(map(self._add_states, pieces)):
                break
        self._ready += pieces

    def _add_states(self, piece: Piece) -> bool:
        """Adds the values that a piece can take to its node's, and says whether any was new."""
        node, states = piece.node, self._variables.states
        if (found := known_states(node, self._plan.frame)) is None:
            if not (columns := self._columns(piece)).combinations:
                return False
            found = np.concatenate([outcomes(piece, branch) for branch in self._tried(piece, columns)[1]], axis=None)
            found = np.union1d(states[node.name], found[~np.isnan(found)])
        before, states[node.name] = len(states[node.name]), found
        if len(states[node.name]) > _MOST_STATES:
            raise OutOfReach(f"`{_owner(piece)}` can take more than {_MOST_STATES:,} values", _owner(piece))
        return len(states[node.name]) > before

    def _tried(self, piece: Piece, columns: Columns, *more: np.ndarray) -> tuple[Site, list[Branch], list[np.ndarray]]:
        """The piece's law in each combination of its parents' states, and of `more` axes, whose values are given."""
        count = columns.combinations * prod(map(len, more))
        if count * columns.cells > MOST_TABULATED:
            name, entries = _owner(piece), float(count * columns.cells)
            raise OutOfReach(f"the table of `{name}` would have {entries:.2g} entries", name)
        values = grid([*columns.states, *more])
        site = piece.site(draws=count)
        evaluator = columns.evaluator(dict(zip(columns.discrete, values, strict=False)), count)
        return site, resolve(evaluator, site), values[len(columns.discrete) :]

    def _add_distribution(self, piece: Piece) -> None:
        if block := self._as_written(piece):
            self._blocks.append(block)
            return
        columns, states = self._columns(piece), self._variables.states[piece.node.name]
        site, branches, [value] = self._tried(piece, columns, states)
        logs = log_chances(site, branches, value.reshape(-1, *[1] * len(piece.cells.shape)), slack=0)
        own = np.broadcast_to(piece.cells.read(self._variables.ids[piece.node.name]), piece.cells.shape).ravel()
        members = np.column_stack([columns.ids(columns.discrete), own])
        tables = np.exp(_by_cell(logs, site, (*map(len, columns.states), len(states))))
        self._blocks.append(self._defined(Block(members, tables, own), site, branches, 1 / max(1, len(states))))

    def _as_written(self, piece: Piece) -> Block | None:
        """A table whose parents are all variables, with a state for each of its rows."""
        if not piece.table:
            return None
        (parents, chances), variables = piece.table, self._variables
        sizes = [len(variables.states.get(name, ())) for name in parents]
        if sizes != list(chances.shape[:-1]) or any(self._known.network.nodes[name].labels is None for name in parents):
            return None
        members = np.array([[variables.ids[name] for name in (*parents, piece.node.name)]])
        return Block(members, chances[None], members[:, -1])

    def _values(self, term: Piece) -> Block:
        if (columns := self._columns(term)).combinations > _MOST_UNSPLIT:
            columns = self._columns(term := self._smaller(term))
        site, branches, _ = self._tried(term, columns)
        tables = _by_cell(certain_value(branches), site, tuple(map(len, columns.states)))
        return Block(columns.ids(columns.discrete), tables)

    def _add_likelihood(self, piece: Piece, columns: Columns) -> None:
        site, branches, _ = self._tried(piece, columns)
        value = piece.cells.read(self._known.values[piece.node.name])[None]
        logs = _by_cell(log_chances(site, branches, value), site, tuple(map(len, columns.states)))
        block = self._scaled(Block(columns.ids(columns.discrete), logs))
        self._likelihoods.append(self._defined(block, site, branches, 0.0))

    def _scaled(self, block: Block) -> Block:
        """Moves the peak of each table of logarithms into the scale."""
        logs = block.tables
        peak = np.nan_to_num(np.fmax.reduce(logs, axis=tuple(range(1, logs.ndim)), keepdims=True), nan=0, neginf=0)
        self._log_scale += float(peak.sum()) * (len(block.members) // len(logs))
        return block._replace(tables=logs - peak)

    def _leave_logs(self) -> None:
        """An outlier would round a state's likelihood to 0, so then those with the same parents are joined first."""
        blocks = self._likelihoods
        if any(((block.tables < _LEAST_SAFE_LOG) & (block.tables > -np.inf)).any() for block in blocks):
            shapes = dict.fromkeys(block.tables.shape[1:] for block in blocks)
            blocks = [self._scaled(_summed([b for b in blocks if b.tables.shape[1:] == shape])) for shape in shapes]
            blocks = list(map(_in_shares, blocks))
        self._blocks += [block._replace(tables=np.exp(block.tables)) for block in blocks]

    def _defined(self, block: Block, site: Site, branches: list[Branch], stand_in: float) -> Block:
        if (undefined := np.isnan(block.tables)).any():
            node, frame = site.piece.node, self._plan.frame
            faults = [fault for branch in branches for fault in parameter_faults(site, branch)]
            name = frame.cell_name(node, faults[0].cell) if faults and "\n" not in node.name else _owner(site.piece)
            message = f"{name} is undefined for some values of its parents" + "".join(
                f": {f.words}" for f in faults[:1]
            )
            whole = np.broadcast_to(undefined, (len(block.members), *undefined.shape[1:]))
            # A computed cell whose lag reaches before the first step is NaN, and no mistake.
            is_early = not site.piece.is_random and any(isinstance(term, Lag) for term in walk(site.piece.law))
            error = (
                OutOfReach(message, _owner(site.piece)) if is_early else InferenceError(message, site.piece.law.span)
            )
            self._doubts.append((Block(block.members, whole), error))
            block = block._replace(tables=np.where(undefined, stand_in, block.tables))
        return block

    def _raise_doubts(self, tabulated: Tabulated) -> None:
        """A law that is undefined for some states of its parents is a mistake only if they can have those states."""
        graph = tabulated.graph() if self._doubts else None
        for undefined, error in self._doubts:
            assert graph
            probe = undefined._replace(tables=np.ones(undefined.tables.shape))
            beliefs = graph.solve(graph.nothing_found(), np.zeros(len(graph.sizes), np.int8), pack([probe])).beliefs
            if beliefs[undefined.tables.ravel()].any():
                raise error


def _summed(blocks: Sequence[Block]) -> Block:
    """Tables of one shape, added up wherever their members are the same."""
    shape = blocks[0].tables.shape[1:]
    members, which = np.unique(np.concatenate([block.members for block in blocks]), axis=0, return_inverse=True)
    tables = np.zeros((len(members), *shape))
    np.add.at(tables, which, np.concatenate([np.broadcast_to(b.tables, (len(b.members), *shape)) for b in blocks]))
    return Block(members, tables)


def _in_shares(block: Block) -> Block:
    """Each table of logarithms as equal shares, enough of them that none underflows."""
    logs = block.tables
    least = np.min(logs, axis=tuple(range(1, logs.ndim)), initial=0, where=logs > -np.inf)
    shares = np.ceil(least / _LEAST_SAFE_LOG).clip(1, _MOST_SHARES).astype(np.int64)
    return Block(block.members.repeat(shares, axis=0), (logs.T / shares).T.repeat(shares, axis=0))


def _owner(piece: Piece) -> str:
    return piece.node.name.partition("\n")[0]


def outcomes(piece: Piece, branch: Branch) -> np.ndarray:
    """The values that one branch of a discrete piece can give, in any of its cells."""
    law, name = branch.outcome, _owner(piece)
    if not isinstance(law, Distribution):
        return law if branch.taken is None else np.where(branch.taken > 0, law, np.nan)
    lower, upper = law.bounds()
    ends = [np.ceil(lower), np.floor(upper)]
    if censoring := law.censoring:
        if any((bound % 1 > 0).any() for bound in (censoring.lower, censoring.upper) if bound is not None):
            raise OutOfReach(f"`{name}` is a count that is censored between whole numbers", name)
        ends = [np.clip(end, censoring.lower, censoring.upper) for end in ends]
    least, most = np.fmin.reduce(ends[0], axis=None), np.fmax.reduce(ends[1], axis=None)
    if piece.event_axes or not law.family.discrete or not most - least < _MOST_STATES:
        raise OutOfReach(f"`{name}` is latent, and does not have a short list of values", name)
    return np.arange(least, most + 1)


def _by_cell(logs: np.ndarray, site: Site, shape: tuple[int, ...]) -> np.ndarray:
    """From by trial and cell to a table for each cell, or one for all if they do not differ."""
    cells = site.shape[1:] if prod(logs.shape[1:]) > 1 else [1] * (len(site.shape) - 1)
    return np.broadcast_to(logs, (site.shape[0], *cells)).reshape(site.shape[0], -1).T.reshape((-1, *shape))
