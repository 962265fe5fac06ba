"""Makes a lab's sensor readings in every format: readings.py FOLDER ROWS."""

import sqlite3
import sys
from pathlib import Path

import duckdb
from pyarrow import feather, orc


def main(folder: Path, rows: int) -> None:
    for part in ("text", "binary"):
        (folder / part).mkdir(parents=True)
    sensors = rows // 100
    database = duckdb.connect()
    database.execute(f"""
        CREATE MACRO chance(a, b) AS (hash(md5(a || '/' || b)) % 1000003) / 1000003;
        CREATE TABLE readings AS SELECT
            i AS id,
            floor(chance(i, 1) * {sensors})::INT AS sensor,
            'site ' || floor(chance(i, 2) * 40)::INT AS site,
            TIMESTAMP '2025-01-01' + to_seconds(i * 31536000 // {rows}) AS taken,
            round(chance(i, 3) * 60 - 20, 3) AS reading,
            chance(i, 4) < 0.9 AS valid,
            'batch ' || i // 50 || ' was ' || ['dry', 'wet', 'cold, then warm'][1 + i % 3] AS note
        FROM range({rows}) t(i);
        CREATE TABLE sensors AS SELECT
            i::INT AS sensor, 'maker ' || i % 25 AS maker, chance(i, 5) AS bias, chance(i, 6) AS x, chance(i, 7) AS y
        FROM range({sensors}) t(i);
        COPY readings TO '{folder}/readings.parquet';
        COPY sensors TO '{folder}/sensors.parquet';
        COPY (SELECT i AS id, list(chance(i, j)::FLOAT ORDER BY j) AS v FROM range({rows // 1000}) a(i), range(64) b(j)
              GROUP BY i) TO '{folder}/spectra.parquet';
        COPY readings TO '{folder}/text/readings.csv';
        COPY readings TO '{folder}/text/readings.csv.gz';
        COPY readings TO '{folder}/text/readings.jsonl';
        COPY (SELECT *, month(taken) AS month FROM readings) TO '{folder}/by_site'
            (FORMAT parquet, PARTITION_BY (site, month));
    """)
    readings = database.table("readings").to_arrow_table()
    orc.write_table(readings, folder / "binary/readings.orc", compression="zstd")
    feather.write_feather(readings, folder / "binary/readings.arrow")
    with sqlite3.connect(folder / "binary/register.db") as register:
        register.execute("CREATE TABLE sensors (sensor INTEGER PRIMARY KEY, maker TEXT, bias REAL)")
        rows_of_sensors = database.execute("SELECT sensor, maker, bias FROM sensors").fetchall()
        register.executemany("INSERT INTO sensors VALUES (?, ?, ?)", rows_of_sensors)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
