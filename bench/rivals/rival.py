"""One process of a rival engine: its head, one of its workers, or its client.

A client reads one SQL statement a line, as a JSON string, and answers each with a line of JSON:
`{"Ok": rows}` or `{"Err": why}`. Ports are fixed, since the suite gives each pool a network namespace.
"""

import argparse
import json
import os
import socket
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Rows = Iterable[Iterable[object]]
Ask = Callable[[str], Rows]

HEAD = "127.0.0.1"
BALLISTA_PORT = 50050
SPARK_PORT = 7077
SPARK_MASTER = f"spark://{HEAD}:{SPARK_PORT}"
SPARK_MEMORY = "3g"


@dataclass
class Pool:
    data: Path
    workers: int
    threads: int

    def tables(self) -> list[tuple[str, str]]:
        return [(file.stem, str(file)) for file in sorted(self.data.glob("*.parquet"))]

    def partitions(self) -> int:
        """Two for each thread, so that a scheduler has something to balance."""
        return 2 * self.workers * self.threads


def wait_for_port(host: str, port: int) -> None:
    for _ in range(1200):
        with socket.socket() as probe:
            if probe.connect_ex((host, port)) == 0:
                return
        time.sleep(0.1)
    raise TimeoutError(f"nothing listens at {host}:{port}")


def duckdb_client(pool: Pool) -> Ask:
    import duckdb

    connection = duckdb.connect()
    connection.execute(f"SET threads = {pool.threads}")
    for table, file in pool.tables():
        connection.from_parquet(file).to_view(table)
    return lambda sql: list(connection.execute(sql).fetchall())


def ballista_address(worker: int) -> tuple[str, int]:
    """Executors that share an address are taken for one, so the suite gives each its own."""
    return f"127.0.1.{worker + 1}", BALLISTA_PORT + 100 + worker


def serve(server: Any) -> None:
    server.start()
    server.wait_for_termination()


def ballista_head() -> None:
    from ballista import BallistaScheduler

    serve(BallistaScheduler(bind_host="0.0.0.0", bind_port=BALLISTA_PORT))


def ballista_worker(pool: Pool, worker: int) -> None:
    from ballista import BallistaExecutor

    host, port = ballista_address(worker)
    wait_for_port(host, BALLISTA_PORT)
    serve(BallistaExecutor(bind_host=host, bind_port=port, scheduler_host=host, concurrent_tasks=pool.threads))


def ballista_client(pool: Pool) -> Ask:
    from ballista import BallistaSessionContext

    for worker in range(pool.workers):
        wait_for_port(*ballista_address(worker))
    session = BallistaSessionContext(
        f"df://{HEAD}:{BALLISTA_PORT}",
        cluster_config={"datafusion.execution.target_partitions": str(pool.partitions())},
    )
    for table, file in pool.tables():
        session.register_parquet(table, file)
    return lambda sql: [row.values() for batch in session.sql(sql).collect() for row in batch.to_pylist()]


def become_spark(daemon: str, *arguments: str) -> None:
    import pyspark

    home = Path(pyspark.__file__).parent
    command = [str(home / "bin" / "spark-class"), f"org.apache.spark.deploy.{daemon}", "--host", HEAD, *arguments]
    os.execve(command[0], command, os.environ | {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13"})


def spark_head() -> None:
    become_spark("master.Master", "--port", str(SPARK_PORT))


def spark_worker(pool: Pool, worker: int) -> None:
    wait_for_port(HEAD, SPARK_PORT)
    folder = str(Path.cwd() / f"worker-{worker}")
    become_spark("worker.Worker", "-c", str(pool.threads), "-m", SPARK_MEMORY, "-d", folder, SPARK_MASTER)


def spark_client(pool: Pool) -> Ask:
    from pyspark.sql import SparkSession

    wait_for_port(HEAD, SPARK_PORT)
    builder = SparkSession.builder.master(SPARK_MASTER)
    for setting, value in [
        # Speculation is off by default, and when on it waits for 90% of the tasks and three times the median.
        ("speculation", "true"),
        ("speculation.quantile", 0.75),
        ("speculation.multiplier", 1.5),
        # The session is ready only when every worker has an executor.
        ("cores.max", pool.workers * pool.threads),
        ("scheduler.minRegisteredResourcesRatio", 1.0),
        ("scheduler.maxRegisteredResourcesWaitingTime", "120s"),
        ("sql.shuffle.partitions", pool.partitions()),
        ("executor.memory", SPARK_MEMORY),
        ("ui.enabled", "false"),
    ]:
        builder = builder.config(f"spark.{setting}", str(value))
    session = builder.getOrCreate()
    for table, file in pool.tables():
        session.read.parquet(file).createOrReplaceTempView(table)
    return lambda sql: list(session.sql(sql).collect())


def answer_queries(connect: Callable[[Pool], Ask], pool: Pool) -> None:
    # Engines print to standard output, so the answers keep it to themselves.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    ask = connect(pool)
    for line in sys.stdin:
        answer: dict[str, object]
        try:
            answer = {"Ok": [["" if cell is None else str(cell) for cell in row] for row in ask(json.loads(line))]}
        except Exception as error:  # noqa: BLE001 - how an engine fails is what is being measured
            answer = {"Err": str(error)}
        print(json.dumps(answer), file=answers, flush=True)


def main() -> None:
    clients = {"duckdb": duckdb_client, "ballista": ballista_client, "spark": spark_client}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=clients)
    parser.add_argument("part", help="head, client, or a worker's number")
    parser.add_argument("data", type=Path)
    parser.add_argument("workers", type=int)
    parser.add_argument("threads", type=int, help="of each worker")
    args = parser.parse_args()
    pool = Pool(args.data, args.workers, args.threads)
    os.environ["SPARK_LOCAL_IP"] = HEAD
    if args.part == "client":
        answer_queries(clients[args.engine], pool)
    elif args.part == "head":
        {"ballista": ballista_head, "spark": spark_head}[args.engine]()
    else:
        {"ballista": ballista_worker, "spark": spark_worker}[args.engine](pool, int(args.part))


if __name__ == "__main__":
    main()
