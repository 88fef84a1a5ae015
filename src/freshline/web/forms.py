"""A form: settings as they are written in the file, to the texts of its fields and back.

Whatever has no field of its own is shown as YAML, so that saving a form never drops a setting.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ruamel.yaml.error import YAMLError

from freshline.config.reader import yaml_advice
from freshline.config.splicing import Keys, YamlText, as_yaml, same
from freshline.errors import UsageError
from freshline.secrets import MASK, is_secret_name, is_secret_parameter, redact
from freshline.web.fields import Field

MORE = "more"
MAX_MORE_CHARACTERS = 100_000
MAX_ROWS = 500
NEW_ROW = "NEW"
"""Stands for a row's number in the pattern that the browser copies."""

# The reader knows a secret by its value, but only in a file that it has accepted.
_SECRET_PLACE = re.compile(r"(password|heartbeat|webhook|webhook\.url|http\.url)$")
_FREE_NAMES = {"env", "http", "headers"}
_PASSWORD_IN_URL = re.compile(r"(://[^:/\s]*:)(?!\$\{)[^/\s]+(?=@)")


class Part:
    """The fields of one mapping. A `rows` field has a `Part` for each item of its list."""

    def __init__(
        self, fields: Sequence[Field], settings: Mapping[str, Any], prefix: str = ""
    ) -> None:
        self.prefix = prefix
        self.fields: dict[str, Field] = {}
        self.texts: dict[str, str] = {}
        """Also those of the rows. Here and in `fields`, names have the prefix."""
        self._settings = settings
        self._rest = _copied(settings)
        """The settings that no field has taken, which are shown under More settings."""
        self._values: dict[str, Any] = {}
        """What each field took, as it was written."""
        self._short: dict[Keys, str] = {}
        """The mappings that were written as one value, with the key that it stands for."""
        self._rows: dict[str, Part] = {}
        for field in fields:
            if prefix + field.name not in self.fields:
                self._take(field)
        self._rest = _pruned(self._rest, settings)
        self.texts[prefix + MORE] = as_yaml(self._rest)

    def _take(self, field: Field) -> None:
        """Move a setting from the rest into its field, if that can show it."""
        *parents, key = field.name.split(".")
        name, holder = self.prefix + field.name, self._rest
        for depth, parent in enumerate(parents, 1):
            path, below = tuple(parents[:depth]), holder.get(parent)
            if (short := field.shorthands.get(path)) and not isinstance(below, dict | list):
                self._short[path] = short
                below = below if below is None else {short: below}
            holder[parent] = below = {} if below is None else below
            if not isinstance(holder := below, dict):
                return
        if (text := field.shown(holder.get(key))) is None:
            return
        self._values[name] = value = holder.pop(key, None)
        is_tall = field.kind == "text" and "\n" in text
        self.fields[name] = replace(field, kind="code") if is_tall else field
        self.texts[name] = text
        for number, item in enumerate(field.items(value) if field.kind == "rows" else ()):
            row = self._rows[f"{name}.{number}"] = Part(field.fields, item, f"{name}.{number}.")
            self.texts |= row.texts

    def row(self, name: str, number: str) -> "Part":
        key = f"{name}.{number}"
        return self._rows.get(key) or Part(self.fields[name].fields, {}, f"{key}.")

    def numbers(self, name: str, texts: Mapping[str, str]) -> list[str]:
        """The rows that a `rows` field has in `texts`."""
        numbers = [n for n in dict.fromkeys(texts.get(name, "").split()) if n.isdecimal()]
        if len(numbers) > MAX_ROWS:
            raise UsageError(f"{self.fields[name].label} can have up to {MAX_ROWS} entries.")
        return numbers

    def all_fields(self, texts: Mapping[str, str]) -> dict[str, Field]:
        fields = dict(self.fields)
        for name, field in self.fields.items():
            for number in self.numbers(name, texts) if field.kind == "rows" else ():
                fields |= self.row(name, number).all_fields(texts)
        return fields

    def settings(self, texts: Mapping[str, str]) -> dict[str, Any]:
        """What the submitted `texts` come to. An untouched field changes nothing."""
        if all(texts.get(name, "") == text for name, text in self.texts.items()):
            return _copied(self._settings)
        result: dict[str, Any] = {}
        for name, field in self.fields.items():
            if (value := self._value(name, texts)) is not None:
                *parents, key = field.name.split(".")
                holder = result
                for parent in parents:
                    holder = holder.setdefault(parent, {})
                holder[key] = value
        more = texts.get(self.prefix + MORE, "")
        _merge(result, self._rest if more == self.texts[self.prefix + MORE] else _parse_more(more))
        for (*parents, key), short in reversed(self._short.items()):
            holder = result
            for parent in parents:
                holder = holder.get(parent, {})
            if key in holder:
                holder[key] = _shortened(holder[key], short)
        return result

    def _value(self, name: str, texts: Mapping[str, str]) -> Any:
        field, text, old = self.fields[name], texts.get(name, ""), self._values[name]
        if field.kind != "rows":
            return old if text == self.texts[name] else field.parsed(text)
        items = [self.row(name, number).settings(texts) for number in self.numbers(name, texts)]
        if same(items := list(filter(None, items)), field.items(old)):
            return old
        return [_shortened(item, field.item_shorthand) for item in items] or None


class Form(Part):
    """One entry of the file. A secret written into it is masked, and kept as it is."""

    def __init__(self, fields: Sequence[Field], entry: Mapping[str, Any]) -> None:
        self._hidden: dict[str, Any] = {}
        """Each text with stars that the form shows, and the value that it stands for."""
        self._secret = set(_secret_names(fields))
        super().__init__(fields, self._masked(entry, ()))

    def entry(self, texts: Mapping[str, str]) -> dict[str, Any]:
        entry: dict[str, Any] = self._unmasked(self.settings(texts))
        return entry

    def _masked(self, value: Any, keys: Keys) -> Any:
        if isinstance(value, dict):
            return {key: self._masked(item, (*keys, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._masked(item, keys) for item in value]
        if value is None or isinstance(value, bool) or keys in (("run",), ("needs",)):
            return value
        text, place = str(value), ".".join(keys)
        is_secret = place in self._secret or _SECRET_PLACE.search(place) or is_named_secret(keys)
        shown = MASK if is_secret and "${" not in text else redact(text)
        shown = _PASSWORD_IN_URL.sub(rf"\1{MASK}", shown)
        if MASK not in shown:
            return value
        while self._hidden.setdefault(shown, value) != value:
            shown += "*"
        return shown

    def _unmasked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._unmasked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._unmasked(item) for item in value]
        if not isinstance(value, str) or MASK not in value:
            return value
        if value in self._hidden:
            return self._hidden[value]
        # Stars are also ordinary text, as in a SQL comment.
        hides_a_secret = any(shown != written for shown, written in self._hidden.items())
        if hides_a_secret or not value.strip("*"):
            raise UsageError(
                f"A value that you changed still holds {MASK}, which stands for a secret.",
                remedy="Type the secret again, or write ${NAME} in its place and set NAME in .env.",
            )
        return value


def is_named_secret(keys: Sequence[str]) -> bool:
    """Whether this is a variable, header or parameter whose name marks it as a secret."""
    if "params" in keys[:-1]:
        return is_secret_parameter(keys[-1])
    return not _FREE_NAMES.isdisjoint(keys[:-1]) and is_secret_name(keys[-1])


def _secret_names(fields: Sequence[Field]) -> list[str]:
    in_rows = [f"{field.name}.{name}" for field in fields for name in _secret_names(field.fields)]
    return [*(field.name for field in fields if field.is_secret), *in_rows]


def _shortened(settings: Any, key: str) -> Any:
    """A mapping of nothing but `key` as the plain value that is its shorthand."""
    is_alone = isinstance(settings, dict) and settings.keys() == {key}
    return settings[key] if is_alone and not isinstance(settings[key], dict | list) else settings


def _copied(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {k: _copied(v) if isinstance(v, dict) else v for k, v in settings.items()}


def _pruned(rest: dict[str, Any], written: Any) -> dict[str, Any]:
    """Without the mappings that are empty only because fields took their settings."""
    kept = {}
    for key, value in rest.items():
        was = written.get(key) if isinstance(written, dict) else None
        value = _pruned(value, was) if isinstance(value, dict) else value
        if value != {} or was == {}:
            kept[key] = value
    return kept


def _parse_more(text: str) -> dict[str, Any]:
    if len(text) > MAX_MORE_CHARACTERS:
        raise UsageError(f"More settings can hold up to {MAX_MORE_CHARACTERS:,} characters.")
    try:
        values = YamlText(text, aliases=False).values
    except YAMLError as error:
        raise UsageError(f"More settings is not valid YAML. {yaml_advice(error)}") from None
    if not isinstance(values, dict):
        raise UsageError("More settings must be lines of the form name: value.")
    return values


def _merge(entry: dict[str, Any], rest: Mapping[str, Any]) -> None:
    for key, value in _copied(rest).items():
        if isinstance(entry.get(key), dict) and isinstance(value, dict):
            _merge(entry[key], value)
        elif key in entry:
            raise UsageError(f"'{key}' is set both in its own field and under More settings.")
        else:
            entry[key] = value
