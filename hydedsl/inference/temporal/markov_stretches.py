"""The best path of one long series, with the densities of its data worked out for a stretch of steps at a time.

A table for all the steps would be by far the largest array, and fresh memory costs more than the arithmetic on it.
"""

from collections.abc import Iterator
from contextlib import suppress
from math import prod

import numpy as np

from hydedsl.evaluate.chances import is_at_hand
from hydedsl.inference.temporal.markov_system import Layout, System, assembled, checked, system_of
from hydedsl.inference.temporal.markov_tables import Table, table_of, varying
from hydedsl.kernels.trellis import Wiring
from hydedsl.plan.trellis import Trellis

_ENTRIES_AT_ONCE, _FEWEST_STEPS = 2**19, 1024
_MOST_OTHER_ENTRIES = 2**15  # The moves are added up again for each stretch.


class _Undefined(Exception):
    pass


def best_paths(layout: Layout) -> np.ndarray:
    """States by series and step."""
    trellis = layout.trellis
    parts = [table_of(trellis, piece, layout.own, by_value=True) for piece in layout.factors]
    long = [part for part in parts if _may_come_in_stretches(trellis, part)]
    steps = max(_FEWEST_STEPS, _ENTRIES_AT_ONCE * trellis.steps // (1 + sum(part.size for part in long)))
    long = [part for part in long if part.site.shape[1] > 2 * steps]
    if not long or sum(part.size for part in parts if part not in long) > _MOST_OTHER_ENTRIES:
        return checked(assembled(layout, parts)).best_paths()
    system = assembled(layout, [part.cut(0, steps) if part in long else part for part in parts])
    if system.is_defined:
        with suppress(_Undefined):
            return system.best_paths(_stretches(system, long, steps))
    return system_of(layout).best_paths()


def _may_come_in_stretches(trellis: Trellis, part: Table) -> bool:
    """Data that weighs the states, with a row of cells for each step that has any, all under the same laws."""
    site, time = part.site, trellis.links.time
    node, cells = site.piece.node, site.cells
    return (
        part.logs is None
        and prod(trellis.panel) == 1
        and node.axes[:1] == (time,)
        and len(cells.shape) == len(node.axes) - len(cells.event)
        and set(trellis.links.members[site.piece]) <= set(trellis.held)
        and varying(part.branches, len(cells.shape))[0] == 1
        and is_at_hand(part.branches)
    )


def _stretches(system: System, long: list[Table], steps: int) -> Iterator[tuple[int, int, Wiring]]:
    """Before each, it writes the rows that are needed over the last ones."""
    sources, edge_places, terms, moves, own_places, own_terms = system.wiring
    for start in range(0, system.shape[1], steps):
        places = own_places.copy()
        for part in long if start else ():
            site, span = part.site, system.spans[part.rows.piece]
            first = min(int(np.searchsorted(site.cells.indices[0].ravel(), start)), site.cells.shape[0] - steps)
            if not part.cut(first, steps).write(system.tables[span]):
                raise _Undefined
            places[(span.start <= own_places) & (own_places < span.stop)] -= first * prod(site.cells.shape[1:])
        yield start, min(start + steps, system.shape[1]), (sources, edge_places, terms, moves, places, own_terms)
