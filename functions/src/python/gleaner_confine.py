"""Keeps a worker from outliving the agent, and from running anything of a function's as root."""

from __future__ import annotations

import contextlib
import os
import pwd
import stat
import sys
from pathlib import Path

CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000


class Unable(Exception):
    """This machine cannot run the function."""


def go_first() -> None:
    """When the machine runs out of memory, the worker is the one to be killed."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def give_up_root(files: Path, environments: Path, programs: list[str]) -> None:
    if os.geteuid() != 0:
        return
    nobody = pwd.getpwnam("nobody")
    os.chown(files, 0, nobody.pw_gid)
    os.chmod(files, 0o750)
    os.chown(environments, nobody.pw_uid, nobody.pw_gid)
    needed = [sys.prefix, sys.base_prefix, str(files), str(environments)]
    try:
        reveal([*needed, *sys.path[1:], *programs])
    except OSError as error:
        for path in needed:
            if closed_folder(Path(path).resolve()):
                raise Unable(f"workers run as nobody, who cannot reach {path} ({error.strerror})") from None
    os.setgroups([])
    os.setresgid(nobody.pw_gid, nobody.pw_gid, nobody.pw_gid)
    os.setresuid(nobody.pw_uid, nobody.pw_uid, nobody.pw_uid)
    os.environ.update(HOME=str(environments / ".home"), USER=nobody.pw_name)
    os.chdir(environments)


def closed_folder(path: Path) -> Path | None:
    return next((folder for folder in reversed(path.parents) if not folder.stat().st_mode & stat.S_IXOTH), None)


def reveal(names: list[str]) -> None:
    """In this process's view, leaves a closed folder such as /root with only these paths in it, and open."""
    paths = {path for name in names if os.path.exists(name) for path in (Path(name).absolute(), Path(name).resolve())}
    closed = {path: folder for path in sorted(paths) if (folder := closed_folder(path))}
    if not closed:
        return
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)

    def check(status: int) -> None:
        if status != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def mount(source: str, target: Path, kind: bytes | None, flags: int, options: bytes | None = None) -> None:
        check(libc.mount(source.encode(), bytes(target), kind, ctypes.c_ulong(flags), options))

    check(libc.unshare(CLONE_NEWNS))
    mount("none", Path("/"), None, MS_REC | MS_PRIVATE)
    handles = {path: os.open(path, os.O_PATH) for path in closed}
    for folder in set(closed.values()):
        mount("none", folder, b"tmpfs", 0, b"mode=755")
    mask = os.umask(0o022)
    for path, handle in handles.items():
        # A link in a folder that is already shown may lead to one that is not yet.
        if not os.path.lexists(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            (path.mkdir if stat.S_ISDIR(os.fstat(handle).st_mode) else path.touch)()
            mount(f"/proc/self/fd/{handle}", path, None, MS_BIND | MS_REC)
        os.close(handle)
    os.umask(mask)
