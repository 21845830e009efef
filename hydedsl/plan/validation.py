"""What can be seen to be wrong with data before anything is sampled."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import partial

import numpy as np

from hydedsl.data import Observations
from hydedsl.errors import DataError, Diagnostic, InferenceError
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.faults import parameter_faults, value_faults
from hydedsl.evaluate.laws import Branch, certain_value, resolve
from hydedsl.evaluate.pieces import Piece, Site
from hydedsl.network.distributions import FAMILIES, Shape
from hydedsl.network.laws import Censored, base_draw, leaves


def validate(
    known: Evaluator,
    observations: Observations,
    observed: Sequence[Piece],
    needed: Sequence[Piece],
    afterwards: Sequence[Piece],
    continuous: Set[str],
) -> None:
    """`continuous` names the continuous latent nodes, and those computed from them."""
    diagnostics: list[Diagnostic] = []
    for piece in observed:
        diagnostics += _in_any(piece, partial(_observed_faults, known, observations, continuous))
    for piece in (piece for piece in (*needed, *afterwards) if not piece.table):
        diagnostics += _in_any(piece, lambda site: _undefined(known, site, resolve(known, site)))
    seen = {piece.node.name for piece in observed}
    for piece in (piece for piece in (*needed, *afterwards) if _is_censored(piece)):
        if blank := piece.node.name in seen and _left_blank(known, observations, piece):
            cell = blank.site().cell_at(np.array(True))[1]
            message = f"{known.frame.cell_name(piece.node, cell)} is blank, which under Censored could mean anything"
            hint = "record the bound at which it was censored and mark it with `right=` or `left=`, or drop the row"
            diagnostics.append(Diagnostic(message, observations.place(piece.node.name, cell), hint))
        elif piece in needed:
            what = "some of its steps" if piece.node.name in seen else "it"
            message = f"`{piece.node.name}` is Censored, but there is no data for {what}"
            raise InferenceError(message, piece.law.span, "write the uncensored node, and `clip` it where it is used")
    if diagnostics:
        raise DataError(diagnostics)


def _in_any(piece: Piece, faults_in: Callable[[Site], Iterator[Diagnostic]]) -> Iterable[Diagnostic]:
    """Its parts take less room to check. The whole gives each fault once."""
    return faults_in(piece.site()) if any(list(faults_in(site)) for site in piece.sites()) else ()


def _undefined(known: Evaluator, site: Site, branches: list[Branch]) -> Iterator[Diagnostic]:
    for fault in (fault for branch in branches for fault in parameter_faults(site, branch, np.isnan)):
        name = known.frame.cell_name(site.piece.node, fault.cell)
        yield Diagnostic(f"with this data, {name} is undefined: {fault.words}", site.piece.law.span)


def _left_blank(known: Evaluator, observations: Observations, piece: Piece) -> Piece | None:
    """A step that is absent, or still to come, is no blank."""
    time = known.network.time
    return piece.within(observations.has_row(piece.node.name)) if time and time.name in piece.node.axes else piece


def _is_censored(piece: Piece) -> bool:
    return any(isinstance(leaf, Censored) for leaf in leaves(piece.law))


def _observed_faults(
    known: Evaluator, observations: Observations, continuous: Set[str], site: Site
) -> Iterator[Diagnostic]:
    piece, node, branches = site.piece, site.piece.node, resolve(known, site)
    if not piece.table:
        yield from _undefined(known, site, branches)
    value = site.cells.read(known.values[node.name])

    def diagnostic(cell: tuple[int, ...], words: str, hint: str | None = None) -> Diagnostic:
        return Diagnostic(f"{known.frame.cell_name(node, cell)} {words}", observations.place(node.name, cell), hint)

    if piece.event_axes and (blank := np.isnan(value)).any() and not _allows_blank_entries(piece):
        yield diagnostic(site.cell_at(blank)[1], "is blank, but others of its vector are not", "give all or none")
    elif (
        not piece.is_random
        and not node.finite
        and piece.parents & continuous
        and np.isnan(certain_value(branches)).any()
    ):
        yield diagnostic(site.cell_at(np.array(True))[1], "is computed by its line, so it cannot be observed")
    else:
        yield from (diagnostic(f.cell, f"is impossible: {f.words}") for f in value_faults(site, branches, value))


def _allows_blank_entries(piece: Piece) -> bool:
    draws = [base_draw(leaf) for leaf in leaves(piece.law)]
    return all(draw and FAMILIES[draw.family].shape is Shape.VECTOR for draw in draws)
