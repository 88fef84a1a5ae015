"""Mail addresses."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w-]+(\.[\w-]+)*", re.ASCII)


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


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        # One variable often holds a whole list. With display names a comma is ambiguous.
        return [value] if "<" in value else [part for part in re.split(r"[,;\s]+", value) if part]
    return value


Address = Annotated[str, AfterValidator(_checked)]
Addresses = Annotated[tuple[Address, ...], BeforeValidator(_as_list)]
