"""The commands that ask for distributions."""

import argparse
import json
import sys
from pathlib import Path

from hydedsl.cli.options import (
    Commands,
    add_posterior,
    add_seed,
    add_settings,
    guard_output,
    model_command,
    settings,
    with_settings,
)
from hydedsl.errors import HydeError
from hydedsl.files import write_whole
from hydedsl.model import load


def add_commands(commands: Commands) -> None:
    query = model_command(commands, "query", _query, "give nodes' distributions, exactly where that is possible")
    query.add_argument("targets", nargs="*", metavar="TARGET", help="by default, all nodes")
    add_settings(query, "--given", "a finding")
    add_settings(query, "--do", "set a node by force")
    query.add_argument("--method", choices=("auto", "exact", "weighting", "loopy", "particles", "mcmc"), default="auto")
    predict = model_command(commands, "predict", _predict, "give the targets' distributions for each row of a table")
    predict.add_argument("targets", nargs="+", metavar="TARGET")
    predict.add_argument("--out", type=Path, metavar="FILE", help="save them as CSV instead")
    for parser in (query, predict):
        add_posterior(parser)
        add_seed(parser)


def _query(call: argparse.Namespace) -> None:
    given = with_settings(call.data, call.given)
    answer = load(call.model).query(
        call.targets or None, given, do=settings(call.do), posterior=call.posterior, method=call.method, seed=call.seed
    )
    print(json.dumps(answer.to_dict(), indent=2) if call.json else answer)


def _predict(call: argparse.Namespace) -> None:
    from hydedsl.results.summary import flat_columns, spreadsheet_text

    if not call.data:
        raise HydeError("`predict` needs rows", hint="pass a table with `--data`")
    guard_output(call)
    predictions = load(call.model).predict(call.data, call.targets, posterior=call.posterior, seed=call.seed)
    table = flat_columns(predictions.reset_index(drop=True))
    if any(labels := predictions.index.names):
        table = predictions.index.to_frame(index=False).set_axis(table.index).join(table)
    if call.out:
        write_whole(call.out, lambda draft: draft.write_text(spreadsheet_text(table), encoding="utf-8", newline=""))
    elif call.json:
        print(table.to_json(orient="records", double_precision=15, date_format="iso"))
    else:
        print(table.to_string(float_format="{:.6g}".format, index=not any(labels)))
    if note := predictions.attrs.get("note"):
        print(note, file=sys.stderr)
