"""The cells of a posterior that the data did not give, and a few of them to show."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from hydedsl.network.labels import label_text
from hydedsl.plan.naming import Names
from hydedsl.results.statistics import rhat_and_ess
from hydedsl.results.stored import Fit
from hydedsl.results.tree import SAMPLE_DIMS

_MOST_NUMBERS = 1_000_000


@dataclass(frozen=True, eq=False)
class Unknown:
    """A node's draws, and the `places` of its unknown cells, counted through. Those may be the `blanks` of its data."""

    name: str
    draws: xr.DataArray
    places: np.ndarray
    is_blanks: bool
    is_sampled: bool
    is_finite: bool

    @property
    def count(self) -> int:
        return len(self.places)

    @property
    def is_minor(self) -> bool:
        """Its trace says less than a parameter's."""
        return self.is_blanks or self.is_finite

    def first(self, most: int) -> xr.Dataset:
        if self.draws.ndim == len(SAMPLE_DIMS):
            return self.draws.to_dataset()
        places, dim = self.places[:most], f"cell of {self.name}"
        draws = xr.Variable((*SAMPLE_DIMS, dim), self._at(places), self.draws.attrs)
        return xr.Dataset({str(self.draws.name): draws}, {dim: [self._cell(place) for place in places]})

    def worst(self, has_chains: bool) -> Iterator[tuple[float, str, np.ndarray]]:
        """The least effective sample size among evenly spaced cells, with that cell's name and draws; if any varies."""
        chains, length = self.draws.shape[:2]
        draws = self._at(places := self.places[:: 1 + self.count * chains * length // _MOST_NUMBERS]).astype(float)
        if (varying := np.flatnonzero(draws.max(axis=(0, 1)) > draws.min(axis=(0, 1)))).size:
            sizes = np.nan_to_num(rhat_and_ess(draws[..., varying])[1], nan=np.inf) if has_chains else np.zeros(1)
            cell = self._cell(places[worst := varying[sizes.argmin()]])
            name, own = self.name + f"[{cell}]" * bool(cell), draws[..., worst]
            if "labels" in self.draws.attrs:  # Codes would mean nothing, so it is 1 where it has its commonest label.
                code = np.bincount(own.astype(int).ravel()).argmax()
                name, own = f"{name} = {np.atleast_1d(self.draws.attrs['labels'])[code]}", 1.0 * (own == code)
            yield sizes.min(), name, own

    def _at(self, places: np.ndarray) -> np.ndarray:
        return self.draws.values.reshape((*self.draws.shape[:2], -1))[..., places]

    def _cell(self, place: np.ndarray) -> str:
        codes = np.unravel_index(place, self.draws.shape[len(SAMPLE_DIMS) :])
        pairs = zip(self.draws.dims[len(SAMPLE_DIMS) :], codes, strict=True)
        return ", ".join(label_text(self.draws.indexes[dim][code]) for dim, code in pairs)


def unknowns_of(fit: Fit) -> list[Unknown]:
    """Nodes without dimensions come first."""
    names, stored, found = Names(fit.network), fit.tree["posterior"].dataset, []
    for name, node in sorted(fit.network.nodes.items(), key=lambda item: bool(item[1].axes)):
        if names.nodes[name] in stored.data_vars:
            draws = stored[names.nodes[name]].transpose(*SAMPLE_DIMS, *names.dims(node))
            is_unknown = ~np.isnan(draws.values[0, 0])
            if is_blanks := name in fit.values and not np.isnan(fit.values[name]).all():
                is_unknown &= np.isnan(fit.values[name])
            if is_unknown.any():
                found.append(
                    Unknown(name, draws, np.flatnonzero(is_unknown), is_blanks, name in fit.sampled, node.finite)
                )
    return found
