"""The arguments that several commands share."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydedsl.errors import HydeError
from hydedsl.files import require_writable
from hydedsl.model import Model

INTERRUPTED = 130
MOST_ROWS = 500

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]


def command(commands: Commands, name: str, action: Callable, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(action=action)
    return parser


def model_command(
    commands: Commands, name: str, action: Callable, summary: str, has_json: bool = True
) -> argparse.ArgumentParser:
    """A command that takes a model and its data."""
    parser = command(commands, name, action, summary)
    parser.add_argument("model", metavar="MODEL", help="a .hyde file, or a network from another tool")
    parser.add_argument("--data", action="append", metavar="FILE", help="CSV, TSV, Parquet, Excel or JSON; may repeat")
    if has_json:
        parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=at_least(0), metavar="N", help="makes what is random repeatable")


def add_posterior(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--posterior", metavar="FILE", help="a file from `hyde sample --out`")


def add_pseudocount(parser: argparse.ArgumentParser) -> None:
    summary = "added to each count of a learned table (1)"
    parser.add_argument("--pseudocount", type=float, default=1.0, metavar="X", help=summary)


def add_progress(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--progress", action=argparse.BooleanOptionalAction, help="by default, in a terminal")


def add_settings(parser: argparse.ArgumentParser, flag: str, summary: str) -> None:
    parser.add_argument(flag, action="append", type=_assignment, metavar="NODE=VALUE", help=f"{summary}; may repeat")


def at_least(least: int) -> Callable[[str], int]:
    def count(word: str) -> int:
        if not word.isdecimal() or int(word) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number, at least {least}, not {word!r}")
        return int(word)

    return count


def _assignment(word: str) -> tuple[str, str]:
    name, sign, value = word.partition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"expected NODE=VALUE, not {word!r}")
    return name.strip(), value.strip()


def settings(pairs: list[tuple[str, str]] | None) -> dict[str, str] | None:
    values = dict(pairs or ())
    for name, value in pairs or ():
        if values[name] != value:
            raise HydeError(f"`{name}` is given as both `{value}` and `{values[name]}`")
    return values or None


def with_settings(files: list[str] | None, pairs: list[tuple[str, str]] | None) -> Any:
    """A dict stays alone, since a query then needs neither a plan nor tables."""
    return [*files, settings(pairs)] if files and pairs else files or settings(pairs)


def json_text(content: Any, newline: str = "\n") -> str:
    """The innermost objects have a line each. `json` takes several times as long if it indents."""
    values = content.values() if isinstance(content, dict) else content if isinstance(content, list) else ()
    if not any(isinstance(value, dict | list) for value in values):
        return json.dumps(content)
    inner = newline + "  "
    if isinstance(content, list):
        return f"[{inner}{f',{inner}'.join(json_text(value, inner) for value in content)}{newline}]"
    items = (f"{json.dumps(str(key))}: {json_text(value, inner)}" for key, value in content.items())
    return f"{{{inner}{f',{inner}'.join(items)}{newline}}}"


def guard_output(call: argparse.Namespace) -> None:
    if call.out:
        sources = [*(call.data or ()), *filter(None, (getattr(call, name, None) for name in ("model", "posterior")))]
        if call.out.exists() and any(Path(source).exists() and call.out.samefile(source) for source in sources):
            raise HydeError("`--out` would overwrite a file that this command reads", str(call.out))
        require_writable(call.out.resolve())


def give_model(call: argparse.Namespace, model: Model, summary: Any = None) -> None:
    """Prints its source; or with `--out` saves that, and prints the summary."""
    if call.out:
        model.save(call.out)
    if call.json:
        print(json_text({**(summary.to_dict() if summary else {}), "source": str(model)}))
    elif not call.out:
        sys.stdout.buffer.write(str(model).encode())
    elif summary:
        print(summary)
