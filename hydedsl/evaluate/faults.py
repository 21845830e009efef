"""Finds the cell in which a law's parameters, or a value under it, are wrong, and says so in a modeller's words."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from hydedsl.evaluate.cells import both, either
from hydedsl.evaluate.laws import Branch, Distribution
from hydedsl.evaluate.pieces import Site


@dataclass(frozen=True)
class Fault:
    cell: tuple[int, ...]
    words: str


type Excuse = Callable[[np.ndarray], np.ndarray]
"""Marks the entries of a parameter that are not held against it."""


def _by_cell(entries: np.ndarray, site: Site) -> np.ndarray:
    """With length 1 where the entries have."""
    return entries.any(axis=tuple(range(len(site.shape), entries.ndim)))


def invalid_cells(site: Site, distribution: Distribution) -> np.ndarray:
    invalid = np.zeros(site.shape, bool)
    for failing, _, _ in distribution.faults():
        if failing.any():
            invalid |= _by_cell(failing, site)
    return invalid


def parameter_faults(site: Site, branch: Branch, excuse: Excuse | None = None) -> Iterator[Fault]:
    """The first cell that certainly takes the branch and breaks each rule on its parameters."""
    if not isinstance(branch.outcome, Distribution):
        return
    for failing, rule, judged in branch.outcome.faults():
        if not failing.any():
            continue
        if excuse:
            failing = failing & ~excuse(judged).any(axis=tuple(range(failing.ndim, judged.ndim)))
        if (found := both(_by_cell(failing, site), _certain(branch))).any():
            place, cell = site.cell_at(np.broadcast_to(found, site.shape))
            value = np.broadcast_to(judged, (*site.shape, *judged.shape[len(place) :]))[place]
            yield Fault(cell, f"{rule}, but here it is {_shown(value)}")


def value_faults(site: Site, branches: list[Branch], value: np.ndarray) -> Iterator[Fault]:
    """The first cell, if any, whose value no branch that it may take could give."""
    objections = [list(_objections(branch, value)) for branch in branches]
    hopeless = np.array(True)
    for branch, found in zip(branches, objections, strict=True):
        excluded = np.asarray(False if branch.taken is None else branch.taken == 0)
        for outside, _ in found:
            excluded = either(excluded, _by_cell(outside, site))
        hopeless = both(hopeless, excluded)
    if hopeless.any():
        place, cell = site.cell_at(np.broadcast_to(hopeless, site.shape))
        pairs = (objection for found in objections for objection in found)
        reasons = [words for outside, words in pairs if np.broadcast_to(_by_cell(outside, site), site.shape)[place]]
        wanted = " or ".join(dict.fromkeys(reasons[: len(branches)]))
        yield Fault(
            cell,
            f"it is {_shown(np.broadcast_to(value, (*site.shape, *site.cells.event))[place])}, but must be {wanted}",
        )


def _objections(branch: Branch, value: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    if isinstance(branch.outcome, Distribution):
        under = f" under {branch.outcome.family.name}"
        yield from ((outside, words + under) for outside, words in branch.outcome.outside(value) if outside.any())
    elif (differs := ~np.isclose(value, branch.outcome, 1e-9, 0) & ~np.isnan(branch.outcome)).any():
        yield differs, "the value that its line gives it"


def _certain(branch: Branch) -> np.ndarray:
    return np.asarray(True if branch.taken is None else branch.taken > 0)


def _shown(value: np.ndarray) -> str:
    text = np.array2string(np.asarray(value), separator=", ", threshold=12, formatter={"float_kind": "{:g}".format})
    return " ".join(text.split())
