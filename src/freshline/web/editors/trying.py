"""Trying a table's form before it is saved: its columns, some rows, and its plan."""

import re
from dataclasses import dataclass, field
from typing import Any

from freshline.columns import Column
from freshline.config import Config
from freshline.config.files import FileSettings
from freshline.config.patterns import Pattern
from freshline.config.values import as_list
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.runs.messages import some_of
from freshline.runs.planning import PlannedStep
from freshline.runs.project import Project
from freshline.secrets import MASK, redact
from freshline.source.browsing import tables_at
from freshline.source.suggestions import likely_cursor, likely_key
from freshline.web.editors.tables import TableEdit
from freshline.wording import count

ROWS = 8
_SECONDS = 60
_LONGEST_VALUE = 80
# What decides how the rows are read. The rest may not be filled in yet.
_READING = {
    *("from", "sql", "sql_file", "except", "where", "columns", "exclude", "include", "to", "tag"),
    *FileSettings.model_fields,
}
# A remedy spells the settings that would answer a problem as they are written in the file.
_OFFERED = re.compile(
    r"(?i:set|or) (?P<setting>\w+): "
    r"(?:\{(?P<pair>[^{}]+: \w+)\}|\['(?P<item>[^']+)'\]|'(?P<quoted>.)'|(?P<word>[\w-]+))"
)


@dataclass
class Tried:
    problem: str = ""
    choices: list[tuple[str, str]] = field(default_factory=list)
    """Settings that would each answer the problem, with their values."""
    notes: list[str] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    private: list[str] = field(default_factory=list)
    headings: list[str] = field(default_factory=list)
    rows: list[list[str | None]] = field(default_factory=list)
    suggested: dict[str, str] = field(default_factory=dict)
    has_primary_key: bool = False
    plan: PlannedStep | None = None


def tried(edit: TableEdit, *, with_plan: bool) -> Tried:
    result, name = Tried(), edit.typed_name or "new_table"
    try:
        entry = edit.entry()
        if not entry.keys() & {edit.kind, "sql_file"}:
            return result
        reading = {k: v for k, v in entry.items() if k in _READING or k == edit.kind}
        config = _config(edit, name, reading)
        if pattern := config.patterns.get(name):
            return Tried(notes=[_matches(config, pattern)])
        _read(result, config, name, entry)
        if with_plan:
            with Project(_config(edit, name, entry)) as project:
                result.plan = project.plan(name)[0]
    except FreshlineError as error:
        result.problem = edit.explain(error, name)
        offers = (
            (found["setting"], found[found.lastindex or 0])
            for found in _OFFERED.finditer(error.remedy)
        )
        result.choices = [offer for offer in offers if offer[0] in edit.form.fields]
    return result


def _config(edit: TableEdit, name: str, entry: dict[str, Any]) -> Config:
    return edit.change(name, entry | {"timeout": f"{_SECONDS}s"}).config


def _matches(config: Config, pattern: Pattern) -> str:
    source, schema = pattern.entry.source or "", pattern.source_table.schema
    schemas = [schema.casefold()] if schema else ["", *config.sources[source].url.default_schemas]
    tables = [
        entry.name.name
        for entry in tables_at(config, source) or ()
        if (entry.name.schema or "").casefold() in schemas and pattern.matches(entry.name.name)
    ]
    which = f": {some_of(tables)}" if tables else ""
    return f"It matches {count(len(tables), 'table')} now{which}."


def _read(result: Tried, config: Config, name: str, entry: dict[str, Any]) -> None:
    from freshline.load.sample import sample_of

    reporter = PlannedStep(name, "table", ())
    sample = sample_of(config, name, ROWS, reporter, Deadline(_SECONDS))
    result.notes = [*map(redact, sample.notes), *reporter.lines, *reporter.warnings]
    result.columns = sample.columns
    result.left_out = sample.left_out
    result.private = sample.private
    masked = {str(column).casefold() for column in as_list(entry.get("mask", []))}
    renamed = entry["rename"] if isinstance(entry.get("rename"), dict) else {}
    result.headings = [str(renamed.get(column.name, column.name)) for column in sample.columns]
    hidden = [
        not masked.isdisjoint((c.name.casefold(), h.casefold()))
        for c, h in zip(sample.columns, result.headings, strict=True)
    ]
    result.rows = [
        [
            MASK if is_hidden else value and redact(value)[:_LONGEST_VALUE]
            for value, is_hidden in zip(row, hidden, strict=True)
        ]
        for row in sample.rows
    ]
    result.has_primary_key = bool(sample.primary_key)
    result.suggested = {
        "key": ", ".join(sample.primary_key or likely_key(sample.columns)),
        "changed": likely_cursor(sample.columns) or "",
        "added": likely_cursor(sample.columns, of_changes=False) or "",
    }
