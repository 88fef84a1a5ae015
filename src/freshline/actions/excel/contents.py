"""The work on the private copy: refilling tables, and having desktop Excel refresh connections."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

from freshline.actions.context import ActionContext
from freshline.config.excel import WAREHOUSE, ExcelAction
from freshline.errors import FreshlineError, suggest
from freshline.wording import count, listing
from freshline.workbook import desktop, patch, render
from freshline.workbook.book import Book
from freshline.workbook.columns import match_columns
from freshline.workbook.follow import Resize
from freshline.workbook.model import connections, model_tables
from freshline.workbook.survey import Survey


class Contents:
    """Methods that do work return phrases that say what they did."""

    def __init__(self, context: ActionContext, settings: ExcelAction) -> None:
        self._context = context
        self._settings = settings

    def check(self, book: Book) -> None:
        """Refuse what can be refused before any row is read."""
        settings = self._settings
        book.require_unsigned()
        for name in settings.tables:
            book.table(name)
        if settings.image:
            render.find_view(book, settings.image.view)
        if settings.connections:
            known = [connection.get("name", "") for connection in connections(book)]
            for name in settings.connections:
                if name not in known:
                    hint = suggest(name, known)
                    raise FreshlineError(f"The workbook has no connection '{name}'.{hint}")
            self._logins()
            desktop.require_excel()
            return
        if settings.model == "refresh":
            self._check_model(book)
        if not settings.tables:
            raise FreshlineError(
                f"The action lists nothing to refresh in the workbook. {book.tables_on_offer()}",
                remedy="List its tables under tables, or its connections with engine: excel.",
            )

    def _check_model(self, book: Book) -> None:
        tables = model_tables(book)
        if direct := [table for table in tables if table.reads_database]:
            names = listing(dict.fromkeys(f"'{table.connection.get('name')}'" for table in direct))
            raise FreshlineError(
                f"The workbook's Power Pivot model reads a database through {names}, "
                "and only desktop Excel can refresh that.",
                remedy="On a Windows machine, set engine: excel and list its connections; or "
                "feed the model from sheet tables. To refresh the sheets alone, set model: keep.",
            )
        for table in tables:
            if table.reads_files:
                self._context.reporter.warn(
                    f"The model's table {table.name} reads a file or a web address, "
                    "which only desktop Excel can refresh."
                )

    def preview(self, book: Book, columns: Mapping[str, Sequence[str]]) -> list[str]:
        """Match the columns of those queries that have any yet, and say what would be done."""
        phrases = []
        for name, query in self._settings.tables.items():
            table = book.table(name)
            if name in columns:
                match_columns(table, Survey(book, table.sheet, [Resize(table, 0)]), columns[name])
            where = f"'{table.sheet.name}'!{table.area}"
            phrases.append(f"{table.name} ({where}) from {query.table or 'a query'}")
        return phrases + [f"{name} through desktop Excel" for name in self._settings.connections]

    def refill(self, book: Book, queries: Mapping[str, str], result: Path) -> list[str]:
        """Write `result`, unless the workbook already holds these rows."""
        if not queries:
            return []
        context = self._context
        readers = {
            name: functools.partial(context.warehouse.query, sql, context.deadline)
            for name, sql in queries.items()
        }
        with_model = self._settings.model == "refresh"
        done = patch.refresh(
            book, readers, result, context.config.zone, context.reporter, with_model=with_model
        )
        if not done.differs:
            result.unlink()
        phrases = [f"{name} has {count(rows)}" for name, rows in done.rows.items()]
        for name in self._settings.tables.keys() - queries.keys():
            context.reporter.log(f"{name} was left alone, as its rows have not changed.")
        if done.model_refreshes:
            context.reporter.log("The Power Pivot model refreshes when opened in desktop Excel.")
            phrases.append("model refreshes when opened")
        elif not self._settings.connections and model_tables(book):
            phrases.append("the model's data is as it was")
        return phrases

    def run_excel(self, workbook: Path) -> list[str]:
        """Refresh the chosen connections of `workbook`, in place."""
        desktop.refresh(workbook, self._logins(), self._context.deadline)
        return [f"Excel refreshed {listing(self._settings.connections)}"]

    def _logins(self) -> dict[str, desktop.Login | None]:
        return {
            name: self._login(of) if of else None for name, of in self._settings.connections.items()
        }

    def _login(self, source: str) -> desktop.Login:
        config, job = self._context.config, self._context.job
        if job and (login := job.credentials.get(source)):
            return desktop.Login(login.user, login.password.get_secret_value())
        urls = {WAREHOUSE: config.warehouse.url} | {k: v.url for k, v in config.sources.items()}
        if source not in urls:
            raise FreshlineError(f"There is no source '{source}'.{suggest(source, urls)}")
        return desktop.Login(urls[source].user, urls[source].password)
