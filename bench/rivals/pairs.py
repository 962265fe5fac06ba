"""Runs one join in DuckDB, on tables already in memory. Prints its seconds, then its pairs."""

import sys
import time

import duckdb


def main(folder: str, sql: str, dimension: str, threads: str) -> None:
    connection = duckdb.connect(config={"threads": threads})
    connection.execute("SET enable_progress_bar = false")
    for name in ("a", "b"):
        rows = connection.read_parquet(f"{folder}/{name}/*.parquet")
        if "v" in rows.columns:
            # Its array functions are its fastest, and need a length that is fixed.
            rows = rows.select(f"id, v::FLOAT[{int(dimension)}] AS v")
        rows.create(name)
    began = time.perf_counter()
    connection.execute(f"CREATE TABLE pairs AS {sql}")
    print(time.perf_counter() - began)
    for left, right in connection.table("pairs").fetchall():
        print(f"{left},{right}")


if __name__ == "__main__":
    main(*sys.argv[1:])
