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
