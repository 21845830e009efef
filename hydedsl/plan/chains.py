"""A latent chain that a filter takes out of the sampler's hands."""

from dataclasses import dataclass

from hydedsl.evaluate.pieces import Piece


@dataclass(frozen=True, eq=False)
class Chain:
    """The filter gives the joint density of `pieces`, latent and observed, with the needed cells of `names` taken out.

    Those are drawn back afterwards. `computed` are the other deterministic pieces that depend on them.
    """

    names: tuple[str, ...]
    pieces: frozenset[Piece]
    computed: tuple[Piece, ...]

    def describe(self) -> str:
        """For `explain`."""
        raise NotImplementedError
