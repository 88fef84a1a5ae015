"""Saving a change to freshline.yaml: validated, atomic, and only over the text that was seen."""

import functools
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from ruamel.yaml.error import YAMLError

from freshline.config.dotenv import Dotenv
from freshline.config.model import Config
from freshline.config.reader import parse_config, read_content
from freshline.config.splicing import Keys, YamlText
from freshline.errors import ConfigError, UsageError
from freshline.folders import OWN_FOLDER, draft_of, make_folder, replace_file, when_free

SECTIONS = ("sources", "services", "tables", "actions", "jobs")
_OPENING = """\
# The pages of `freshline serve` write this file, and you can edit it as well.
# Paths are relative to it. Secrets come from the environment, or from .env beside it.

"""


class EditConflict(UsageError):
    """The file is no longer the one that was edited."""


@dataclass(frozen=True)
class Change:
    """A valid text for the file, with the secrets that it needs in .env."""

    text: str
    config: Config
    secrets: Mapping[str, str]


@dataclass(frozen=True)
class ConfigFile:
    """The file at one moment."""

    path: Path
    version: str
    """Blank if there is no file yet."""
    yaml: YamlText

    def section(self, name: str) -> dict[str, Any]:
        """A section's entries as they are written, with no `${NAME}` expanded."""
        return dict(self.yaml.values.get(name) or {})

    def change(
        self,
        sections: Mapping[str, Any],
        renamed: Mapping[Keys, str] | None = None,
        secrets: Mapping[str, str] | None = None,
    ) -> Change:
        """The file with whole sections or top-level settings replaced. None removes a setting."""
        values = self.yaml.values | sections
        for name, part in sections.items():
            if part is None:
                del values[name]
            elif name in SECTIONS and not part:
                # Left blank, so that the next entry goes below it as usual.
                values[name] = None
        changed = self.yaml.with_values(values, renamed or {})
        if not changed:
            raise ConfigError(
                "This part of the file is shared with another through a YAML anchor, or is laid "
                "out in a way that cannot be changed safely from here.",
                remedy=f"Make this change in {self.path.name} itself.",
            )
        used = {n: value for n, value in (secrets or {}).items() if f"${{{n}}}" in changed.text}
        return Change(changed.text, parse_config(changed.text, self.path, used), used)

    def write(self, change: Change) -> Config:
        path, dotenv = self.path.resolve(), Dotenv(self.path.parent)
        dotenv.added |= change.secrets
        if change.text == self.yaml.text and not change.secrets:
            return change.config

        def require_unchanged() -> None:
            if self.version != (_version(path.read_bytes()) if path.exists() else ""):
                raise EditConflict(f"{self.path.name} changed just now.", remedy="Save again.")

        try:
            with (
                draft_of(path, change.text.encode()) as draft,
                FileLock(make_folder(self.path.parent / OWN_FOLDER / "locks") / "editing.lock"),
            ):
                when_free(require_unchanged)
                when_free(dotenv.save)
                replace_file(path, draft, require_unchanged)
        except OSError as error:
            file = ".env" if ".env" in Path(error.filename or "").name else self.path.name
            raise ConfigError(
                f"{file} cannot be written: {error.strerror}.",
                remedy="Close any program that holds it, and let the server's user write the file "
                "and its folder.",
            ) from error
        return change.config


def open_config_file(path: Path) -> ConfigFile:
    return config_file(path, read_content(path))


def new_config_file(path: Path) -> ConfigFile:
    return ConfigFile(path, "", YamlText(_OPENING))


@functools.lru_cache(maxsize=2)
def config_file(path: Path, content: bytes) -> ConfigFile:
    try:
        yaml = YamlText(content.decode())
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except YAMLError:
        yaml = None
    parts = [yaml.values] if yaml else [None]
    if yaml and isinstance(yaml.values, dict):
        parts += [yaml.values.get(name) or {} for name in SECTIONS]
    if not (yaml and content.strip()) or not all(isinstance(part, dict) for part in parts):
        # The reader names the line and the cause.
        parse_config(content, path)
        raise ConfigError(f"{path} is not a configuration.")
    return ConfigFile(path, _version(content), yaml)


def _version(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
