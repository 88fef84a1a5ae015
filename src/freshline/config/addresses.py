"""Mail addresses."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

# One that holds =? would be taken for an encoded word.
MAIL_SERVICE_TYPES = ("smtp", "graph", "outbox")
_ADDRESS = re.compile(r"(?!.*=\?)[\w.!#$%&'*+/=?^`{|}~-]+@[\w-]+(\.[\w-]+)*", re.ASCII)


def split_address(text: str) -> tuple[str, str]:
    """The display name and the bare address of `ann@example.org` or `Ann <ann@example.org>`."""
    match = re.fullmatch(r"([^<>]*)<([^<>]*)>", text.strip())
    name, address = (match[1].strip().strip('"'), match[2]) if match else ("", text.strip())
    local, _, domain = address.rpartition("@")
    try:
        address = f"{local}@{domain if domain.isascii() else domain.encode('idna').decode()}"
    except UnicodeError:
        address = ""
    several = "@" in name and name != address
    if several or not (
        _ADDRESS.fullmatch(address) and name.isprintable() and all(local.split("."))
    ):
        raise ValueError(
            f"{text!r} is not one mail address. Write ann@example.org or "
            "Ann Lee <ann@example.org>, and several as a list."
        )
    return name, address


def _checked(text: str) -> str:
    split_address(text)
    return text


def address_list(value: Any) -> Any:
    if isinstance(value, str):
        # One variable often holds a whole list. A display name may hold a comma of its own.
        separator = r"(?<=>)\s*[,;]\s*" if "<" in value else r"[,;\s]+"
        return [part for part in re.split(separator, value) if part]
    return value


Address = Annotated[str, AfterValidator(_checked)]
Addresses = Annotated[tuple[Address, ...], BeforeValidator(address_list)]
