"""Times DuckDB on the statements that come as a JSON list on standard input, run in turn.

Each result is written as CSV, as Gleaner's is. The first statement is also run once beforehand, unmeasured.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import duckdb


def main() -> None:
    data, threads = Path(sys.argv[1]), int(sys.argv[2])
    statements: list[str] = json.load(sys.stdin)
    connection = duckdb.connect()
    connection.execute(f"SET threads = {threads}")
    connection.execute("SET parquet_metadata_cache = true")
    for file in data.glob("*.parquet"):
        connection.from_parquet(str(file)).to_view(file.stem)
    with tempfile.TemporaryDirectory() as folder:
        output = str(Path(folder) / "result.csv")
        connection.sql(statements[0]).write_csv(output)
        began = time.perf_counter()
        for sql in statements:
            connection.sql(sql).write_csv(output)
        print(time.perf_counter() - began)


if __name__ == "__main__":
    main()
