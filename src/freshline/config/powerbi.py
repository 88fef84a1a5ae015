"""Settings of the Power BI service and of the `powerbi` action."""

from typing import Literal, Self

from pydantic import Field, model_validator

from freshline.config.dashboards import DashboardAction, DashboardService, Verify
from freshline.config.entra import EntraApp
from freshline.config.remote import ServiceUrl
from freshline.config.values import Misplaced, OneOrMore


class PowerBiService(EntraApp, DashboardService):
    """The Power BI service, reached as a service principal."""

    type: Literal["powerbi"] = Field(description="The kind of service.")
    url: ServiceUrl = Field("https://api.powerbi.com", description="The API, in a national cloud.")
    scope: str = Field(
        "https://analysis.windows.net/powerbi/api/.default",
        description="The token's scope, in a national cloud.",
    )


class PowerBiVerify(Verify):
    """A value in the semantic model that must agree with the warehouse."""

    dax: str = Field(description="A DAX expression such as MAX(Sales[Day]), or a whole query.")


class PowerBiAction(DashboardAction):
    """Refreshes a semantic model, and waits for the result."""

    model: str = Field(description="Workspace/Model, each by its name or its ID.")
    tables: dict[str, OneOrMore[str]] = Field(
        default_factory=dict,
        description="The table steps that each table of the model reads. On a dedicated "
        "capacity, only the model's tables whose steps changed are then refreshed.",
    )
    refresh: bool = Field(True, description="False only reads it, for DirectQuery.")
    report: str | None = Field(
        None, description="The report to export from, if the workspace has several on the model."
    )
    verify: OneOrMore[PowerBiVerify] = Field((), description="Values to read back afterwards.")
    warm: OneOrMore[str] = Field((), description="Report pages to render, or DAX queries to run.")

    @model_validator(mode="after")
    def _names_a_workspace(self) -> Self:
        if "/" not in self.model.strip("/"):
            raise Misplaced("Write the workspace first, as in Finance/Sales.", "model")
        return self

    def service_types(self) -> tuple[str, ...]:
        return ("powerbi",)

    def named_steps(self) -> tuple[str, ...]:
        return tuple(step for steps in self.tables.values() for step in steps)
