"""Measures what the data says about nodes that need their noise form, on their children's density alone."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from hydedsl.evaluate.densities import log_density
from hydedsl.evaluate.laws import Distribution, resolve
from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import Piece, by_node
from hydedsl.inference.mcmc.evidence import POINTS, is_dominant, measured
from hydedsl.inference.mcmc.target import Target
from hydedsl.lowering.lower import compute, lowered_evaluator
from hydedsl.native.compiled import Density
from hydedsl.native.stability import stabilised
from hydedsl.network.laws import base_draw
from hydedsl.plan import Plan
from hydedsl.plan.hierarchy import LOCATION_AND_SCALE, Evidence


def entangled_evidence(target: Target, points: np.ndarray, rng: np.random.Generator) -> dict[Piece, Evidence]:
    """For those of the entangled pieces that should not stay centred, over their whole nodes."""
    passes = target.lowered.passes
    names = list(dict.fromkeys(piece.node.name for piece in passes.plan.needed))
    values = target.reader(names, whole=True)(rng.permutation(points)[:POINTS], rng)
    found: dict[Piece, Evidence] = {}
    with np.errstate(all="ignore"):
        for pieces in by_node(passes.entangled).values():
            evidence = _of_node(passes.plan, pieces, values, rng)
            if not all(_stays_centred(passes.plan, piece, values, evidence) for piece in pieces):
                found |= dict.fromkeys(pieces, evidence)
    return found


def _of_node(
    plan: Plan, pieces: Sequence[Piece], values: Mapping[str, np.ndarray], rng: np.random.Generator
) -> Evidence:
    name, shape = pieces[0].node.name, pieces[0].mask.shape
    is_log = any(draw.family == "LogNormal" for piece in pieces if (draw := base_draw(piece.law)))
    carriers = plan.computed_from([name]) - {name}
    inputs = {each: pt.tensor(shape=values[each].shape[1:]) for each in dict.fromkeys([name, *values])}
    own = pt.exp(inputs[name]) if is_log else inputs[name]
    evaluator = lowered_evaluator(plan).given({each: disconnected_grad(x) for each, x in inputs.items()} | {name: own})
    for block in in_order([p for p in plan.needed if not p.is_random and p.node.name in carriers], plan.known):
        compute(evaluator, plan.known, block)
    total = pt.zeros(())
    for piece in (*plan.latent, *plan.observed):
        if piece.parents & {name, *carriers} and (piece.node.name != name or piece in plan.observed):
            value = piece.cells.read(evaluator.values[piece.node.name])
            total += log_density(resolve(evaluator, piece.site()), value, piece.cells.event).sum()
    density = Density(stabilised(total), {variable: variable.type.shape for variable in inputs.values()})
    here, *others = (np.nan_to_num(values[each].reshape(len(values[each]), -1), nan=1) for each in inputs)
    here = (np.log(here) if is_log else here)[..., None]

    def slopes_at(moved: np.ndarray) -> np.ndarray:
        return density(np.concatenate([moved[..., 0], *others], axis=1))[0][:, : prod(shape), None]

    evidence = measured(slopes_at, here, here.std(axis=0), rng)
    return Evidence(evidence.slope.reshape(shape), evidence.curvature.reshape(shape))


def _stays_centred(plan: Plan, piece: Piece, values: Mapping[str, np.ndarray], evidence: Evidence) -> bool:
    [branch] = resolve(plan.known.given(values), piece.site(len(values[piece.node.name])))
    law = branch.outcome
    assert isinstance(law, Distribution)
    scale = law.family.standard_form(law.parameters)[LOCATION_AND_SCALE[law.family.name][1]]
    return is_dominant(scale[..., None, None], piece.cells.read(evidence.curvature)[..., None, None])
