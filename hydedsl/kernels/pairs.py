"""Filters and smooths a stretch of a chain of labels. Arrays are by state, and then by series and step.

`moves` are weights by last state and state, and may have one series or one step for all.
"""

import numpy as np

from hydedsl.jit import Kernel


def _forward(moves: np.ndarray, weights: np.ndarray, chances: np.ndarray) -> None:
    """Each step's `weights` become the chances before it. The `chances`, by series, are taken from start to end."""
    states, series, steps = weights.shape
    ahead = np.empty(states)
    for member in range(series):
        for step in range(steps):
            own, then, total = min(member, moves.shape[2] - 1), min(step, moves.shape[3] - 1), 0.0
            for state in range(states):
                reached = 0.0
                for last in range(states):
                    reached += chances[last, member] * moves[last, state, own, then]
                ahead[state] = reached * weights[state, member, step]
                total += ahead[state]
            for state in range(states):
                weights[state, member, step], chances[state, member] = chances[state, member], ahead[state] / total


def _backward(moves: np.ndarray, before: np.ndarray, smoothed: np.ndarray, chances: np.ndarray) -> float:
    """Takes the `chances` from end to start. It gives the entropy of each last state, given the next."""
    states, series, steps = before.shape
    entropy = 0.0
    for member in range(series):
        for step in range(steps - 1, -1, -1):
            own, then = min(member, moves.shape[2] - 1), min(step, moves.shape[3] - 1)
            for state in range(states):
                smoothed[state, member, step], chances[state, member] = chances[state, member], 0.0
            for state in range(states):
                reached = 0.0
                for last in range(states):
                    reached += before[last, member, step] * moves[last, state, own, then]
                for last in range(states if reached > 0 else 0):
                    back = before[last, member, step] * moves[last, state, own, then] / reached
                    pair = back * smoothed[state, member, step]
                    chances[last, member] += pair
                    entropy -= pair * np.log(back) if pair > 1e-18 else 0.0
    return entropy


def _draw(moves: np.ndarray, before: np.ndarray, codes: np.ndarray, ends: np.ndarray) -> None:
    """Paths from end to start, by draw, series and step. `codes` are uniform numbers at first."""
    states, series, steps = before.shape
    for path in range(len(codes)):
        for member in range(series):
            state = ends[path, member]
            for step in range(steps - 1, -1, -1):
                own, then, left = min(member, moves.shape[2] - 1), min(step, moves.shape[3] - 1), 0.0
                for last in range(states):
                    left += before[last, member, step] * moves[last, state, own, then]
                left *= codes[path, member, step]
                codes[path, member, step], later = state, state
                for last in range(states):
                    weight = before[last, member, step] * moves[last, later, own, then]
                    state, left = last if weight > 0 and left >= 0 else state, left - weight
            ends[path, member] = state


forward, backward, draw = Kernel(_forward), Kernel(_backward), Kernel(_draw)
