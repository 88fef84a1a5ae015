"""Rows from a web service that answers in JSON."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlsplit

from freshline.config.rest import RestSettings
from freshline.secrets import is_secret_name, is_secret_parameter
from freshline.source.contract import IncrementalSource, LastLoad, SourceContext

if TYPE_CHECKING:
    from freshline.source.snapshot import Snapshot


class RestSource(IncrementalSource):
    Settings = RestSettings

    def __init__(self, context: SourceContext) -> None:
        super().__init__(context)
        settings: RestSettings = self.settings
        given = [*parse_qsl(urlsplit(settings.url).query), *settings.params.items()]
        given += [(name, json.dumps(value)) for name, value in (settings.body or {}).items()]
        # A header may name the tenant.
        given += [
            (name.lower(), value)
            for name, value in settings.headers.items()
            if not is_secret_name(name)
        ]
        # A new key, or another way of paging, gives the same rows.
        public = sorted(pair for pair in given if not is_secret_parameter(pair[0]))
        self.identity = f"rest {settings.place} {public} {settings.rows}"
        # Not the path, which may itself be a secret.
        self.description = str(urlsplit(settings.url).hostname)
        self.takes_since = bool(settings.since)

    @contextlib.contextmanager
    def snapshot(self, last: LastLoad) -> Iterator[Snapshot]:
        from freshline.connectors.rest.client import Client
        from freshline.connectors.rest.paging import Pager
        from freshline.databases.overlap import read_ahead
        from freshline.source.files.json_columns import records_snapshot

        context, label = self.context, f"The reply of {self.description}"
        with contextlib.ExitStack() as exits:
            client = exits.enter_context(Client(self.settings, context.deadline))
            batches = read_ahead(Pager(client, self.settings, context.reporter).batches(self.since))
            exits.callback(batches.close)
            yield exits.enter_context(records_snapshot(batches, label, context, last))
