import re

from typer.testing import CliRunner

from freshline.cli import app
from tools import references


def test_the_generated_references_are_current():
    stale = [
        path.name
        for path, text in references.references().items()
        if path.read_text(encoding="utf-8") != text
    ]
    assert stale == [], "run: python tools/references.py"


def test_every_setting_is_described():
    bare = [
        f"{model.__name__}.{name}"
        for model in references.parts()
        for name, field in model.model_fields.items()
        if not field.description
    ]
    assert bare == []


def test_every_command_and_argument_has_help():
    bare = [
        f"{name} {part.name}"
        for name, command in references.all_commands()
        for part in (command, *command.params)
        if not part.help
    ]
    assert bare == []


def test_help_is_whole_and_shows_arguments_as_they_are_typed():
    def help_of(*words):
        return CliRunner().invoke(app, [*words, "--help"], prog_name="freshline").output

    assert not re.search(r"[a-z]\.\.\.", help_of())
    assert "Usage: freshline run [OPTIONS] [NAME...]\n" in help_of("run")
    for name, _ in references.all_commands():
        assert not re.search(r"<\w.*>|\[\[|\{[A-Z_]+\}\n", help_of(*name.split()[1:])), name
