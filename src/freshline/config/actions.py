"""Settings of an action."""

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from freshline import secrets
from freshline.config.deferred import deferred
from freshline.config.pluggable import Pluggable
from freshline.config.remote import Headers, Remote, SecretUrl
from freshline.config.sql_files import WithSql
from freshline.config.values import Duration, Misplaced, OneOrMore, ProjectPath
from freshline.config.work import Work
from freshline.registry import ACTIONS

if TYPE_CHECKING:
    from freshline.config.dbt import DbtAction
    from freshline.config.excel import ExcelAction
    from freshline.config.mail import EmailAction
    from freshline.config.mail_parts import FilteredQuery
    from freshline.config.powerbi import PowerBiAction
    from freshline.config.tableau import TableauAction
else:
    DbtAction = deferred("dbt", "DbtAction")
    ExcelAction = deferred("excel", "ExcelAction")
    EmailAction = deferred("mail", "EmailAction")
    FilteredQuery = deferred("mail_parts", "FilteredQuery")
    PowerBiAction = deferred("powerbi", "PowerBiAction")
    TableauAction = deferred("tableau", "TableauAction")

ACTION_KINDS = ("command", "sql", "http", "email", "tableau", "powerbi", "excel", "dbt")


class HttpAction(Work, Remote):
    """A webhook."""

    url: SecretUrl = Field(description="Where to send the request.")
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = Field(
        "POST", description="The HTTP method."
    )
    headers: Headers = Field(default_factory=dict, description="Extra request headers.")
    body: JsonValue = Field(
        None, alias="json", description="The JSON body. By default, a summary of what changed."
    )


class Action(WithSql, Pluggable):
    """Work that follows the tables that it needs."""

    group = ACTIONS

    needs: OneOrMore[str] = Field(
        (),
        description="Steps that must have succeeded first. With none, the action keeps its place "
        "in a job's list; `[]` frees it from that.",
    )
    when: FilteredQuery | None = Field(
        None, description="A warehouse query. The action runs only if it returns a row."
    )
    service: str | None = Field(None, description="The service to use, where several fit.")
    timeout: Duration | None = Field(None, description="Overrides the top-level `timeout`.")
    worker: str | None = Field(None, description="Run only on a worker with this label.")

    command: tuple[str, ...] | None = Field(
        None, min_length=1, description="A program and its arguments. No shell is involved."
    )
    cwd: ProjectPath | None = Field(None, description="The command's working folder.")
    env: dict[str, str] = Field(default_factory=dict, description="Variables for a command or dbt.")
    sql: str | None = Field(None, description="SQL to run in the warehouse.")
    dbt: DbtAction | None = Field(None, description="Build a dbt project in the warehouse.")
    http: HttpAction | None = Field(None, description="Call a webhook.")
    email: EmailAction | None = Field(None, description="Send a mail.")
    tableau: TableauAction | None = Field(None, description="Refresh Tableau content.")
    powerbi: PowerBiAction | None = Field(None, description="Refresh a Power BI semantic model.")
    excel: ExcelAction | None = Field(None, description="Refresh an Excel workbook.")

    @property
    def kind(self) -> str:
        return self._kinds[0]

    @property
    def _kinds(self) -> list[str]:
        kinds = [kind for kind in ACTION_KINDS if getattr(self, kind) is not None]
        return [*kinds, self.plugin.name] if self.plugin else kinds

    @property
    def settings(self) -> Any:
        """What stands under the action's kind."""
        return self.plugin.settings if self.plugin else getattr(self, self.kind)

    @property
    def is_freed(self) -> bool:
        """Whether it says `needs: []`, and so takes no part in a list's order."""
        return not self.needs and "needs" in self.model_fields_set

    @property
    def work(self) -> Work:
        """The settings under the action's kind; blank for `command` and `sql`."""
        return self.settings if isinstance(self.settings, Work) else Work()

    def queries(self) -> tuple[str, ...]:
        """The warehouse queries that it runs. The tables that they read become needs."""
        return (*self.work.queries(), *([self.when.sql] if self.when else []))

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len(self._kinds) != 1:
            kinds = ", ".join([*ACTION_KINDS, *self.plugin_names()])
            raise ValueError(f"An action has exactly one of {kinds}.")
        for setting in ("cwd",) if self.dbt else ("cwd", "env"):
            if getattr(self, setting) and not self.command:
                raise Misplaced(f"{setting} belongs to a command.", setting)
        for name, value in self.env.items():
            secrets.remember_if_secret(name, value)
        for index, argument in enumerate((self.command or ())[1:], 1):
            if secrets.redact(argument) != argument:
                raise Misplaced(
                    "This argument holds a secret, which every user of the machine could read "
                    "in the process list. Pass it under env instead.",
                    "command",
                    index,
                )
        return self
