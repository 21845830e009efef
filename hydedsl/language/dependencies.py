"""Follows what each line reads, to find cycles, and lags that reach before the first step."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

import networkx as nx

from hydedsl.errors import counted
from hydedsl.language.coverage import Coverage, Interval, Ruler
from hydedsl.language.outcomes import outcomes
from hydedsl.language.problems import Problems, excerpt
from hydedsl.language.scope import Symbols
from hydedsl.network import expressions as e
from hydedsl.network.laws import Choice, Point
from hydedsl.network.network import Network, Role

type _LineKey = tuple[str, int]

# A recursion without a start would otherwise be followed back one step at a time.
_MOST_VISITS = 64


@dataclass(frozen=True, slots=True)
class _Read:
    ref: e.Ref
    rebound: frozenset[str]  # The dimensions that a `for` around it binds.
    is_guarded: bool  # By a condition that the time or the data may settle.


class Dependencies:
    def __init__(self, coverages: Mapping[str, Coverage], ruler: Ruler, symbols: Symbols) -> None:
        self._coverages, self._ruler, self._symbols = coverages, ruler, symbols
        self._time = symbols.dimensions.time
        self._reads = cache(lambda key: list(self._find_reads(key)))
        self._intervals = cache(lambda key, axis: coverages[key[0]].intervals(key[1], axis))

    def check_cycles(self, network: Network, problems: Problems) -> None:
        for names in nx.strongly_connected_components(network.graph):
            if len(names) > 1 or any(network.graph.has_edge(name, name) for name in names):
                graph = self._line_graph(names)
                instant = nx.DiGraph([arc for arc in graph.edges(data=True) if not arc[2]["lagged"]])
                if not self._report_cycles(instant, problems):
                    self._report_hindsight(graph, problems)

    def _line_graph(self, names: set[str]) -> nx.DiGraph:
        """An arc from each line to those that it reads."""
        graph = nx.DiGraph()
        for name in sorted(names & self._coverages.keys()):
            for key in self._keys(name):
                for read in self._reads(key):
                    if read.ref.data or read.ref.node not in names or read.ref.node not in self._coverages:
                        continue
                    lagged = any(self._is_lagged(index, read) for index in read.ref.indices)
                    for line in self._coverages[read.ref.node].lines_in(self._region(key, read)):
                        arc = key, (read.ref.node, line)
                        if not (lagged and graph.has_edge(*arc)):
                            graph.add_edge(*arc, lagged=lagged, read=read)
        return graph

    def _report_cycles(self, graph: nx.DiGraph, problems: Problems) -> bool:
        found = False
        for keys in nx.strongly_connected_components(graph):
            start = min(keys, key=self._position)
            following = next((key for key in graph[start] if key in keys), None)
            if following is None:
                continue
            found = True
            names = [name for name, _ in [start, *nx.shortest_path(graph, following, start)]]
            path = " needs ".join(f"`{name}`" for name in names[:6]) + f" ... needs `{names[-1]}`" * (len(names) > 6)
            hint = "a node cannot rest on itself"
            if self._time:
                hint += f", except at an earlier step: `[{self._time.name} - 1]`"
            problems.add(f"this makes a cycle: {path}", graph.edges[start, following]["read"].ref.span, hint)
        return found

    def _report_hindsight(self, graph: nx.DiGraph, problems: Problems) -> None:
        """A lag does not break a cycle that also reads the last step."""
        for keys in nx.strongly_connected_components(graph):
            for key, other, read in graph.edges(sorted(keys), data="read"):
                if other in keys and self._reads_last_step(read):
                    message = (
                        f"this makes a cycle: {excerpt(read.ref.span)} reads the last step, which rests on `{key[0]}`"
                    )
                    problems.add(message, read.ref.span, "read only the same step or earlier ones")
                    return

    def _reads_last_step(self, read: _Read) -> bool:
        axes = self._symbols.nodes[read.ref.node].axes
        return not read.is_guarded and any(
            index is None or index == e.Anchor(axis, e.End.LAST)
            for axis, index in zip(axes, read.ref.indices, strict=True)
            if self._time and axis == self._time.name
        )

    def check_lags(self, problems: Problems) -> None:
        """Starts from the earliest step of each random line, and goes on through the deterministic lines it needs."""
        if self._time is None:
            return
        whole = self._ruler.whole(self._time.name)
        roots = [
            name for name, coverage in self._coverages.items() if coverage.node.role in (Role.RANDOM, Role.UTILITY)
        ]
        pending = [(key, whole) for name in roots for key in self._keys(name)]
        earliest: dict[_LineKey, int] = {}
        visits: Counter[_LineKey] = Counter()
        reported = set()
        while pending:
            key, needed = pending.pop()
            steps = self._steps(key, needed)
            if steps is None or steps[0] >= earliest.get(key, whole[1] + 1) or visits[key] > _MOST_VISITS:
                continue
            earliest[key] = steps[0]
            visits[key] += 1
            for read in self._reads(key):
                if read.is_guarded:
                    continue
                reach = self._reach(read)
                if reach <= (0 if self._time.name in read.rebound else steps[0]) or not self._is_certain(key):
                    pending += self._needs(key, read, steps)
                elif key not in reported:
                    reported.add(key)
                    self._report_lag(key, read, reach, problems)

    def _is_certain(self, key: _LineKey) -> bool:
        """Whether the line's first step is known without data."""
        return self._coverages[key[0]].is_certain

    def _steps(self, key: _LineKey, needed: Interval) -> Interval | None:
        """The first and last of the needed steps at which a line has cells."""
        axis = self._time_axis(key[0])
        if axis is None:
            return self._ruler.whole(self._time.name) if self._time else None
        overlaps = [(max(start, needed[0]), min(stop, needed[1])) for start, stop in self._intervals(key, axis)]
        overlaps = [(start, stop) for start, stop in overlaps if start <= stop]
        return (overlaps[0][0], overlaps[-1][1]) if overlaps else None

    def _needs(self, key: _LineKey, read: _Read, steps: Interval) -> Iterator[tuple[_LineKey, Interval]]:
        """The lines of a deterministic node that these steps read, each with the steps of it that they read."""
        name = read.ref.node
        if read.ref.data or name not in self._coverages or self._symbols.nodes[name].role is not Role.DETERMINISTIC:
            return
        axis, region = self._time_axis(name), self._region(key, read, steps)
        if axis is not None:
            index = read.ref.indices[axis]
            is_clear = index is None or isinstance(index, e.Position | e.Lag | e.Anchor)
            if not (is_clear and self._is_certain(key) and region[axis]):
                return
            steps = region[axis][0][0], region[axis][-1][1]
        yield from (((name, line), steps) for line in self._coverages[name].lines_in(region))

    def _report_lag(self, key: _LineKey, read: _Read, reach: int, problems: Problems) -> None:
        name = key[0]
        node, axis = self._coverages[name].node, self._time_axis(name)
        hint = None
        if axis is not None and not read.rebound & {node.axes[axis]}:
            line = node.lines[key[1]]
            indexes = [f":{each}" if at in line.vector_axes else each for at, each in enumerate(node.axes)]
            indexes[axis] = "first" if reach == 1 else f"first .. first + {reach - 1}"
            start = f"{name}[{', '.join(indexes)}] {'=' if isinstance(line.law, Point) else '~'} ..."
            hint = f"start it with a line of its own for {counted(reach, 'step')}: `{start}`"
        problems.add(f"{excerpt(read.ref.span)} reaches before the first step", read.ref.span, hint)

    def _keys(self, name: str) -> list[_LineKey]:
        return [(name, line) for line in range(len(self._coverages[name].node.lines))]

    def _position(self, key: _LineKey) -> int:
        span = self._coverages[key[0]].node.lines[key[1]].span
        return span.start if span else 0

    def _time_axis(self, name: str) -> int | None:
        axes = self._symbols.nodes[name].axes
        return next((at for at, axis in enumerate(axes) if self._symbols.dimensions.is_time(axis)), None)

    def _lags(self, lag: e.Lag) -> tuple[int, int]:
        """The shortest and the longest. Where the data gives them, they are taken to be 1."""
        possible = outcomes(lag.steps, self._symbols) or (1,)
        return int(min(possible)), int(max(possible))

    def _reach(self, read: _Read) -> int:
        return max((self._lags(index)[1] for index in read.ref.indices if isinstance(index, e.Lag)), default=0)

    def _is_lagged(self, index: e.Expr | None, read: _Read) -> bool:
        if not isinstance(index, e.Lag) or index.dimension in read.rebound:
            return False
        return read.is_guarded or self._lags(index)[0] > 0

    def _region(self, key: _LineKey, read: _Read, steps: Interval | None = None) -> list[list[Interval]]:
        """The cells that a line reads through one reference; given `steps`, only those that these steps read."""
        node = self._coverages[key[0]].node
        own = {axis: at for at, axis in enumerate(node.axes) if at not in node.lines[key[1]].vector_axes}
        region = []
        for axis, index in zip(self._symbols.nodes[read.ref.node].axes, read.ref.indices, strict=True):
            intervals = [self._ruler.whole(axis)]
            if isinstance(index, e.Anchor):
                intervals = [(self._ruler.place(index),) * 2]
            elif (
                isinstance(index, e.Position | e.Lag) and index.dimension == axis and axis in own.keys() - read.rebound
            ):
                is_time = self._symbols.dimensions.is_time(axis)
                intervals = [steps] if steps and is_time else self._intervals(key, own[axis])
                if isinstance(index, e.Lag):
                    shortest, longest = self._lags(index)
                    intervals = [
                        (max(start - longest, 0), stop - shortest) for start, stop in intervals if stop >= shortest
                    ]
            region.append(intervals)
        return region

    def _find_reads(self, key: _LineKey) -> Iterator[_Read]:
        pending: list[tuple[e.Term, frozenset[str], bool]] = [
            (self._coverages[key[0]].node.lines[key[1]].law, frozenset(), False)
        ]
        while pending:
            term, rebound, is_guarded = pending.pop()
            inner = [(child, is_guarded) for child in e.children(term)]
            match term:
                case e.Ref():
                    yield _Read(term, rebound, is_guarded)
                case e.Over(dimension):
                    rebound |= {dimension}
                case e.Reduce(_, over, body, where):
                    rebound |= set(over)
                    if where:
                        inner = [(body, True), (where, is_guarded)]
                case e.Cases(conditions, branches) | Choice(conditions, branches) if any(
                    map(self._may_guard, conditions)
                ):
                    inner = [(conditions[0], is_guarded), *((part, True) for part in (*conditions[1:], *branches))]
                case e.Apply("and" | "or", (first, *others)) if self._may_guard(first):
                    inner = [(first, is_guarded), *((part, True) for part in others)]
            pending += [(child, rebound, flag) for child, flag in reversed(inner)]

    def _may_guard(self, condition: e.Term) -> bool:
        """Whether the time or the data can keep a branch from the first steps."""
        if isinstance(condition, e.Ref):
            return condition.data or self._symbols.nodes[condition.node].role is not Role.RANDOM
        return isinstance(condition, e.Position) or any(map(self._may_guard, e.children(condition)))
