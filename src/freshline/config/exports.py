"""Settings that name a picture or document of something that an action refreshed."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from freshline.config.values import Settings


def _not_blank(value: Any) -> Any:
    if value is None or not str(value).strip():
        raise ValueError("A filter cannot be blank, since a dashboard would then show everything.")
    return value


Filters = dict[str, Annotated[str, BeforeValidator(_not_blank)]]


class ExportChoice(Settings):
    view: str | None = Field(
        default=None,
        description="A Tableau view, a Power BI page, or an Excel sheet or `Sheet!A1:H30`.",
    )
    format: Literal["png", "pdf", "csv"] | None = Field(
        default=None,
        description="By default a picture is a PNG, and an attached workbook is itself.",
    )
    filters: Filters = Field(default_factory=dict, description="Field values to show.")
    paper: Literal["a3", "a4", "a5", "legal", "letter", "tabloid"] | None = Field(
        default=None, description="The page size of a Tableau PDF."
    )
    orientation: Literal["portrait", "landscape"] | None = Field(
        default=None, description="The page layout of a Tableau PDF."
    )


class ExportRequest(ExportChoice):
    """A picture or document of a dashboard or workbook."""

    of: str = Field(description="The action that refreshes it. The name alone is enough.")

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"of": value} if isinstance(value, str) else value
