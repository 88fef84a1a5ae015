"""The `publish` action: checked tables as files, in a folder or a remote place."""

from __future__ import annotations

import contextlib
import fnmatch
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from freshline.actions import ActionRunner
from freshline.config.needs import reached
from freshline.config.publish import PublishAction
from freshline.config.storage import RemoteUrl
from freshline.errors import FreshlineError, import_extra
from freshline.folders import temporary_folder
from freshline.services.files import safe_name
from freshline.wording import count, listing

if TYPE_CHECKING:
    from freshline.actions.publish.destination import Destination

_FORMATS = {"parquet": "Parquet", "csv": "CSV", "duckdb": "a DuckDB file", "delta": "Delta"}


class Publish(ActionRunner):
    Settings = PublishAction

    def is_stale(self) -> bool:
        """So a file that was deleted or edited is put back, and new settings take effect."""
        with self._destination() as destination:
            return bool(self._due(destination))

    def plan(self) -> str:
        with self._destination() as destination:
            destination.entries("")
            if self.settings.format == "delta":
                self._delta()
        tables = [table for own in self._outputs().values() for table in own]
        return f"Would publish {self._summary(tables)}."

    def _summary(self, tables: list[str]) -> str:
        shown = listing(tables) if 0 < len(tables) < 6 else count(len(tables), "table")
        return f"{shown} to {self.settings.to} as {_FORMATS[self.settings.format]}"

    def run(self) -> str:
        context, settings = self.context, self.settings
        with (
            self._destination() as destination,
            temporary_folder() as folder,
        ):
            due = self._outputs() if context.forced else self._due(destination)
            files = {name: Path(folder, str(number)) for number, name in enumerate(due)}
            # All before any is sent, so that a value that does not fit leaves all as they were.
            rows = self._write(due, files)
            done: list[str] = []
            for name, tables in due.items():
                try:
                    self._send(destination, name, tables, files[name])
                except FreshlineError as error:
                    sent = f"{listing(done)} had been published. " * bool(done)
                    error.message += f" {sent}Readers see no part of a new {name}."
                    raise
                done.append(name)
        if not rows:
            return f"{settings.to} is up to date."
        listed = [f"{table} ({count(number)})" for table, number in rows.items()]
        return f"Published {self._summary(listed)}."

    def _write(self, due: dict[str, list[str]], files: dict[str, Path]) -> dict[str, int]:
        from freshline.actions.publish import formats

        kind, rows = self.settings.format, {}
        write = self._delta().stage if kind == "delta" else getattr(formats, f"write_{kind}")
        tables = [table for own in due.values() for table in own]
        context = self.context
        with context.warehouse.tables(tables, context.deadline, context.reporter) as read:
            for name, own in due.items():
                for table in own:
                    with formats.explained(table, "Nothing was published."):
                        rows[table] = write(table, read(table), files[name])
        return rows

    def _send(self, destination: Destination, name: str, tables: list[str], file: Path) -> None:
        context, path = self.context, name
        if self.settings.format == "delta":
            masked = sorted(context.tables[tables[0]].masked)
            path = self._delta().publish(file, destination, name, masked, context)
        else:
            destination.upload(file, name)
        context.memory.put(_key(name), self._receipt(destination, tables, path))

    def _delta(self) -> Any:
        return import_extra("freshline.actions.publish.delta", "deltalake")

    def _due(self, destination: Destination) -> dict[str, list[str]]:
        due = {}
        for name, tables in self._outputs().items():
            last = self.context.memory.get(_key(name))
            if not last or last != self._receipt(destination, tables, f"{name}{last['below']}"):
                due[name] = tables
        return due

    def _receipt(self, destination: Destination, tables: list[str], path: str) -> dict[str, str]:
        """Differs if the tables, the place, or the file that shows them to readers does."""
        entry = destination.entry(path)
        versions = [(table, self.context.tables[table].version) for table in tables]
        state = (destination.identity, versions, entry and (entry.tag, entry.size))
        return {"below": "".join(path.partition("/")[1:]), "state": _key(repr(state))}

    def _outputs(self) -> dict[str, list[str]]:
        """The name of each file or Delta table, and the tables that it holds."""
        config, settings = self.context.config, self.settings
        named = config.steps_of(*settings.tables)
        tables = [name for name in named if name in config.tables]
        if actions := [name for name in named if name in config.actions]:
            raise FreshlineError(f"'{actions[0]}' is an action. List it under needs, not tables.")
        if settings.format == "duckdb":
            own = f"{safe_name(self.context.name)}.duckdb"
            outputs = {settings.to.name if settings.names_the_file else own: tables}
        else:
            suffix = "" if settings.format == "delta" else f".{settings.format}"
            outputs = {f"{safe_name(table)}{suffix}": [table] for table in tables}
        if len({safe_name(table).casefold() for table in tables}) < len(tables):
            raise FreshlineError(
                "Two of the tables would be published under one name.",
                remedy="Publish them to different folders, or rename one.",
            )
        return outputs if tables else {}

    @contextlib.contextmanager
    def _destination(self) -> Iterator[Destination]:
        from freshline.actions.publish.destination import open_destination

        context, settings = self.context, self.settings
        folder = settings.to.parent if settings.names_the_file else settings.to
        self._refuse_inputs(folder)
        opened = open_destination(folder, context.config.services, context.deadline)
        with contextlib.closing(opened):
            yield opened

    def _refuse_inputs(self, folder: Path | RemoteUrl) -> None:
        config = self.context.config
        urls = [config.warehouse.url, config.state, *(s.url for s in config.sources.values())]
        # Another table may well read what is published.
        earlier = reached(config.needs, [self.context.name])
        files = [t.file for name in earlier if (t := config.tables.get(name)) and t.file]
        inputs = {_spelled(p) for p in (*files, *(Path(u.database) for u in urls if u.is_file))}
        for name in self._outputs():
            output = _spelled(folder / name)
            if output in inputs or any(_matches(output, pattern) for pattern in inputs):
                raise FreshlineError(
                    f"{folder / name} is the warehouse, or a file that a table is loaded from.",
                    remedy="Publish to another folder.",
                )


def _spelled(place: Path | RemoteUrl) -> str:
    if isinstance(place, Path):
        return place.resolve().as_posix().casefold()
    return f"{place.service_type}://{place.server}/{place.path}".casefold()


def _matches(path: str, pattern: str) -> bool:
    is_as_deep = "**" in pattern or path.count("/") == pattern.count("/")
    return is_as_deep and fnmatch.fnmatchcase(path, pattern.replace("**/", "*"))


def _key(text: str) -> str:
    """A digest, since the state database would mask a name that spells a secret."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]
