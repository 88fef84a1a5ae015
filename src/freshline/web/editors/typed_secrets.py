"""Taking secrets out of what was typed, so that the file and the page get only `${NAME}`."""

import os
import re
from collections.abc import Mapping
from urllib.parse import unquote

from freshline.config.dotenv import variable_name
from freshline.config.editing import ConfigFile
from freshline.config.variables import read_dotenv
from freshline.secrets import MASK, is_secret_parameter
from freshline.web.fields import Field
from freshline.web.forms import Form, is_named_secret

_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*|(?:file|keyring):[^}]+)\}")
_ADDRESSES = {"url", "options", "file", "to"}
_IN_LOGIN = re.compile(r"(://[^:/\s]*:)([^/\s]+)(?=@)")
_PARAMETER = re.compile(r"((?:^|(?<=[?&;]))([\w-]+)=)([^;&#]+)")
_PAIR = re.compile(r"(?m)^( *([^:\n]+): *)(.+)$")


class TypedSecrets:
    def __init__(self, file: ConfigFile, owner: str, kept: dict[str, str]) -> None:
        """The secrets are added to `kept`, under names that begin with the `owner`'s, if any."""
        self._file, self._owner, self._kept = file, owner, kept
        self._given: set[str] = set()

    def taken_from(self, form: Form, texts: Mapping[str, str]) -> dict[str, str]:
        result = dict(texts)
        for name, field in form.all_fields(texts).items():
            if (text := texts.get(name, "")) != (old := form.texts.get(name, "")):
                result[name] = self._without_secrets(field, name.split("."), text, old)
        return result

    def _without_secrets(self, field: Field, keys: list[str], text: str, old: str) -> str:
        def reference(secret: str, setting: str) -> str:
            return self._reference(secret, variable_name(self._owner or keys[0], setting), old)

        def encoded(before: str, secret: str, setting: str) -> str:
            hidden = reference(unquote(secret), setting)
            return before + (secret if hidden == unquote(secret) else hidden)

        def in_parameter(found: re.Match[str]) -> str:
            name = found[2].lower()
            # Such as passfile, which only says where a secret is.
            is_secret = name == "pwd" or (is_secret_parameter(name) and not name.endswith("file"))
            return encoded(found[1], found[3], name) if is_secret else found[0]

        def in_address(address: str, setting: str = "password") -> str:
            address = _IN_LOGIN.sub(lambda found: encoded(found[1], found[2], setting), address)
            return _PARAMETER.sub(in_parameter, address)

        def in_pair(found: re.Match[str]) -> str:
            start, name, value = found[1], found[2], found[3].rstrip()
            if is_named_secret([*keys, name]):
                return start + reference(value, name)
            # Only in a whole URL is a variable's value encoded again.
            is_url = re.match(r"\w+://", value)
            return start + (in_address(value, f"{name}_password") if is_url else value)

        if field.is_secret:
            return reference(text, keys[-1])
        if field.kind == "pairs":
            return _PAIR.sub(in_pair, text)
        if keys[-1] in _ADDRESSES and field.kind == "text":
            return in_address(text)
        return text

    def _reference(self, secret: str, stem: str, old: str) -> str:
        """`${NAME}` for a secret. NAME begins with `stem`, unless the `old` text has a name."""
        is_masked = not secret.strip(" *") or (MASK in old and secret.startswith(MASK))
        if is_masked or _REFERENCE.search(secret):
            return secret
        stored = read_dotenv(self._file.path.with_name(".env"))
        # A new password replaces the old one, unless something else uses that too.
        own = [n for n in _REFERENCE.findall(old) if self._file.yaml.text.count(f"${{{n}}}") == 1]
        reusable = [n for n in own if n in stored and (old == f"${{{n}}}" or n.startswith(stem))]
        taken = {*os.environ, *self._given, *(stored.keys() - reusable)}
        names = (*reusable, stem, *(f"{stem}_{n}" for n in range(2, len(taken) + 3)))
        name = next(name for name in names if name not in taken)
        self._given.add(name)
        self._kept[name] = secret
        return f"${{{name}}}"
