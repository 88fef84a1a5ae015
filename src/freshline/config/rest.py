"""Settings of a table that is read from a web service."""

import re
from typing import Annotated, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AfterValidator, Field, JsonValue, model_validator

from freshline import secrets
from freshline.config.remote import Headers, Remote, web_address
from freshline.config.templates import check_time_format
from freshline.config.values import Misplaced, Secret, Settings

NONE = "none"
CURSOR = re.compile(r"\{cursor(?::([^}]*))?\}")


def _checked_url(url: str) -> str:
    parts = web_address(url)
    secrets.remember(unquote(parts.password or parts.username or ""))
    _remember(dict(parse_qsl(parts.query)))
    return url


def _remember(parameters: dict[str, str]) -> dict[str, str]:
    secrets.remember_parameters(parameters)
    return parameters


Address = Annotated[str, AfterValidator(_checked_url)]
Parameters = Annotated[dict[str, str], AfterValidator(_remember)]


class RestLogin(Settings):
    """A basic login, a bearer token, or an OAuth2 client's credentials."""

    user: str | None = Field(None, description="For a basic login.")
    password: Secret | None = Field(None, description="The user's password.")
    token: Secret | None = Field(None, description="A bearer token.")
    token_url: Address | None = Field(None, description="Where an OAuth2 client gets its tokens.")
    client_id: str | None = Field(None, description="The OAuth2 client.")
    client_secret: Secret | None = Field(None, description="Its secret.")
    scope: str | None = Field(None, description="The scope to ask for.")
    params: Parameters = Field(
        default_factory=dict, description="More to send for a token, such as `audience`."
    )
    in_body: bool = Field(
        False, description="Send the client's secret in the body, and not as a basic login."
    )

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        client = {"token_url", "client_id", "client_secret"}
        given = self.model_fields_set
        is_client = client <= given <= {*client, "scope", "params", "in_body"}
        if not (is_client or given in ({"token"}, {"user"}, {"user", "password"})):
            raise ValueError(
                "Give user and password, or token, or token_url, client_id and client_secret."
            )
        if self.user and not self.password:
            # Some services take their key as the user's name.
            secrets.remember(self.user)
        return self


class RestSettings(Remote):
    """A web service that answers in JSON. OData and Link headers need only the `url`."""

    url: Address = Field(description="The first page. It alone may stand for this part.")
    params: Parameters = Field(default_factory=dict, description="Added to its query.")
    headers: Headers = Field(default_factory=dict, description="Sent only to the `url`'s host.")
    body: dict[str, JsonValue] | None = Field(
        None, alias="json", description="A body to POST. Paging and `since` then go into it."
    )
    auth: RestLogin | None = Field(None, description="How to log in.")
    rows: str | None = Field(None, description="The dotted path to a reply's list of rows.")
    next: str | None = Field(
        None, description="The path to the next page's link. `none` reads one page only."
    )
    next_param: str | None = Field(
        None, description="If `next` is a cursor and no link: the parameter that takes it."
    )
    offset: str | None = Field(None, description="The parameter for how many rows to skip.")
    page: str | None = Field(None, description="The parameter for the page's number.")
    total: str | None = Field(
        None, description="The path to the number of rows, if it has no usual name; or `none`."
    )
    since: str | dict[str, str] | None = Field(
        None,
        description="The parameter that gets the newest cursor loaded, or parameters "
        "with `{cursor}` in their values.",
    )

    @property
    def since_templates(self) -> dict[str, str]:
        return {self.since: "{cursor}"} if isinstance(self.since, str) else self.since or {}

    @property
    def place(self) -> str:
        """The address without its login and its query."""
        parts = urlsplit(self.url)
        return f"{parts.netloc.rpartition('@')[2]}{parts.path}"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(ways := [name for name in ("next", "offset", "page") if getattr(self, name)]) > 1:
            raise Misplaced(f"Keep only one of {', '.join(ways)}.", ways[1])
        if self.next_param and self.next in (None, NONE):
            raise Misplaced("next_param needs next: the path to the cursor.", "next_param")
        secrets.remember_parameters(self.body or {})
        if self.since and not any(map(CURSOR.search, self.since_templates.values())):
            raise Misplaced("Write {cursor} where the newest value is to go.", "since")
        for template in self.since_templates.values():
            for spec in CURSOR.findall(template):
                check_time_format(spec)
        return self
