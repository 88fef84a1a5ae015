"""Running a program within a step's time limit."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence

from freshline.deadline import Deadline


def run_quietly(command: Sequence[str], deadline: Deadline) -> str:
    """Run a program and give its error output. If the step is stopped, so are all its processes."""
    nothing = subprocess.DEVNULL
    with (
        subprocess.Popen(
            command, stdin=nothing, stdout=nothing, stderr=subprocess.PIPE, start_new_session=True
        ) as process,
        deadline.interrupting(lambda: kill_tree(process.pid)),
    ):
        said = process.communicate()[1]
    deadline.check()
    return said.decode(errors="replace")


def kill_tree(process_id: int) -> None:
    """Kill a process that was started in a session of its own, with all that it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/t", "/f", "/pid", str(process_id)], capture_output=True)
    else:
        os.killpg(process_id, signal.SIGKILL)
