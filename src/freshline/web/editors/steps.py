"""What the forms of tables and actions share: they are steps, which jobs and other steps name."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from freshline.config.pluggable import Pluggable
from freshline.config.values import as_list
from freshline.runs.messages import some_of
from freshline.web.editors.edit import Edit
from freshline.web.editors.faults import steps_that_name
from freshline.web.fields import Field, fields_of
from freshline.web.rendering import step_link


def plugin_fields(part: type[Pluggable], name: str) -> tuple[Field, ...]:
    model = part.settings_of(name)
    first = next((info.alias or key for key, info in model.model_fields.items()), "")
    return fields_of(model, under=name, shorthand=first, all_main=len(model.model_fields) < 7)


def steps_of(job: Any) -> list[Any]:
    return list(as_list(job.get("run") or [])) if isinstance(job, dict) else []


class StepEdit(Edit):
    @property
    def jobs(self) -> Sequence[str]:
        """Those that name it."""
        return [
            name for name, job in self.file.section("jobs").items() if self.name in steps_of(job)
        ]

    @property
    def back(self) -> str:
        return step_link(self.name) if self.name in self.config.needs else "/edit"

    def dependents(self) -> str:
        config, reasons = self.config, []
        own = config.steps_of(self.name)
        if steps := steps_that_name(config, own):
            reasons.append(
                f"{self.name} is needed by {some_of(steps)}. Change or delete that first."
            )
        if jobs := [job for job in config.jobs if set(config.job_steps(job)) == set(own)]:
            reasons.append(
                f"{self.name} is the only step of the job {some_of(jobs)}. "
                "Give that another step, or delete it first."
            )
        return "\n".join(reasons)

    def remove(self) -> str:
        jobs, naming = self.file.section("jobs"), self.jobs
        for job in naming:
            jobs[job] = jobs[job] | {"run": [s for s in steps_of(jobs[job]) if s != self.name]}
        self.file.write(
            self.file.change({self.section: self.others} | ({"jobs": jobs} if naming else {}))
        )
        if naming:
            self.page.record(f"Took {self.name} out of the job {some_of(list(naming))}.")
        return "/edit?" + urlencode([("done", "deleted"), *(("without", job) for job in naming)])
