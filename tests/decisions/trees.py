"""Generated influence diagrams, and their solution by brute force in plain Python."""

from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np


@dataclass
class Diagram:
    """Nodes are in an order with parents first. A table maps the parents' codes to chances, or to a utility."""

    sizes: dict = field(default_factory=dict)
    parents: dict = field(default_factory=dict)
    chances: dict = field(default_factory=dict)
    utilities: dict = field(default_factory=dict)

    @property
    def decisions(self):
        return [name for name in self.sizes if name not in self.chances]

    def knows(self, decision):
        earlier = self.decisions[: self.decisions.index(decision) + 1]
        known = {*earlier[:-1], *(parent for name in earlier for parent in self.parents[name])}
        return [name for name in self.sizes if name in known]

    def text(self):
        def match(name, table):
            if not self.parents[name]:
                return str(table[()])
            rows = "".join(f"{', '.join(f's{code}' for code in key)}: {row}\n" for key, row in table.items())
            return f"match {', '.join(self.parents[name])} {{\n{rows}}}"

        lines = []
        for name, size in self.sizes.items():
            head, parents = f"{name} in {{{', '.join(f's{code}' for code in range(size))}}}", self.parents[name]
            if name in self.chances:
                lines.append(f"{head} ~ {match(name, self.chances[name])}")
            else:
                lines.append(f"decision {head}" + f" | {', '.join(parents)}" * bool(parents))
        return "\n".join(lines + [f"utility {name} = {match(name, table)}" for name, table in self.utilities.items()])

    def worlds(self, evidence=()):
        """Each combination of states that can arise under some choices: it, its chance given those, its utility."""
        for codes in product(*map(range, self.sizes.values())):
            world, chance = dict(zip(self.sizes, codes, strict=True)), 1.0
            keys = {name: tuple(world[parent] for parent in parents) for name, parents in self.parents.items()}
            for name, table in self.chances.items():
                chance *= table[keys[name]][world[name]]
            if chance and all(world[name] == code for name, code in dict(evidence).items()):
                yield world, chance, sum(table[keys[name]] for name, table in self.utilities.items())

    def value(self, choose, worlds):
        """The expected utility, where `choose(decision, world)` gives a code."""
        kept = [each for each in worlds if all(choose(name, each[0]) == each[0][name] for name in self.decisions)]
        return sum(chance * utility for _, chance, utility in kept) / sum(chance for _, chance, _ in kept)

    def situations(self, worlds):
        knows = {name: self.knows(name) for name in self.decisions}
        return sorted({(name, *map(world.get, known)) for name, known in knows.items() for world, _, _ in worlds})

    def best_of_every_policy(self):
        worlds = list(self.worlds())
        situations, knows = self.situations(worlds), {name: self.knows(name) for name in self.decisions}
        choices = np.array(list(product(*(range(self.sizes[each[0]]) for each in situations))))
        values = np.zeros(len(choices))
        for world, chance, utility in worlds:
            places = [situations.index((name, *map(world.get, known))) for name, known in knows.items()]
            values += chance * utility * (choices[:, places] == [world[name] for name in knows]).all(axis=1)
        return values.max()

    def best_by_rolling_back(self, evidence=()):
        """The decision tree, folded from its leaves."""
        worlds = list(self.worlds(evidence))

        def folded(worlds, decisions):
            if not decisions:
                return sum(chance * utility for _, chance, utility in worlds)
            branches, known = {}, self.knows(decisions[0])
            for each in worlds:
                by_choice = branches.setdefault(tuple(map(each[0].get, known)), {})
                by_choice.setdefault(each[0][decisions[0]], []).append(each)
            return sum(max(folded(own, decisions[1:]) for own in branch.values()) for branch in branches.values())

        mass = sum(chance for world, chance, _ in worlds if not any(map(world.get, self.decisions)))
        return folded(worlds, self.decisions) / mass

    def before_any_decision(self):
        free = []
        for name in self.chances:
            free += [name] * set(free).issuperset(self.parents[name])
        return free


def generated(seed, chances=4, decisions=2, most_states=3):
    """With zeros, certain nodes, ties, and observations that cannot matter."""
    rng, diagram = np.random.default_rng(seed), Diagram()

    def some(most):
        return [str(name) for name in rng.permutation(list(diagram.sizes))[: rng.integers(most + 1)]]

    def table(name, entry):
        return {key: entry() for key in product(*(range(diagram.sizes[each]) for each in diagram.parents[name]))}

    def row(size, share):
        weights = rng.dirichlet(np.ones(size)) * (rng.random(size) < share)
        return (weights / weights.sum() if weights.any() else np.eye(size)[rng.integers(size)]).tolist()

    for place, kind in enumerate(rng.permutation(list("c" * chances + "d" * decisions))):
        name, size = f"{kind}{place}", int(rng.integers(2, most_states + 1))
        parents = some(3 if kind == "c" else 2) + diagram.decisions[-1:] * (kind == "d")
        diagram.parents[name] = list(dict.fromkeys(parents))
        if kind == "c":
            diagram.chances[name] = table(name, partial(row, size, rng.choice([0, 0.7, 1, 1])))
        diagram.sizes[name] = size
    for name in (f"u{place}" for place in range(rng.integers(1, 4))):
        diagram.parents[name] = list(dict.fromkeys(some(3) + [str(rng.choice(diagram.decisions))] * (name == "u0")))
        diagram.utilities[name] = table(name, lambda: int(rng.integers(-9, 10)))
    return diagram


def looked_up(diagram, strategy):
    """A chooser that reads the strategy's tables by all that is known, as a user would."""
    knows = {name: diagram.knows(name) for name in diagram.decisions}

    def choose(name, world):
        policy = strategy.policy[name]
        known = {each: f"s{world[each]}" for each in knows[name]}
        label = policy if isinstance(policy, str) else policy.loc[_key(known, policy.index.names)]
        assert label == strategy.choose(name, known)
        return int(label[1:])

    return choose


def _key(known, names):
    return tuple(map(known.get, names)) if len(names) > 1 else known[names[0]]
