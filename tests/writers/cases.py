"""`cases.py write WRITER FOLDER` makes files and lists queries, and `cases.py check WRITER FOLDER` judges answers.

What is expected comes from the rows before they were written, filtered by DuckDB.
"""

import importlib
import json
import math
import pickle
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa


class Cases:
    def __init__(self, folder: Path) -> None:
        self.data = folder / "data"
        self.data.mkdir()
        self.answers: list[tuple[str, list[Any]]] = []
        self.refusals: list[tuple[str, str]] = []

    def expect(self, sql: str, rows: pa.Table) -> None:
        self.answers.append((sql, plain(rows.to_pylist())))

    def table(self, name: str, rows: pa.Table, *tests: str) -> None:
        """All of the table, and the ids that pass each test."""
        self.expect(f"SELECT * FROM {name} ORDER BY id", rows)
        if tests:
            self.filters(name, rows, *tests)

    def filters(self, name: str, rows: pa.Table, *tests: str) -> None:
        oracle = duckdb.connect()
        oracle.execute("SET TimeZone = 'UTC'")
        oracle.from_arrow(rows).create(name)
        for test in tests:
            sql = f"SELECT id FROM {name} WHERE {test} ORDER BY id"
            passed = oracle.sql(sql).to_arrow_table()
            assert 0 < len(passed) < len(rows), sql
            self.expect(sql, passed)


def plain(value: Any) -> Any:
    """Comparable with `==`, and tells a number from its text."""
    if isinstance(value, float) and math.isnan(value):
        return ("NaN",)
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.total_seconds() if isinstance(value, timedelta) else value


def main(verb: str, writer: str, folder: Path) -> None:
    kept = folder / "expected.pickle"
    if verb == "write":
        cases = Cases(folder)
        module, function = writer.split(".")
        getattr(importlib.import_module(module), function)(cases)
        kept.write_bytes(pickle.dumps(cases.answers))
        print(json.dumps([[sql for sql, _ in cases.answers], cases.refusals]))
        return
    faults = []
    for index, (sql, expected) in enumerate(pickle.loads(kept.read_bytes())):
        for place in "local", "pool":
            answer = pa.ipc.open_file(folder / f"{place}{index}.arrow").read_all()
            found = plain(answer.to_pylist())
            if found != expected:
                first = next(((a, b) for a, b in zip(found, expected) if a != b), None)
                faults.append(f"{place}: {sql}: {len(found)} rows of {len(expected)}; {first}")
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
