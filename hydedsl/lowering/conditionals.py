"""The terms of the log density that each discrete variable has a part in."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from scipy import sparse

from hydedsl.evaluate.laws import resolve
from hydedsl.lowering.lower import Lowered, lowered_evaluator
from hydedsl.lowering.tables import separate_densities
from hydedsl.lowering.variables import Free
from hydedsl.network.arrays import Array
from hydedsl.plan.coupling import Coupling, Entangled, latent_masks


def local_terms(lowered: Lowered, discrete: Sequence[Free]) -> tuple[list[Array], sparse.csr_array] | None:
    """Terms in the sampler's variables, and a matrix that links their entries to those of `discrete`, end to end.

    There are none if a variable is not simply its cells, or has a say in a sum or in another's change of variables.
    """
    model, passes = lowered.model, lowered.passes
    smooth = model.replace_rvs_by_values([free.value for free in lowered.free if not free.is_discrete])
    if not {model.rvs_to_values[free.variable] for free in discrete}.isdisjoint(ancestors(smooth)):
        return None
    if any(free.is_branch for free in lowered.free) or any(free.value is not free.variable for free in discrete):
        return None
    try:
        coupling = Coupling(passes.plan, latent_masks(passes.plan, passes.stepped))
        factors = list(coupling.factors())
    except Entangled:
        return None
    if any(factor.piece in passes.taken for factor in factors):
        return None
    evaluator, terms = lowered_evaluator(passes.plan).given(lowered.values), []
    for piece in (factor.piece for factor in factors):
        value = piece.cells.read(evaluator.values[piece.node.name])
        terms.append(pt.as_tensor(separate_densities(resolve(evaluator, piece.site()), value, piece.cells.event)))
    cells = [
        np.broadcast_to(f.piece.cells.read(coupling.ids[f.piece.node.name]), f.piece.cells.full_shape) for f in discrete
    ]
    links = sparse.vstack([factor.links for factor in factors], "csr")
    return model.replace_rvs_by_values(terms), links[:, np.concatenate(cells, axis=None)]
