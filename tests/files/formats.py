"""Writes the table of clean.csv and lines.jsonl, in this folder, in the formats that are not plain text."""

import gzip
import zipfile
from datetime import date
from pathlib import Path

import pyarrow as pa
from pyarrow import orc

clean = Path("clean.csv").read_bytes()
Path("gzipped.csv.gz").write_bytes(gzip.compress(clean))
Path("squeezed.csv.zst").write_bytes(pa.compress(clean, "zstd", asbytes=True))
Path("logs.jsonl.gz").write_bytes(gzip.compress(Path("lines.jsonl").read_bytes()))

table = pa.table(
    {
        "id": [1, 2, 3],
        "name": ["Ash", "NA", "Éa"],
        "weight": [1.5, None, 2.25],
        "born": [date(2020, 1, 31), date(2021, 12, 1), None],
    }
)
orc.write_table(table, "striped.orc")
for name, begin in [("ipc.arrow", pa.ipc.new_file), ("streamed.arrows", pa.ipc.new_stream)]:
    with begin(name, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


def cell(place: str, value: object) -> str:
    if isinstance(value, date):
        return f'<c r="{place}" s="1"><v>{(value - date(1899, 12, 30)).days}</v></c>'
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
    return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'


rows = "".join(
    f'<row r="{number}">{"".join(cell(f"{letter}{number}", value) for letter, value in zip("ABCD", row))}</row>'
    for number, row in enumerate([table.column_names, *(row.values() for row in table.to_pylist())], 1)
)
MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
KINDS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def relationship(kind: str, target: str) -> str:
    return (
        '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
        f'<Relationship Id="r1" Type="{KINDS}/{kind}" Target="{target}"/></Relationships>'
    )


with zipfile.ZipFile("sheet.xlsx", "w") as book:
    sheets = '<sheets><sheet name="Weights" sheetId="1" r:id="r1"/></sheets>'
    styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs>'
    book.writestr("_rels/.rels", relationship("officeDocument", "xl/workbook.xml"))
    book.writestr("xl/workbook.xml", f'<workbook {MAIN} xmlns:r="{KINDS}">{sheets}</workbook>')
    book.writestr("xl/_rels/workbook.xml.rels", relationship("worksheet", "worksheets/sheet1.xml"))
    book.writestr("xl/styles.xml", f"<styleSheet {MAIN}>{styles}</styleSheet>")
    book.writestr("xl/worksheets/sheet1.xml", f"<worksheet {MAIN}><sheetData>{rows}</sheetData></worksheet>")
