"""A job as a task of the system's scheduler, or as a launcher. Each calls `freshline task`."""

import sys
from collections.abc import Callable

from freshline.errors import UsageError, suggest
from freshline.schedule.calendar import require_job
from freshline.schedule.export import unix, windows
from freshline.schedule.export.task import Exported, Task

__all__ = ["FORMS", "Exported", "Task", "export"]

_ON_WINDOWS = sys.platform == "win32"
FORMS: dict[str, Callable[[Task], Exported]] = {
    "windows": windows.scheduled_task,
    "systemd": unix.systemd,
    "cron": unix.cron,
    "launcher": windows.launcher if _ON_WINDOWS else unix.launcher,
}


def export(task: Task, form: str | None = None) -> Exported:
    """By default, in the form that this system's scheduler takes."""
    require_job(task.config, task.job)
    form = form or ("windows" if _ON_WINDOWS else "systemd")
    if form not in FORMS:
        raise UsageError(f"There is no format '{form}'.{suggest(form, FORMS)}")
    if form != "launcher" and not task.calendar.next(task.now):
        raise UsageError(f"The schedule of {task.job} has no slot to come.")
    return FORMS[form](task)
