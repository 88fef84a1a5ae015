"""The configuration file as the editors see it, and its mistakes in a form's words."""

from collections.abc import Mapping
from typing import Any

from freshline.config.editing import (
    SECTIONS,
    Change,
    config_file,
    new_config_file,
    open_config_file,
)
from freshline.config.reader import InvalidSettings, Problem
from freshline.config.splicing import Keys
from freshline.errors import ConfigError, UsageError
from freshline.runs.patterns import with_known_tables
from freshline.secrets import redact
from freshline.web.access import Page
from freshline.web.editors.faults import refuse_new_faults
from freshline.web.fields import Field


class EditedFile:
    """While the file cannot be read, forms show its last good version, and cannot be saved."""

    def __init__(self, page: Page) -> None:
        self._site, self._broken = page.site, ""
        live = page.site.live
        try:
            is_new = live.is_new and not live.path.exists()
            self.current = new_config_file(live.path) if is_new else open_config_file(live.path)
        except ConfigError as error:
            self._broken = str(error)
            self.current = config_file(live.path, live.version.content)
        self.version, self.section = self.current.version, self.current.section

    def change(
        self,
        sections: Mapping[str, Any],
        renamed: Mapping[Keys, str] | None = None,
        secrets: Mapping[str, str] | None = None,
    ) -> Change:
        if self._broken:
            raise UsageError(
                self._broken, remedy="Put the file right, and then save this form again."
            )
        return self.current.change(sections, renamed, secrets)

    def write(self, change: Change, old_names: Mapping[str, str] | None = None) -> None:
        live = self._site.live
        refuse_new_faults(
            live.project, with_known_tables(change.config, live.project.store), old_names or {}
        )
        self.current.write(change)
        live.refresh(now=True)
        self._site.wake_worker()


def explained(error: InvalidSettings, place: Keys, fields: Mapping[str, Field]) -> str:
    """The mistakes of the entry at `place` by their fields' labels, and others by their entry."""
    return redact("\n".join(_in_words(problem, place, fields) for problem in error.problems))


def _in_words(problem: Problem, place: Keys, fields: Mapping[str, Field]) -> str:
    keys = problem.keys
    if keys[1:] and keys[0] in SECTIONS and keys[:2] != place:
        owner = f"In the {str(keys[0]).removesuffix('s')} {keys[1]}"
        return f"{', '.join([owner, *_labels(keys[2:], {})])}: {problem.message}"
    if keys[: len(place)] != place:
        return str(problem)
    own = (*keys[len(place) :], *filter(None, [problem.missing]))
    label = ", ".join(_labels(own, fields))
    if problem.missing:
        return f"Fill in {label}."
    is_group = any(name.startswith(f"{label}.") for name in fields)
    is_told = label and not is_group and not label.endswith("?")
    return f"{label}: {problem.message}" if is_told else problem.message


def _labels(keys: tuple[str | int, ...], fields: Mapping[str, Field]) -> list[str]:
    for length in range(len(keys), 0, -1):
        if field := fields.get(".".join(map(str, keys[:length]))):
            match keys[length:]:
                case (int(number), *rest) if field.fields:
                    in_row = {each.name: each for each in field.fields}
                    return [f"{field.title} {number + 1}", *_labels(tuple(rest), in_row)]
            return [field.title]
    return [path] if (path := ".".join(key for key in keys if isinstance(key, str))) else []
