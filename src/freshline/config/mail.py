from typing import Literal

from pydantic import Field

from freshline.config.values import Settings
from freshline.config.work import Work


class EmailAction(Work):
    pass


class OutboxService(Settings):
    type: Literal["outbox"]


class SmtpService(Settings):
    type: Literal["smtp"]


class GraphMailService(Settings):
    type: Literal["graph"]


class ExportRequest(Settings):
    """A picture or document of a dashboard or workbook."""

    of: str = Field(description="The action that refreshes it.")
    view: str | None = Field(
        None, description="A Tableau view, a Power BI page, or an Excel sheet or `Sheet!A1:H30`."
    )
    format: Literal["png", "pdf", "csv"] | None = Field(
        None, description="By default a picture is a PNG, and an attached workbook is itself."
    )
    filters: dict[str, str] = Field(default_factory=dict, description="Field values to show.")
