"""Puts a program in order, with as few loops over the long axes as its dependencies allow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod

from hydedsl.native.ir import Buffer, Loops, Recurrence, Routine, Value, Write


@dataclass(eq=False)
class Store:
    """One write of a buffer, and those that must come before it."""

    buffer: Buffer
    write: Write
    after: Sequence[Store] = ()


@dataclass
class Nest:
    """Loops whose body works out `values` in order, and then stores. It leaves those in `kept` for later nests."""

    loops: Loops
    stores: list[Store]
    values: list[Value] = field(default_factory=list)
    kept: list[Value] = field(default_factory=list)


@dataclass
class Sweep:
    """A recurrence, and what each of its steps does."""

    recurrence: Recurrence
    body: list[Step]


type Step = Value | Nest | Sweep | Routine
type _Item = Value | Buffer | Store | Recurrence | Routine


def schedule(results: Iterable[Value | Buffer]) -> list[Step]:
    return _Block(None, results).steps


def _is_fill(store: Store) -> bool:
    """Whether it alone sets a buffer to one number to begin with. Others would wait for it, and so miss their nest."""
    return not store.write.value.loops and store.buffer.phases[0] == (store.write,)


class _Block:
    """The steps of one scope. What they need from outer scopes is in `imports`."""

    def __init__(self, scope: Recurrence | None, results: Iterable[_Item]) -> None:
        self.steps: list[Step] = []
        self.imports: dict[_Item, None] = {}
        self._scope = scope
        self._sweeps: dict[Recurrence, Sweep] = {}
        self._computed_in: dict[Value, Nest] = {}
        self._waiting: dict[_Item, int] = {}
        self._users: dict[_Item, list[_Item]] = defaultdict(list)
        self._discover(results)
        self._order()

    def _discover(self, results: Iterable[_Item]) -> None:
        pending = [item for item in results if self._is_local(item)]
        while pending:
            if (item := pending.pop()) not in self._waiting:
                needs = [need for need in self._needs(item) if self._is_local(need)]
                self._waiting[item] = len(needs)
                for need in needs:
                    self._users[need].append(item)
                pending += needs

    def _is_local(self, item: _Item) -> bool:
        # A value with loops is worked out within the nest that uses it, whatever its scope.
        if isinstance(item, Store) or item.scope is self._scope or (isinstance(item, Value) and item.loops):
            return True
        self.imports[item] = None
        return False

    def _needs(self, item: _Item) -> Sequence[_Item]:
        match item:
            case Value():
                return (*item.args, item.detail) if item.op == "load" else item.args
            case Store():
                return (item.write.address, item.write.value, *item.after)
            case Buffer(outcome_of=(cause, _)):
                return (cause,)
            case Routine():
                return [window.buffer for window in item.windows]
            case Buffer():
                stores: list[Store] = []
                for phase in item.phases:
                    stores = [Store(item, write, stores) for write in phase] or stores
                return stores
        return self._plan_sweep(item)

    def _plan_sweep(self, recurrence: Recurrence) -> list[_Item]:
        written = [part for _, write in recurrence.writes for part in (write.address, write.value)]
        body = _Block(recurrence, [*written, *(carry.following for carry in recurrence.carries)])
        for buffer, write in recurrence.writes:
            body.add_nest(write.loops, [Store(buffer, write)])
        self._sweeps[recurrence] = Sweep(recurrence, body.steps)
        initial = [carry.initial for carry in recurrence.carries]
        return [*body.imports, *initial, *(buffer for buffer, _ in recurrence.writes)]

    def _order(self) -> None:
        """Does all that needs no loop, then the smallest loop that is ready, so that large ones gather the most."""
        ready = [item for item, count in self._waiting.items() if not count]
        deferred: dict[Loops, list[Store]] = defaultdict(list)
        while ready or deferred:
            finished: Sequence[_Item] = ()
            if not ready:
                loops = min(deferred, key=lambda loops: prod(loop.length for loop in loops))
                finished = stores = deferred.pop(loops)
                self.add_nest(loops, stores)
            elif isinstance(item := ready.pop(), Store) and item.write.loops and not _is_fill(item):
                deferred[item.write.loops].append(item)
            else:
                self._add(item)
                finished = [item]
            for user in (user for each in finished for user in self._users[each]):
                self._waiting[user] -= 1
                if not self._waiting[user]:
                    ready.append(user)

    def _add(self, item: _Item) -> None:
        match item:
            case Value(loops=()) | Routine():
                self.steps.append(item)
            case Store():
                self.add_nest(item.write.loops, [item])
            case Recurrence():
                self.steps.append(self._sweeps[item])

    def add_nest(self, loops: Loops, stores: list[Store]) -> None:
        nest = Nest(loops, stores)
        pending = [part for store in stores for part in (store.write.address, store.write.value)]
        seen = set()
        while pending:
            value = pending.pop()
            if value.cheap or value in seen:
                continue
            seen.add(value)
            if (earlier := self._computed_in.setdefault(value, nest)) is nest:
                nest.values.append(value)
                pending += value.args
            elif value not in earlier.kept:
                earlier.kept.append(value)
        nest.values.sort(key=lambda value: value.serial)
        self.steps.append(nest)
