"""A sheet whose cells lie far apart is read if it fits, and refused if not, in every format."""

import struct
import sys
import zipfile

import pytest

import hydedsl
from hydedsl import DataError, memory
from hydedsl.data import bind

NETWORK = hydedsl.parse("dim i\ny[i] ~ Normal(0, 1)").network
SCHEMAS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def zipped(path, parts):
    with zipfile.ZipFile(path, "w") as book:
        for name, content in parts.items():
            book.writestr(name, content)


def link(kind, target):
    return f'<Relationships><Relationship Id="r" Type="{SCHEMAS}/{kind}" Target="{target}"/></Relationships>'


def xlsx(path, row, column):
    """Each of these writes `y` above 1.5, and a stray 1 at this row and column, from 0."""
    from openpyxl.utils import get_column_letter

    cells = '<row><c t="inlineStr"><is><t>y</t></is></c></row><row><c><v>1.5</v></c></row>'
    cells += f'<row r="{row + 1}"><c r="{get_column_letter(column + 1)}{row + 1}"><v>1</v></c></row>'
    parts = {
        "_rels/.rels": link("officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook xmlns:r="{SCHEMAS}"><sheets><sheet name="S" r:id="r"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": link("worksheet", "s.xml"),
        "xl/s.xml": f'<worksheet><dimension ref="A1:XFD1048576"/><sheetData>{cells}</sheetData></worksheet>',
    }
    zipped(path, parts)


def xlsb(path, row, column):
    def record(kind, content=b""):
        return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(content)]) + content

    def text(letter):
        return struct.pack("<I", 1) + letter.encode("utf-16le")

    def at(row, kind, column, content):
        return record(0, struct.pack("<I13x", row)) + record(kind, struct.pack("<I4x", column) + content)

    cells = at(0, 6, 0, text("y")) + at(1, 5, 0, struct.pack("<d", 1.5)) + at(row, 5, column, struct.pack("<d", 1))
    ending = record(144) + record(157, bytes(26)) + record(132)
    parts = {
        "xl/workbook.bin": record(156, struct.pack("<II", 0, 1) + text("r") + text("S")) + ending,
        "xl/_rels/workbook.bin.rels": link("worksheet", "worksheets/s.bin"),
        "xl/worksheets/s.bin": record(148, struct.pack("<4I", 0, row, 0, column)) + record(145) + cells + record(146),
    }
    zipped(path, parts)


def ods(path, row, column):
    def line(cell, blanks=0):
        gap = f'<table:table-cell table:number-columns-repeated="{blanks}"/>' * bool(blanks)
        return f"<table:table-row>{gap}<table:table-cell office:value-type={cell}/></table:table-row>"

    def empty(count):
        return f'<table:table-row table:number-rows-repeated="{count}"><table:table-cell/></table:table-row>'

    rows = line('"string" office:string-value="y"') + line('"float" office:value="1.5"') + empty(row - 2)
    rows += line('"float" office:value="1"', column) + empty(2**20 - 1 - row)
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<office:spreadsheet><table:table table:name="S">{rows}</table:table></office:spreadsheet>',
    }
    zipped(path, parts)


@pytest.mark.parametrize("write", [xlsx, xlsb, ods])
def test_a_stray_cell(write, tmp_path, monkeypatch):
    path = tmp_path / f"rows.{write.__name__}"
    write(path, 300, 700)
    found = bind(NETWORK, path)
    assert (found.values["y"][0], found.unused) == (1.5, (f"column 701 (no name) of {path.name}",))
    write(path, 999_999, 9_999)
    with pytest.raises(DataError, match=r"10,000,000,000 cells .* limit of 100,000,000"):
        bind(NETWORK, path)
    if sys.platform == "linux":
        monkeypatch.setattr(memory, "free_bytes", lambda: 10**9)
        write(path, 999_999, 89)
        with pytest.raises(DataError, match=r"first to its last would take .* 1.0 GB"):
            bind(NETWORK, path)
