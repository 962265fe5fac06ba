"""Writes TPC-H in other formats, and times DuckDB on them.

convert FORMAT FROM TO    writes each Parquet file of FROM that TO lacks
run FORMAT FOLDER THREADS    runs the statements that come as a JSON list on standard input, in one connection
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import duckdb
from pyarrow import Table, orc


def convert(extension: str, source: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for file in source.glob("*.parquet"):
        path, unfinished = folder / f"{file.stem}.{extension}", folder / ".unfinished"
        if path.exists():
            continue
        rows = duckdb.read_parquet(str(file))
        if extension == "orc":
            with orc.ORCWriter(unfinished, compression="snappy", stripe_size=16 << 20) as writer:
                for batch in rows.to_arrow_reader(100_000):
                    writer.write(Table.from_batches([batch]))
        else:
            quoted = str(unfinished).replace("'", "''")
            duckdb.sql(f"COPY rows TO '{quoted}' (FORMAT {'csv' if extension == 'csv' else 'json'})")
        unfinished.rename(path)


def run(extension: str, data: Path, threads: int) -> None:
    """Prints the seconds that passed and the seconds of CPU, from before the files are first opened."""
    statements: list[str] = json.load(sys.stdin)
    connection = duckdb.connect()
    connection.execute(f"SET threads = {threads}")
    connection.execute("SET enable_progress_bar = false")
    with tempfile.TemporaryDirectory() as folder:
        began, used = time.perf_counter(), time.process_time()
        for file in data.glob(f"*.{extension}"):
            read = connection.read_csv if extension == "csv" else connection.read_json
            read(str(file)).to_view(file.stem)
        for sql in statements:
            connection.sql(sql).write_csv(str(Path(folder) / "result.csv"))
        print(time.perf_counter() - began, time.process_time() - used)


if __name__ == "__main__":
    if sys.argv[1] == "convert":
        convert(sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]))
    else:
        run(sys.argv[2], Path(sys.argv[3]), int(sys.argv[4]))
