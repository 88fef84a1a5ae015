"""`${NAME}`, `${file:PATH}` and `${keyring:SERVICE/USER}` in the configuration's values."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from freshline import secrets
from freshline.config.odbc import in_connection_string
from freshline.config.values import refuse_escapes
from freshline.errors import ConfigError, FreshlineError, import_extra
from freshline.folders import when_free

_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*|(?:file|keyring):[^}]+)\}")
_URL_START = re.compile(r"\s*[A-Za-z][\w+]*://")

# In quotes, from a drive or a share, with a backslash that is not doubled.
_QUOTED_PATH = re.compile(r"""(["'])(?=[A-Za-z]:\\|\\\\)(?=.*[^\\]\\[^\\])(.*?)\1""")


class Variables:
    def __init__(self, folder: Path, unsaved: Mapping[str, str] | None = None) -> None:
        """`unsaved` are about to be written to .env."""
        self._folder = folder
        file = folder / ".env"
        self._dotenv = {**read_dotenv(file), **(unsaved or {})}
        self._written = when_free(lambda: file.read_text("utf-8-sig")) if file.is_file() else ""

    def expand(self, text: str, *, secret: bool = False, is_odbc: bool = False) -> str:
        """Replace each reference; `$${NAME}` stays as `${NAME}`. Raises ValueError."""

        def replacement(match: re.Match[str]) -> str:
            if match[1]:
                return match[0][1:]
            name = match[2]
            value = self._look_up(name)
            if secret or ":" in name or secrets.is_secret_name(name):
                secrets.remember(value)
            secrets.remember_if_secret(name, value)
            if is_odbc:
                before = _REFERENCE.sub("x", text[: match.start()])
                return in_connection_string(value, before, text[match.end() :])
            if start := _URL_START.match(text):
                before = _REFERENCE.sub("x", text[start.end() : match.start()])
                after = _REFERENCE.sub("x", text[match.end() :])
                return quote(value, safe=_safe_in_url(before, after))
            return value

        return _REFERENCE.sub(replacement, text)

    def _look_up(self, name: str) -> str:
        store, _, place = name.partition(":")
        if not place:
            # Asked directly, since on Windows the environment ignores the case of names.
            value = os.environ.get(name, self._dotenv.get(name))
            if name not in os.environ:
                self._refuse_changed_path(name, value)
            if value is None:
                raise ValueError(f"${{{name}}} is not set. Set it in the environment or in .env.")
            self._refuse_reference(name, value)
            return value
        if store == "file":
            refuse_escapes(place)
            try:
                return (self._folder / place).read_text(encoding="utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeError) as error:
                raise ValueError(_unreadable(f"The secret file {place}", error)) from None
        return _from_keyring(place)

    def _refuse_reference(self, name: str, value: str) -> None:
        """It would be sent as it stands, and fail as a wrong password."""
        for _, inner in _REFERENCE.findall(value) if _URL_START.match(value) else ():
            if inner in self._dotenv or inner in os.environ:
                raise ValueError(
                    f"The URL in {name} holds ${{{inner}}}, but a variable's value is taken as it "
                    "is written. Write the URL out in full there, or move it to the configuration."
                )

    def _refuse_changed_path(self, name: str, value: str | None) -> None:
        """Even single quotes make one backslash of the two that a share's name starts with."""
        settings = re.findall(rf"(?m)^(?:export)?[ \t]*{name}[ \t]*=[ \t]*(.*)", self._written)
        if settings and (written := _QUOTED_PATH.match(settings[-1])) and written[2] != value:
            raise ValueError(
                f"The quotes around {name} turn a backslash in its path into an escape. "
                "In .env, write a path with no quotes."
            )


def literal(text: str) -> str:
    """A name as a value, in which `${` would otherwise begin a reference."""
    return re.sub(r"\$(?=\{[A-Za-z_]\w*\})", "$$", text)


def read_dotenv(path: Path) -> dict[str, str | None]:
    try:
        if not path.is_file():
            return {}
        from dotenv import dotenv_values

        return when_free(lambda: dotenv_values(path, interpolate=False, encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise ConfigError(_unreadable(str(path), error)) from None


def _unreadable(file: str, error: Exception) -> str:
    return f"{file} cannot be read: {getattr(error, 'strerror', 'it is not UTF-8 text')}."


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
