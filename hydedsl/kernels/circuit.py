"""The logarithm of a sum over paths through a graph without cycles, and its slopes by the entries of `tables`.

A node is the sum of its arcs, each a weight times an earlier node. Node 0 is 1. A weight's logarithm adds up one entry
of each layer, or none where that is -1. The result counts each node's logarithm `counts` times.
"""

from typing import NamedTuple

import numpy as np

from hydedsl.jit import Kernel, jitable


class Circuit(NamedTuple):
    """From node 1 on: where its arcs end, and its count. By arc: the node that it leads to, and its entries."""

    ends: np.ndarray
    counts: np.ndarray
    leads: np.ndarray
    entries: np.ndarray

    def packed(self, tables: int) -> tuple[list[int], np.ndarray, int]:
        """The kernel's settings, its input after the tables, and its room."""
        nodes, (arcs, layers) = len(self.ends), self.entries.shape
        fixed = np.concatenate([[0], *self], axis=None, dtype=float)
        return [tables, nodes, arcs, layers], fixed, 1 + tables + 2 * (nodes + 1) + arcs


@jitable
def _total(settings: np.ndarray, given: np.ndarray, results: np.ndarray) -> None:
    tables, nodes, arcs, layers = int(settings[0]), int(settings[1]), int(settings[2]), int(settings[3])
    ends, counts, leads = tables, tables + nodes, tables + 2 * nodes + 1
    entries, logs = leads + arcs, 1 + tables
    flows, shares = logs + nodes + 1, logs + 2 * (nodes + 1)
    for place in range(logs + 1):
        results[place] = 0.0
    for node in range(1, nodes + 1):
        begin, end, peak = int(given[ends + node - 1]), int(given[ends + node]), -np.inf
        for arc in range(begin, end):
            log = results[logs + int(given[leads + arc])]
            for layer in range(entries + arc * layers, entries + (arc + 1) * layers):
                if given[layer] >= 0:
                    log += given[int(given[layer])]
            results[shares + arc], peak = log, max(peak, log)
        total = 0.0
        for arc in range(shares + begin, shares + end):
            results[arc] = 1.0 if results[arc] == peak else np.exp(results[arc] - peak)
            total += results[arc]
        if total != 1:
            peak += np.log(total)
            for arc in range(shares + begin, shares + end):
                results[arc] /= total
        results[logs + node], results[flows + node] = peak, given[counts + node]
        if given[counts + node]:
            results[0] += given[counts + node] * peak
    results[flows] = 0.0
    for node in range(nodes, 0, -1):
        for arc in range(int(given[ends + node - 1]), int(given[ends + node])):
            flow = results[flows + node] * results[shares + arc]
            results[flows + int(given[leads + arc])] += flow
            for layer in range(entries + arc * layers, entries + (arc + 1) * layers):
                if given[layer] >= 0:
                    results[1 + int(given[layer])] += flow


total = Kernel(_total)
