"""Gathering a mail's pictures, tables and attachments."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import PurePath

from freshline.actions import ActionRunner, runner_for
from freshline.actions.context import ActionContext, Export
from freshline.actions.email import charts, grids
from freshline.actions.email.groups import Audience
from freshline.actions.email.render import Page, Picture, render
from freshline.actions.email.rows import Rows, first_rows, without_filter_columns
from freshline.actions.email.values import Values, only_value
from freshline.config.mail import EmailAction
from freshline.config.mail_parts import Chart, Filtered, MailExport, MailTable
from freshline.config.templates import fill
from freshline.errors import FreshlineError
from freshline.secrets import redact
from freshline.services.files import safe_name
from freshline.services.mail import Attachment, Mail
from freshline.wording import size

MAX_MAIL_BYTES = 100 * 2**20


class Composer:
    def __init__(self, context: ActionContext, settings: EmailAction, rows: Rows) -> None:
        self._context = context
        self._settings = settings
        self._rows = rows
        self._now = context.now()
        self._images = [image.model_copy(update={"format": "png"}) for image in settings.images]
        # Exports and charts that are the same for every group.
        self._common: dict[str, Export] = {}
        self._common_charts: dict[int, Picture] = {}

    def check(self, everyone: Iterable[Audience]) -> None:
        """Find what each group's mail would show, without making it."""
        settings = self._settings
        if settings.charts:
            charts.library()
        # Groups that filter on the same fields would fail alike, so one stands for them.
        for audience in {tuple(each.filters): each for each in everyone}.values():
            for part in (*self._images, *settings.attach):
                request = self._for_group(part, audience)
                if not self._is_table(request):
                    self._maker(request).check_export(self._of_action(request))
                elif self._context.tables_exist:
                    with self._rows.read(part.of, self._select_all(part.of), request.filters):
                        pass
            if self._context.tables_exist:
                self._words(audience)
                for table in settings.tables:
                    self._grid(table, audience)
                for chart in settings.charts:
                    self._plot(chart, audience)

    def is_due(self, audience: Audience) -> bool:
        """Whether `when` returns a row for this group."""
        for when in filter(None, (self._context.action.when, self._settings.when)):
            with self._rows.read_summary("when", when.sql, _filters(when, audience)) as reader:
                if not any(batch.num_rows for batch in reader):
                    return False
        return True

    def mail(self, audience: Audience) -> Mail:
        settings, group = self._settings, audience.group
        page = self._words(audience)
        pictures = [self._chart(n, each, audience) for n, each in enumerate(settings.charts, 1)]
        images = {
            each.id: Attachment(f"{safe_name(each.title or 'chart')}.png", "image/png", each.png)
            for each in pictures
            if each.png
        }
        for number, part in enumerate(self._images, 1):
            image = images[f"picture{number}@freshline"] = self._export(part, audience)
            alt = part.title or part.view or part.of
            pictures.append(Picture(f"picture{number}@freshline", part.title, alt, image.content))
        files = [self._export(file, audience) for file in settings.attach]
        weight = sum(len(file.content) for file in (*images.values(), *files))
        if weight > MAX_MAIL_BYTES:
            raise FreshlineError(
                f"The mail's files come to {size(weight)}; the limit is {size(MAX_MAIL_BYTES)}. "
                "No mail was sent."
            )
        tables = [self._grid(table, audience) for table in settings.tables]
        # The overview counts everyone's rows, so a filtered group does not get it.
        is_bare = not (pictures or tables or settings.values or settings.groups_from)
        if is_bare and self._context.tables and not audience.filters:
            tables = [grids.overview(self._context)]
        attached = [file.file_name for file in files]
        text, html = render(
            dataclasses.replace(page, pictures=pictures, grids=tables, attached=attached)
        )
        return Mail(
            to=group.to,
            cc=group.cc,
            bcc=group.bcc,
            reply_to=settings.reply_to,
            subject=page.subject,
            text=text,
            html=html,
            images=images,
            attachments=files,
            date=self._now,
        )

    def _words(self, audience: Audience) -> Page:
        """The top of the mail, down to its headline figures."""
        settings, values = self._settings, Values({}, self._now.tzinfo)
        for name, query in settings.values.items():
            filters = _filters(query, audience)
            with self._rows.read_summary(name, query.sql, filters) as reader:
                values.by_name[name] = only_value(name, reader, filters)
        subject, text = (
            redact(fill(template, self._now, audience.name, values.spell))
            for template in (settings.subject, settings.text)
        )
        return Page(
            subject=subject,
            facts=[*self._as_of(), *(": ".join(pair) for pair in audience.filters.items())],
            paragraphs=list(filter(None, re.split(r"\n\s*\n", text.strip()))),
            notes=self._flags(),
            figures=[values.figure(headline) for headline in settings.headlines],
        )

    def _flags(self) -> list[str]:
        tables = self._context.tables.items()
        return [f"{name}: {note}" for name, record in tables for note in record.flags.values()]

    def _plot(self, chart: Chart, audience: Audience) -> charts.Plot:
        label, filters = chart.title or chart.sql, _filters(chart, audience)
        with self._rows.read_summary(label, chart.sql, filters) as reader:
            table = without_filter_columns(first_rows(reader, charts.MAX_ROWS), filters, 2)
            return charts.plot_of(label, table, self._now.tzinfo)

    def _chart(self, number: int, chart: Chart, audience: Audience) -> Picture:
        is_common = not _filters(chart, audience)
        if is_common and number in self._common_charts:
            return self._common_charts[number]
        plot, png, alt = self._plot(chart, audience), b"", "There is no data to draw."
        if plot.series:
            png = charts.draw(chart.title or chart.sql, chart, plot)
            alt = chart.alt or ". ".join(filter(None, [chart.title, charts.describe(chart, plot)]))
        picture = Picture(f"chart{number}@freshline", chart.title, alt, png, is_chart=True)
        if is_common:
            self._common_charts[number] = picture
        return picture

    def _as_of(self) -> list[str]:
        """When the tables last agreed with their sources. One of an earlier day is named."""
        zone = self._now.tzinfo
        times = {name: t.loaded_at.astimezone(zone) for name, t in self._context.tables.items()}
        if not times:
            return []
        last_day = max(times.values()).date()
        time = min(time for time in times.values() if time.date() == last_day)
        facts = [f"Data as of {_day(time)}, {time:%H:%M %Z}"]
        oldest = min(times, key=times.__getitem__)
        if times[oldest].date() < last_day:
            facts.append(f"Oldest table: {oldest}, as of {_day(times[oldest])}")
        return facts

    def _grid(self, table: MailTable, audience: Audience) -> grids.Grid:
        sql = table.sql or self._select_all(table.of or "")
        title = table.title or table.of
        with self._rows.read(title or sql, sql, _filters(table, audience)) as reader:
            return grids.read_grid(title, reader, table.max_rows, self._now.tzinfo)

    def _export(self, part: MailExport, audience: Audience) -> Attachment:
        request = self._for_group(part, audience)
        key = request.model_dump_json()
        export = self._common.get(key)
        if export is None:
            export = self._make(request)
            file = PurePath(export.file_name)
            stem = safe_name(part.title.removesuffix(file.suffix)) if part.title else file.stem
            if _filters(part, audience):
                export = dataclasses.replace(
                    export, file_name=f"{stem} - {safe_name(audience.name)}{file.suffix}"
                )
            else:
                export = dataclasses.replace(export, file_name=stem + file.suffix)
                self._common[key] = export
            self._context.host.keep(self._context.name, export)
        return Attachment(export.file_name, export.media_type, export.content)

    def _make(self, request: MailExport) -> Export:
        if not self._is_table(request):
            return self._maker(request).export(self._of_action(request))
        name, context = request.of, self._context
        with self._rows.read(name, self._select_all(name), request.filters) as reader:
            if request.format != "xlsx":
                content = grids.read_csv(name, reader, MAX_MAIL_BYTES)
                return Export(f"{safe_name(name)}.csv", "text/csv", content)
            from freshline.workbook.new import MEDIA_TYPE, new_workbook

            title = (request.title or name).removesuffix(".xlsx")
            labels = list(filter(grids.is_label, reader.schema.names))
            content = new_workbook(title, reader, context.config.zone, labels, context.reporter.log)
            return Export(f"{safe_name(name)}.xlsx", MEDIA_TYPE, content)

    def _is_table(self, request: MailExport) -> bool:
        if request.of not in self._context.config.tables:
            return False
        if request.view or request.format not in (None, "csv", "xlsx"):
            raise FreshlineError(
                f"'{request.of}' is a table, so it has no views and is attached as csv or xlsx.",
                remedy="To show it in the mail, list it under tables.",
            )
        return True

    def _of_action(self, request: MailExport) -> MailExport:
        """An action's only xlsx is the workbook that it refreshes."""
        if request.format != "xlsx":
            return request
        if request.view or not self._context.config.actions[request.of].excel:
            raise FreshlineError(
                f"Only a table or a whole workbook can be attached as xlsx, unlike '{request.of}'."
            )
        return request.model_copy(update={"format": None})

    def _select_all(self, table: str) -> str:
        if table not in self._context.config.tables:
            raise FreshlineError(f"'{table}' is an action. List it under images or attach.")
        return self._context.warehouse.own_rows(table)

    def _maker(self, request: MailExport) -> ActionRunner:
        return runner_for(self._context.host.context_of(request.of, self._context))

    @staticmethod
    def _for_group(part: MailExport, audience: Audience) -> MailExport:
        return part.model_copy(update={"filters": {**part.filters, **_filters(part, audience)}})


def _filters(part: Filtered, audience: Audience) -> Mapping[str, str]:
    return audience.filters if part.filtered else {}


def _day(time: datetime) -> str:
    return f"{time:%a} {time.day} {time:%b %Y}"
