"""The sections of the configuration, before their references to each other are resolved."""

from collections.abc import Mapping
from datetime import timedelta, tzinfo
from typing import TYPE_CHECKING, Any, Self
from zoneinfo import ZoneInfo

from pydantic import Field, SecretStr, model_validator

from freshline.config.alerts import Alerts
from freshline.config.deferred import deferred
from freshline.config.monitor import Monitor
from freshline.config.odbc import odbc_url
from freshline.config.urls import DatabaseUrl, Url
from freshline.config.values import (
    SHORTEST_MASK_KEY,
    Duration,
    Secret,
    Settings,
    Size,
    ZoneName,
    machine_zone,
)
from freshline.names import ALL_TABLES, TableName

if TYPE_CHECKING:
    from freshline.config.actions import Action
    from freshline.config.jobs import Job, Login
    from freshline.config.services import Service
    from freshline.config.sso import SingleSignOn
    from freshline.config.tables import Table
else:
    Action, Job = deferred("actions", "Action"), deferred("jobs", "Job")
    Service, SingleSignOn = deferred("services", "Service"), deferred("sso", "SingleSignOn")
    Table = deferred("tables", "Table")


class _Database(Settings):
    url: Url = Field(description="Where the database is. The URL alone may stand for this part.")

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value


class SourceSettings(_Database):
    """A database that is only ever read."""

    url: Url = Field(
        DatabaseUrl(""), description="Where the database is. The URL alone may stand for this part."
    )
    odbc: SecretStr | None = Field(
        None, description="An ODBC connection string, in place of `url`."
    )
    parallel: int = Field(4, ge=1, description="How many connections may read from it at once.")

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.url.engine) == bool(self.odbc):
            raise ValueError("A source needs either url or odbc.")
        return (
            self.model_copy(update={"url": odbc_url(self.odbc.get_secret_value())})
            if self.odbc
            else self
        )


class WarehouseSettings(_Database):
    """The database that holds the loaded tables."""

    size_limit: Size | None = Field(None, description="Warn well before it grows to this size.")


class WorkerSettings(Settings):
    """How workers share and watch runs."""

    concurrency: int = Field(4, ge=1, le=64, description="How many runs a worker does at once.")
    check_in: Duration = Field(
        timedelta(seconds=5), description="How often a worker records that it is alive."
    )
    takeover_after: Duration = Field(
        timedelta(seconds=45), description="How long a worker may be silent before losing its runs."
    )
    kill_after: Duration = Field(
        timedelta(seconds=20),
        description="How long a run may ignore a cancel or a time limit before it is killed.",
    )
    drain: Duration = Field(
        timedelta(minutes=10),
        description="How long a stopping worker lets its runs go on before it hands them back.",
    )

    @model_validator(mode="after")
    def _allows_for_delays(self) -> Self:
        if self.takeover_after < 3 * self.check_in:
            raise ValueError("takeover_after must be at least three times check_in.")
        return self


class Sections(Settings):
    """What freshline.yaml says, each part validated by itself."""

    timezone: ZoneName | None = Field(None, description="By default, the machine's time zone.")
    warehouse: WarehouseSettings = Field(
        "duckdb:///warehouse.duckdb",
        validate_default=True,
        description="The database that holds the loaded tables.",
    )
    state: Url = Field(
        "sqlite:///.freshline/state.db",
        validate_default=True,
        description="The run log's database: SQLite, or PostgreSQL for several machines.",
    )
    parallel: int = Field(4, ge=1, le=64, description="How many tables a run loads at once.")
    timeout: Duration = Field(timedelta(hours=6), description="The time limit of a step.")
    lock_timeout: Duration = Field(
        timedelta(seconds=10), description="How long each attempt waits for another's lock."
    )
    retries: int = Field(3, ge=0, le=20, description="How often a retryable error is tried again.")
    retry_delay: Duration = Field(
        timedelta(seconds=1), description="The wait before the first retry; it then doubles."
    )
    keep_log: Duration = Field(timedelta(days=400), description="How long runs stay in the log.")
    keep_exports: Duration = Field(
        timedelta(days=14),
        description="How long exported pictures and documents are kept. The newest always stay.",
    )
    mask_key: Secret | None = Field(
        None,
        min_length=SHORTEST_MASK_KEY,
        description="The secret behind `mask`. By default, one is made and kept in `mask.key`.",
    )
    monitor: Monitor = Field(
        default_factory=Monitor, description="How each load is compared with the table's past."
    )
    sources: dict[str, SourceSettings] = Field(default_factory=dict, description="Databases.")
    services: dict[str, Service] = Field(default_factory=dict, description="Outside services.")
    tables: dict[str, Table] = Field(default_factory=dict, description="Warehouse tables.")
    actions: dict[str, Action] = Field(default_factory=dict, description="Work that follows them.")
    jobs: dict[str, Job] = Field(default_factory=dict, description="Steps that run together.")
    alerts: Alerts = Field(default_factory=Alerts, description="Who hears of trouble in any job.")
    sso: SingleSignOn | None = Field(None, description="Single sign-on to the web pages.")
    workers: WorkerSettings = Field(default_factory=WorkerSettings, description="How workers run.")

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.timezone) if self.timezone else machine_zone()

    def time_limit(self, step: str) -> float:
        """The seconds that a table or an action may take."""
        settings = self.tables.get(step) or self.actions[step]
        return (settings.timeout or self.timeout).total_seconds()

    def source_url(self, source: str, logins: Mapping[str, "Login"]) -> DatabaseUrl:
        """With the login that a job has for the source, if it has one."""
        url, login = self.sources[source].url, logins.get(source)
        return url.with_login(login.user, login.password.get_secret_value()) if login else url

    def target(self, table: str) -> TableName:
        """The warehouse table that a table step fills."""
        to = self.tables[table].to
        return TableName.parse(to) if to else TableName(None, table)

    def referenced(self, table: str) -> dict[str, TableName]:
        """The warehouse table that each `to` of a table's `relationships` checks stands for."""
        names = (c.relationships.to for c in self.tables[table].checks if c.relationships)
        return {to: self.target(to) if to in self.tables else TableName.parse(to) for to in names}

    def job_steps(self, job: str) -> list[str]:
        """A job's steps in order."""
        return self.steps_of(*self.jobs[job].run)

    def steps_of(self, *names: str) -> list[str]:
        """The same names in order, with `all-tables` and patterns spelled out."""
        steps: list[str] = []
        for name in names:
            tables = self.tables.items() if name == ALL_TABLES or "*" in name else ()
            meant = [step for step, table in tables if name in (ALL_TABLES, table.pattern)]
            steps += meant if meant or name == ALL_TABLES else [name]
        return list(dict.fromkeys(steps))
