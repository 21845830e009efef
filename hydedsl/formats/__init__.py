"""Other tools' files of Bayesian networks. Each format's module is imported when it is first used."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from hydedsl.errors import ModelError
from hydedsl.files import write_bytes
from hydedsl.suffixes import NETWORK_FORMATS, suffix_of

if TYPE_CHECKING:
    from hydedsl.network.tables import Table

__all__ = ["is_network_file", "read_tables", "write_tables"]


def is_network_file(path: str | os.PathLike[str]) -> bool:
    return suffix_of(path) in NETWORK_FORMATS


def read_tables(path: str | os.PathLike[str]) -> list[Table]:
    """The checked tables, in the file's order of nodes."""
    from hydedsl.formats.files import read_bytes

    return _format(path).read(read_bytes(Path(path), NETWORK_FORMATS), os.fspath(path))


def write_tables(tables: Sequence[Table], path: str | os.PathLike[str]) -> None:
    module = _format(path)
    if not hasattr(module, "write"):
        raise ModelError(f"{suffix_of(path)} files are read, but not written", os.fspath(path), "save it as .bifxml")
    write_bytes(path, "".join(f"{line}\n" for line in module.write(tables, os.fspath(path))).encode())


def _format(path: str | os.PathLike[str]) -> ModuleType:
    if not is_network_file(path):
        hint = f"the suffixes are {', '.join(NETWORK_FORMATS)}, each with or without .gz"
        raise ModelError("its suffix names no format of networks", os.fspath(path), hint)
    return import_module(f"{__name__}.{NETWORK_FORMATS[suffix_of(path)]}")
