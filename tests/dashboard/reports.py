"""What the coordinator tells the dashboard of queries."""

import re
from pathlib import Path
from typing import Any

from pool import PAIRS, Http, gleaner, history, token
from room import agent, create_parts

# Refuses the table's first row, which every sample has.
PICKY = """CREATE FUNCTION picky(BIGINT) RETURNS BIGINT LANGUAGE python AS $$
def picky(x):
    if 0 in x.to_pylist():
        raise ValueError('a zero')
    return x $$"""


def work(http: Http, query: int) -> Any:
    return http.ask("GET", f"/dashboard/queries/{query}?width=800")["work"]


def an_old_query_is_listed_while_it_runs() -> None:
    http = Http(token())
    old = http.ask("POST", "/v1/queries", {"sql": PAIRS}, 202)["id"]
    for _ in range(51):
        http.query("SELECT 1")
    listed = http.ask("GET", "/dashboard/pool")["queries"]
    assert [query["id"] for query in listed] == [old, *range(old + 51, old + 1, -1)], listed


def old_reports_give_way_to_new() -> None:
    http = Http(token("admin"))
    running = http.ask("POST", "/v1/queries", {"sql": PAIRS}, 202)["id"]
    http.query("SELECT 1")
    ended = history()[-1]["id"]
    assert work(http, ended)
    Path("many.sql").write_text("DROP TABLE IF EXISTS nothing;\n" * 4100)
    gleaner("sql", "--batch", "--file", "many.sql")
    assert work(http, ended) is None and work(http, running) and work(http, history()[-1]["id"])


def a_failed_sample_gives_back_its_budget() -> None:
    create_parts()
    gleaner("sql", PICKY)
    http = Http(token())
    endless = "numbers a, numbers b, numbers c, numbers d WHERE (a.x + b.x + c.x + d.x) % 7 = 0"
    sql = f"SELECT sum(picky(n)) FROM parts UNION ALL SELECT count(*) FROM {endless}"
    with agent("rented", "--allow-python", "--price", "3600"):
        why = http.ask("POST", "/v1/query", {"sql": sql, "budget": 1000}, 400)
    stages = work(http, history()[-1]["id"])["stages"]
    assert stages[0]["state"] == "stopped" and stages[0]["tables"] == ["parts"], stages
    left = re.search(r"over budget.* has ([\d.]+) to spend", why)
    assert left and 500 < float(left[1]) < 950, why
