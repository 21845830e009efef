"""From a model's text to its checked Network, and back to text."""

from hydedsl.language.checker import check
from hydedsl.language.editing import replace_statements
from hydedsl.language.files import read_program, read_source
from hydedsl.language.parser import parse_program
from hydedsl.language.printer import format_program
from hydedsl.language.relearning import with_tables_learned
from hydedsl.language.syntax import Program
from hydedsl.language.tables import program_of

__all__ = [
    "Program",
    "check",
    "format_program",
    "parse_program",
    "program_of",
    "read_program",
    "read_source",
    "replace_statements",
    "with_tables_learned",
]
