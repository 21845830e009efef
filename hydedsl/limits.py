"""The sizes past which input is refused. docs/errors.md states them."""

MODEL_BYTES = 64 * 2**20
MODEL_SIGNS = 20_000_000
NESTING = 100
LABELS = 10_000_000
CELLS = 200_000_000
DATA_BYTES = 2 * 2**30
COLUMNS = 100_000
TABLE_CELLS = 1_000_000_000
SHEET_CELLS = 100_000_000  # The reader's own limit.
