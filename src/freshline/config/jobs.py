"""Settings of a job."""

from pydantic import Field

from freshline.config.values import OneOrMore, Secret, Settings

ALL_TABLES = "all-tables"


class Login(Settings):
    """A database login."""

    user: str = Field(description="The user name.")
    password: Secret = Field(description="The password.")


class Job(Settings):
    """Steps that run together."""

    run: OneOrMore[str] = Field(
        description="Tables and actions in order of priority; `all-tables` is every table."
    )
    full: bool = Field(False, description="Force a full load of the job's tables.")
    credentials: dict[str, Login] = Field(
        default_factory=dict, description="Logins that replace a source's own for this job."
    )
