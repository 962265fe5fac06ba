"""Serves one function's calls. The agent's side of the conversation is in worker.rs."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import struct
import sys
import textwrap
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gleaner_confine
import gleaner_packages

DONE, RAISED, MISSHAPEN = range(3)
HEADER = struct.Struct("<QQ")
FILES = Path(__file__).absolute().with_name("files")
SOURCE = FILES / "gleaner_function.py"


class Channel:
    def __init__(self) -> None:
        """Takes over the standard streams, so that what the function prints goes to the agent's log."""
        self.socket = socket.socket(fileno=os.dup(0))
        # The agent has the kernel end this process when the other end of this pipe closes.
        self.lifeline = os.dup(1)
        gleaner_confine.go_first()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self.header = bytearray(HEADER.size)

    def receive(self, allocate: Callable[[int], Any]) -> tuple[int, Any]:
        tag, length = HEADER.unpack(self.fill(self.header))
        return tag, self.fill(allocate(length))

    def fill(self, buffer: Any) -> Any:
        rest = memoryview(buffer)
        while rest:
            count = self.socket.recv_into(rest, 0, socket.MSG_WAITALL)
            if not count:
                os._exit(0)
            rest = rest[count:]
        return buffer

    def send(self, tag: int, body: Any = b"") -> None:
        sent = self.socket.sendmsg([HEADER.pack(tag, len(body)), body]) - HEADER.size
        if sent < len(body):
            self.socket.sendall(memoryview(body)[sent:])

    def send_error(self, tag: int, message: str) -> None:
        self.send(tag, message.encode(errors="replace"))


def describe(error: BaseException) -> str:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == SOURCE.name]
    return f"{type(error).__name__}: {error}".removesuffix(": ") + (f" (line {lines[-1]})" if lines else "")


def load(names: list[str]) -> list[Callable[..., Any]]:
    os.chdir(FILES)
    sys.path.insert(0, str(FILES))
    module = sys.modules[SOURCE.stem] = types.ModuleType(SOURCE.stem)
    module.__file__ = str(SOURCE)
    source = textwrap.dedent(SOURCE.read_text(encoding="utf-8")).lstrip(" ")
    exec(compile(source, SOURCE.name, "exec", dont_inherit=True), vars(module))  # noqa: S102
    # SQL lowers the case of a name that is not quoted.
    defined = {name.lower(): value for name, value in vars(module).items() if callable(value)} | vars(module)
    for name in names:
        if not callable(defined.get(name)):
            raise TypeError(f"the body defines no function {name}")
    return [defined[name] for name in names]


def serve(channel: Channel, names: list[str]) -> None:
    import pyarrow as pa
    from gleaner_results import Misshapen, for_each_group, to_array

    channel.send(DONE)
    schemas = [[pa.ipc.read_schema(channel.receive(pa.allocate_buffer)[1]) for _ in range(2)] for _ in names]
    functions = load(names)
    if len(functions) > 1:
        functions = for_each_group(*functions)
    channel.send(DONE)
    while True:
        entry, request = channel.receive(pa.allocate_buffer)
        arguments, result = schemas[entry]
        try:
            batch = pa.ipc.read_record_batch(request, arguments)
            values = to_array(functions[entry](*(batch.columns or [batch.num_rows])), result.field(0).type)
            reply = pa.RecordBatch.from_arrays([values], schema=result).serialize()
        except Misshapen as error:
            channel.send_error(MISSHAPEN, str(error))
        except BaseException as error:  # noqa: BLE001
            channel.send_error(RAISED, describe(error))
        else:
            channel.send(DONE, reply)


def main() -> None:
    channel = Channel()
    setup = json.loads(channel.receive(bytearray)[1])
    try:
        environments, uv = Path(setup["environments"]), gleaner_packages.find_uv()
        gleaner_confine.give_up_root(FILES, environments, uv[:1])
        gleaner_packages.provide(["pyarrow", *setup["packages"]], environments, uv, setup.pop("uv"))
        serve(channel, setup["entries"])
    except gleaner_confine.Unable as error:
        channel.send_error(RAISED, str(error))
    except BaseException as error:  # noqa: BLE001
        channel.send_error(RAISED, describe(error))
    # Ending first would let the agent see a death rather than the message.
    channel.receive(bytearray)


if __name__ == "__main__":
    # The agent may have gone before this process could be tied to it.
    with contextlib.suppress(ConnectionError):
        main()
