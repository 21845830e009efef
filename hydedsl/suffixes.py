"""What a file's name says that it holds."""

import os

MODEL_SUFFIX = ".hyde"
NETWORK_FORMATS = {
    ".bif": "bif",
    ".bifxml": "xmlbif",
    ".xmlbif": "xmlbif",
    ".xml": "xmlbif",
    ".xdsl": "xdsl",
    ".net": "net",
    ".uai": "uai",
}
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
DATA_SUFFIXES = (".csv", ".tsv", ".json", *PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES)
FIT_SUFFIX = ".nc"


def suffix_of(path: str | os.PathLike[str]) -> str:
    """In lower case, and before any .gz."""
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]
