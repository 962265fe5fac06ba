"""Agents, and a function that holds one of them up."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pool import gleaner, token, until

# Gives twice its argument. But the first worker to see 450 leaves a mark, and never returns.
STICKS = """CREATE FUNCTION sticks(BIGINT) RETURNS BIGINT LANGUAGE python WITH (volatile = true, timeout = '1h') AS $$
import os, time
def sticks(x):
    if 450 in x.to_pylist() and not os.path.exists({mark!r}):
        os.mkdir({mark!r})
        time.sleep(3600)
    return x.to_numpy() * 2 $$"""


def status() -> Any:
    return json.loads(gleaner("status", "--format", "json"))


def home(name: str) -> str:
    return str(Path(name.encode().hex()[:16]).absolute())


@contextmanager
def agent(name: str, *flags: str, join: str | None = None) -> Iterator[subprocess.Popen[bytes]]:
    words = ["gleaner", "agent", "--policy", "dedicated", "--threads", "1", "--name", name, *flags]
    own = {"GLEANER_HOME": home(name), "GLEANER_TOKEN": join or token("agent")}
    with subprocess.Popen(words, env=os.environ | own, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            until(lambda: any(one["name"] == name for one in status()["agents"]))
            yield process
        finally:
            process.kill()


def create_parts() -> None:
    """A table `parts` of 8 files, in which `n` goes from 0 to 799."""
    Path("data/parts").mkdir()
    for part in range(8):
        Path(f"data/parts/{part}.csv").write_text("n\n" + "".join(f"{part * 100 + n}\n" for n in range(100)))


def create_sticks() -> Path:
    """Gives the place of its mark."""
    mark = Path("stuck").absolute()
    gleaner("sql", STICKS.format(mark=str(mark)))
    return mark
