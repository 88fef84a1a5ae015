"""What the settings of every remote service have in common."""

import ipaddress
from datetime import timedelta
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from freshline.config.values import Duration, ProjectPath, Settings


def is_this_machine(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _service_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("This must be a web address that begins with https://.")
    if parts.username or parts.query or parts.fragment:
        raise ValueError("Give the address alone, with no login and nothing from ? or # onwards.")
    return url.rstrip("/")


ServiceUrl = Annotated[str, AfterValidator(_service_url)]


class Remote(Settings):
    ca_file: ProjectPath | None = Field(
        None, description="A PEM file of private certificate authorities to trust as well."
    )
    request_timeout: Duration = Field(
        timedelta(minutes=5), description="How long to wait for each answer."
    )
