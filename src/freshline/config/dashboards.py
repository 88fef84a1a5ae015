"""Settings that Tableau and Power BI have in common."""

from datetime import timedelta
from decimal import Decimal
from typing import Literal

from pydantic import Field

from freshline.config.exports import ExportChoice
from freshline.config.remote import Remote
from freshline.config.templates import Template
from freshline.config.values import Duration, OneOrMore, ProjectPath, Settings
from freshline.config.work import Work


class DashboardService(Remote):
    poll_interval: Duration = Field(
        timedelta(seconds=30), description="The longest pause between two looks at a job."
    )
    check_filters: bool = Field(
        True, description="Refuse an export whose filter the service would silently ignore."
    )


class Verify(Settings):
    """A value that the dashboard and the warehouse must agree on."""

    sql: str = Field(description="A warehouse query that returns one value.")
    column: str | None = Field(None, description="The dashboard's column, if it has several.")
    take: Literal["max", "min", "sum", "count"] | None = Field(
        None, description="How to make one value of the dashboard's rows, if it has several."
    )
    tolerance: Decimal = Field(Decimal(0), ge=0, description="How far two numbers may differ.")
    date_format: str | None = Field(
        None, description="How the dashboard writes dates, like %d/%m/%Y, if not ISO or US."
    )
    decimal_mark: Literal[".", ","] = Field(".", description="The dashboard's decimal mark.")


class SavedExport(ExportChoice):
    """A file that is made after each refresh and kept with the run."""

    save_to: ProjectPath | None = Field(None, description="A folder that gets a copy.")
    name: Template | None = Field(None, description="The file's name; may hold {date} and {time}.")


class DashboardAction(Work):
    verify: OneOrMore[Verify] = Field((), description="Values to read back after the refresh.")
    warm: OneOrMore[str] = Field((), description="Views to open, so that no reader waits.")
    exports: OneOrMore[SavedExport] = Field((), description="Files to make after the refresh.")

    def queries(self) -> tuple[str, ...]:
        return tuple(check.sql for check in self.verify)
