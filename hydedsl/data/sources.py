"""Whatever was passed as data, to one supply of entries."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from hydedsl.data.arrays import Bundle, Unpacker, is_xarray, names_file
from hydedsl.data.entries import Supply
from hydedsl.data.files import Document, ReadFile, read_file
from hydedsl.data.needs import Needs, match_names
from hydedsl.data.rows import Sheet
from hydedsl.data.table import Table, name_of, table_of
from hydedsl.errors import DataError

if TYPE_CHECKING:
    import xarray

type Data = str | os.PathLike[str] | pd.DataFrame | xarray.Dataset | Mapping[str, Any] | Table | Bundle | Sequence[Data]


def gather(needs: Needs, data: Data | None) -> Supply:
    supply, sheets = Supply(), []
    for part in _parts(needs, data, ""):
        if isinstance(part, Table):
            sheets.append(Sheet(needs, part))
        else:
            Unpacker(needs, part, supply).unpack()
    # Columns named after labels go only to a node that no source gives by name.
    named = {entry.node.name for entry in supply.entries} | {name for sheet in sheets for name in sheet.nodes}
    cases: Counter[str] = Counter()
    for sheet in sheets:
        sheet.claim_wide(set(named))
        # A table that gives a node again has further cases. One with other nodes has more of the same cases.
        sheet.add_to(supply, earlier := max(map(cases.__getitem__, sheet.nodes), default=0))
        cases |= Counter(dict.fromkeys(sheet.nodes, earlier + sheet.length))
    return supply


def opened(needs: Needs, data: Data) -> Data:
    """The same data with its files read, for a caller that goes through it twice or sends it elsewhere."""
    parts = _parts(needs, data, "")
    return [_with_files_read(needs, part) if isinstance(part, Bundle) and part.is_dict else part for part in parts]


def _with_files_read(needs: Needs, bundle: Bundle) -> Bundle:
    items, keys, nodes = dict(bundle.items), list(bundle.items), needs.network.nodes
    for name, position in match_names(list(map(name_of, keys)), needs.names, bundle.source, bundle.noun).items():
        if name in nodes and names_file(nodes[name], path := items[keys[position]]):
            items[keys[position]] = ReadFile(os.fspath(path), read_file(path, needs.folded_names))
    return replace(bundle, items=items)


def _parts(needs: Needs, data: Any, suffix: str) -> Iterator[Table | Bundle]:
    """`suffix` tells apart the items of a list, which have no names of their own."""
    if isinstance(data, Table | Bundle):
        yield data
    elif isinstance(data, str | os.PathLike):
        for part in read_file(data, needs.folded_names):
            yield Bundle(part.items, part.source) if isinstance(part, Document) else part
    elif isinstance(data, pd.DataFrame):
        yield table_of(data, f"the DataFrame{suffix}")
    elif is_xarray(data, "Dataset") or is_xarray(data, "DataTree"):
        yield _dataset(needs, data, f"the Dataset{suffix}")
    elif isinstance(data, Mapping):
        yield Bundle(data, f"the dict{suffix}", is_dict=True)
    elif isinstance(data, list | tuple):
        for position, item in enumerate(data, 1):
            yield from _parts(needs, item, f" (item {position} of the data)" if len(data) > 1 else suffix)
    elif data is not None:
        message = f"data must be a file, a DataFrame, a Dataset, a dict or a list of these, not {type(data).__name__}"
        raise DataError(message, hint='say which node the values are for, as in {"y": values}')


def _dataset(needs: Needs, dataset: Any, source: str) -> Table | Bundle:
    def is_named(name: object) -> bool:
        return name_of(name).casefold() in needs.folded_names

    # An input that holds a dimension's labels shares its name, but is not that dimension's own coordinate.
    holders = needs.network.nodes.keys() & needs.network.dimensions.keys() & set(dataset.dims)
    coords = [name for name in dataset.coords if is_named(name) and name not in holders]
    variables = {name: dataset[name] for name in (*dataset.data_vars, *coords)}
    dims = {array.dims for array in variables.values()}
    if len(dims) == 1 and len(only := dims.pop()) == 1 and not is_named(only[0]):
        # One axis that the model does not know is the rows of a table.
        return table_of(pd.DataFrame({name: array.values for name, array in variables.items()}), source)
    return Bundle(variables, source, "variable")
