"""Starting programs, and ending them with all that they started."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from freshline.deadline import Deadline

OWN_GROUP: dict[str, Any]
"""For `subprocess.Popen`. Ctrl-C then reaches only freshline, which decides what stops."""
if sys.platform == "win32":
    OWN_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    OWN_GROUP = {"start_new_session": True}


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
