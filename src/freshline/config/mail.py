"""Settings of mail services and of the `email` action."""

import re
from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from freshline.config.addresses import MAIL_SERVICE_TYPES, Address, Addresses
from freshline.config.entra import EntraApp
from freshline.config.exports import ExportRequest, Filters
from freshline.config.mail_parts import Chart, FilteredQuery, Headline, MailExport, MailTable, Query
from freshline.config.remote import Remote, ServiceUrl, is_this_machine
from freshline.config.templates import BUILT_IN, check_placeholders
from freshline.config.values import Misplaced, OneOrMore, ProjectPath, Secret, Settings
from freshline.config.work import Work
from freshline.errors import suggest
from freshline.wording import listing

__all__ = [
    "EmailAction",
    "ExportRequest",
    "GraphMailService",
    "MailService",
    "OutboxService",
    "SmtpService",
]


class OutboxService(Settings):
    """Writes each mail to a folder as an .eml file instead of sending it."""

    type: Literal["outbox"] = Field(description="The kind of service.")
    path: ProjectPath = Field("outbox", validate_default=True, description="The folder.")
    sender: Address = Field("freshline@localhost", alias="from", description="The sender.")


class MicrosoftOAuth(EntraApp):
    """Signs in to Microsoft 365's SMTP server as an application."""

    scope: str = Field(
        "https://outlook.office365.com/.default", description="The scope, in a national cloud."
    )


class RefreshTokenOAuth(Remote):
    """Signs in to Gmail, or another provider, with a refresh token."""

    client_id: str = Field(description="The OAuth client's ID.")
    client_secret: Secret = Field(description="The OAuth client's secret.")
    refresh_token: Secret = Field(description="The token that the mailbox's owner granted.")
    token_url: ServiceUrl = Field(
        "https://oauth2.googleapis.com/token", description="The provider's token endpoint."
    )


class SmtpService(Remote):
    """A mail server."""

    type: Literal["smtp"] = Field(description="The kind of service.")
    host: str = Field(description="The server's name.")
    port: int = Field(587, ge=1, le=65535, description="The server's port.")
    security: Literal["starttls", "tls", "none"] | None = Field(
        None,
        description="By default `tls` on port 465, else `starttls`, "
        "which only a server on this machine may lack.",
    )
    sender: Address = Field(alias="from", description="The sender.")
    user: str | None = Field(None, description="The login. By default, the sender's address.")
    password: Secret | None = Field(None, description="The password.")
    microsoft: MicrosoftOAuth | None = Field(None, description="OAuth2 for Microsoft 365.")
    oauth: RefreshTokenOAuth | None = Field(None, description="OAuth2 with a refresh token.")

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        logins = sum(login is not None for login in (self.password, self.microsoft, self.oauth))
        if logins > 1 or (self.user and not logins):
            raise ValueError("A login has exactly one of password, microsoft and oauth.")
        if logins and self.security == "none" and not is_this_machine(self.host):
            raise Misplaced(
                "The login would cross the network unencrypted. Use starttls or tls.", "security"
            )
        return self


class GraphMailService(EntraApp):
    """A Microsoft 365 mailbox, reached through Microsoft Graph."""

    type: Literal["graph"] = Field(description="The kind of service.")
    sender: Address = Field(alias="from", description="The mailbox to send from.")
    url: ServiceUrl = Field(
        "https://graph.microsoft.com", description="Graph's address, in a national cloud."
    )


MailService = SmtpService | GraphMailService | OutboxService


class Recipients(Settings):
    to: Addresses = Field((), description="The recipients.")
    cc: Addresses = Field((), description="Recipients of a copy.")
    bcc: Addresses = Field((), description="Recipients whom the others do not see.")

    @property
    def everyone(self) -> tuple[str, ...]:
        return (*self.to, *self.cc, *self.bcc)


# Chosen by the value's type, so that a mistake is told once and not for each of the two.
_FiltersOrAll = Annotated[
    Annotated[Filters, Tag("fields")] | Annotated[Literal["all"], Tag("word")],
    Discriminator(lambda value: "word" if isinstance(value, str) else "fields"),
]


def _column(field: str) -> str:
    """The same for each way of writing one field: `branch`, `Branch` and `Sales/Branch`."""
    return field.rpartition("/")[2].casefold()


class Group(Recipients):
    """Recipients who get a mail of their own."""

    filters: _FiltersOrAll = Field(
        default_factory=dict,
        description="Field values to which everything in it is limited, or `all` for every row.",
    )
    every: OneOrMore[str] = Field(
        (),
        description="Fields that other groups filter on, and of which this one sees every value.",
    )

    @property
    def limits(self) -> dict[str, str]:
        """The filters to apply."""
        return {} if isinstance(self.filters, str) else self.filters


class EmailAction(Work, Recipients):
    """A mail that goes out once for each change of what it needs."""

    subject: str = Field(description="The subject; may hold {date}, {time}, {group} and values.")
    text: str = Field("", description="Opening paragraphs, with the same placeholders.")
    values: dict[str, FilteredQuery] = Field(
        default_factory=dict, description="Queries of one value each, by name."
    )
    headlines: OneOrMore[Headline] = Field((), description="Values to show as large figures.")
    charts: OneOrMore[Chart] = Field((), description="Charts. They need the extra `charts`.")
    when: FilteredQuery | None = Field(None, description="Send only if this returns a row.")
    reply_to: Addresses = Field((), description="Where replies go.")
    images: OneOrMore[MailExport] = Field((), description="Pictures shown in the mail.")
    tables: OneOrMore[MailTable] = Field((), description="Tables shown in the mail.")
    attach: OneOrMore[MailExport] = Field((), description="Attachments.")
    groups: dict[str, Group] = Field(
        default_factory=dict, max_length=1000, description="One further mail for each, by name."
    )
    groups_from: Query | None = Field(
        None, description="One further mail for each row: `name`, `to`, `cc`, `bcc` and filters."
    )

    @model_validator(mode="after")
    def _values_exist(self) -> Self:
        for name in self.values:
            if name in BUILT_IN or not re.fullmatch(r"\w+", name):
                problem = f"A value's name is one word other than {listing(BUILT_IN)}."
                raise Misplaced(problem, "values", name)
        for setting in ("subject", "text"):
            try:
                check_placeholders(getattr(self, setting), self.values)
            except ValueError as error:
                raise Misplaced(str(error), setting) from None
        for index, headline in enumerate(self.headlines):
            for name in filter(None, (headline.value, headline.against)):
                if name not in self.values:
                    problem = f"There is no '{name}' under values.{suggest(name, self.values)}"
                    raise Misplaced(problem, "headlines", index)
        return self

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (self.everyone or self.groups or self.groups_from):
            raise ValueError("The mail has no recipients. Add to:, groups: or groups_from:.")
        for name, group in self.groups.items():
            if not name or not group.everyone:
                raise Misplaced("A group needs a name and recipients.", "groups", name)
        for index, image in enumerate(self.images):
            if image.format not in (None, "png"):
                raise Misplaced("A picture is a PNG. List this under attach.", "images", index)
        return self

    @model_validator(mode="after")
    def _no_filter_is_forgotten(self) -> Self:
        """A group that lacks a filter of another's sees more, so it must say so."""
        fields = {name: frozenset(map(_column, g.limits)) for name, g in self.groups.items()}
        examples = {columns: name for name, columns in reversed(fields.items())}
        for name, group in self.groups.items():
            if group.filters == "all":
                continue
            if self.groups_from and not group.filters:
                raise Misplaced(
                    "Beside groups_from, a group needs filters or, for every row, filters: all",
                    *("groups", name),
                )
            meant = fields[name] | set(map(_column, group.every))
            for columns, other in examples.items():
                if columns and not group.filters:
                    raise Misplaced(
                        f"This group has no filters, unlike {other}, so it would get everyone's "
                        "rows. Give it filters or, if that is meant, filters: all",
                        *("groups", name),
                    )
                lacking = [f for f in self.groups[other].limits if _column(f) not in meant]
                if lacking and fields[name] < columns:
                    raise Misplaced(
                        f"This group has no filter on {listing(lacking)}, unlike {other}, so it "
                        f"would get more rows. Add one or, if that is meant, "
                        f"every: [{', '.join(lacking)}]",
                        *("groups", name),
                    )
        return self

    def service_types(self) -> tuple[str, ...]:
        return MAIL_SERVICE_TYPES

    def named_steps(self) -> tuple[str, ...]:
        tables = (table.of for table in self.tables if table.of)
        return (*(export.of for export in (*self.images, *self.attach)), *tables)

    def queries(self) -> tuple[str, ...]:
        return (*self.content_queries(), *([self.groups_from.sql] if self.groups_from else []))

    def content_queries(self) -> tuple[str, ...]:
        parts = (*self.tables, *self.values.values(), *self.charts, self.when)
        return tuple(part.sql for part in parts if part and part.sql)
