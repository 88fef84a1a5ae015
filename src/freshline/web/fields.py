"""The fields of a form, derived from the model of its settings, so that a plug-in's are too."""

import contextlib
import dataclasses
import re
import types
import typing
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

from freshline.config.deferred import resolved
from freshline.config.splicing import Keys
from freshline.errors import UsageError

Kind = Literal[
    "text", "number", "code", "choice", "flag", "list", "lines", "steps", "pairs", "rows"
]

_CODE = {"sql", "when", "groups_from", "dax"}
_CAPITALS = {"sql", "url", "id", "ca", "dax", "odbc", "json", "http", "sso"}
_UNITS = (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1))
_LABELS = {"of": "Table or action", "oauth": "OAuth", "bcc": "Blind copy to", "when": "Only when"}
_RARE = ("ca_file", "request_timeout")
_ON_SHORTHAND = re.compile(r" [^.]* alone (is enough|may stand)[^.]*\.")
_UP_TO_A_COMMA = re.compile(r'(?:"[^"]*"|[^,])+')
_DEEPEST = 4
_PROBE = "\0"


@dataclass(frozen=True)
class Field:
    name: str
    """The setting's keys, joined by dots."""
    label: str
    kind: Kind = "text"
    """A `list` is separated by commas. `lines`, `steps` and `pairs` hold one item a line."""
    hint: str = ""
    example: str = ""
    default: bool = False
    choices: tuple[str, ...] = ()
    is_secret: bool = False
    is_main: bool = True
    """Whether it is in view from the start."""
    group: str = ""
    """The heading of the mapping that it is in, if its label needs one."""
    fields: tuple["Field", ...] = ()
    """Those of each of its `rows`."""
    item_shorthand: str = ""
    """The key for which a row that is one plain value stands."""
    shorthands: Mapping[Keys, str] = dataclasses.field(default_factory=dict)
    """The same for each of the mappings that this setting is in."""

    @property
    def title(self) -> str:
        return f"{self.group}, {self.label}" if self.group else self.label

    def shown(self, value: Any) -> str | None:
        """The value as the field's text, or None if the field could not give it back."""
        if self.kind == "flag":
            value = self.default if value is None else value
            if not isinstance(value, bool):
                return None
            return "on" if value else ""
        if value is None:
            return ""
        match self.kind, value:
            case "rows", _:
                items = self.items(value)
                fits = all(isinstance(item, dict) for item in items)
                return "\n".join(map(str, range(len(items)))) if fits else None
            case "pairs", dict() if all(map(_is_plain, value.values())):
                texts = {key: _text(item) for key, item in value.items()}
                text = "\n".join(f"{key}: {item}" for key, item in texts.items())
                with contextlib.suppress(UsageError):
                    return text if (self.parsed(text) or {}) == texts else None
            case "list" | "lines" | "steps", list() if all(map(_is_plain, value)):
                text = (", " if self.kind == "list" else "\n").join(map(_text, value))
                return text if (self.parsed(text) or []) == list(map(_text, value)) else None
            case kind, _ if kind != "pairs" and _is_plain(value) and "\r" not in _text(value):
                is_cut = "\n" in _text(value) and (self.is_secret or kind not in ("text", "code"))
                return None if is_cut else _text(value)
        return None

    def parsed(self, text: str) -> Any:
        """The text as a setting, or None to leave the setting out."""
        lines = [line for line in text.split("\n") if line.strip()]
        match self.kind, text.strip():
            case "flag", _:
                return None if bool(text) == self.default else bool(text)
            case "list", _:
                return _listed(text) or None
            case "lines" | "steps", _:
                return lines or None
            case "pairs", _:
                return self._pairs(lines) or None
            case "number", digits if re.fullmatch(r"0|[1-9]\d{0,17}", digits, re.ASCII):
                return int(digits)
            case "choice", "true" | "false" as word:
                return word == "true"
        return text.strip() or None

    def items(self, value: Any) -> list[Any]:
        """A `rows` field's items, each spelled out as a mapping if it can be."""
        if value is None:
            return []
        items = value if isinstance(value, list) else [value]
        short = self.item_shorthand
        return [{short: item} if short and _is_plain(item) else item for item in items]

    def _pairs(self, lines: Sequence[str]) -> dict[str, str]:
        pairs = {}
        for line in lines:
            name, colon, value = map(str.strip, line.partition(": " if ": " in line else ":"))
            if not (colon and name):
                raise UsageError(f"{self.label}: Write each line as name: value.")
            if name in pairs:
                raise UsageError(f"{self.label}: {name} is on two lines. Keep one of them.")
            pairs[name] = value
        return pairs


def _is_plain(value: Any) -> bool:
    return value is not None and not isinstance(value, dict | list)


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _listed(text: str) -> list[str]:
    items: list[str] = []
    for part in text.split(";"):
        # As Outlook writes them: Lee, Ann <ann@example.org>; Ray, Bo <bo@example.org>
        is_one_address = part.count("@") == 1 and "<" in part
        items += [part] if is_one_address else _UP_TO_A_COMMA.findall(part)
    return [item.strip() for item in items if item.strip()]


def fields_of(
    model: type[BaseModel],
    main: Sequence[Field] = (),
    *,
    under: str = "",
    shorthand: str = "",
    leave_out: Collection[str] = (),
    all_main: bool = False,
) -> tuple[Field, ...]:
    """The `main` fields, written by hand, and one for each other setting that can have one.

    The settings stand `under` a key, where one plain value may be the `shorthand` for one of them.
    Where two fields have one name, the first that can show the value is used.
    """
    parents = (under,) if under else ()
    short = shorthand or shorthand_of(model)
    # A mapping that several main fields are in is the form's subject, and needs no heading.
    holders = Counter(tuple(field.name.split(".")[:-1]) for field in main)
    in_view = {keys for keys, times in holders.items() if times > 1}
    shorthands: dict[Keys, str] = {parents: short} if parents and short else {}
    derived = _derived(model, parents, shorthands, "", all_main, in_view)
    by_name = {field.name: field for field in derived}
    fields = []
    for field in main:
        like = by_name.get(field.name) or field
        kind = like.kind if field.kind == "text" and like.kind != "pairs" else field.kind
        hint, example = field.hint or like.hint, field.example or like.example
        fields.append(
            replace(
                like,
                label=field.label,
                kind=kind,
                is_main=True,
                group="",
                hint=hint,
                example=example,
            )
        )
    taken = [*leave_out, *(field.name for field in main if field.name not in by_name)]
    return (
        *fields,
        *(f for f in by_name.values() if not any(f"{f.name}.".startswith(f"{t}.") for t in taken)),
    )


def _derived(
    model: type[BaseModel],
    parents: Keys,
    shorthands: dict[Keys, str],
    group: str,
    all_main: bool,
    in_view: Collection[Keys] = (),
) -> Iterator[Field]:
    """A field for each of a model's settings, and of the models in it.

    `parents` are the keys above the model. A mapping that is `in_view` gets no heading.
    """
    for attribute, info in sorted(model.model_fields.items(), key=_order):
        key, members = info.alias or attribute, _members(info.annotation)
        keys = (*parents, key)
        is_main = not group and (info.is_required() or (all_main and key not in _RARE))
        if len(members) == 1 and (part := _model_in(members)):
            short = {keys: shorthand} if (shorthand := shorthand_of(part)) else {}
            heading = "" if keys in in_view else ", ".join(filter(None, [group, _words(key)]))
            if len(keys) < _DEEPEST:
                yield from _derived(part, keys, shorthands | short, heading, False)
        elif (shape := _shape(key, members, len(keys))) is not None:
            yield Field(
                ".".join(keys),
                _words(key),
                hint=_ON_SHORTHAND.sub("", info.description or "").replace("`", ""),
                example=_example(info),
                default=info.default is True,
                is_main=is_main,
                group=group,
                shorthands=shorthands,
                **shape,
            )


def _order(setting: tuple[str, FieldInfo]) -> int:
    """Flags come late and rare settings last, though a model lists inherited ones first."""
    name, info = setting
    if name in _RARE:
        return 2
    return 1 if info.annotation is bool else 0


def _shape(key: str, members: list[Any], depth: int) -> dict[str, Any] | None:
    """The kind of field for a setting of these types. None if only YAML can spell it."""
    origins = [typing.get_origin(member) or member for member in members]
    if members == [bool]:
        return {"kind": "flag"}
    if members == [bool, None]:
        return {"kind": "choice", "choices": ("true", "false")}
    if dict in origins:
        values = _members((typing.get_args(members[origins.index(dict)]) or [str, str])[1])
        part = _model_in(values)
        is_plain = shorthand_of(part) if part else not any(map(_is_nested, values))
        return {"kind": "pairs"} if is_plain else None
    if origins[0] in (tuple, list, set, frozenset):
        items = _members((typing.get_args(members[0]) or [str])[0])
        if not (part := _model_in(items)):
            return {"kind": "list"}
        short = shorthand_of(part)
        fields = _derived(part, (), {}, "", False) if depth < _DEEPEST else ()
        rows = tuple(replace(f, is_main=f.is_main or f.name in (short, "sql")) for f in fields)
        return {"kind": "rows", "fields": rows, "item_shorthand": short} if rows else None
    if all(origin in (Literal, None) for origin in origins):
        return {"kind": "choice", "choices": tuple(map(_text, typing.get_args(members[0])))}
    if all(_is_nested(member) for member in members if member):
        return None
    if origins[0] in (int, float):
        return {"kind": "number"}
    return {"kind": "code" if key in _CODE else "text", "is_secret": SecretStr in origins}


def _members(annotation: Any) -> list[Any]:
    """The types that a setting may have. None is among them only beside a flag."""
    annotation = resolved(annotation)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _members(arguments[0])
    if origin not in (typing.Union, types.UnionType):
        return [annotation]
    members = [m for each in arguments if each is not types.NoneType for m in _members(each)]
    return [bool, None] if members == [bool] else members


def _model_in(members: list[Any]) -> type[BaseModel] | None:
    return next((m for m in members if isinstance(m, type) and issubclass(m, BaseModel)), None)


def _is_nested(member: Any) -> bool:
    # An alias such as JsonValue may stand for anything.
    is_open = member is Any or type(member).__name__ == "TypeAliasType"
    return is_open or bool(_model_in([member])) or typing.get_origin(member) in (dict, list)


def shorthand_of(model: type[BaseModel]) -> str:
    """The setting for which one plain value stands in place of the whole mapping, if any does."""
    for validator in model.__pydantic_decorators__.model_validators.values():
        with contextlib.suppress(ValueError, TypeError):
            found = validator.func(_PROBE) if validator.info.mode == "before" else None
            if isinstance(found, dict) and list(found.values()) == [_PROBE]:
                return str(next(iter(found)))
    return ""


def _words(key: str) -> str:
    words = " ".join(word.upper() if word in _CAPITALS else word for word in key.split("_"))
    return _LABELS.get(key) or words[:1].upper() + words[1:]


def _example(info: FieldInfo) -> str:
    """The default, which an empty field shows faintly."""
    if isinstance(info.default, timedelta):
        seconds = int(info.default.total_seconds())
        return next(f"{seconds // size}{unit}" for unit, size in _UNITS if not seconds % size)
    return str(info.default) if type(info.default) in (str, int, float) else ""
