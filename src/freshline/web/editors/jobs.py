"""The form of a job."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from pydantic import ValidationError

from freshline.config.jobs import Job
from freshline.config.schedule import Schedule
from freshline.config.values import as_list
from freshline.errors import UsageError
from freshline.names import ALL_TABLES
from freshline.schedule import Calendar, describe, workers
from freshline.schedule.jobs import forget_jobs, rename_job
from freshline.secrets import redact
from freshline.web.access import Page
from freshline.web.editors.edit import Edit, Entry
from freshline.web.fields import Field, fields_of
from freshline.web.overview import jobs_of_steps
from freshline.web.rendering import link

_MAIN = (
    Field("run", "Steps", "steps"),
    Field("schedule.every", "Every", example="30m", hint="Such as 15 min, 2 hours or 1 day."),
    Field("schedule.between", "Between", example="04:00-07:00", hint="Optional. Tries until done."),
    Field(
        "schedule.cron",
        "Times, or cron",
        example="06:30, 14:00",
        hint="Times of day, or cron's five fields, such as 0 6 1 * * for each month.",
    ),
    Field("schedule.days", "Only on", "list", "Days, such as mon, thu or weekends.", "mon-fri"),
    Field("schedule.except", "Except on", "list", example="12-25, 2027-04-02"),
    Field("schedule.start", "Not before", example="2027-03-01"),
    Field(
        "schedule.timezone",
        "Time zone",
        hint="By default, the project's.",
        example="America/Chicago",
    ),
    Field("enabled", "Enabled", "flag", "If not, it runs only when someone asks.", default=True),
    Field("full", "Force full loads", "flag", "Read every row again. An archive is never erased."),
    Field("alert", "Send alerts to", "list", example="data-team@example.org"),
    Field("worker", "Worker label", hint="Run only on a worker with this label."),
)
_UNUSED_WHEN = {"cron": ("schedule.every", "schedule.between"), "every": ("schedule.cron",)}
_TIME = re.compile(r"\d\d?[:.]\d\d(?: ?[ap]\.?m\.?)?", re.I)
_PREVIEWED_STARTS = 5


@cache
def zone_names() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name or name == "UTC")


def worker_labels(page: Page) -> list[str]:
    return sorted({label for worker in workers(page.project) for label in worker.labels})


def step_lists(page: Page) -> dict[str, Any]:
    """What a list of steps to tick needs."""
    config = page.config
    tables = dict.fromkeys([*config.patterns, *config.tables])
    return {"steps": [ALL_TABLES, *config.actions, *tables], "used": jobs_of_steps(config)}


class JobEdit(Edit):
    section, noun, can_rename = "jobs", "job", True

    def __init__(self, page: Page, name: str = "") -> None:
        super().__init__(page, name)
        schedule, starts = self.written.get("schedule"), ""
        if isinstance(schedule, dict):
            starts = "every" if "every" in schedule else "cron"
        self.other_texts = {"starts": starts}

    def fields(self) -> Sequence[Field]:
        return fields_of(Job, _MAIN, leave_out=("schedule.at", "webhook"))

    def to_form(self, written: Any) -> Entry:
        """Times of day and cron share a field."""
        entry = super().to_form(written)
        schedule = entry.get("schedule")
        if not isinstance(schedule, dict) or not schedule.get("at") or "cron" in schedule:
            return entry
        times = ", ".join(map(str, as_list(schedule["at"])))
        rest = {key: value for key, value in schedule.items() if key != "at"}
        return entry | {"schedule": rest | {"cron": times}} if _times(times) else entry

    def entry(self) -> Any:
        # Not by way of `from_form`, since `starts` is no setting and may be all that changed.
        unused = dict.fromkeys(_UNUSED_WHEN.get(self._starts, ()), "")
        entry = self.form.entry(self.texts | unused)
        if not self._starts:
            entry.pop("schedule", None)
            return entry
        schedule = entry.setdefault("schedule", {})
        if isinstance(schedule, dict) and (text := str(schedule.get("cron", ""))):
            if times := _times(text):
                old = self.written.get("schedule") or {}
                is_same = text == self.form.texts.get("schedule.cron") and "at" in old
                del schedule["cron"]
                entry["schedule"] = {"at": old["at"] if is_same else times} | schedule
            elif len(text.split()) != 5 and "${" not in text:
                raise UsageError(
                    f"'{text}' is not a time such as 06:30, and does not have five fields."
                )
        return entry

    def first_texts(self) -> dict[str, str]:
        if self.config.jobs or not self.config.tables:
            return {}
        steps = "\n".join([ALL_TABLES, *self.config.actions])
        return {"name": "morning", "run": steps, "starts": "cron", "schedule.cron": "06:00"}

    def suggestions(self) -> dict[str, Sequence[str]]:
        return {"timezone": zone_names(), "worker": worker_labels(self.page)}

    def resume(self, form_id: str, added: str) -> None:
        """Go on with a form that was left to create an action."""
        if texts := self.page.site.open_forms.get(form_id).texts:
            self.form_id, self.typed = form_id, texts | {"run": f"{texts.get('run', '')}\n{added}"}

    def submit(self) -> str:
        if self.typed.get("do") != "add-action" or self.conflict:
            return super().submit()
        form = self.page.site.open_forms.get(self.form_id)
        form.address, form.texts = link("/edit/job", name=self.name, form=self.form_id), self.texts
        return link("/edit/action", form=self.form_id)

    def store(self, name: str, entry: Any) -> str:
        if not entry.get("run"):
            raise UsageError("Tick at least one step.")
        if entry.get("schedule") == {}:
            raise UsageError("Say when it starts. A schedule has either cron or every.")
        site, change = self.page.site, self.change(name, entry)
        is_renamed = self.name and name != self.name
        if is_renamed and (run := self._run_under_way()):
            # It would write its old name back into the log.
            raise UsageError(
                f"Run {run} of {self.name} is under way. Rename the job once that has ended."
            )
        # Our worker must not take the old name's job for deleted, or the new one for new.
        with site.live.lock:
            self.write(change, name, entry)
            if is_renamed:
                rename_job(site.live.project, self.name, name)
                site.figures.forget()
        return link("/job", name=name, done="saved")

    def remove(self) -> str:
        super().remove()
        forget_jobs(self.page.site.live.project, [self.name])
        return "/jobs?done=deleted"

    @property
    def back(self) -> str:
        return link("/job", name=self.name) if self.name else "/jobs"

    def page_values(self) -> dict[str, Any]:
        return {"starts": self._starts, "preview": self.preview(), **step_lists(self.page)}

    def preview(self) -> dict[str, Any]:
        """The schedule in the form, in words and with its next starts."""
        try:
            entry = self.entry()
            if "schedule" not in entry:
                return {"words": "It runs only when someone asks.", "starts": []}
            if not entry["schedule"]:
                return {"words": "Fill in when it starts.", "starts": []}
            if "${" in str(entry["schedule"]):
                return {"words": "The schedule is read from a variable.", "starts": []}
            schedule = Schedule.model_validate(entry["schedule"]).require_a_slot()
        except UsageError as error:
            return {"problem": error.message}
        except ValidationError as error:
            first = error.errors()[0]
            return {"problem": redact(str(first.get("ctx", {}).get("error") or first["msg"]))}
        except ValueError as error:
            return {"problem": str(error)}
        if entry.get("enabled") is False:
            return {"words": f"{describe(schedule)}, once the job is enabled.", "starts": []}
        calendar = Calendar(schedule, self.config.zone)
        starts = calendar.upcoming(self.page.now, _PREVIEWED_STARTS)
        return {"words": f"{describe(schedule)}.", "starts": starts, "zone": calendar.zone}

    @property
    def _starts(self) -> str:
        return self.texts.get("starts", "")

    def _run_under_way(self) -> str | None:
        store = self.page.project.store
        store.mark_interrupted()
        runs = store.database.rows("select id, names from freshline_runs where outcome = 'running'")
        return next((run["id"] for run in runs if self.name in run["names"]), None)


def _times(text: str) -> list[str]:
    """The times of day that the text lists, if it is nothing else."""
    return [] if re.sub(r"[,;\s]|and", "", _TIME.sub("", text)) else _TIME.findall(text)
