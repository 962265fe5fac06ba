"""The pool that a test was given, and the ways to it."""

import http.client
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# It waits for as long as there is no agent.
PAIRS = "SELECT count(*) AS n FROM numbers a JOIN numbers b ON (a.x + b.x) % 4000 < 100"
# Far more than sockets and clients hold unread.
MANY = "SELECT a.x AS a, b.x AS b, repeat('x', 100) AS filler FROM numbers a, numbers b WHERE a.x < 500"


def gleaner(*words: str) -> str:
    return subprocess.run(["gleaner", *words], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def token(role: str = "client", *flags: str) -> str:
    return gleaner("token", "create", "--role", role, *flags)


def history() -> Any:
    return json.loads(gleaner("history", "--format", "json"))


def until(check: Callable[[], Any]) -> Any:
    for _ in range(1200):
        if found := check():
            return found
        time.sleep(0.05)
    raise TimeoutError


def waiting() -> int:
    """The id of the one query that waits for an agent, once it does."""
    queries = until(lambda: [q for q in json.loads(gleaner("status", "--format", "json"))["queries"] if q["waiting"]])
    assert len(queries) == 1, queries
    return int(queries[0]["id"])


def ending(query: int) -> str:
    return str(until(lambda: [q["state"] for q in history() if q["id"] == query and q["state"] != "running"])[0])


@contextmanager
def refused(cause: str, kind: type[Exception] = Exception) -> Iterator[None]:
    try:
        yield
    except kind as error:
        assert cause in str(error), error
    else:
        raise AssertionError(f"nothing was refused with '{cause}'")


class Http:
    def __init__(self, bearer: str | None) -> None:
        self.headers = {"Authorization": f"Bearer {bearer}"} if bearer else {}

    def send(self, method: str, path: str, body: Any = None, accept: str = "*/*") -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection(os.environ["HTTP"].removeprefix("http://"), timeout=120)
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request(method, path, sent, self.headers | {"Accept": accept})
        return connection

    def ask(self, method: str, path: str, body: Any = None, status: int = 200) -> Any:
        return answer(self.send(method, path, body), status)

    def query(self, sql: str, *parameters: Any, status: int = 200) -> Any:
        return self.ask("POST", "/v1/query", {"sql": sql, "parameters": parameters}, status)


def answer(connection: http.client.HTTPConnection, status: int) -> Any:
    """The JSON of a response that has this status, or just its error."""
    response = connection.getresponse()
    body = response.read()
    assert response.status == status, (response.status, body)
    if status == 204:
        return None
    assert response.headers["Content-Type"] == "application/json"
    assert (status == 401) == (response.headers["WWW-Authenticate"] == "Bearer")
    return json.loads(body)["error"] if status >= 400 else json.loads(body)
