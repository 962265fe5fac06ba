"""ORC and Arrow as pyarrow writes them, JSON as DuckDB and pandas do, and pandas' XML and workbooks."""

import gzip
from datetime import date, datetime

import duckdb
import pandas as pd
import pyarrow as pa
from cases import Cases
from pyarrow import feather, orc
from samples import ROWS, column, flat, nested

TESTS = "id > 250 AND word = 'ant'", "small IS NULL", "born < DATE '1969-03-01'"


def orc_files(cases: Cases) -> None:
    ends = [datetime.fromisoformat(day) for day in ("1600-01-01", "9999-12-31")]
    times = column(pa.timestamp("us"), lambda n: ends[n % 2])
    rows = flat().append_column("until", times)
    for codec in "uncompressed", "zlib", "snappy", "lz4", "zstd":
        path = cases.data / f"in_{codec}.orc"
        coded = {"dictionary_key_size_threshold": float(codec > "s")}
        orc.write_table(rows, path, compression=codec, stripe_size=1, batch_size=64, **coded)
        cases.table(path.stem, rows)
    assert orc.ORCFile(cases.data / "in_uncompressed.orc").nstripes > 1
    cases.filters("in_uncompressed", rows, *TESTS)
    orc.write_table(flat(), cases.data / "hive.orc", file_version="0.11")
    cases.table("hive", flat())
    orc.write_table(nested(), cases.data / "lists.orc")
    cases.table("lists", nested(), "spot['x'] > 140")
    (cases.data / "cut.orc").write_bytes(path.read_bytes()[:-40])
    cases.refusals.append(("SELECT * FROM cut", "cut.orc: it is damaged"))


def arrow_files(cases: Cases) -> None:
    rows = flat().append_column("site", flat()["word"].dictionary_encode())
    for codec in "uncompressed", "lz4", "zstd":
        path = cases.data / f"in_{codec}.feather"
        feather.write_feather(rows, path, compression=codec, chunksize=70)
        cases.table(path.stem, rows)
    cases.filters("in_zstd", rows, *TESTS, "site = 'zebra'")
    for name, streamed in ("coded", rows), ("lists", nested()):
        with pa.ipc.new_stream(cases.data / f"{name}.arrows", streamed.schema) as stream:
            for batch in streamed.to_batches(100):
                if name == "coded":
                    site = batch["word"].dictionary_encode()
                    batch = batch.set_column(rows.num_columns - 1, "site", site)
                stream.write_batch(batch)
        cases.table(name, streamed)


def json_files(cases: Cases) -> None:
    rows = flat().select(["id", "flag", "small", "big", "single", "word", "born", "seen"])
    rows = rows.append_column("spot", nested()["spot"])
    rows = rows.append_column("route", nested()["route"])
    oracle = duckdb.connect()
    oracle.from_arrow(rows).create("given")
    forms = {"lines.jsonl": "", "packed.json.zst": "", "listed.json": ", ARRAY true"}
    for name, options in forms.items():
        oracle.execute(f"COPY given TO '{cases.data / name}' (FORMAT json{options})")
        cases.table(name.split(".")[0], rows, *TESTS[:2])
    frame = pd.DataFrame({"id": range(ROWS), "word": flat()["word"].to_pandas()})
    pretty = frame.to_json(orient="records", indent=2).encode()
    (cases.data / "pretty.json.gz").write_bytes(gzip.compress(pretty))
    cases.table("pretty", flat().select(["id", "word"]))
    (cases.data / "cut.jsonl").write_text('{"a": 1}\n\n{"a": \n{"a": 3}\n')
    cases.refusals.append(("SELECT * FROM cut", "cut.jsonl: line 3: not JSON"))


def small_tables(cases: Cases) -> None:
    rows = pa.table(
        {
            "id": [1, 2, 3],
            "code": ["007", "A & <B>", "Åsa"],
            "dose": [1.25, None, 3.0],
            "born": [date(2024, 1, 2), date(1999, 12, 31), None],
            "seen": [datetime.fromisoformat("2024-01-02 03:04:05"), None, None],
            "flag": [True, False, True],
        }
    )
    frame = rows.to_pandas()
    frame.to_xml(cases.data / "elements.xml", index=False, parser="etree")
    frame.to_xml(cases.data / "attributes.xml", index=False, parser="etree", attr_cols=rows.column_names)
    frame.to_excel(cases.data / "excel.xlsx", index=False)
    frame.to_excel(cases.data / "calc.ods", index=False)
    with pd.ExcelWriter(cases.data / "titled.xlsx") as book:
        frame.to_excel(book, index=False, startrow=3, startcol=1, sheet_name="Plate")
        book.sheets["Plate"]["A1"] = "Doses of the second run"
        book.sheets["Plate"].insert_rows(6, 2)
        book.book.create_sheet("Unused")
    for name in "elements", "attributes", "excel", "calc", "titled":
        cases.table(name, rows)
    with pd.ExcelWriter(cases.data / "two.xlsx") as book:
        for sheet in "May", "June":
            frame.to_excel(book, sheet_name=sheet)
    cases.refusals.append(("SELECT * FROM two", 'the sheets "May", "June"'))
