"""What an answer needs to draw itself, besides its tables."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from hydedsl.network.network import Network


class Scene(NamedTuple):
    """`seen` and `forced` have each node's label or number, or None if it has dimensions.

    Those that are `weighed` have soft evidence. The `priors` are the nodes that sampling gave to `learn` lines.
    """

    network: Network
    seen: Mapping[str, Any] = {}
    forced: Mapping[str, Any] = {}
    weighed: Collection[str] = ()
    priors: Collection[str] = ()
