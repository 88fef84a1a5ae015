"""`freshline task JOB` on a fake clock: in this process, or in one that is to be killed."""

import itertools
import os
import subprocess
import sys
import threading
from datetime import datetime, timedelta
from pathlib import Path

from freshline import Observer, Project
from freshline.faultpoints import KILLED
from freshline.schedule import run_slot

_CHECKOUT = Path(__file__).resolve().parents[2]


def project_at(config, moment):
    ticks = itertools.count()
    return Project(config, clock=lambda: moment + next(ticks) * timedelta(milliseconds=1))


def start_task(config, job, moment, observer=None):
    """The run that the task made, if it made one."""
    with project_at(config, moment) as project:
        return run_slot(project, job, observer)[1]


def start_doomed_task(path, job, moment, point):
    line = [sys.executable, "-m", __name__, path, job, moment.isoformat()]
    variables = os.environ | {"FRESHLINE_DIE_AT": point}
    done = subprocess.run(line, cwd=_CHECKOUT, env=variables, capture_output=True, text=True)
    assert done.returncode == KILLED, f"The task was not killed at {point}. {done.stderr}"


class Restart(Observer):
    """Crashes a server once a table's load has both its connections, and starts it again."""

    def __init__(self, table, server):
        self._table, self._server = table, server
        self._restarting = threading.Lock()
        self.has_happened = False

    def logged(self, step, level, text):
        # Other steps wait here too, as they would in their real pauses between tries.
        with self._restarting:
            if step.name == self._table and not self.has_happened:
                self.has_happened = True
                self._server.stop()
                self._server.start()


if __name__ == "__main__":
    survivor = start_task(Path(sys.argv[1]), sys.argv[2], datetime.fromisoformat(sys.argv[3]))
    sys.exit(str(survivor))
