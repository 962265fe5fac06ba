"""Parquet as pyarrow, pandas and DuckDB write it, and as Spark, Impala and old writers lay it out."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from cases import Cases
from samples import ROWS, column, flat, nested
from thrift import BINARY, I32, I64, STRUCT, Struct, rewrite

# Fields of ColumnMetaData, and of its Statistics.
CODEC, DICTIONARY_OFFSET, STATISTICS = 4, 11, 12
OLD_MAX, OLD_MIN, NULLS, MAX, MIN = 1, 2, 3, 5, 6


def put(cases: Cases, name: str, rows: pa.Table, **options: Any) -> Path:
    path = cases.data / f"{name}.parquet"
    pq.write_table(rows, path, **{"row_group_size": 100, **options})
    return path


def codecs_and_encodings(cases: Cases) -> None:
    rows = flat()
    for index, codec in enumerate(["none", "snappy", "gzip", "brotli", "lz4", "zstd"]):
        version = f"{1 + index % 2}.0"
        put(cases, f"in_{codec}", rows, compression=codec, data_page_version=version)
        cases.table(f"in_{codec}", rows)
    whole, texts = ["id", "tiny", "small", "big", "born", "seen"], ["word", "raw"]
    encodings = {
        "plain": {"flag": "PLAIN"},
        "deltas": dict.fromkeys(whole, "DELTA_BINARY_PACKED")
        | dict.fromkeys([*texts, "price", "wide"], "DELTA_BYTE_ARRAY"),
        "streams": dict.fromkeys([*whole, "single", "ratio", "wide"], "BYTE_STREAM_SPLIT")
        | dict.fromkeys(texts, "DELTA_LENGTH_BYTE_ARRAY")
        | {"flag": "RLE"},
    }
    for name, chosen in encodings.items():
        for version in "1", "2":
            table = f"{name}{version}"
            options = {"column_encoding": chosen, "data_page_version": f"{version}.0"}
            put(cases, table, rows, use_dictionary=False, **options)
            cases.table(table, rows, "word > 'zz' AND small < 0 AND wide <> 0")
    put(cases, "lists", nested(), data_page_version="2.0")
    put(cases, "old_lists", nested(), use_compliant_nested_type=False, store_schema=False)
    cases.table("lists", nested(), "spot['x'] > 140")
    cases.table("old_lists", nested())
    path = put(cases, "in_lzo", rows)
    rewrite(path, chunk=lambda _, __, chunk: chunk.update({CODEC: (I32, 3)}))
    cases.refusals.append(("SELECT * FROM in_lzo", "compressed with LZO"))


def from_pandas(cases: Cases) -> None:
    frame = pd.DataFrame(
        {
            "id": range(6),
            "site": pd.Categorical(["b", None, "a", "b", "c", "a"], ["c", "b", "a", "z"]),
            "dose": pd.Categorical([10, 20, 10, None, 30, 30]),
            "tally": pd.array([1, None, 2**64 - 1, 4, 2**63, 6], "UInt64"),
            "half": pd.Series([0.5, 1, 2, 3, 4, 5], dtype="float16"),
            "at_noon": pd.date_range("2024-03-29 12:00", periods=6, tz="Europe/Berlin"),
            "took": pd.to_timedelta(range(6), unit="s"),
            "nothing": None,
        }
    ).set_index(pd.Index(list("uvwxyz"), name="sample"))
    for name, kept in ("named", frame), ("unnamed", frame.reset_index().iloc[[0, 1, 4]]):
        path = cases.data / f"{name}.parquet"
        kept.to_parquet(path, row_group_size=2)
        cases.table(name, pq.read_table(path))
    rows = pq.read_table(cases.data / "named.parquet").drop(["half", "nothing"])
    tests = "site = 'a'", "site IS NULL", "tally > 9223372036854775807", "sample = 'x'"
    cases.filters("named", rows, *tests)


def from_duckdb(cases: Cases) -> None:
    oracle = duckdb.connect()
    for name, rows in ("scalars", flat()), ("lists", nested()):
        for version in "V1", "V2":
            oracle.from_arrow(rows).create_view("given")
            path = cases.data / f"{name}_{version.lower()}.parquet"
            oracle.execute(f"COPY given TO '{path}' (PARQUET_VERSION {version})")
            cases.table(path.stem, rows)
    cases.filters("scalars_v2", flat(), "ratio > 1000", "word > 'zz'", "wide < 0")
    key = "f81d4fae-7dec-11d0-a765-00a0c91e6bf6"
    oracle.execute(f"""COPY (
        SELECT 1 id, '{key}'::UUID tag, INTERVAL '14 months 3 days 1.5 seconds' span,
            'b'::ENUM('a', 'b') mood, 4294967295::UINTEGER tally, TIME '12:30:01' clock
        UNION ALL SELECT 2, NULL, NULL, NULL, 1, NULL
    ) TO '{cases.data / "own.parquet"}'""")
    stored = pq.read_table(cases.data / "own.parquet")
    spans = pa.array([(14, 3, 1_500_000_000), None], pa.month_day_nano_interval())
    assert stored["tag"][0].as_py() == UUID(key)
    own = stored.set_column(1, "tag", [[key, None]]).set_column(2, "span", spans)
    cases.table("own", own)
    cases.filters("own", own.drop("span"), f"tag = '{key}'", "tally > 2147483648")


def from_spark_and_impala(cases: Cases) -> None:
    days = ["0001-01-01", "1600-02-29 01:02:03.000004", "2024-05-06", "9999-12-31 23:59:59"]
    times = column(pa.timestamp("us"), lambda n: datetime.fromisoformat(days[n // 75]))
    within = pa.ListArray.from_arrays(range(ROWS + 1), times)
    rows = flat().append_column("until", times).append_column("history", within)
    old: dict[str, Any] = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    path = put(cases, "spark", rows, version="1.0", store_decimal_as_integer=True, **old)
    noon = (12 * 3600 * 10**9).to_bytes(8, "little") + (2451545).to_bytes(4, "little")
    wrong = stating({"until": {MIN: noon, MAX: noon}})
    rewrite(path, "parquet-mr version 1.13.1", chunk=wrong)
    cases.table("spark", rows, "until > '2200-01-01'", "until < '1900-01-01'")

    bare = rows.set_column(7, "word", rows["word"].cast(pa.binary()))
    path = put(cases, "impala", bare, version="1.0", use_dictionary=["word"], **old)
    rewrite(
        path,
        "impala version 3.4.0-RELEASE",
        chunk=lambda _, __, chunk: chunk.setdefault(DICTIONARY_OFFSET, (I64, 0)),
    )
    cases.table("impala", rows, "word = 'Ärger'", "upper(word) LIKE 'Z%'")


def stating(
    columns: dict[str, dict[int, bytes | int]],
) -> Callable[[str, int, Struct], None]:
    """Replaces the statistics of these columns in every row group."""

    def state(name: str, _: int, chunk: Struct) -> None:
        if name in columns:
            stated = columns[name].items()
            typed = {n: (I64 if n == NULLS else BINARY, value) for n, value in stated}
            chunk[STATISTICS] = STRUCT, typed

    return state


def statistics(cases: Cases) -> None:
    """Each test would lose rows if it believed what is stated, or took what is absent for zero."""
    # As signed bytes and numbers, these come in another order.
    words, tallies = ["a", "é", "z", None], [1, 2**32 - 1, 7, None]
    prices = [Decimal("1.27"), Decimal("1.28"), Decimal(-3), None]
    rows = pa.table(
        {
            "id": range(4),
            "word": words,
            "site": pa.array(words).dictionary_encode(),
            "tally": pa.array(tallies, pa.uint32()),
            "price": pa.array(prices, pa.decimal128(4, 2)),
            "ratio": [1.0, float("nan"), 2.0, None],
        }
    )

    def case(name: str, tests: list[str], stated: Any, **marks: Any) -> None:
        rewrite(put(cases, name, rows), chunk=stating(stated), **marks)
        cases.filters(name, rows, *tests)

    one, seven = (number.to_bytes(4, "little") for number in (1, 7))
    signed = {"word": (b"a", b"z"), "tally": (one, seven)}
    beyond = ["word = 'é'", "tally > 100"]
    old = {name: {OLD_MIN: low, OLD_MAX: high} for name, (low, high) in signed.items()}
    new = {name: {MIN: low, MAX: high} for name, (low, high) in signed.items()}
    case("legacy", beyond, old, writer="parquet-mr version 1.8.1")
    case("unordered", beyond, new, orders=False)
    case("crossed", ["word = 'a'"], {"word": {MIN: "é".encode(), MAX: b"z"}})
    case("decimals", ["price > 1.275"], {"price": {MIN: b"\xfe\xd4", MAX: b"\x00\x7f"}})
    case("uncounted", ["word IS NULL", "tally IS NULL"], {"word": {}, "tally": {MIN: one}})
    case("negative", ["word IS NULL", "id = 2"], {"word": {NULLS: -1}})
    case("truncated", ["word = 'é'", "word <> 'a'"], {"word": {MIN: b"", MAX: b"\xc4"}})
    case("floats", ["ratio > 100", "NOT ratio < 3"], {})
    case(
        "categorical",
        ["site = 'z'", "site IS NULL"],
        {"site": {MIN: b"a", MAX: b"a", NULLS: 0}},
        writer="parquet-cpp-arrow version 5.0.0",
    )
    put(cases, "absent", rows, write_statistics=False, row_group_size=2)
    cases.filters("absent", rows, *beyond, "word IS NULL", "id >= 3")


def one_row_group(cases: Cases) -> None:
    count = 1_200_000
    rows: Any = duckdb.execute(f"""
        SELECT i id, hash(i) >> 1 spread, CASE WHEN i % 9 > 0 THEN 'n' || i * 7 END AS name, [i % 5, i] pair
        FROM range({count}) t(i)""").to_arrow_table()
    # Without an index, only a column that does not repeat can be read in part.
    for name, summed in ("indexed", "pair[2]"), ("walked", "id"):
        options = {"write_page_index": name == "indexed", "data_page_size": 64 << 10}
        kept = rows if name == "indexed" else rows.drop("pair")
        put(cases, name, kept, row_group_size=count, dictionary_pagesize_limit=4096, **options)
        # The join is work enough to be worth spreading.
        sql = f"""SELECT count(name) AS names, max(name) AS most, sum({summed} * (id % 3)) AS total,
            max(spread) AS widest FROM {name} JOIN range(40) r(n) ON id % 1000 + n < 41"""
        duckdb.register(name, rows)
        cases.expect(sql, duckdb.execute(sql).to_arrow_table())
