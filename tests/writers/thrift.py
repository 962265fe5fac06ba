"""Rewrites a Parquet footer, so that a file has the marks of a writer that is not at hand."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

# A struct maps each field's number to its type in Thrift's compact protocol and its value.
Struct = dict[int, tuple[int, Any]]
I32, I64, BINARY, LIST, STRUCT = 5, 6, 8, 9, 12


def read_varint(data: BytesIO) -> int:
    byte = data.read(1)[0]
    return byte if byte < 128 else byte - 128 + (read_varint(data) << 7)


def varint(number: int) -> bytes:
    if number < 128:
        return bytes([number])
    return bytes([number & 127 | 128]) + varint(number >> 7)


def read(data: BytesIO, kind: int) -> Any:
    if kind in (1, 2, 3):
        return data.read(kind == 3)
    if kind in (4, I32, I64):
        number = read_varint(data)
        return number >> 1 ^ -(number & 1)
    if kind == BINARY:
        return data.read(read_varint(data))
    if kind == LIST:
        count, item = divmod(data.read(1)[0], 16)
        count = read_varint(data) if count == 15 else count
        return item, [read(data, item) for _ in range(count)]
    fields: Struct = {}
    number = 0
    while header := data.read(1)[0]:
        step, item = divmod(header, 16)
        number = number + step if step else read(data, I32)
        fields[number] = item, read(data, item)
    return fields


def write(kind: int, value: Any) -> bytes:
    if kind in (1, 2, 3):
        return bytes(value)
    if kind in (4, I32, I64):
        return varint(value << 1 ^ value >> 63)
    if kind == BINARY:
        return varint(len(value)) + bytes(value)
    if kind == LIST:
        item, items = value
        head = bytes([0xF0 | item]) + varint(len(items))
        return head + b"".join(write(item, each) for each in items)
    fields = [bytes([item]) + write(I32, number) + write(item, each) for number, (item, each) in sorted(value.items())]
    return b"".join(fields) + b"\0"


def rewrite(
    path: Path,
    writer: str | None = None,
    orders: bool = True,
    chunk: Callable[[str, int, Struct], object] = lambda *_: None,
) -> None:
    """`chunk` is given each column's name, its row group and its ColumnMetaData."""
    data = path.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = read(BytesIO(data[start:]), STRUCT)
    if writer:
        footer[6] = BINARY, writer.encode()
    if not orders:
        del footer[7]
    for index, group in enumerate(footer[4][1][1]):
        for column in group[1][1][1]:
            metadata = column[3][1]
            chunk(metadata[3][1][1][0].decode(), index, metadata)
    written = write(STRUCT, footer)
    path.write_bytes(data[:start] + written + len(written).to_bytes(4, "little") + b"PAR1")
