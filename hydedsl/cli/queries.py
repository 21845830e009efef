"""The commands that ask for distributions."""

import argparse
import sys
from pathlib import Path

from hydedsl.cli.options import (
    Commands,
    add_posterior,
    add_seed,
    add_settings,
    guard_output,
    json_text,
    model_command,
    settings,
    with_settings,
)
from hydedsl.errors import HydeError
from hydedsl.files import write_bytes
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
    best = model_command(commands, "most-probable", _most_probable, "give the labels that are most probable together")
    best.add_argument("targets", nargs="*", metavar="TARGET", help="by default, all unobserved finite nodes")
    add_settings(best, "--given", "a finding")
    add_posterior(best)
    for parser in (query, predict):
        add_posterior(parser)
        add_seed(parser)


def _query(call: argparse.Namespace) -> None:
    given = with_settings(call.data, call.given)
    answer = load(call.model).query(
        call.targets or None, given, do=settings(call.do), posterior=call.posterior, method=call.method, seed=call.seed
    )
    print(json_text(answer.to_dict()) if call.json else answer)


def _most_probable(call: argparse.Namespace) -> None:
    import pandas as pd

    from hydedsl.display.marginals import cell_texts
    from hydedsl.network.labels import label_text

    given = with_settings(call.data, call.given)
    found = load(call.model).most_probable(given, call.targets or None, posterior=call.posterior)

    def by_cell(labels: pd.Series) -> dict[str, str]:
        return dict(zip(cell_texts(labels.index), cell_texts(pd.Index(labels)), strict=True))

    texts = {name: by_cell(each) if isinstance(each, pd.Series) else label_text(each) for name, each in found.items()}
    if call.json:
        print(json_text(texts))
        return
    for name, each in texts.items():
        rows = [(f"{name}[{cell}]", text) for cell, text in each.items()] if isinstance(each, dict) else [(name, each)]
        print("\n".join(f"{cell} = {text}" for cell, text in rows))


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
        write_bytes(call.out, spreadsheet_text(table).encode())
    elif call.json:
        print(table.to_json(orient="records", double_precision=15, date_format="iso"))
    else:
        print(table.to_string(float_format="{:.6g}".format, index=not any(labels)))
    if note := predictions.attrs.get("note"):
        print(note, file=sys.stderr)
