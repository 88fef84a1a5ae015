"""The form of an action."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from fastapi import HTTPException

from freshline.config.actions import ACTION_KINDS as BUILT_IN
from freshline.config.actions import Action
from freshline.config.needs import reached
from freshline.errors import UsageError
from freshline.web.editors.edit import Entry
from freshline.web.editors.jobs import step_lists, worker_labels
from freshline.web.editors.steps import StepEdit, plugin_fields, steps_of
from freshline.web.fields import Field, fields_of
from freshline.web.kinds import ACTION_KINDS, action_kind
from freshline.web.rendering import link, step_link

# The settings of an action that only some kinds have.
_ONLY_FOR = {"cwd": ("command",), "env": ("command", "dbt"), "sql_file": ("sql",)}
_WITHOUT_SERVICE = ("command", "sql", "http")


def action_kinds() -> list[str]:
    return list(dict.fromkeys([*ACTION_KINDS, *BUILT_IN, *Action.plugin_names()]))


class ActionEdit(StepEdit):
    """An action's memory of what it has sent is kept under its name, so that stays."""

    section, noun = "actions", "action"

    def kind_of(self, entry: Entry, asked: str) -> str:
        kinds = action_kinds()
        asked = "sql" if "sql_file" in entry else asked
        if (kind := next((k for k in kinds if k in entry), asked)) not in kinds:
            raise HTTPException(404, f"An action is one of {', '.join(kinds)}.")
        return kind

    def fields(self) -> Sequence[Field]:
        kind, main = self.kind, action_kind(self.kind).own_fields
        unused = [other for other in BUILT_IN if other != kind]
        unused += [setting for setting, kinds in _ONLY_FOR.items() if kind not in kinds]
        if kind in _WITHOUT_SERVICE:
            unused.append("service")
        own = () if kind in BUILT_IN else plugin_fields(Action, kind)
        fields = fields_of(Action, (Field("needs", "Needs", "steps"), *main), leave_out=unused)
        # A mail's own `when` does all that an action's does.
        has_own_when = any(field.name == f"{kind}.when.sql" for field in fields)
        if has_own_when and "when" not in self.written:
            fields = tuple(field for field in fields if not field.name.startswith("when."))

        def in_view(field: Field) -> Field:
            is_own_setting = field.name.rpartition(".")[0] == kind
            return replace(field, is_main=True) if is_own_setting else field

        # A kind with no main fields of its own shows all its settings from the start.
        return [*own, *(fields if main else map(in_view, fields))]

    def from_form(self, entry: Entry) -> Any:
        if "sql_file" in entry:
            return entry
        if self.kind not in entry and self.kind in ACTION_KINDS:
            raise UsageError(f"Fill in {ACTION_KINDS[self.kind].own_fields[0].label}.")
        command = entry.get("command")
        if (
            isinstance(command, list)
            and len(command) == 1
            and command != self.written.get("command")
        ):
            entry["command"] = self._words(str(command[0]), str(entry.get("cwd", "")))
        return entry if self.kind in entry else entry | {self.kind: {}}

    def _words(self, line: str, folder: str) -> list[str]:
        """A command as it would be typed at a prompt, unless all of it is a program's path."""
        places = (self.config.folder / folder / line, self.config.folder / line)
        if any(map(os.path.isfile, places)) or shutil.which(line):
            return [line]
        if sign := re.search(r"[|<>]|&&|; ", re.sub(r"\"[^\"]*\"|'[^']*'", "", line)):
            raise UsageError(
                f"No shell runs the command, so {sign[0].strip()} would not work.",
                remedy="Put the line in a script, and name that.",
            )
        reader = shlex.shlex(line, posix=True)
        # A backslash is part of a path on Windows.
        reader.whitespace_split, reader.escape, reader.commenters = True, "", ""
        try:
            return list(reader)
        except ValueError:
            raise UsageError("Program and arguments: A quote is not closed.") from None

    def first_texts(self) -> dict[str, str]:
        if self.kind != "email" or self.config.actions or not self.config.tables:
            return {}
        subject = "The data for {date}"
        return {"name": "morning_mail", "email.subject": subject, "needs": "all-tables"}

    def suggestions(self) -> dict[str, Sequence[str]]:
        config = self.config
        steps = [*config.tables, *config.actions]
        return {"service": list(config.services), "of": steps, "worker": worker_labels(self.page)}

    def store(self, name: str, entry: Any) -> str:
        change, jobs = self.change(name, entry), self.file.section("jobs")
        job = "" if self.name else self.texts.get("job", "")
        if isinstance(jobs.get(job), dict):
            config = change.config
            in_jobs = {step for other in config.jobs for step in config.job_steps(other)}
            lacking = [s for s in reversed(reached(config.needs, [name])) if s not in in_jobs]
            jobs[job] = jobs[job] | {"run": [*steps_of(jobs[job]), *lacking, name]}
            change = self.change(name, entry, jobs=jobs)
        self.write(change, name, entry)
        if self._job_form:
            return f"{self._job_form}&{urlencode({'added': name})}"
        if job in jobs:
            return link("/job", name=job, done="saved")
        return f"{step_link(name)}&done=saved" if self.name or jobs else "/edit?done=saved"

    @property
    def address(self) -> str:
        query = {
            "name": self.name,
            "kind": self.kind,
            "form": self.page.request.query_params.get("form"),
        }
        return link("/edit/action", **query)

    @property
    def back(self) -> str:
        return self._job_form or super().back

    def page_values(self) -> dict[str, Any]:
        job = self.texts.get("job", self.page.request.query_params.get("job", ""))
        return {"job": job, "is_for_open_job": bool(self._job_form), **step_lists(self.page)}

    @property
    def _job_form(self) -> str:
        """The address of the unsaved job from whose form this one was opened."""
        form_id = self.page.request.query_params.get("form")
        return self.page.site.open_forms.get(form_id).address if form_id else ""
