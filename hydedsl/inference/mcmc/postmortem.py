"""Says which cell makes a point impossible."""

import numpy as np

from hydedsl.errors import Span
from hydedsl.evaluate.densities import log_density
from hydedsl.evaluate.faults import parameter_faults, value_faults
from hydedsl.evaluate.laws import resolve
from hydedsl.inference.mcmc.target import Target
from hydedsl.native.interpret import interpret
from hydedsl.native.stability import stabilised


def why_impossible(target: Target, point: np.ndarray) -> tuple[str, Span | None]:
    plan = target.lowered.passes.plan
    names = list(dict.fromkeys(piece.node.name for piece in plan.needed))
    values = target.reader(names, whole=True)(point[None], np.random.default_rng(0))
    evaluator = plan.known.given({name: rows[0] for name, rows in values.items()})
    for piece in (*plan.latent, *plan.observed):
        site, node = piece.site(), piece.node
        branches, value = resolve(evaluator, site), site.cells.read(evaluator.values[node.name])
        faults = [fault for branch in branches for fault in parameter_faults(site, branch)]
        for fault in faults or value_faults(site, branches, value):
            return f"in {plan.frame.cell_name(node, fault.cell)}, {fault.words}", piece.law.span
        [density] = interpret([stabilised(log_density(branches, value, site.cells.event))], {})
        if (impossible := ~np.isfinite(density)).any():
            place, cell = site.cell_at(impossible)
            return f"{plan.frame.cell_name(node, cell)} = {value[place]} has no chance", piece.law.span
    if not target.free:
        return "the data has no chance", None
    gradient, _ = target.density(point)
    steep = (
        free for free, span in zip(target.free, target.spans, strict=True) if not np.isfinite(gradient[span]).all()
    )
    free = next(steep, target.free[0])
    return f"the density has no finite slope in `{free.piece.node.name}`", free.piece.law.span
