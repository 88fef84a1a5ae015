"""Starting programs, and ending them with all that they started."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

from freshline.deadline import Deadline

OWN_GROUP: dict[str, Any]
"""For `subprocess.Popen`. Ctrl-C then reaches only freshline, which decides what stops."""
if sys.platform == "win32":
    OWN_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    OWN_GROUP = {"start_new_session": True}

_NO_PLUGINS = "PYDANTIC_DISABLE_PLUGINS"
_own_variables: set[str] = set()


def disable_pydantic_plugins() -> None:
    """Pydantic would search every installed package for them, and they get to see the passwords."""
    if _NO_PLUGINS not in os.environ:
        os.environ[_NO_PLUGINS] = "1"
        _own_variables.add(_NO_PLUGINS)


def inherited() -> dict[str, str]:
    """The environment for a program that we start, without what we set only for ourselves."""
    return {name: value for name, value in os.environ.items() if name not in _own_variables}


def run_quietly(command: Sequence[str], deadline: Deadline) -> str:
    """Run a program and give its error output. If the step is stopped, so are all its processes."""
    nothing = subprocess.DEVNULL
    with (
        subprocess.Popen(
            command, stdin=nothing, stdout=nothing, stderr=subprocess.PIPE, **OWN_GROUP
        ) as process,
        deadline.interrupting(lambda: end_tree(process)),
    ):
        said: bytes = process.communicate()[1]
    deadline.check()
    return said.decode(errors="replace")


def as_variables(given: Mapping[str, str]) -> dict[str, str]:
    """Windows ignores the case of their names, and `os.environ` has those in capitals there."""
    return {name.upper() if sys.platform == "win32" else name: v for name, v in given.items()}


def before_a_quote(argument: str) -> str:
    """Double any last backslashes, which to a Windows program would escape the closing quote."""
    return argument + argument[len(argument.rstrip("\\")) :]


def has_ended(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def end_tree(process: subprocess.Popen[bytes], grace_seconds: float = 0) -> None:
    """End a process that was started in its `OWN_GROUP`, with all that it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/t", "/f", "/pid", str(process.pid)], capture_output=True)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if grace_seconds:
                os.killpg(process.pid, signal.SIGTERM)
                has_ended(process, grace_seconds)
            os.killpg(process.pid, signal.SIGKILL)


def started_at(pid: int) -> float | None:
    """With its id, this tells a process from a later one that is given the same id."""
    import psutil

    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).create_time()
    return None


def end_marked(
    variable: str, value: str, pid: int | None, start: float | None, grace_seconds: float
) -> tuple[int, list[int]]:
    """End a command that is not our child, with all that it started.

    Its processes are known by a variable that they inherit, or by the first one's id and start.
    Gives how many there were, and the ids of those that could not be ended.
    """
    import psutil

    def is_alive(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    def marked() -> set[psutil.Process]:
        found = set()
        for candidate in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(candidate)
                is_first = (candidate, process.create_time()) == (pid, start)
                if is_first or process.environ().get(variable) == value:
                    found |= {process, *process.children(recursive=True)}
        return set(filter(is_alive, found - {psutil.Process(), *psutil.Process().parents()}))

    seen: set[psutil.Process] = set()
    # Looked for anew in each round, as they may start others. psutil spares a reused id.
    for end in (psutil.Process.terminate, psutil.Process.kill, psutil.Process.kill):
        seen |= marked()
        if not (alive := list(filter(is_alive, seen))):
            break
        for process in alive:
            with contextlib.suppress(psutil.Error):
                end(process)
        give_up = time.monotonic() + grace_seconds
        while any(map(is_alive, alive)) and time.monotonic() < give_up:
            time.sleep(0.02)
    return len(seen), sorted(process.pid for process in seen if is_alive(process))
