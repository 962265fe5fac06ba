"""Times a query in DuckDB: functions.py PARQUET SQL RUNS THREADS [SOURCE TYPE].

SOURCE defines `f` over pyarrow arrays of TYPE. Prints the answer, and then the seconds of each run.
"""

import sys
import time
from typing import Any

import duckdb


def main(parquet: str, sql: str, runs: str, threads: str, source: str = "", kind: str = "") -> None:
    connection: Any = duckdb.connect(config={"threads": threads})
    connection.execute("SET enable_progress_bar = false")
    connection.read_parquet(parquet).create_view("numbers")
    if source:
        module: dict[str, Any] = {}
        exec(source, module)  # noqa: S102
        connection.create_function("f", module["f"], [kind], kind, type="arrow")
    print(connection.execute(sql).fetchall()[0][0])
    for _ in range(int(runs)):
        began = time.perf_counter()
        connection.execute(sql).fetchall()
        print(time.perf_counter() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
