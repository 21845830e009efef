"""Checks what decisions know, and that they come in one order."""

from hydedsl.language.problems import Problems
from hydedsl.network.decisions import is_stepwise, unknowable, unordered_pairs
from hydedsl.network.network import Network, Role


def check_decisions(network: Network, problems: Problems) -> None:
    pairs = [
        (decision, network.nodes[name])
        for decision in network.nodes.values()
        if decision.role is Role.DECISION and decision.informed_by
        for name in filter(unknowable(network, decision).__contains__, decision.informed_by)
    ]
    # One node that is known too early puts the decisions between into a circle as well.
    for decision, known in [pair for pair in pairs if pair[1].role is not Role.DECISION] or pairs:
        hint = "after `|` comes what is known before the choice is made"
        if network.time and is_stepwise(network, decision) and is_stepwise(network, known):
            hint += f"; for the step before, list a node that reads `{known.name}[{network.time.name} - 1]`"
        problems.add(f"`{decision.name}` cannot know `{known.name}`, which rests on it", decision.span, hint)
    if problems.found:
        return  # A line that is wrong may be the one that was to order them.
    for first, second in unordered_pairs(network):
        message = f"nothing says which of `{first.name}` and `{second.name}` is decided first"
        problems.add(message, second.span, f"let the later one know the earlier: `| {first.name}`")
