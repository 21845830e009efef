"""Fingerprints of cells: equal ones mean the same law and value, whatever the latent cells hold."""

from collections.abc import Collection
from math import prod

import numpy as np

from hydedsl.elimination.alike import fingerprint
from hydedsl.evaluate.cells import pad, take
from hydedsl.evaluate.expressions import Scope
from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import Piece, Site
from hydedsl.network.expressions import Over, Reduce, Ref, Term, children
from hydedsl.network.laws import Law
from hydedsl.plan.planner import Plan

_LAWS = Law.__value__


class Likeness:
    """The latent cells of `interchangeable` nodes all count as the same, as they do once each is given its states."""

    def __init__(self, plan: Plan, interchangeable: Collection[str] = ()) -> None:
        self._plan, self._known, self._interchangeable = plan, plan.known, interchangeable
        self._cells: dict[str, np.ndarray] = {}
        for number, block in enumerate(in_order(plan.computed, plan.known)):
            if not block.recursive:
                [piece] = block.pieces
                self._of_node(piece.node.name)[piece.cells.key] = fingerprint(-1 - number, self.of_law(piece.site()))

    def of_cells(self, piece: Piece) -> np.ndarray:
        """Of each cell's law and value, in a row."""
        own = piece.cells.read(self._of_node(piece.node.name))
        prints = fingerprint(self.of_law(piece.site()), folded(own, len(piece.cells.shape)))
        return np.broadcast_to(prints, piece.cells.shape).reshape(prod(piece.cells.shape))

    def of_law(self, site: Site) -> np.ndarray:
        return fingerprint(self(site.piece.law, site.scope), *(site.codes[axis] for axis in site.entry_axes))

    def __call__(self, term: Term, scope: Scope) -> np.ndarray:
        """Over the scope's axes."""
        if not isinstance(term, _LAWS) and self._plan.is_known(term):
            return folded(fingerprint(self._known(term, scope)), scope.ndim)  # type: ignore[arg-type]
        match term:
            case Ref():
                return folded(self.of_entries(term, scope), scope.ndim)
            case Over(dimension, body):
                return folded(self(body, self._known.scope_over([dimension], scope)), scope.ndim)
            case Reduce(over=over):
                inner = self._known.scope_over(over, scope)
                present = self._known.presence(term, inner)
                parts = [fingerprint(True if present is None else present), *(self(c, inner) for c in children(term))]
                return fingerprint(*(folded(p, scope.ndim) for p in parts))
        return pad(fingerprint(*(self(child, scope) for child in children(term))), scope.ndim)

    def of_entries(self, ref: Ref, scope: Scope) -> np.ndarray:
        cells, ndim = self._of_node(ref.node), scope.ndim + ref.indices.count(None)
        codes, marks = self._known.axis_codes(ref, scope), []
        for axis, (index, code) in enumerate(zip(ref.indices, codes, strict=True)):
            inside = (code >= 0) & (code < cells.shape[axis])
            codes[axis] = np.where(inside, code, 0).astype(np.int64)
            if index and not inside.all():
                marks.append(np.where(inside, np.uint64(0), pad(self(index, scope), ndim)))
                if np.isnan(code).any():
                    # Any cell along the axis may be read.
                    whole = np.expand_dims(folded(np.moveaxis(cells, axis, -1), cells.ndim - 1), axis)
                    codes[axis][~inside] = cells.shape[axis]
                    cells = np.concatenate([cells, whole], axis)
        return fingerprint(take(cells, codes, ndim), *marks)

    def _of_node(self, name: str) -> np.ndarray:
        if name not in self._cells:
            values = self._known.values[name]
            prints = np.array(fingerprint(values))
            if (unknown := np.isnan(values)).any():
                place = 0 if name in self._interchangeable else np.arange(values.size).reshape(values.shape)
                prints = np.where(unknown, fingerprint(len(self._cells), place), prints)
            self._cells[name] = prints
        return self._cells[name]


def folded(prints: np.ndarray, ndim: int) -> np.ndarray:
    """One fingerprint for all the entries along the axes past the first `ndim`."""
    if prints.ndim <= ndim:
        return prints
    places = np.arange(prod(prints.shape[ndim:])).reshape(prints.shape[ndim:])
    return fingerprint(prints, places).sum(axis=tuple(range(ndim, prints.ndim)))
