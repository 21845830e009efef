"""The answers of the engines for time, given a copy of a question for each draw of a posterior, added up."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.network.arrays import NUMPY
from hydedsl.network.frame import Frame
from hydedsl.network.network import Node
from hydedsl.results.answer import MOMENTS, QUANTILES, Answer, known_states
from hydedsl.results.tally import Chances, Points

type Outcomes = Iterator[tuple[str, np.ndarray, Points | Chances]]
"""For each target, the weights of some trials and what they found."""


def outcomes(answer: Answer, nodes: Mapping[str, Node], frame: Frame, copies: int) -> Outcomes:
    """`nodes` are the targets as one copy has them."""
    for name, node in nodes.items():
        found, exists = answer[name], frame.exists(node).ravel()
        if isinstance(found, pd.Series) or len(found) < copies * exists.sum():  # A constant has no copies.
            found = pd.concat([found.to_frame().T if isinstance(found, pd.Series) else found] * copies)
        table = np.full((found.shape[1], copies, len(exists)), np.nan)
        table[:, :, exists] = found.to_numpy().T.reshape(len(table), copies, -1)
        if not found.columns.equals(MOMENTS):
            states = known_states(node, frame)
            yield (
                name,
                np.ones((copies, 1)),
                Chances(found.columns.to_numpy(float) if states is None else states, table),
            )
            continue
        mean, sd, *quantiles = table
        for share, quantile in zip(QUANTILES, quantiles, strict=True):
            if (abs(mean + sd * NUMPY.ndtri(share) - quantile) > 1e-6 * sd + 1e-12 * abs(mean)).any():
                raise OutOfReach(f"`{name}` is not Normal within each draw", name)
        yield name, np.ones((copies, 1)), Points(mean, sd)
