"""Reading freshline.yaml, with errors that point at the line."""

import re
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from freshline.config.deferred import resolved
from freshline.config.model import Config
from freshline.config.pluggable import Pluggable
from freshline.config.values import ESCAPED, QUOTE_BACKSLASHES, Misplaced, refuse_escapes
from freshline.config.variables import Variables
from freshline.errors import ConfigError, suggest
from freshline.folders import when_free
from freshline.secrets import redact, remember_name

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

FILE_NAME = "freshline.yaml"
MAX_BYTES = 5 * 2**20
MAX_VALUES = 500_000
MAX_DEPTH = 40

_Keys = tuple[str | int, ...]
# Whatever a variable supplies below one of these keys is a secret, whatever its name.
_SECRET_PLACES = {"headers", "http", "webhook", "heartbeat"}
# The values of these settings are names that messages show, as are all keys.
_NAME_SETTINGS = {
    *("user", "token_name", "run_as", "host", "site", "worker"),
    *("from", "to", "file", "key", "cursor", "not_null", "unique", "exclude", "mask", "track"),
    *("column", "field"),
}
_FREE_FORM = {"args", "env", "params", *_SECRET_PLACES}
_TYPED_PLACES = {
    ("actions", "http", "json"),
    ("tables", "rest", "json"),
    ("tables", "python", "args"),
}
_QUOTE_IT = "Put quotes around a value that begins with a sign such as * ! & @ or %."
# A query that does not break off inside quotes, where the spaces around a comma would matter.
_QUERY = re.compile(r"""(?i)(select|with) ([^'"`]|'[^']*'|"[^"]*"|`[^`]*`)*""")
_EXPECTED = {
    "dict_type": "a mapping of names to values",
    "model_type": "a mapping of settings",
    "model_attributes_type": "a mapping of settings",
    "tuple_type": "a list, like [a, b]",
    "string_type": "text",
}


class Problem(NamedTuple):
    keys: _Keys
    line: int
    message: str
    missing: str = ""
    """The setting that is lacking at `keys`, if that is the mistake."""

    def __str__(self) -> str:
        place = ".".join(key for key in self.keys if isinstance(key, str))
        return f"{place}: {self.message}" if place else self.message


class InvalidSettings(ConfigError):
    """The mistakes, each with its place, which a form spells in its own words."""

    def __init__(self, path: Path, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(redact("\n".join(f"{path}:{p.line}: {p}" for p in self.problems)))


def load_config(path: Path | str = FILE_NAME) -> Config:
    """Read and validate a configuration file. Raises `ConfigError`."""
    return parse_config(read_content(Path(path)), Path(path))


def read_content(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path} is larger than {MAX_BYTES // 2**20} MB.")
        content = when_free(path.read_bytes)
    except FileNotFoundError:
        raise ConfigError(
            f"There is no {path}.",
            remedy="Name it with -c FILE, or start with: freshline init SOURCE_URL",
        ) from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    return content


def parse_config(
    content: str | bytes, path: Path, unsaved: Mapping[str, str] | None = None
) -> Config:
    """Validate `content` as if it were the file at `path`, and .env also had the `unsaved`."""
    folder = path.absolute().parent
    document = _Document(path, Variables(folder, unsaved))
    try:
        root = yaml_reader("safe").compose(content)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{path}:{line}: This is not valid YAML. {yaml_advice(error)}") from None
    except YAMLError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested more than {MAX_DEPTH} deep.") from None
    if not root and ("#" not in content if isinstance(content, str) else b"#" not in content):
        raise ConfigError(f"{path} holds no settings.", remedy="If it was emptied, put them back.")
    values = document.convert(root, ()) if root else {}
    if document.problems:
        raise InvalidSettings(path, document.problems)
    try:
        return Config.model_validate(values, context={"folder": folder})
    except ValidationError as error:
        problems = dict(document.explain(details) for details in error.errors())
        raise InvalidSettings(path, problems.values()) from None


def yaml_reader(kind: str) -> YAML:
    yaml = YAML(typ=kind, pure=True)
    # That warning prints the lines, and an unquoted password may look like an anchor.
    yaml.composer.warn_double_anchors = False
    return yaml


def yaml_advice(error: YAMLError) -> str:
    """What to look for. The parser's own words quote the text, which may be a password."""
    problem = str(getattr(error, "problem", ""))
    if "'{'" in problem:
        return "Inside { } or [ ], put quotes around ${NAME}."
    if "nested" in problem:
        return f"It is nested more than {MAX_DEPTH} deep."
    if "escape" in problem:
        return QUOTE_BACKSLASHES
    if "alias" in problem or "tag" in problem:
        return _QUOTE_IT
    return f"Indent with spaces, and close each quote and bracket. {_QUOTE_IT}"


class _Document:
    """Turns YAML nodes into plain values, and remembers the line of each."""

    def __init__(self, path: Path, variables: Variables) -> None:
        self._path = path
        self._variables = variables
        self._lines: dict[_Keys, int] = {(): 1}
        self.problems: list[Problem] = []

    def convert(self, node: Node, keys: _Keys) -> Any:
        self._lines.setdefault(keys, node.start_mark.line + 1)
        if len(keys) > MAX_DEPTH or len(self._lines) > MAX_VALUES:
            raise ConfigError(
                f"{self._path} is nested more than {MAX_DEPTH} deep "
                f"or holds more than {MAX_VALUES:,} values."
            )
        if _lost_its_start(node):
            self.problems.append(self._at(keys, _QUOTE_IT))
        if isinstance(node, ScalarNode):
            return self._scalar(node, keys)
        if isinstance(node, MappingNode):
            return self._mapping(node, keys)
        return [self.convert(item, (*keys, index)) for index, item in enumerate(node.value)]

    def _mapping(self, node: MappingNode, keys: _Keys) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in _with_whole_queries(node):
            if node.flow_style and _has_no_colon(value_node):
                # It may be the rest of a password, so it is not shown.
                advice = "Inside { }, write name: value, and quote a value that holds a comma."
                self.problems.append(self._at(keys, advice))
                continue
            key = str(key_node.value)
            remember_name(key)
            self._lines[*keys, key] = key_node.start_mark.line + 1
            value = self.convert(value_node, (*keys, key))
            if str(key_node.tag).endswith(":merge") and isinstance(value, dict):
                merged |= value
                continue
            if key in own:
                self.problems.append(self._at((*keys, key), f"'{key}' is set twice."))
            own[key] = value
        # A setting left blank, such as `tables:` with nothing below it, takes its default.
        blank_is_unset = not _is_json(keys) and len(keys) != 1 and keys[-1:] != ("filters",)
        return {k: v for k, v in (merged | own).items() if v is not None or not blank_is_unset}

    def _scalar(self, node: ScalarNode, keys: _Keys) -> Any:
        text: str = node.value
        match str(node.tag).rpartition(":")[2]:
            case "null":
                return None
            case "bool" if _is_json(keys):
                return text.lower() == "true"
            case "int" if _is_json(keys) and text.lstrip("-").isdecimal():
                return int(text)
            case "float" if _is_json(keys) and text[-1].isdecimal():
                return float(text)
        # Elsewhere the setting's type decides, so a password of 007 or 1.50 keeps its digits.
        try:
            text = self._variables.expand(
                text,
                secret=not _SECRET_PLACES.isdisjoint(keys),
                is_odbc=keys[::2] == ("sources", "odbc"),
            )
            if _is_commands_path(keys, text):
                refuse_escapes(text)
        except ValueError as error:
            self.problems.append(self._at(keys, str(error)))
        setting = next((key for key in reversed(keys) if isinstance(key, str)), "")
        # At the second level a key is the user's own name for a source, service or step.
        if setting in _NAME_SETTINGS and len(keys) > 2 and _FREE_FORM.isdisjoint(keys):
            # A URL may hold a password.
            remember_name("" if "://" in text else text)
        return text

    def explain(self, details: "ErrorDetails") -> tuple[_Keys, Problem]:
        """A validation error's place and its message."""
        cause = details.get("ctx", {}).get("error")
        location = (*details["loc"], *(cause.keys if isinstance(cause, Misplaced) else ()))
        keys = self._in_file(location)
        kind = details["type"]
        if kind == "extra_forbidden":
            known = _settings_at(Config, location[:-1])
            message = f"Unknown key '{location[-1]}'.{suggest(str(location[-1]), known)}"
        elif kind == "missing":
            missing = self._at(keys, f"'{location[-1]}' is missing.")
            return location, missing._replace(missing=str(location[-1]))
        elif kind in ("union_tag_invalid", "union_tag_not_found"):
            tags = details["ctx"].get("expected_tags")
            message = f"type must be one of {tags}." if tags else "'type' is missing."
        elif kind in _EXPECTED:
            message = f"This must be {_EXPECTED[kind]}."
        else:
            message = str(cause) if cause else f"{details['msg'].replace('Input', 'This')}."
        return keys, self._at(keys, message)

    def _in_file(self, location: _Keys) -> _Keys:
        """`location` without the labels that pydantic adds for the members of a union."""
        keys: _Keys = ()
        for key in location:
            if (*keys, key) in self._lines:
                keys = (*keys, key)
        return keys

    def _at(self, keys: _Keys, message: str) -> Problem:
        return Problem(keys, self._lines[keys], message)


def _with_whole_queries(node: MappingNode) -> list[tuple[Node, Node]]:
    """A mapping's pairs. In `{sql: select a, b from t}`, YAML ends the value at the comma."""
    pairs: list[tuple[Node, Node]] = []
    for key, value in node.value:
        is_rest = pairs and node.flow_style and _has_no_colon(value) and _is_plain(key)
        if is_rest and _is_plain(last := pairs[-1][1]) and _QUERY.fullmatch(last.value):
            whole = ScalarNode(
                last.tag, f"{last.value}, {key.value}", last.start_mark, key.end_mark
            )
            pairs[-1] = pairs[-1][0], whole
        else:
            pairs.append((key, value))
    return pairs


def _is_plain(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style


def _is_blank(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not (node.value or node.style)


def _lost_its_start(node: Node) -> bool:
    """Whether YAML took a word for a tag or an anchor, as in `password: !abc` or `&abc`."""
    tag = str(node.tag)
    return tag.startswith("!") or (_is_blank(node) and bool(node.anchor or tag[-5:] != ":null"))


def _has_no_colon(value: Node) -> bool:
    """Whether this is the `b` of {x: a,b}, for which the parser makes up a blank value."""
    mark = value.start_mark
    is_made_up = _is_blank(value) and not _lost_its_start(value)
    return is_made_up and mark.buffer[mark.pointer - 1] != ":"


def _is_commands_path(keys: _Keys, text: str) -> bool:
    """Whether this is a command's program, or an argument or variable that starts like a path."""
    if keys[:1] != ("actions",) or keys[2:3] not in (("command",), ("env",)):
        return False
    start = rf"(-[\w-]+=)?(([A-Za-z]:|\.\.?)({ESCAPED}|\\)|\\{ESCAPED})"
    return keys[2:] == ("command", 0) or bool(re.match(start, text))


def _is_json(keys: _Keys) -> bool:
    """Whether this is in a request's body or a call's arguments, which keep YAML's types."""
    return keys[:1] + keys[2:4] in _TYPED_PLACES


def _settings_at(model: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    """The keys that are valid in the part of the configuration at `location`."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    if issubclass(model, Pluggable):
        if not location:
            return [*fields, *model.plugin_names()]
        if location[0] in model.plugin_names():
            return _settings_at(model.settings_of(str(location[0])), location[1:])
    if not location or location[0] not in fields:
        return list(fields)
    annotation = fields[str(location[0])].annotation
    rest = location[2:] if typing.get_origin(annotation) is dict else location[1:]
    rest = [key for key in rest if isinstance(key, str)]
    members = list(models_in(annotation))
    for member in members:
        tag = member.model_fields.get("type")
        if tag and rest and rest[0] in typing.get_args(tag.annotation):
            return _settings_at(member, rest[1:])
    return [key for member in members for key in _settings_at(member, rest)]


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    annotation = resolved(annotation)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)
