"""`${NAME}`, `${file:PATH}` and `${keyring:SERVICE/USER}` in the configuration's values."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from freshline import secrets
from freshline.errors import FreshlineError, import_extra

_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*|(?:file|keyring):[^}]+)\}")
_URL_START = re.compile(r"\s*[A-Za-z][\w+]*://")


class Variables:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._values: dict[str, str | None] = {}
        if (dotenv := folder / ".env").is_file():
            from dotenv import dotenv_values

            self._values |= dotenv_values(dotenv, interpolate=False, encoding="utf-8-sig")
        self._values |= os.environ

    def expand(self, text: str, *, secret: bool = False) -> str:
        """Replace each reference; `$${NAME}` stays as `${NAME}`. Raises ValueError."""

        def replacement(match: re.Match[str]) -> str:
            if match[1]:
                return match[0][1:]
            name = match[2]
            value = self._look_up(name)
            if secret or ":" in name or secrets.is_secret_name(name):
                secrets.remember(value)
            if start := _URL_START.match(text):
                before = _REFERENCE.sub("x", text[start.end() : match.start()])
                after = _REFERENCE.sub("x", text[match.end() :])
                return quote(value, safe=_safe_in_url(before, after))
            return value

        return _REFERENCE.sub(replacement, text)

    def _look_up(self, name: str) -> str:
        store, _, place = name.partition(":")
        if not place:
            value = self._values.get(name)
            if value is None:
                raise ValueError(f"${{{name}}} is not set. Set it in the environment or in .env.")
            return value
        if store == "file":
            try:
                return (self._folder / place).read_text(encoding="utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeError) as error:
                cause = getattr(error, "strerror", "it is not UTF-8 text")
                raise ValueError(f"The secret file {place} cannot be read: {cause}.") from None
        return _from_keyring(place)


def _from_keyring(place: str) -> str:
    service, _, user = place.rpartition("/")
    try:
        keyring = import_extra("keyring", "keyring")
    except FreshlineError as error:
        raise ValueError(str(error)) from None
    try:
        password: str | None = keyring.get_password(service, user)
    except keyring.errors.KeyringError as error:
        raise ValueError(f"The system keyring cannot be read: {error}") from None
    if password is None:
        raise ValueError(f"The keyring has no {place}. Add it with: keyring set {service} {user}")
    return password


def _safe_in_url(before: str, after: str) -> str:
    """The characters that keep their meaning in the part of a URL where a reference stands."""
    if "?" in before:
        return ""
    if "/" in before:
        return "/"
    in_login = "@" in after.partition("/")[0]
    return "" if in_login else ":[]"
