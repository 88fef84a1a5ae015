"""The services that hold the logins for remote files."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import (
    Field,
    model_validator,
)

from freshline.config.remote import Remote, ServiceUrl
from freshline.config.storage import RemoteUrl
from freshline.config.values import (
    Misplaced,
    OneOrMore,
    ProjectPath,
    Secret,
)
from freshline.errors import suggest


class _Server(Remote):
    host: str = Field(description="The server whose URLs use these settings, as `host[:port]`.")
    user: str | None = Field(None, description="Who signs in, unless the URL says.")
    password: Secret | None = Field(None, description="The password, unless the URL has one.")

    def fit(self, url: RemoteUrl) -> int:
        """How closely these settings name the URL's server and user; 0 if they name another."""
        has_other_user = url.user and self.user and url.user != self.user
        if has_other_user or self.host.lower() not in (url.host, url.server):
            return 0
        return 1 + (self.host.lower() != url.host) + (url.user == self.user)


class HttpFiles(_Server):
    """A web server that has files."""

    type: Literal["http"] = Field(description="The kind of service.")
    token: Secret | None = Field(None, description="Instead of a password: a bearer token.")


class FtpFiles(_Server):
    """An FTP or FTPS server."""

    type: Literal["ftp"] = Field(description="The kind of service.")


class SmbFiles(_Server):
    """A Windows or Samba file server."""

    type: Literal["smb"] = Field(description="The kind of service.")


class SftpFiles(_Server):
    """An SFTP server."""

    type: Literal["sftp"] = Field(description="The kind of service.")
    host_key: OneOrMore[str] = Field(
        (), description="Its key's fingerprint, `SHA256:...`. Default: ~/.ssh/known_hosts."
    )
    key_file: ProjectPath | None = Field(
        None, description="A private key to sign in with; `password` then unlocks it."
    )


class _Cloud(Remote):
    bucket: str | None = Field(
        None, description="The one bucket or container that this is for. Default: all."
    )
    endpoint: ServiceUrl | None = Field(None, description="Another address than the usual one.")
    credentials: Literal["environment"] | None = Field(
        None, description="`environment` looks in the cloud's variables and the machine's role."
    )
    logins: ClassVar[tuple[tuple[str, ...], ...]]
    """The ways to sign in, each as the settings that it needs."""

    def fit(self, url: RemoteUrl) -> int:
        return 1 if self.bucket is None else 2 * (self.bucket == url.bucket)

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        ways = [*self.logins, ("credentials",)]
        used = [way for way in ways if any(getattr(self, name) for name in way)]
        if len(used) > 1:
            raise Misplaced(f"Sign in with {used[0][0]} or {used[1][0]}, not both.", used[1][0])
        if missing := [name for way in used for name in way if not getattr(self, name)]:
            raise ValueError(f"'{missing[0]}' is missing.")
        return self


class S3Files(_Cloud):
    """Amazon S3, or a store that works like it."""

    type: Literal["s3"] = Field(description="The kind of service.")
    region: str | None = Field(None, description="The bucket's region. Default: us-east-1.")
    access_key: str | None = Field(None, description="The access key's ID.")
    secret_key: Secret | None = Field(None, description="Its secret.")
    session_token: Secret | None = Field(None, description="The token of a temporary key.")
    logins = (("access_key", "secret_key"),)


class AzureFiles(_Cloud):
    """An Azure storage account."""

    type: Literal["azure"] = Field(description="The kind of service.")
    account: str = Field(description="The account's name; `onelake` for Fabric.")
    account_key: Secret | None = Field(None, description="One of its keys.")
    sas_token: Secret | None = Field(None, description="A shared access signature.")
    tenant: str | None = Field(None, description="The directory (tenant) ID of an application.")
    client_id: str | None = Field(None, description="The application (client) ID.")
    client_secret: Secret | None = Field(None, description="The value of one of its secrets.")
    logins = (("account_key",), ("sas_token",), ("client_secret", "client_id", "tenant"))

    def fit(self, url: RemoteUrl) -> int:
        is_other = url.user and url.host.partition(".")[0] != self.account
        return 0 if is_other else super().fit(url)


class GoogleFiles(_Cloud):
    """Google Cloud Storage."""

    type: Literal["gcs"] = Field(description="The kind of service.")
    key_file: ProjectPath | None = Field(None, description="A service account's JSON key.")
    logins = (("key_file",),)


FileService = HttpFiles | FtpFiles | SmbFiles | SftpFiles | S3Files | AzureFiles | GoogleFiles


def service_for(url: RemoteUrl, services: Mapping[str, Any]) -> Any:
    """The settings for a URL: those that fit it best, or else blank ones. Raises ValueError."""
    kind = url.service_type
    typed = {name: service for name, service in services.items() if service.type == kind}
    if kind == "sharepoint":
        if url.host not in typed:
            hint = suggest(url.host, typed) or " Add it under services."
            raise ValueError(f"There is no sharepoint service '{url.host}'.{hint}")
        return typed[url.host]
    fits = {name: fit for name, service in typed.items() if (fit := service.fit(url))}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise ValueError(
            f"The services {' and '.join(best)} both fit. "
            "Tell them apart by their bucket, or by a user in the URL."
        )
    if best:
        return typed[best[0]]
    if kind == "azure" and not url.user:
        raise ValueError("This needs a service of type azure, which names the account.")
    (model,) = (
        m for m in get_args(FileService) if kind in get_args(m.model_fields["type"].annotation)
    )
    named = {"host": url.host, "account": url.host.partition(".")[0]}
    return model(type=kind, **{k: v for k, v in named.items() if k in model.model_fields})
