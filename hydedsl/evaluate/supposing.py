"""Evaluates at supposed values of some unknown cells, without an array for the nodes that are computed from them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from hydedsl.evaluate.expressions import Evaluator, Scope
from hydedsl.evaluate.pieces import Piece
from hydedsl.network.expressions import Ref
from hydedsl.network.laws import value_of


class Supposing(Evaluator, ABC):
    """The `variables` are the nodes with such cells. The `computed` pieces are written out wherever they are read."""

    def __init__(self, known: Evaluator, variables: Collection[str], computed: Mapping[str, Sequence[Piece]]) -> None:
        super().__init__(**vars(known))
        self._variables, self._computed = variables, computed

    @abstractmethod
    def supposed(self, name: str, codes: Sequence[np.ndarray], ndim: int) -> np.ndarray:
        """The values of these cells of a variable's node."""

    def read(self, ref: Ref, scope: Scope) -> np.ndarray:
        if ref.data or (ref.node not in self._variables and ref.node not in self._computed):
            return super().read(ref, scope)
        return self.at(ref.node, self.axis_codes(ref, scope), scope.ndim + ref.indices.count(None))

    def at(self, name: str, codes: Sequence[np.ndarray], ndim: int) -> np.ndarray:
        found = (
            self.supposed(name, codes, ndim) if name in self._variables else self.take(self.values[name], codes, ndim)
        )
        for piece in self._computed.get(name, ()):
            if (inside := self.take(piece.mask, codes, ndim) > 0).any():
                value = self(value_of(piece.law), scope := piece.scope_at(codes, ndim))
                if value.ndim > ndim:
                    value = self.pick(value, [codes[axis] for axis in piece.vector_axes], scope)
                found = np.where(inside, value, found)
        return found
