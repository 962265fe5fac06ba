"""The HTTP API, through Python's own client."""

import csv
import io
import json
import os
import re
import signal
import socket
from decimal import Decimal
from http.client import IncompleteRead
from pathlib import Path
from typing import Any

from pool import MANY, PAIRS, Http, answer, ending, gleaner, history, refused, token, until, waiting


def every_format_has_the_same_rows() -> None:
    import pyarrow.ipc
    import pyarrow.parquet

    client = Http(token())
    sql = """SELECT x, nullif(repeat('é,"', x % 3), 'é,"') AS said, 12345678901234567891::DECIMAL(38, 0) AS big
        FROM numbers WHERE x < ? ORDER BY x"""

    def read(accept: str, count: int, kind: str | None = None) -> bytes:
        response = client.send("POST", "/v1/query", {"sql": sql, "parameters": [count]}, accept).getresponse()
        body = response.read()
        assert (response.status, response.headers.get_content_type()) == (200, kind or accept), body
        assert int(response.headers["Gleaner-Query-Id"]) == client.ask("GET", "/v1/queries?last=1")[0]["id"]
        return body

    for count in [0, 2000]:
        rows = [{"x": x, "said": ["", None, 'é,"é,"'][x % 3], "big": 12345678901234567891} for x in range(count)]
        assert json.loads(read("application/json", count), parse_float=Decimal) == rows
        assert [json.loads(line) for line in read("application/x-ndjson", count).splitlines()] == rows
        texts = [["" if value is None else str(value) for value in row.values()] for row in rows]
        assert list(csv.reader(io.StringIO(read("text/csv", count).decode()))) == [["x", "said", "big"], *texts]
        for table in [
            pyarrow.ipc.open_stream(read("application/vnd.apache.arrow.stream", count)).read_all(),
            pyarrow.ipc.open_file(read("application/vnd.apache.arrow.file", count)).read_all(),
            pyarrow.parquet.ParquetFile(io.BytesIO(read("application/vnd.apache.parquet", count))).read(),
        ]:
            assert (table.column_names, table.to_pylist()) == (["x", "said", "big"], rows)
    for accept in ["text/*", "*/*, text/csv", "application/json;q=0.5, TEXT/CSV", "application/*;q=0, */*"]:
        read(accept, 1, "text/csv")
    read("text/html,application/xml;q=0.9,*/*;q=0.8", 1, "application/json")
    assert client.query("CREATE VIEW few AS SELECT 1") == []
    assert {record["state"] for record in history()} == {"done"}


def parameters_stay_values() -> None:
    client, hostile = Http(token()), "'; DROP TABLE numbers; -- $1 ? @1"
    values = [hostile, -(2**63), 2**64 - 1, 0.1, True, None]
    assert list(client.query("SELECT ?, ?, ?, ?, ?, ?", *values)[0].values()) == values
    assert client.query("SELECT $2 || '?' || $1 || $2 AS a -- $3", "a", "b") == [{"a": "b?ab"}]
    cases: list[tuple[str, Any, Any]] = [
        ("SELECT x AS a FROM numbers WHERE x IN (?, ?) ORDER BY x DESC LIMIT ?", [3, 9, 1], [9]),
        ("SELECT max(x) AS a FROM numbers WHERE x < (SELECT ? + 1)", [2.5], [3]),
        ("SELECT ? AS a UNION ALL SELECT 1 ORDER BY a", [1.5], [1, 1.5]),
        ("SELECT column1 AS a FROM (VALUES (?), (2))", [0.5], [0.5, 2]),
        ("WITH w AS (SELECT upper(?) AS a) SELECT a || ? AS a FROM w", ["x", "y"], ["Xy"]),
        ("SELECT DATE '2024-02-29' > ? AS a", ["2024-02-28"], [True]),
    ]
    for sql, parameters, expected in cases:
        assert [row["a"] for row in client.query(sql, *parameters)] == expected, sql
    assert "has 2 parameter(s), but 1 came" in client.query("SELECT ?, ?", 1, status=400)
    assert "has 0 parameter(s)" in client.query("SELECT '?'", 1, status=400)
    assert "cannot bind $1" in client.query("SELECT ?, $1", 1, status=400)
    assert "a view cannot" in client.query("CREATE VIEW v AS SELECT ?", 1, status=400)
    for unfit in [[1], {}, 2**64]:
        assert "a parameter is" in client.query("SELECT ?", unfit, status=400)
    assert not any(hostile in record["sql"] for record in history())


def bad_requests_are_told_why() -> None:
    client = Http(token())
    for body, status, cause in [
        (b"SELECT 1", 400, "JSON"),
        ({"query": "SELECT 1"}, 400, "unknown field `query`"),
        ({"sql": "SELEC 1"}, 400, "SELEC"),
        ({"sql": "SELECT * FROM nowhere"}, 400, "nowhere"),
        ({"sql": "SELECT 1 / (x - 1999) FROM numbers"}, 400, "zero"),
        ({"sql": "SELECT 1", "budget": -1}, 400, "budget"),
        ({"sql": "SELECT 1" + " " * 2**20}, 400, "at most"),
        (b" " * (2**21 + 1), 413, "2 MiB"),
    ]:
        assert cause in client.ask("POST", "/v1/query", body, status)
    assert "text/csv" in answer(client.send("POST", "/v1/query", {"sql": "SELECT 1"}, "text/html"), 406)
    assert "no such path" in client.ask("GET", "/v2/query", status=404)
    assert "soon" in client.ask("GET", "/v1/queries/soon", status=400)
    assert "no table" in client.ask("GET", "/v1/tables/public/nowhere", status=404)
    assert "client role" in client.ask("POST", "/v1/tokens", {"role": "admin"}, 403)
    with socket.create_connection(("127.0.0.1", int(os.environ["HTTP"].rsplit(":")[-1]))) as old:
        old.sendall(f"POST /v1/query HTTP/1.0\r\nAuthorization: {client.headers['Authorization']}\r\n\r\n".encode())
        assert b" 505 " in old.makefile("rb").readline()


def only_a_good_token_is_let_in() -> None:
    revoked, named, brief = token(), token(), token("client", "--expires", "1s")
    assert Http(revoked).ask("GET", "/v1/me") == {"name": "token 2", "role": "client"}
    Http(named).query("SELECT 1")
    gleaner("token", "revoke", "2")
    gleaner("revoke", "token 3")
    until(lambda: Http(brief).send("GET", "/v1/me").getresponse().status == 401)
    description = Http(None).ask("GET", "/openapi.json")
    for bearer, cause in [
        (None, "Authorization: Bearer"),
        (revoked[:-3], "not a token"),
        (token("agent"), "agent role"),
        (revoked, "revoked"),
        (named, "revoked"),
        (brief, "expired"),
    ]:
        for method, path, _ in operations(description):
            if path not in ["/health", "/openapi.json"]:
                assert cause in Http(bearer).ask(method, path, status=401)
    made = Http(token("admin")).ask("POST", "/v1/tokens", {"role": "client", "seconds": 600})["token"]
    assert Http(made).query("SELECT 1 AS n") == [{"n": 1}]


def a_client_has_only_its_own_queries() -> None:
    ann, bob, admin = Http(token()), Http(token()), Http(token("admin"))
    done = ann.ask("POST", "/v1/queries", {"sql": "SELECT sum(x) AS n FROM numbers"}, 202)["id"]
    running = ann.ask("POST", "/v1/queries", {"sql": PAIRS}, 202)["id"]
    assert (ending(done), waiting(), bob.ask("GET", "/v1/queries")) == ("done", running, [])
    for method, path in [("GET", ""), ("POST", "/cancel"), ("GET", "/result"), ("DELETE", "/result")]:
        assert "no query" in bob.ask(method, f"/v1/queries/{done}{path}", status=404)
        assert "no query" in bob.ask(method, f"/v1/queries/{running}{path}", status=404)
    assert "none is connected" in ann.ask("GET", f"/v1/queries/{running}")["progress"]["waiting"]
    assert "running" in ann.ask("GET", f"/v1/queries/{running}/result", status=409)
    assert [record["id"] for record in admin.ask("GET", f"/v1/queries?before={running}")] == [done]
    assert admin.ask("POST", f"/v1/queries/{running}/cancel")["state"] == "cancelled"
    for reader in [ann, ann, admin]:
        assert reader.ask("GET", f"/v1/queries/{done}/result") == [{"n": sum(range(2000))}]
    assert "no statement 2" in ann.ask("GET", f"/v1/queries/{done}/result?statement=2", status=404)
    ann.ask("DELETE", f"/v1/queries/{done}/result", status=204)
    assert "no longer kept" in ann.ask("GET", f"/v1/queries/{done}/result", status=409)


def leaving_cancelling_and_revoking_stop_a_query() -> None:
    client = Http(token())
    asking, query = client.send("POST", "/v1/query", {"sql": PAIRS}), waiting()
    asking.close()
    assert ending(query) == "cancelled"

    asking = client.send("POST", "/v1/query", {"sql": PAIRS})
    gleaner("cancel", str(waiting()))
    assert "cancelled" in answer(asking, 409)

    asking, query = client.send("POST", "/v1/query", {"sql": PAIRS}), waiting()
    submitted = client.ask("POST", "/v1/queries", {"sql": PAIRS}, 202)["id"]
    gleaner("token", "revoke", "2")
    assert "revoked" in answer(asking, 401)
    assert ending(query) == ending(submitted) == "cancelled"

    asking, _ = Http(token()).send("POST", "/v1/query", {"sql": PAIRS}), waiting()
    os.kill(int(os.environ["COORDINATOR"]), signal.SIGTERM)
    assert "coordinator stopped" in answer(asking, 503)


def a_result_that_is_cut_short_says_so() -> None:
    client = Http(token())
    response = client.send("POST", "/v1/query", {"sql": MANY}, "text/csv").getresponse()
    assert (response.status, response.readline()) == (200, b"a,b,filler\n")
    assert client.ask("POST", f"/v1/queries/{response.headers['Gleaner-Query-Id']}/cancel")["state"] == "cancelled"
    with refused("", IncompleteRead):
        response.read()


def operations(description: Any) -> list[tuple[str, str, Any]]:
    return [
        (method.upper(), path.format(id=1, schema="public", name="numbers"), operation)
        for path, item in description["paths"].items()
        for method, operation in item.items()
        if method != "parameters"
    ]


def the_description_fits_the_routes() -> None:
    import jsonschema
    import openapi_spec_validator

    admin = Http(token("admin"))
    description = Http(None).ask("GET", "/openapi.json")
    openapi_spec_validator.validate(description)
    source = Path(__file__).parents[2].joinpath("api/src/http/mod.rs").read_text()
    assert set(re.findall(r'\.route\(\s*"([^"]+)"', source)) == set(description["paths"])

    def fits(value: Any, described: Any) -> None:
        schema = described["content"]["application/json"]["schema"]
        jsonschema.validate(value, schema | {"components": description["components"]})

    assert ending(admin.ask("POST", "/v1/queries", {"sql": PAIRS}, 202)["id"]) == "done"
    for method, path, operation in operations(description):
        body = None
        if "requestBody" in operation:
            body = {"role": "agent"} if path == "/v1/tokens" else {"sql": "SELECT ?", "parameters": [1]}
            fits(body, operation["requestBody"])
        status, described = next(iter(operation["responses"].items()))
        described = description["components"]["responses"]["Rows"] if "$ref" in described else described
        response = admin.send(method, path, body).getresponse()
        assert response.status == int(status), (path, response.read())
        if response.status != 204:
            assert response.headers.get_content_type() in described["content"]
        if response.headers.get_content_type() == "application/json":
            fits(json.load(response), described)
    offered = {(method, path) for method, path, _ in operations(description)}
    for other in {(method, path) for method in ["GET", "POST", "PUT", "DELETE"] for _, path in offered} - offered:
        admin.ask(*other, status=405)
    assert [agent["name"] for agent in admin.ask("GET", "/v1/agents")["working"]] == ['a"0']
    assert admin.ask("GET", "/v1/tables") == [{"schema": "public", "name": "numbers", "kind": "table"}]
    assert admin.ask("GET", "/v1/tables/public/numbers") == [{"name": "x", "type": "Int64"}]


def metrics_count_every_way_in() -> None:
    from prometheus_client.openmetrics import parser

    client = Http(token())
    client.query("SELECT 1")
    client.query("SELECT nothing", status=400)
    gleaner("sql", "SELECT 1")
    parse: Any = parser.text_string_to_metric_families
    families = parse(client.send("GET", "/metrics").getresponse().read().decode())
    values = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert [values["gleaner_queries_ended_total", state] for state in ["done", "failed", "cancelled"]] == [2, 1, 0]
    assert values["gleaner_agents", "working"] == values["gleaner_agent_threads", 'a"0'] == 1


def a_client_runs_only_so_many_queries() -> None:
    client = Http(token())
    asking = [client.send("POST", "/v1/query", {"sql": PAIRS}) for _ in range(256)]
    until(lambda: len(client.ask("GET", "/v1/queries?last=300")) == 256)
    assert "256" in client.query("SELECT 1", status=429)
    assert Http(token()).query("SELECT 1 AS n") == [{"n": 1}]
    for connection in asking:
        connection.close()
    until(lambda: {record["state"] for record in client.ask("GET", "/v1/queries?last=300")} == {"cancelled"})


def parameters_reach_agents() -> None:
    client, sql = Http(token()), PAIRS.replace("100", "?") + " WHERE a.x::VARCHAR <> ?"
    for limit in [10, 100]:
        assert client.query(sql, limit, "0") == [{"n": sum(range(limit))}]


def submit_before_a_crash() -> None:
    sql = PAIRS.replace("AS n", "AS n, ? AS said").replace("100", "?")
    assert Http(token()).ask("POST", "/v1/queries", {"sql": sql, "parameters": ["it's", 100]}, 202)["id"] == waiting()
