"""The command for decision networks."""

import argparse
from typing import Any

from hydedsl.cli.options import (
    MOST_ROWS,
    Commands,
    add_posterior,
    add_seed,
    add_settings,
    at_least,
    json_text,
    model_command,
    with_settings,
)
from hydedsl.model import load


def add_commands(commands: Commands) -> None:
    parser = model_command(commands, "decide", _decide, "give the best policies and their expected utility")
    add_settings(parser, "--given", "a finding, or a decision that has been made")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--compare", nargs="?", const="", metavar="FILE", help="compare a table's fixed policies; by default, all"
    )
    instead.add_argument(
        "--information", nargs=2, metavar=("NODE", "DECISION"), help="give the value of knowing NODE at DECISION"
    )
    parser.add_argument("--method", choices=("auto", "exact", "simulation"), default="auto")
    parser.add_argument("--draws", type=at_least(100), metavar="N", help="for a simulation")
    add_posterior(parser)
    add_seed(parser)
    parser.set_defaults(seed=0)


def _decide(call: argparse.Namespace) -> None:
    model, evidence = load(call.model), with_settings(call.data, call.given)
    options: dict[str, Any] = {name: getattr(call, name) for name in ("posterior", "method", "draws", "seed")}
    if call.compare is not None:
        table = model.compare_policies(call.compare or None, evidence, **options)
        if call.json:
            rows = table.reset_index(drop=not any(table.index.names), allow_duplicates=True)
            print(rows.to_json(orient="records", double_precision=15, date_format="iso"))
        else:
            print(table.to_string(float_format="{:.6g}".format, sparsify=False, max_rows=MOST_ROWS))
    elif call.information:
        node, decision = call.information
        value = model.value_of_information(node, decision, evidence, **options)
        error = value.standard_error
        text = f"knowing {node} at {decision} is worth {value:.6g} " + (f"± {error:.2g}" if error else "(exact)")
        print(json_text(value.to_dict()) if call.json else text)
    else:
        best = model.decide(evidence, **options)
        print(json_text(best.to_dict()) if call.json else best.to_text(MOST_ROWS))
