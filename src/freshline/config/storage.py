"""Addresses of remote files."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Annotated
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from pydantic import (
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
)

from freshline import secrets
from freshline.config.values import (
    in_folder,
    project_folder,
)
from freshline.errors import suggest

SCHEMES = {
    **dict.fromkeys(("http", "https"), "http"),
    **dict.fromkeys(("ftp", "ftps"), "ftp"),
    **dict.fromkeys(("az", "abfs", "abfss"), "azure"),
    **dict.fromkeys(("gs", "gcs"), "gcs"),
    **{name: name for name in ("sftp", "smb", "s3", "sharepoint")},
}
"""The type of service that each uses."""
_URL = re.compile(r"\s*([A-Za-z][\w+.:-]+)://(.*)", re.DOTALL)
# What signs a link changes from time to time, and says nothing about which file it is.
_SIGNING = re.compile(r"sig|signature|expires|policy|x-(amz|goog)-.*|s[eptv]|sk[a-z]+", re.I)


@dataclass(frozen=True)
class RemoteUrl:
    scheme: str
    host: str
    """A server, a bucket, or the name of a sharepoint service."""
    path: str
    """Decoded, and without a slash at either end."""
    port: int | None = None
    user: str = ""
    password: str = field(default="", repr=False)
    target: str = field(default="", repr=False)
    """Of a web address: the path and the query as they were written."""

    @property
    def service_type(self) -> str:
        return SCHEMES[self.scheme]

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name or self.host

    @property
    def server(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    @property
    def bucket(self) -> str:
        """In abfss://container@account.dfs.core.windows.net, it stands where a user would."""
        return self.user or self.host

    @property
    def identity(self) -> str:
        """Stays the same after a new password or a newly signed link. It is not for showing."""
        options = parse_qsl(self.target.partition("?")[2], keep_blank_values=True)
        lasting = [
            o for o in options if not (_SIGNING.fullmatch(o[0]) or secrets.is_secret_name(o[0]))
        ]
        return f"{self}?{urlencode(lasting)}"

    def at(self, path: str) -> str:
        """How messages name a file on this server."""
        return f"{self.scheme}://{f'{self.user}@' * bool(self.user)}{self.server}/{path}"

    @property
    def parent(self) -> "RemoteUrl":
        return replace(self, path=self.path.rpartition("/")[0])

    def __truediv__(self, path: str) -> "RemoteUrl":
        return replace(self, path=f"{self.path}/{path}".strip("/"))

    def __str__(self) -> str:
        return self.at(self.path)


def parse_place(text: str, folder: Path) -> Path | RemoteUrl:
    """A path, taken from `folder`, or a URL. Errors never quote the URL."""
    if not (found := _URL.match(text)):
        return in_folder(folder, Path(text))
    scheme, rest = found[1].lower(), found[2].strip()
    if scheme not in SCHEMES:
        hint = " Write the path alone." if scheme == "file" else suggest(scheme, SCHEMES)
        raise ValueError(f"'{scheme}://' is not a known scheme for files.{hint}")
    is_web = SCHEMES[scheme] == "http"
    # Elsewhere ? is a wildcard, and # is a character of a name.
    server, *_ = re.split("[/?#]" if is_web else "/", rest)
    target = rest[len(server) :].partition("#")[0] if is_web else ""
    path = unquote(target.partition("?")[0] if is_web else rest[len(server) :])
    login, _, address = server.rpartition("@")
    user, _, password = map(unquote, login.partition(":"))
    try:
        parts = urlsplit(f"//{address}")
        port = parts.port
        if not parts.hostname or not (path + user + address).isprintable():
            raise ValueError
    except ValueError:
        raise ValueError(
            "This URL cannot be read. If its password holds / ? or #, put that in .env and "
            "write ${NAME} in its place."
        ) from None
    secrets.remember(password)
    for name, value in parse_qsl(target.partition("?")[2]):
        secrets.remember_if_secret("token" if _SIGNING.fullmatch(name) else name, value)
    if password and SCHEMES[scheme] in ("s3", "azure", "gcs", "sharepoint"):
        raise ValueError(f"The login belongs in a service of type {SCHEMES[scheme]}.")
    host = unquote(address) if scheme == "sharepoint" else parts.hostname
    return RemoteUrl(scheme, host, path.strip("/"), port, user, password, target)


def _validate(value: object, info: ValidationInfo) -> Path | RemoteUrl:
    if not isinstance(value, str | int | Path | RemoteUrl):
        raise ValueError("This must be one path or URL.")
    return value if isinstance(value, RemoteUrl) else parse_place(str(value), project_folder(info))


Place = Annotated[
    Path | RemoteUrl,
    PlainValidator(_validate),
    PlainSerializer(str),
    WithJsonSchema({"type": "string"}),
]
