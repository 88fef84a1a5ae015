"""Settings of a job."""

from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from freshline.config.addresses import Addresses
from freshline.config.alerts import Webhook
from freshline.config.remote import SecretUrl
from freshline.config.schedule import Schedule
from freshline.config.values import OneOrMore, Secret, Settings


class Login(Settings):
    """A database login."""

    user: str = Field(description="The user name.")
    password: Secret = Field(description="The password.")


class Job(Settings):
    """Steps that run together."""

    run: OneOrMore[str] = Field(
        description="Tables and actions; `all-tables` is every table. An action with no needs "
        "runs after those before it, and before those after it."
    )
    schedule: Annotated[Schedule, AfterValidator(Schedule.require_a_slot)] | None = Field(
        None, description="When it starts by itself."
    )
    enabled: bool = Field(True, description="If false, the job runs only when asked.")
    full: bool = Field(False, description="Force a full load of the job's tables.")
    credentials: dict[str, Login] = Field(
        default_factory=dict, description="Logins that replace a source's own for this job."
    )
    run_as: str | None = Field(
        None, description="The operating-system user for its commands and its exported task."
    )
    worker: str | None = Field(
        None, description="Run on a worker with this label, unless an action names another."
    )
    alert: Addresses = Field((), description="Mail addresses that get this job's alerts.")
    webhook: OneOrMore[Webhook] = Field((), description="Webhooks that get this job's alerts.")
    heartbeat: SecretUrl | None = Field(
        None, description="A URL that is fetched after each unattended run that succeeds."
    )

    @field_validator("run")
    @classmethod
    def _has_steps(cls, steps: tuple[str, ...]) -> tuple[str, ...]:
        if not steps:
            raise ValueError(
                "A job with no steps would always succeed. Add one, or remove the job."
            )
        return steps
