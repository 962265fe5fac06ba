"""Rows of many types, with NULLs and the ends of their ranges."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

ROWS = 300
WORDS = ["", "ant", "zebra", "Ärger", "a text of more than twelve bytes", "日本"]


def column(kind: pa.DataType, value: Callable[[int], Any]) -> pa.Array:
    return pa.array([None if n % 11 == 3 else value(n) for n in range(ROWS)], kind)


def flat() -> pa.Table:
    start = datetime.fromisoformat("1969-12-01")
    return pa.table(
        {
            "id": pa.array(range(ROWS), pa.int64()),
            "flag": column(pa.bool_(), lambda n: n % 3 == 0),
            "tiny": column(pa.int8(), lambda n: n % 256 - 128),
            "small": column(pa.int32(), lambda n: (n - 150) * 9_999_999),
            "big": column(pa.int64(), lambda n: (n - 150) * 2**55),
            "single": column(pa.float32(), lambda n: n / 8),
            "ratio": column(pa.float64(), lambda n: n / 7 if n % 50 else float("nan")),
            "word": column(pa.string(), lambda n: WORDS[n % 6]),
            "raw": column(pa.binary(), lambda n: bytes([n % 256, 255])),
            "born": column(pa.date32(), lambda n: date(1969, 1, 1) + timedelta(n * 9)),
            "seen": column(pa.timestamp("us"), lambda n: start + timedelta(n, n)),
            "price": column(pa.decimal128(9, 2), lambda n: Decimal(n - 150) / 4),
            "wide": column(pa.decimal128(30, 4), lambda n: Decimal(n - 150) * 10**20),
        }
    )


def nested() -> pa.Table:
    point = pa.struct([("x", pa.float64()), ("tags", pa.list_(pa.string()))])
    return pa.table(
        {
            "id": pa.array(range(ROWS), pa.int64()),
            "counts": column(pa.list_(pa.int32()), lambda n: [n, None, 2][: n % 4]),
            "spot": column(point, lambda n: {"x": n / 2, "tags": WORDS[: n % 3]}),
            "route": column(pa.list_(point), lambda n: [{"x": n}, None][: n % 3]),
            "scores": column(pa.map_(pa.string(), pa.int64()), lambda n: [("a", n), ("b", None)]),
        }
    )
