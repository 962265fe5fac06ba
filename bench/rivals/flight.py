"""Times results on their way into Python: through ADBC from a pool, and from DuckDB in this process."""

import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import pyarrow
from adbc_driver_flightsql import dbapi

address, data, scale, repeats, coordinator, *agents = sys.argv[1:]
header = {"adbc.flight.sql.authorization_header": "Bearer " + os.environ["GLEANER_TOKEN"]}
pool = dbapi.connect(f"grpc://{address}", db_kwargs=header, autocommit=True)
cursor = pool.cursor()
duck = duckdb.connect(config={"threads": len(agents)})
duck.execute("SET enable_progress_bar = false")
for name in ["lineitem", "nation"]:
    duck.read_parquet(f"{data}/{name}.parquet").create_view(name)


def sixths(count: float) -> str:
    return f"SELECT * FROM lineitem WHERE l_orderkey <= {int(count * float(scale) * 1e6)}"


def cpu_seconds(pids: list[str]) -> float:
    stats = [Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split() for pid in pids]
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def through_flight(sql: str, parameters: Any = None) -> pyarrow.Table:
    cursor.execute(sql, parameters)
    return cursor.fetch_arrow_table()


def through_duckdb(sql: str, parameters: Any = None) -> pyarrow.Table:
    return duck.sql(sql, params=parameters).to_arrow_table()


def digest(table: pyarrow.Table) -> Any:
    with duckdb.connect() as checker:
        return checker.register("given", table).sql("SELECT count(*), sum(hash(given)) FROM given").fetchall()[0]


def measure(read: Callable[[str], pyarrow.Table]) -> tuple[list[float], Any]:
    """The seconds that passed, then those of CPU in Python, the coordinator and the agents."""

    def clocks() -> list[float]:
        return [time.perf_counter(), time.process_time(), cpu_seconds([coordinator]), cpu_seconds(agents)]

    before = clocks()
    table = read(sixths(1))
    return [after - earlier for after, earlier in zip(clocks(), before, strict=True)], digest(table)


def small() -> None:
    print("| small query | Gleaner, median ms | 99th percentile | DuckDB, median ms |\n|---|---|---|---|")
    # No text is sent twice running, since the driver would not prepare it again.
    cases: list[tuple[str, Callable[[int], tuple[str, Any]]]] = [
        ("a constant", lambda n: (f"SELECT {n} AS n", None)),
        ("a row of a file", lambda n: (f"SELECT n_name FROM nation WHERE n_nationkey = {n % 25}", None)),
        ("the same, prepared", lambda n: ("SELECT n_name FROM nation WHERE n_nationkey = ?", (n % 25,))),
    ]
    for title, case in cases:
        times: dict[Any, list[float]] = {through_flight: [], through_duckdb: []}
        for number in range(200):
            answers = []
            for read, taken in times.items():
                began = time.perf_counter()
                answers.append(read(*case(number)).to_pylist())
                taken.append((time.perf_counter() - began) * 1000)
            assert answers[0] == answers[1], answers
        ours, theirs = times.values()
        slow = statistics.quantiles(ours, n=100)[98]
        print(f"| {title} | {statistics.median(ours):.1f} | {slow:.1f} | {statistics.median(theirs):.1f} |")


def memory() -> None:
    print(
        "\n| rows streamed | GB as Arrow | first row, s | last row, s | coordinator's peak, MiB |\n|---|---|---|---|---|"
    )
    for count in [0.25, 1, 3]:
        began = time.perf_counter()
        cursor.execute(sixths(count))
        first = time.perf_counter() - began
        sizes = [(batch.num_rows, batch.nbytes) for batch in cursor.fetch_record_batch()]
        last, (rows, size) = time.perf_counter() - began, map(sum, zip(*sizes, strict=True))
        peak = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{coordinator}/status").read_text())[0]) >> 10
        print(f"| {rows:,} | {size / 1e9:.1f} | {first:.1f} | {last:.1f} | {peak} |")


def large() -> None:
    runs = [(measure(through_flight), measure(through_duckdb)) for _ in range(int(repeats))]
    assert all(ours[1] == theirs[1] for ours, theirs in runs), "the rows differ"
    print(f"\n| {runs[0][0][1][0]:,} rows | median s | each run | CPU s: Python | coordinator | agents |")
    print("|---|---|---|---|---|---|")
    for title, side in zip(["Gleaner", "DuckDB"], zip(*runs, strict=True), strict=True):
        wall, *cpu = (f"{statistics.median(clock):.2f}" for clock in zip(*(run[0] for run in side), strict=True))
        print("|", " | ".join([title, wall, " ".join(f"{run[0][0]:.2f}" for run in side), *cpu]), "|")


with pool, cursor:
    small()
    memory()
    large()
