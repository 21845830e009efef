"""The chances of each two successive states of a chain, worked out where its tables lie."""

import numpy as np

from hydedsl.jit import Kernel


def _smooth(tables: np.ndarray, chances: np.ndarray) -> float:
    """Weights by series, step, last state and state become chances; the first step reads only its first row.

    `chances` gets those of each state. It gives the paths' entropy.
    """
    series, steps, states = chances.shape
    ahead, entropy = np.empty(states), 0.0
    for member in range(series):
        for step in range(steps):
            total = 0.0
            for state in range(states):
                reached = 0.0
                for last in range(states):
                    before = chances[member, step - 1, last] if step else 1.0 * (last == 0)
                    tables[member, step, last, state] *= before
                    reached += tables[member, step, last, state]
                chances[member, step, state] = reached
                total += reached
            for state in range(states):
                chances[member, step, state] /= total
        for state in range(states):
            chance = ahead[state] = chances[member, steps - 1, state]
            entropy -= chance * np.log(chance) if chance > 0 else 0.0
        for step in range(steps - 1, -1, -1):
            for state in range(states):
                chances[member, step, state], ahead[state] = ahead[state], 0.0
            for state in range(states):
                reached = 0.0
                for last in range(states):
                    reached += tables[member, step, last, state]
                for last in range(states):
                    back = tables[member, step, last, state] / reached if reached > 0 else 0.0
                    pair = tables[member, step, last, state] = back * chances[member, step, state]
                    ahead[last] += pair
                    entropy -= pair * np.log(back) if back > 0 else 0.0
    return entropy


smooth = Kernel(_smooth)
