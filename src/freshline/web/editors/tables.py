"""The form of a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fastapi import HTTPException

from freshline.config.files import FileSettings
from freshline.config.modes import MODES
from freshline.config.tables import NOT_FOR_SQL_TABLES, Table
from freshline.web.editors.edit import Entry
from freshline.web.editors.steps import StepEdit, plugin_fields
from freshline.web.fields import Field, fields_of
from freshline.web.rendering import link, step_link

QUESTION = "Does the source delete old rows that you want to keep?"
ANSWERS = {
    "full": "No. Keep an exact copy of it",
    "window": "No, and I need only its recent rows",
    "archive": "Yes. Keep every row for ever",
    "append": "Yes, it gives only the new rows. Add them",
    "upsert": "Yes, it gives only what changed. Keep the latest of each",
    "history": "It overwrites them. Keep every version of each row",
}
_ORIGINS: dict[str, tuple[Field, ...]] = {
    "from": (Field("from", "Source and table", example="shop.orders"),),
    "file": (Field("file", "File", example="exports/sales_*.csv"),),
    "sql": (
        Field("sql", "Query", "code", "It runs in the warehouse, after the tables that it names."),
    ),
}
_QUERY = Field("sql", "Query", "code", "It runs on the source.")
_EXCEPT = Field("except", "Except", "list", example="tmp_*")
_CONTENTS = (
    Field("mode", QUESTION),
    Field("key", "Key", hint="The columns that tell one row from another."),
    Field("cursor", "Cursor", hint="The date, time or number that rises with new rows."),
    Field("keep", "Keep the last", example="365d"),
    Field("source_keeps", "The source keeps rows for", example="90d"),
    Field("checks", "Checks", "rows"),
)
COLUMN_SETTINGS = ("exclude", "include", "mask", "rename", "columns")
_OF_FILES = [info.alias or name for name, info in FileSettings.model_fields.items()]
_BY_MODE = {name for mode in MODES.values() for name in mode.allows}


class TableEdit(StepEdit):
    section, noun = "tables", "table"

    def kind_of(self, entry: Entry, asked: str) -> str:
        kinds = [*_ORIGINS, *Table.plugin_names()]
        asked = "sql" if "sql_file" in entry else asked
        if (kind := next((k for k in kinds if k in entry), asked)) not in kinds:
            raise HTTPException(404, f"A table's rows come from one of {', '.join(kinds)}.")
        return kind

    def fields(self) -> Sequence[Field]:
        kind = self.kind
        unused = [origin for origin in _ORIGINS if origin != kind]
        main = list(_ORIGINS.get(kind, ()))
        if kind != "file":
            unused += _OF_FILES
        if kind == "sql":
            unused += NOT_FOR_SQL_TABLES
        if kind not in ("from", "sql"):
            unused.append("sql_file")
        if kind == "from":
            unused.remove("sql")
            asked = self.page.request.query_params.get("from", ".")
            origin = str(self.written.get("from") or asked)
            if "." not in origin:
                main.append(_QUERY)
            if "*" in origin:
                main.append(_EXCEPT)
        else:
            unused.append("except")
        main += [field for field in _CONTENTS if field.name not in unused]
        own = () if kind in _ORIGINS else plugin_fields(Table, kind)
        fields = [*own, *fields_of(Table, main, leave_out=unused)]
        return [_with_main_tests(field) if field.name == "checks" else field for field in fields]

    def from_form(self, entry: Entry) -> Any:
        mode = MODES.get(entry.get("mode", "full"))
        if mode and entry.get("mode") != self.written.get("mode"):
            # Their fields are out of sight in this mode.
            entry = {k: v for k, v in entry.items() if k in mode.allows or k not in _BY_MODE}
        return entry if self.kind in (*entry, *_ORIGINS) else {self.kind: {}} | entry

    @property
    def address(self) -> str:
        # The fields of a new table depend on what it was opened for.
        origin = self.page.request.query_params.get("from")
        return link("/edit/table", name=self.name, kind=self.kind, **{"from": origin})

    def first_texts(self) -> dict[str, str]:
        asked = self.page.request.query_params
        return {"from": asked.get("from", ""), "name": asked.get("as", "")}

    def store(self, name: str, entry: Any) -> str:
        super().store(name, entry)
        is_under_way = self.config.jobs and name in self.page.site.live.project.config.tables
        return f"{step_link(name)}&done=saved" if is_under_way else "/edit?done=saved"

    def page_values(self) -> dict[str, Any]:
        fields = self.form.fields
        groups = {
            "origin": [
                n for n, f in fields.items() if f.is_main and n not in (h.name for h in _CONTENTS)
            ],
            "reading": [
                n
                for n, f in fields.items()
                if not f.is_main and (n in _OF_FILES or n.startswith(f"{self.kind}."))
            ],
            "holds": [n for n in fields if n in ("key", "cursor", *_BY_MODE)],
            "columns": [n for n in COLUMN_SETTINGS if n in fields],
        }
        placed = {"mode", "checks", *(name for group in groups.values() for name in group)}
        return {
            "groups": groups | {"rest": [name for name in fields if name not in placed]},
            "answers": {name: ANSWERS[name] for name in ANSWERS if name in MODES}
            | {n: f"Mode {n}" for n in MODES if n not in ANSWERS},
            "modes": MODES,
            "modes_of": {s: [n for n, mode in MODES.items() if s in mode.allows] for s in _BY_MODE},
        }


def _with_main_tests(checks: Field) -> Field:
    main = ("not_null", "unique", "min_rows", "level")
    return replace(checks, fields=tuple(replace(f, is_main=f.name in main) for f in checks.fields))
