"""The logarithm of a sum over paths through a graph without cycles, and its slopes by the entries of `tables`.

A node is the sum of its arcs, each a weight times an earlier node. Node 0 is 1. A weight's logarithm adds up one entry
of each layer, or none where that is -1. The result counts each node's logarithm `counts` times.
"""

from typing import NamedTuple

import numpy as np

from hydedsl.jit import Kernel, inlined, jitable


class Circuit(NamedTuple):
    """From node 1 on: where its arcs end, and its count. By arc: the node that it leads to, and its entries."""

    ends: np.ndarray
    counts: np.ndarray
    leads: np.ndarray
    entries: np.ndarray

    def packed(self, tables: int) -> tuple[list[int], np.ndarray, int]:
        """The kernel's settings, its input after the tables, and its room.

        A node of one arc that no other leads to only adds to how often its entries, and its own lead, are counted.
        """
        widths = np.diff(self.ends, prepend=0)
        owners = np.repeat(np.arange(len(widths)), widths)
        is_kept = (widths > 1) | np.isin(1 + np.arange(len(widths)), self.leads)
        loose, times = ~is_kept[owners], self.counts[owners]
        counts = (self.counts + np.bincount(self.leads[loose], times[loose], 1 + len(widths))[1:])[is_kept]
        uses = np.bincount(self.entries[loose].ravel() + 1, times[loose].repeat(self.entries.shape[1]), 1 + tables)[1:]
        leads, entries = np.append(0, np.cumsum(is_kept))[self.leads[~loose]], self.entries[~loose]
        fixed = np.concatenate([uses, [0], np.cumsum(widths[is_kept]), counts, leads, entries], axis=None, dtype=float)
        return [tables, len(counts), *entries.shape], fixed, 1 + tables + 2 * (len(counts) + 1) + len(leads)


@inlined
def _at(array: np.ndarray, place: int) -> float:
    # An unsigned index spares the test for a negative one.
    return array[np.uint64(place)]


@inlined
def _add(array: np.ndarray, place: int, amount: float) -> None:
    array[np.uint64(place)] += amount


@jitable
def _total(settings: np.ndarray, given: np.ndarray, results: np.ndarray) -> None:
    tables, nodes, arcs, layers = int(settings[0]), int(settings[1]), int(settings[2]), int(settings[3])
    ends, counts, leads = 2 * tables, 2 * tables + nodes, 2 * tables + 2 * nodes + 1
    entries, logs = leads + arcs, 1 + tables
    flows, shares, whole = logs + nodes + 1, logs + 2 * (nodes + 1), 0.0
    for place in range(tables):
        results[np.uint64(1 + place)] = uses = _at(given, tables + place)
        whole += uses * _at(given, place) if uses else 0.0
    results[logs] = results[flows] = 0.0
    for node in range(1, nodes + 1):
        begin, end, peak = int(_at(given, ends + node - 1)), int(_at(given, ends + node)), -np.inf
        for arc in range(begin, end):
            log = _at(results, logs + int(_at(given, leads + arc)))
            for layer in range(entries + arc * layers, entries + (arc + 1) * layers):
                if _at(given, layer) >= 0:
                    log += _at(given, int(_at(given, layer)))
            results[np.uint64(shares + arc)], peak = log, max(peak, log)
        total = 0.0
        for arc in range(shares + begin, shares + end):
            results[np.uint64(arc)] = share = 1.0 if _at(results, arc) == peak else np.exp(_at(results, arc) - peak)
            total += share
        if total != 1:
            peak += np.log(total)
            for arc in range(shares + begin, shares + end):
                results[np.uint64(arc)] /= total
        count = _at(given, counts + node)
        results[np.uint64(logs + node)], results[np.uint64(flows + node)] = peak, count
        whole += count * peak if count else 0.0
    results[0] = whole
    for node in range(nodes, 0, -1):
        for arc in range(int(_at(given, ends + node - 1)), int(_at(given, ends + node))):
            flow = _at(results, flows + node) * _at(results, shares + arc)
            _add(results, flows + int(_at(given, leads + arc)), flow)
            for layer in range(entries + arc * layers, entries + (arc + 1) * layers):
                if _at(given, layer) >= 0:
                    _add(results, 1 + int(_at(given, layer)), flow)


total = Kernel(_total)
