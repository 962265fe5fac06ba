"""Writes ORC, Arrow and workbooks into the folder that is its argument."""

import sys
from datetime import date, time, timedelta
from pathlib import Path

import openpyxl
import pyarrow as pa
import xlwt
from pyarrow import feather, orc

folder = Path(sys.argv[1])
rows = pa.table(
    {
        "id": range(40),
        "word": [None, "a", "a text of more than twelve bytes", "é"] * 10,
        "spot": [{"x": n / 2, "tags": ["a"] * (n % 3)} for n in range(40)],
    }
)
orc.write_table(rows, folder / "plain.orc", dictionary_key_size_threshold=1.0)
orc.write_table(rows, folder / "packed.orc", compression="zlib")
feather.write_feather(rows, folder / "file.arrow", compression="lz4", chunksize=20)
with pa.ipc.new_stream(folder / "stream.arrows", rows.schema) as stream:
    stream.write_table(rows, 20)

early = [-1_500_000_001, -1_500_000_100, -1_500_000_000, -500_000, -(10**9), None, 5]
times = pa.table({"at": pa.array(early, pa.timestamp("ns"))})
orc.write_table(times, folder / "early.orc")
orc.write_table(
    pa.table({"spot": pa.array([{"at": early[0]}], pa.struct([("at", pa.timestamp("ns"))]))}), folder / "inner.orc"
)

narrow = {"id": pa.array([1], pa.int32()), "spot": [{"y": "b", "x": 3}]}
feather.write_feather(pa.table(narrow), folder / "narrow.arrow")
feather.write_feather(pa.table({"id": [0.5]}), folder / "fraction.arrow")
feather.write_feather(pa.table({"id": [2**53 + 1]}), folder / "long.arrow")

many = range(60_000)
large = {
    "view": pa.array([f"a text of many bytes {n}" for n in many], pa.string_view()),
    "lists": [[{"n": n}] for n in many],
    "nothing": pa.nulls(len(many)),
    "coded": pa.array(["a", "b"] * 30_000).dictionary_encode(),
    "id": many,
}
table = pa.table(large)
feather.write_feather(table, folder / "large.arrow", compression="uncompressed")
orc.write_table(
    pa.table({"text": table["view"].cast(pa.string()), "id": many}),
    folder / "large.orc",
    stripe_size=1,
    batch_size=20_000,
)

book = openpyxl.Workbook()
sheet = book.active
sheet.title = "Plate"
sheet.append(["id", "id", None, "clock", "took", "mixed", "unused"])
sheet.append([1, "007", 0.1, time(8, 30), timedelta(hours=25), date(2024, 1, 2)])
sheet.append([])
sheet.append([2**53, "8", "#N/A", None, None, 5])
book.create_sheet("Hidden").append(["n"])
book["Hidden"].append([1])
book["Hidden"].sheet_state = "hidden"
book.create_sheet("Read me", 0).append(["Doses are in mg."])
book.create_sheet("Marks").sheet_state = "hidden"
for marks in ["dose", "tally"], ["1,25", "12.345"], [2, 7]:
    book["Marks"].append(marks)
book.save(folder / "cells.xlsx")

old = xlwt.Workbook()
page = old.add_sheet("Old")
for row, cells in enumerate([["Weights in May"], [], ["name", "day"], ["Åsa"]]):
    for column, cell in enumerate(cells):
        page.write(row, column, cell)
page.write(3, 1, date(2024, 5, 6), xlwt.easyxf(num_format_str="DD/MM/YYYY"))
old.save(str(folder / "old.xls"))
