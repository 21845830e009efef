"""The commands that draw."""

import argparse
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydedsl.cli.options import (
    INTERRUPTED,
    MOST_ROWS,
    Commands,
    add_posterior,
    add_progress,
    add_pseudocount,
    add_seed,
    add_settings,
    at_least,
    guard_output,
    json_text,
    model_command,
    settings,
)
from hydedsl.files import write_whole
from hydedsl.model import load


def add_commands(commands: Commands) -> None:
    sample = model_command(commands, "sample", _sample, "draw from the posterior")
    simulate = model_command(commands, "simulate", _simulate, "draw from the priors, or from a posterior onwards")
    for parser in (sample, simulate):
        parser.add_argument("--draws", type=at_least(1), default=1000, metavar="N", help="draws a chain (1000)")
        add_seed(parser)
        parser.add_argument("--out", type=Path, metavar="FILE", help="save all the draws as netCDF")
    sample.add_argument("--chains", type=at_least(1), metavar="N", help="number of chains (4)")
    sample.add_argument("--tune", type=at_least(0), metavar="N", help="warm-up draws a chain")
    sample.add_argument("--cores", type=at_least(1), metavar="N", help="chains to run at once (all cores)")
    sample.add_argument("--method", choices=("auto", "nuts", "compound", "vb"))
    stored = sample.add_mutually_exclusive_group()
    stored.add_argument("--keep", action="append", metavar="NODE", help="store only this node; may repeat")
    stored.add_argument("--no-draws", action="store_const", dest="keep", const=[], help="with `vb`: only means and sds")
    sample.add_argument("--init", metavar="FILE", help="data that gives starting values")
    sample.add_argument("--target-accept", type=_share, metavar="P", help="nearer 1 takes smaller steps")
    add_pseudocount(sample)
    add_progress(sample)
    add_settings(simulate, "--do", "set a node by force")
    add_posterior(simulate)


def _sample(call: argparse.Namespace) -> int:
    names = ("draws", "tune", "chains", "cores", "seed", "method", "keep", "target_accept", "progress", "pseudocount")
    options = {name: getattr(call, name) for name in names if getattr(call, name) is not None}
    tree = _saved(call, lambda: load(call.model).sample(call.data, init=call.init, **options))
    _show(call, tree, "posterior")
    if tree.attrs["converged"]:
        print(tree.attrs["verdict"], file=sys.stderr)
    return INTERRUPTED * tree.attrs["interrupted"]


def _simulate(call: argparse.Namespace) -> None:
    def simulate() -> Any:
        do = settings(call.do)
        return load(call.model).simulate(call.data, draws=call.draws, posterior=call.posterior, do=do, seed=call.seed)

    _show(call, _saved(call, simulate), "posterior_predictive" if call.posterior else "prior")


def _saved(call: argparse.Namespace, compute: Callable[[], Any]) -> Any:
    guard_output(call)
    tree = compute()
    if call.out:
        write_whole(call.out, lambda draft: tree.to_netcdf(draft, engine="h5netcdf"))
    return tree


def _show(call: argparse.Namespace, tree: Any, group: str) -> None:
    import pandas as pd

    from hydedsl.results.summary import summarise, summarise_moments, table_text, undrawn

    table = summarise(tree[group].to_dataset(), diagnostics=group == "posterior" and "elbo" not in tree.attrs)
    unmade = 0  # A large node's rows are made only as far as they are shown.
    for name, places in undrawn(tree).items() if group == "posterior" and not call.keep else ():
        first = summarise_moments(tree, name, shown := places[: None if call.json else MOST_ROWS])
        table, unmade = pd.concat([table, first]), unmade + (len(places) - len(shown)) * len(first) // len(shown)
    if call.json:
        about = {
            name: tree.attrs[name]
            for name in ("method", "engine", "elbo", "converged", "verdict")
            if name in tree.attrs
        }
        print(json_text({**about, group: json.loads(table.to_json(orient="index", double_precision=15))}))
    else:
        print(table_text(table[:MOST_ROWS]))
        if (more := len(table) + unmade - MOST_ROWS) > 0:
            print(f"... and {more:,} more rows: `--json` and `--out` give them all")


def _share(word: str) -> float:
    with suppress(ValueError):
        if 0 < float(word) < 1:
            return float(word)
    raise argparse.ArgumentTypeError(f"expected a number between 0 and 1, not {word!r}")
