"""Ticking tables in a source's catalogue."""

from collections import Counter
from functools import cached_property
from typing import Any

from fastapi import HTTPException
from fastapi.responses import Response

from freshline.config.reader import InvalidSettings
from freshline.config.variables import literal
from freshline.errors import FreshlineError, UsageError
from freshline.names import TableName
from freshline.runs.messages import some_of
from freshline.secrets import redact
from freshline.source import CatalogueEntry
from freshline.source.browsing import sizes_at, tables_at
from freshline.source.suggestions import origin, step_names
from freshline.web.access import Page
from freshline.web.editors.file import EditedFile, explained
from freshline.wording import count


class Catalogue:
    def __init__(self, page: Page, source: str) -> None:
        if source not in page.config.sources:
            raise HTTPException(404, f"There is no source '{source}'.")
        self._page, self._source, self._config = page, source, page.config
        self._ticked = set(map(str, page.form.getlist("tables")))

    def submit(self) -> str:
        file = EditedFile(self._page)
        new = {
            name: {"from": literal(origin(self._source, entry.name))}
            for name, entry in self._named(self._entries()).items()
            if origin(self._source, entry.name) in self._ticked
        }
        if not new:
            raise UsageError("Tick at least one table.")
        file.write(file.change({"tables": file.section("tables") | new}))
        self._page.record(f"Created {count(len(new), 'table')}: {some_of(list(new))}.")
        return "/edit?done=saved"

    def show(self, error: FreshlineError | None = None) -> Response:
        problem = (
            explained(error, (), {}) if isinstance(error, InvalidSettings) else str(error or "")
        )
        rows: list[dict[str, Any]] = []
        try:
            entries = self._entries()
            sizes = sizes_at(self._config, self._source, entries)
            names = {entry.name: name for name, entry in self._named(entries).items()}
            rows = [
                {
                    "entry": entry,
                    "origin": origin(self._source, entry.name),
                    "size": sizes.get(entry.name),
                    "name": names.get(entry.name) or self._step_of(entry),
                    "is_loaded": entry.name not in names,
                }
                for entry in entries
            ]
        except FreshlineError as unreadable:
            problem = str(unreadable)
        return self._page.render(
            "catalogue.html",
            400 if error else 200,
            source=self._source,
            rows=rows,
            ticked=self._ticked,
            pattern=self._pattern([row["entry"] for row in rows]),
            error=redact(f"{problem}\nNothing was saved." if error else problem),
        )

    def _pattern(self, entries: list[CatalogueEntry]) -> str:
        """What `from` says for every table of the largest schema."""
        sizes = Counter(entry.name.schema for entry in entries)
        schema = max(sizes, key=sizes.__getitem__, default=None)
        return origin(self._source, TableName(schema, "x")).removesuffix("x") + "*"

    def _entries(self) -> list[CatalogueEntry]:
        return tables_at(self._config, self._source) or []

    def _named(self, entries: list[CatalogueEntry]) -> dict[str, CatalogueEntry]:
        """The tables that no step loads yet, by the names that they would get."""
        config = self._config
        taken = [*config.needs, *config.jobs, *(config.target(t).name for t in config.tables)]
        return step_names([entry for entry in entries if not self._step_of(entry)], taken)

    def _step_of(self, entry: CatalogueEntry) -> str | None:
        return self._steps.get(self._folded(entry.name))

    @cached_property
    def _steps(self) -> dict[TableName, str]:
        return {
            self._folded(TableName.parse(table.source_table)): self._config.entry_of(name)
            for name, table in self._config.tables.items()
            if table.source == self._source and not table.sql
        }

    def _folded(self, table: TableName) -> TableName:
        schema = (table.schema or "").casefold()
        is_default = schema in ("", *self._default_schemas)
        return TableName(None if is_default else schema, table.name)

    @cached_property
    def _default_schemas(self) -> list[str]:
        url = self._config.sources[self._source].url
        return url.default_schemas if url.is_built_in else []
