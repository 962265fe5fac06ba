"""Flight SQL, through the ADBC driver, and through PyArrow for the calls that the driver does not make."""

import datetime
import json
import os
import ssl
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import pyarrow
import pyarrow.flight
import pyarrow.parquet
from adbc_driver_flightsql import dbapi
from pool import MANY, PAIRS, ending, gleaner, history, refused, token, until, waiting

# With its defaults the driver asks for transactions, and warns when there are none.
warnings.filterwarnings("ignore", "Cannot disable autocommit")


def connect(bearer: str | None, **options: str) -> Any:
    header = {"adbc.flight.sql.authorization_header": f"Bearer {bearer}"} if bearer else {}
    return dbapi.connect(os.environ["FLIGHT"], db_kwargs=header | options)


def rows(cursor: Any, sql: str, *parameters: Any) -> Any:
    cursor.execute(sql, parameters or None)
    return cursor.fetchall()


def field(number: int, value: bytes) -> bytes:
    """As Protocol Buffers write one."""
    length, written = len(value), bytes([number << 3 | 2])
    while length > 127:
        length, written = length >> 7, written + bytes([length & 127 | 128])
    return written + bytes([length]) + value


class Bare:
    def __init__(self, bearer: str) -> None:
        self.client = pyarrow.flight.connect(os.environ["FLIGHT"])
        self.options = pyarrow.flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {bearer}".encode())])

    def info(self, command: str, text: str | None = None) -> Any:
        kind = f"type.googleapis.com/arrow.flight.protocol.sql.Command{command}".encode()
        packed = field(1, kind) + field(2, field(1, text.encode()) if text else b"")
        return self.client.get_flight_info(pyarrow.flight.FlightDescriptor.for_command(packed), self.options)

    def read(self, info: Any) -> Any:
        return self.client.do_get(info.endpoints[0].ticket, self.options)

    def cancel(self, info: Any) -> bytes:
        (result,) = self.client.do_action(("CancelFlightInfo", field(1, info.serialize())), self.options)
        return bytes(result.body)


def rows_reach_pandas_and_polars() -> None:
    import duckdb
    import pandas
    import polars

    count = 300_000
    table = pyarrow.table(
        {
            "id": range(count),
            "kind": [["tern", None, "auk", ""][n % 4] for n in range(count)],
            "note": [f"seen at plot {n * 7919 % count}" for n in range(count)],
            "day": [datetime.date(2020, 1, 1) + datetime.timedelta(n % 900) for n in range(count)],
            "grams": [Decimal(n % 1000) / 100 for n in range(count)],
        }
    )
    pyarrow.parquet.write_table(table, "data/birds.parquet", row_group_size=40_000)
    sql = "SELECT kind, count(*) AS n FROM birds WHERE kind IS NOT NULL GROUP BY kind ORDER BY kind"
    expected = duckdb.connect().register("birds", table).sql(sql).fetchall()
    with connect(token()) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT * FROM birds")
        assert cursor.fetch_arrow_table().equals(table)
        assert list(pandas.read_sql(sql, connection).itertuples(index=False, name=None)) == expected
        assert polars.read_database(sql, connection).rows() == expected
        cursor.execute("SELECT * FROM birds WHERE id < 0")
        assert cursor.fetch_arrow_table().equals(table.slice(0, 0))
    assert {record["state"] for record in history()} == {"done"}


def types_are_those_that_clients_take() -> None:
    sql = """SELECT arrow_cast('a', 'Utf8View') AS a, arrow_cast('b', 'Dictionary(Int32, Utf8)') AS b,
        [arrow_cast('c', 'Utf8View'), NULL] AS c, named_struct('d', arrow_cast('d', 'BinaryView')) AS d,
        MAP {'e'::VARCHAR: 1} AS e, NULL AS f, TIMESTAMP '2024-02-29 01:02:03' AS g"""
    with connect(token()) as connection, connection.cursor() as cursor:
        foreseen = cursor.adbc_execute_schema(sql)
        assert history() == []
        cursor.execute(sql)
        table = cursor.fetch_arrow_table()
        assert table.schema == foreseen and "view" not in str(foreseen) and "dictionary" not in str(foreseen)
        expected = ["a", "b", ["c", None], {"d": b"d"}, [("e", 1)], None, datetime.datetime(2024, 2, 29, 1, 2, 3)]
        assert list(table.to_pylist()[0].values()) == expected
        for other in [
            "EXPLAIN SELECT 1",
            "SHOW FUNCTIONS",
            "SHOW TABLES",
            "DESCRIBE numbers",
            "SELECT 1 AS n UNION SELECT 0.5",
            "SELECT * FROM numbers a, numbers b LIMIT 1",
        ]:
            foreseen = cursor.adbc_execute_schema(other)
            cursor.execute(other)
            assert cursor.fetch_arrow_table().schema == foreseen, other
    # A few rows hold nearly all of the bytes, and gRPC's usual limit on a message is 4 MiB.
    skewed = "SELECT repeat('x', CASE WHEN x < 12 THEN 2000000 ELSE 1 END) FROM numbers"
    limit = {"adbc.flight.sql.client_option.with_max_msg_size": str(4 << 20)}
    with connect(token(), **limit) as connection, connection.cursor() as cursor:
        assert [len(text) for (text,) in rows(cursor, skewed)] == [2000000] * 12 + [1] * 1988


def parameters_are_bound_as_values() -> None:
    day, moment = datetime.date(2024, 2, 29), datetime.datetime(2024, 2, 29, 1, 2, 3, 4)
    values = (
        "'; DROP TABLE numbers; --",
        b"\0\xff",
        7,
        0.1,
        Decimal("12345678901234567890.12"),
        day,
        moment,
        None,
        [1, 2],
    )
    with connect(token()) as connection, connection.cursor() as cursor:
        assert rows(cursor, "SELECT " + ", ".join("?" * len(values)), *values) == [values]
        for least in [1997, 1998.5, 2000]:
            expected = [(x,) for x in range(2000) if x > least]
            assert rows(cursor, "SELECT x FROM numbers WHERE x > $1 ORDER BY x", least) == expected
        assert rows(cursor, "SELECT ? + ?, abs(?)", 1, 2, -3) == [(3, 3)]
        assert cursor.adbc_prepare("SELECT ? FROM numbers WHERE x = ?").types == [pyarrow.null(), pyarrow.int64()]
        with refused("has 2 parameter(s), but 1 came", dbapi.ProgrammingError):
            rows(cursor, "SELECT ?, ?", 1)
        with refused("nowhere", dbapi.ProgrammingError):
            rows(cursor, "SELECT * FROM nowhere WHERE x = ?", 1)
        with refused("2 MiB of parameters"):
            rows(cursor, "SELECT ?", "x" * (3 << 20))


def writes_take_effect_and_are_counted() -> None:
    bearer = token()
    with connect(bearer) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TABLE plots (id INT, soil VARCHAR)")
        with refused("already exists", dbapi.ProgrammingError):
            cursor.execute("CREATE TABLE plots (id INT)")
        cursor.executemany("INSERT INTO plots VALUES (?, ?)", [(1, "it's clay"), (2, None)])
        assert cursor.rowcount == 2
        cursor.executemany(
            "INSERT INTO plots VALUES (3, ?)", pyarrow.table({"soil": pyarrow.array([], pyarrow.string())})
        )
        assert rows(cursor, "INSERT INTO plots SELECT x, ? FROM numbers WHERE x > 1997", "sand") == [(2,)]
        cursor.adbc_statement.set_sql_query("CREATE TABLE all_plots AS SELECT * FROM plots")
        assert cursor.adbc_statement.execute_update() == 4
        with refused("gleaner put", dbapi.NotSupportedError):
            cursor.adbc_ingest("more", pyarrow.table({"x": [1]}))
    with connect(bearer) as connection, connection.cursor() as cursor:
        cursor.execute("DROP TABLE plots")
    written = gleaner("sql", "--format", "csv", "SELECT * FROM all_plots ORDER BY id").split("\n")
    assert written == ["id,soil", "1,it's clay", "2,", "1998,sand", "1999,sand"]
    assert "cancelled" not in {record["state"] for record in history()}


def the_catalog_is_described() -> None:
    Path("data/broken.parquet").write_text("not Parquet")
    gleaner("sql", "CREATE VIEW named AS SELECT 'n' || x AS name FROM numbers")
    with connect(token()) as connection:
        assert connection.adbc_get_info()["vendor_name"] == "Gleaner"
        assert connection.adbc_get_table_types() == ["TABLE", "VIEW"]
        assert connection.adbc_get_table_schema("numbers") == pyarrow.schema([("x", pyarrow.int64())])

        def tables(**filters: Any) -> Any:
            (catalog,) = connection.adbc_get_objects(**filters).read_all().to_pylist()
            (schema,) = catalog["catalog_db_schemas"]
            assert (catalog["catalog_name"], schema["db_schema_name"]) == ("datafusion", "public")
            found = schema["db_schema_tables"]
            return {t["table_name"]: (t["table_type"], [c["column_name"] for c in t["table_columns"]]) for t in found}

        assert tables() == {"broken": ("TABLE", []), "named": ("VIEW", ["name"]), "numbers": ("TABLE", ["x"])}
        assert list(tables(table_name_filter="nu%")) == ["numbers"]
        assert list(tables(table_types_filter=["VIEW"])) == ["named"]
        with connection.cursor() as cursor:
            assert rows(cursor, "SELECT count(*) FROM datafusion.public.numbers") == [(2000,)]
            bare = Bare(token())
            names = bare.read(bare.info("GetXdbcTypeInfo")).read_all()["type_name"].to_pylist()
            casts = ", ".join(f"NULL::{name} AS c{index}" for index, name in enumerate(names))
            assert rows(cursor, f"SELECT {casts}") == [(None,) * 14]
    for command, width in [("PrimaryKeys", 6), ("ImportedKeys", 13), ("ExportedKeys", 13), ("CrossReference", 13)]:
        assert bare.read(bare.info(f"Get{command}")).read_all().shape == (0, width)


def only_a_good_token_is_let_in() -> None:
    bearer = token()
    for unfit in [None, "nonsense", token("agent")]:
        with refused("UNAUTHENTICATED"), connect(unfit) as connection, connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    ann, bob = Bare(bearer), Bare(token("admin"))
    info = ann.info("StatementQuery", "SELECT 1 AS n")
    with refused("no result of query"):
        bob.read(info)
    with refused("no query"):
        Bare(token()).cancel(info)
    assert ann.read(info).read_all().to_pylist() == [{"n": 1}]
    with refused("read once"):
        ann.read(info)
    with ThreadPoolExecutor() as threads:
        running, query = threads.submit(ann.info, "StatementQuery", PAIRS), waiting()
        gleaner("token", "revoke", "2")
        with refused("revoked"):
            running.result(60)
        assert ending(query) == "cancelled"
    with refused("revoked", pyarrow.flight.FlightUnauthenticatedError):
        ann.info("StatementQuery", "SELECT 1")


def cancelling_stops_a_query() -> None:
    with connect(token()) as connection, connection.cursor() as cursor, ThreadPoolExecutor() as threads:
        for by_driver in [True, False]:
            running, query = threads.submit(cursor.execute, PAIRS), waiting()
            _ = cursor.adbc_cancel() if by_driver else gleaner("cancel", str(query))
            with refused("CANCELLED"):
                running.result(60)
            assert ending(query) == "cancelled"
        assert rows(cursor, "SELECT 1") == [(1,)]


def a_large_result_waits_for_its_reader() -> None:
    bare = Bare(token())
    info = bare.info("StatementQuery", MANY)
    reader = bare.read(info)
    assert reader.read_chunk().data.num_rows > 0
    assert history()[0]["state"] == "running"
    assert bare.cancel(info) == b"\x08\x01"
    with refused("cancelled"):
        list(reader)
    until(lambda: json.loads(gleaner("status", "--format", "json"))["spool"] == 0)


def both_are_private_under_tls() -> None:
    bearer, trusted = token(), {"adbc.flight.sql.client_option.tls_root_certs": Path("ca.pem").read_text()}
    with connect(bearer, **trusted) as connection, connection.cursor() as cursor:
        assert rows(cursor, "SELECT x FROM numbers") == [(x,) for x in range(2000)]
    with refused("certificate"), connect(bearer) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    context = ssl.create_default_context(cafile="ca.pem")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))
    request = Request(
        os.environ["HTTP"] + "/v1/query", b'{"sql": "SELECT 1 AS n"}', {"Authorization": f"Bearer {bearer}"}
    )
    assert json.load(opener.open(request)) == [{"n": 1}]
    with refused(""):
        opener.open(os.environ["HTTP"].replace("https", "http") + "/health")
