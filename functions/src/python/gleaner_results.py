"""Turns what a function returns into an array of its declared type, changing no value on the way."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyarrow as pa

t = pa.types
# A type that one test finds may be cast to one that the next finds, if every value fits.
WIDENINGS: list[tuple[Callable[[Any], bool], Callable[[Any], bool]]] = [
    (t.is_integer, lambda kind: t.is_integer(kind) or t.is_floating(kind) or t.is_decimal(kind)),
    (t.is_floating, t.is_floating),
    (t.is_decimal, t.is_decimal),
    (lambda kind: str(kind) in ("large_string", "string_view"), t.is_string),
    (
        lambda kind: "binary" in str(kind) and not t.is_nested(kind),
        lambda k: t.is_binary(k) or t.is_fixed_size_binary(k),
    ),
    (t.is_timestamp, t.is_timestamp),
    (t.is_date, t.is_date),
    (t.is_time, t.is_time),
]


class Misshapen(Exception):
    """The result is not of the declared type."""


def is_list(kind: Any) -> bool:
    return bool(t.is_list(kind) or t.is_large_list(kind) or t.is_fixed_size_list(kind))


def fits(given: Any, wanted: Any) -> bool:
    if given == wanted or t.is_null(given):
        return True
    if t.is_dictionary(given):
        return fits(given.value_type, wanted)
    if is_list(given) and is_list(wanted):
        return fits(given.value_type, wanted.value_type)
    if t.is_map(given) and t.is_map(wanted):
        return fits(given.key_type, wanted.key_type) and fits(given.item_type, wanted.item_type)
    if t.is_struct(given) and t.is_struct(wanted):
        names = {field.name for field in given} == {field.name for field in wanted}
        return names and all(fits(given.field(field.name).type, field.type) for field in wanted)
    return any(is_given(given) and is_wanted(wanted) for is_given, is_wanted in WIDENINGS)


def can_infer(kind: Any) -> bool:
    """Python's values look the same for a map as for a struct, and may not fit a signed integer."""
    inner = (can_infer(kind.field(index).type) for index in range(kind.num_fields))
    return not (t.is_map(kind) or t.is_uint64(kind)) and all(inner)


def to_array(result: Any, kind: Any) -> Any:
    if isinstance(result, pa.Array) and result.type == kind:
        return result
    if isinstance(result, (str, bytes, dict, pa.Scalar)) or not hasattr(result, "__len__"):
        raise Misshapen(f"it returned a {type(result).__name__}, not an array or a list")
    try:
        if getattr(result, "ndim", 1) > 1:
            result = list(result)
        # Told the type, pyarrow would cut 1.5 to 1 without a word.
        if not isinstance(result, (pa.Array, pa.ChunkedArray)):
            result = pa.array(result, type=None if can_infer(kind) else kind)
        if isinstance(result, pa.ChunkedArray):
            result = result.combine_chunks()
        if not fits(result.type, kind):
            raise Misshapen(f"it returned {result.type}, not {kind}")
        return result if result.type == kind else result.cast(kind)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise Misshapen(f"its result is not {kind}: {error}") from None


def for_each_group(*functions: Callable[..., Any]) -> list[Callable[..., Any]]:
    """An aggregate's three functions see one group at a time, where a call brings many."""
    state, merge, finish = functions

    def plain(value: Any) -> Any:
        return value.as_py() if isinstance(value, pa.Scalar) else value

    return [
        lambda *columns: [plain(state(*(values.values for values in group))) for group in zip(*columns)],
        lambda states: [plain(merge(group.values)) for group in states],
        lambda states: [plain(finish(one)) for one in states.to_pylist()],
    ]
