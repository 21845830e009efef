"""A sum of products as a few matrix products. `np.einsum` would plan them anew at each call, which takes longer."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from math import prod
from string import ascii_letters

import numpy as np

_FEW_TO_SEARCH, _SMALL = 5, 2000

type Route = Callable[..., np.ndarray]


@lru_cache(maxsize=4096)
def route_of(places: tuple[tuple[int, ...], ...], lengths: tuple[int, ...]) -> Route:
    """From the axes of each array, and last of the result, by their places among the `lengths`.

    The order of the pairs decides everything: the best makes no array over rows, columns and sources together.
    """
    *inputs, output = ("".join(ascii_letters[place] for place in each) for each in places)
    formula = f"{','.join(inputs)}->{output}"
    if len(inputs) < 2 or prod(lengths) < _SMALL:
        return partial(np.einsum, formula)
    blanks = [np.broadcast_to(0.0, [lengths[place] for place in each]) for each in places[:-1]]
    search = "optimal" if len(inputs) <= _FEW_TO_SEARCH else "greedy"
    path = np.einsum_path(formula, *blanks, optimize=(search, 2**60))[0][1:]
    steps = list(_steps(inputs, output, path, dict(zip(ascii_letters, lengths, strict=False))))

    def route(*arrays: np.ndarray) -> np.ndarray:
        left = list(arrays)
        for taken, step in steps:
            left.append(step(*[left.pop(place) for place in taken]))
        return left[0]

    return route


def _steps(inputs: list[str], output: str, path: list, lengths: dict[str, int]) -> Iterator[tuple[list[int], Route]]:
    for places in path:
        taken = sorted(places, reverse=True)
        own = [inputs.pop(place) for place in taken]
        kept = "".join(axis for axis in dict.fromkeys("".join(own)) if axis in output or axis in "".join(inputs))
        plain = partial(np.einsum, f"{','.join(own)}->{kept}")
        step, axes = _pair(own[0], own[1], kept, lengths) if len(own) == 2 else (plain, kept)
        inputs.append(axes)
        yield taken, step
    if inputs != [output]:
        yield [0], partial(np.einsum, f"{inputs[0]}->{output}")


def _pair(one: str, other: str, kept: str, lengths: dict[str, int]) -> tuple[Route, str]:
    """And the axes of its result."""
    shared, summed = ("".join(a for a in one if a in other and (a in kept) == flag) for flag in (True, False))
    rows, columns = ("".join(a for a in own if a in kept and a not in shared) for own in (one, other))
    axes, formulas = shared + rows + columns, (f"{one}->{shared}{rows}{summed}", f"{other}->{shared}{summed}{columns}")
    if shared and summed and not rows + columns and set(one) == set(other):
        return partial(np.einsum, f"{one},{other}->{axes}"), axes
    shape = [lengths[axis] for axis in axes]
    many, tall, deep, wide = (prod(lengths[axis] for axis in each) for each in (shared, rows, summed, columns))
    keys = [(*(slice(None) if axis in own else None for axis in axes), ...) for own in (one, other)]

    def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        left, right = np.einsum(formulas[0], left), np.einsum(formulas[1], right)
        if not summed:
            return left[keys[0]] * right[keys[1]]
        return (left.reshape(many, tall, deep) @ right.reshape(many, deep, wide)).reshape(shape)

    return product, axes
