"""The command that learns a network's arcs from a table."""

import argparse
from pathlib import Path

from hydedsl.cli.options import Commands, add_progress, add_seed, at_least, command, give_model, guard_output
from hydedsl.discovery import learn_structure
from hydedsl.errors import HydeError
from hydedsl.suffixes import MODEL_SUFFIX, suffix_of

_OPTIONS = ("score", "method", "require", "forbid", "seed", "target", "columns", "ignore", "labels", "max_parents")
_TUNING = ("restarts", "alpha", "prior_rows", "bootstrap", "progress")


def add_commands(commands: Commands) -> None:
    learn = command(commands, "learn", _learn, "find the arcs that a table supports, and print a model to fit")
    source = learn.add_mutually_exclusive_group(required=True)
    source.add_argument("table", nargs="?", metavar="TABLE", help="CSV, TSV, Parquet, Excel or JSON")
    source.add_argument("--data", action="append", metavar="FILE", help="the same; may repeat, for more columns")
    learn.add_argument("--out", type=Path, metavar="FILE", help="save the model as .hyde, and print its arcs")
    learn.add_argument("--json", action="store_true", help="print JSON")
    learn.add_argument("--method", choices=("auto", "hill-climbing", "pc", "chow-liu", "naive-bayes", "tan"))
    learn.add_argument("--score", choices=("bic", "ebic", "aic", "bdeu", "k2", "bge"))
    for flag, summary in (("--require", "an arc that must be there"), ("--forbid", "an arc that must not")):
        summary += "; '*' is any node; may repeat"
        learn.add_argument(flag, action="append", nargs=2, metavar=("PARENT", "CHILD"), help=summary)
    learn.add_argument("--target", metavar="COLUMN", help="a classifier's class, or the root of a tree")
    learn.add_argument("--column", action="append", dest="columns", metavar="COLUMN", help="use only it; may repeat")
    learn.add_argument("--ignore", action="append", metavar="COLUMN", help="leave it out; may repeat")
    learn.add_argument("--labels", action="append", metavar="COLUMN", help="its numbers are labels; may repeat")
    learn.add_argument("--max-parents", type=at_least(0), metavar="N", help="of any one node")
    learn.add_argument("--restarts", type=at_least(0), metavar="N", help="more of them search longer")
    learn.add_argument("--alpha", type=float, metavar="P", help="the level of PC's tests (0.01)")
    learn.add_argument("--prior-rows", type=float, metavar="X", help="the weight of BDeu's or BGe's prior (1)")
    learn.add_argument("--bootstrap", type=at_least(0), metavar="N", help="resamples, for each arc's confidence")
    add_seed(learn)
    add_progress(learn)


def _learn(call: argparse.Namespace) -> None:
    call.data = call.data or [call.table]
    guard_output(call)
    if call.out and suffix_of(call.out) != MODEL_SUFFIX:
        raise HydeError("a model without numbers is saved as .hyde", str(call.out), "`hyde fit` writes other formats")
    options = {name: value for name in (*_OPTIONS, *_TUNING) if (value := getattr(call, name)) is not None}
    model = learn_structure(call.data, **options)
    give_model(call, model, model.structure_summary)
