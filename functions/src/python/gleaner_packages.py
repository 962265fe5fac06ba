"""Makes a function's packages importable: the interpreter's own, or else ones that uv installs."""

from __future__ import annotations

import hashlib
import importlib.metadata
import importlib.util
import operator
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from gleaner_confine import Unable

COMPARISONS = {"==": operator.eq, ">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
UNUSED_SECONDS = 30 * 24 * 3600


def find_uv() -> list[str]:
    if importlib.util.find_spec("uv"):
        return [sys.executable, "-m", "uv"]
    return [found] if (found := shutil.which("uv")) else []


def release(version: str) -> list[int]:
    numbers = [int(number) for number in re.split(r"[^\d.]", version)[0].split(".") if number]
    return numbers + [0] * (8 - len(numbers))


def is_installed(requirement: str) -> bool:
    name, *bound = re.split(r"([<>=]+)", requirement)
    try:
        version = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return False
    return not bound or bool(COMPARISONS[bound[0]](release(version), release(bound[1])))


def provide(requirements: list[str], environments: Path, uv: list[str], variables: dict[str, str]) -> None:
    missing = [requirement for requirement in requirements if not is_installed(requirement)]
    if not missing:
        return
    key = repr((sys.version, sysconfig.get_platform(), sorted(missing), sorted(requirements)))
    environment = environments / hashlib.sha256(key.encode()).hexdigest()[:32]
    lack = f"{sys.executable} lacks {', '.join(missing)}"
    if not environment.exists():
        if not uv:
            raise Unable(f"{lack}, and there is no uv to install with")
        remove_unused(environments)
        with tempfile.TemporaryDirectory(dir=environments) as partial:
            # What the missing packages depend on hides the interpreter's own, so it must keep the bounds too.
            target, bounds = Path(partial, "packages"), Path(partial, "bounds.txt")
            bounds.write_text("\n".join(requirements))
            options = ["--quiet", "--python", sys.executable, "--target", str(target), "--constraint", str(bounds)]
            command = [*uv, "pip", "install", *options, *missing]
            ran = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
            if ran.returncode != 0:
                raise Unable(f"{lack}, and uv failed: {' '.join(ran.stderr.split())}")
            try:
                target.rename(environment)
            except OSError:
                # Another worker may have been quicker.
                if not environment.exists():
                    raise
    os.utime(environment)
    sys.path.insert(0, str(environment))
    site.addsitedir(str(environment))


def remove_unused(environments: Path) -> None:
    for folder in environments.iterdir():
        if time.time() - folder.stat().st_mtime > UNUSED_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
