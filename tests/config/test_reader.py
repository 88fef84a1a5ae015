import os
import re
from collections import UserDict
from datetime import datetime
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from freshline import ConfigError, secrets
from freshline.config import load_config, parse_config, reader
from freshline.config.schema import json_schema
from freshline.config.templates import check_placeholders, fill
from freshline.config.urls import parse_url
from freshline.config.variables import Variables

EXAMPLE = Path(__file__).with_name("example.yaml")
SHOP = "sources: {shop: 'sqlite:///shop.db'}\n"


def parse(text):
    return parse_config(text, Path("freshline.yaml"))


def test_the_full_example(monkeypatch):
    for name in ("ILS_PASSWORD", "TABLEAU_TOKEN", "SMTP_PASSWORD", "BATCH_PASSWORD"):
        monkeypatch.setenv(name, "$Kiwi@7:/%zz")
    monkeypatch.setenv("WAREHOUSE_URL", "postgresql://etl@dw.example.org/dw")
    monkeypatch.setenv("STATE_URL", "sqlite:///state.db")
    config = load_config(EXAMPLE)
    url = config.sources["ils"].url
    assert (url.password, url.host, url.database) == ("$Kiwi@7:/%zz", "db.example.org", "ils")
    assert config.needs["sales_by_branch"] == ("sales",)
    assert config.needs["book"] == ("budget",)
    assert config.job_steps("morning")[-4:] == ["sales_by_branch", "kpi", "book", "morning_mail"]
    assert config.actions["tidy"].cwd == EXAMPLE.parent / "scripts"
    assert "Kiwi" not in repr(config)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("\nwarehose: x", r":2: warehose: Unknown key 'warehose'. Did you mean 'warehouse'"),
        (SHOP + "tables:\n  a:\n    from: shop.a\n    curser: x", r":5: .* mean 'cursor'"),
        (SHOP + "tables:\n  a: {from: shp.a}", r":3: tables.a.from: .* mean 'shop'"),
        (SHOP + "tables:\n  a: {from: shop.a, mode: window}", r":3: .*needs cursor"),
        (SHOP + "tables:\n  a: {from: shop.a}\n  a: {from: shop.b}", r":4: .*set twice"),
        (SHOP + "tables:\n  a: {from: shop.a}\n  b: {from: shop.b, to: A}", r":4: .*already fills"),
        ("services:\n  m: {type: outbox, pth: x}", r":2: .* mean 'path'"),
        ("tables:\n  a: {sql: from b}\n  b: {sql: from a}", r"cycle: \w -> \w -> \w"),
        ("actions:\n  a: {needs: a, sql: x}", r":2: .*cycle: a -> a"),
        ("actions:\n  a: {needs: x, sql: x}", r":2: .*no table or action 'x'"),
        ("actions:\n  a: {command: ls -l}", r":2: .*a list"),
        ("actions:\n  a: {sql: x, command: [y]}", r"exactly one of"),
        ("actions:\n  a: {http: {url: 'ftp://x'}}", r"http.url: .*web address"),
        ("actions:\n  a: {sql: x}\njobs:\n  a: {run: a}", r":4: .*already a name"),
        ('alerts: {webhook: "https://h/x\\n"}', r"web address"),
        ("timeout: 5", r":1: timeout: '5' is not a duration"),
        ("timezone: Mars/Base", r"not a time zone"),
        ("warehouse: ${FRESHLINE_UNSET}", r":1: .*is not set"),
        ("warehouse: postgress://x/y", r"Did you mean 'postgres'"),
        ("warehouse: duckdb://w.duckdb", r"duckdb:///name.db"),
        ("a: 1\nb: [", r":2: This is not valid YAML"),
        ("- a", r"must be a mapping"),
        ("a: " + "[" * 5000 + "]" * 5000, r"nested more than"),
        ("a: &a [*a]", r"nested more than"),
        (b"a: \xe9", r"not UTF-8"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_an_error_points_at_its_line(text, error):
    with pytest.raises(ConfigError, match=error):
        parse(text)


def test_limits_on_size(tmp_path, monkeypatch):
    (tmp_path / "big.yaml").write_bytes(b"#" * (reader.MAX_BYTES + 1))
    with pytest.raises(ConfigError, match="larger than 5 MB"):
        load_config(tmp_path / "big.yaml")
    monkeypatch.setattr(reader, "MAX_VALUES", 1000)
    doubling = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))
    with pytest.raises(ConfigError, match="more than 1,000 values"):
        parse("a0: &a0 x\n" + doubling)


def test_words_and_numbers_stay_text():
    config = parse("actions:\n  on: {command: [x, no, 04:00, 007, 1.50, 2026-01-01, '$${A}']}")
    assert config.actions["on"].command == ("x", "no", "04:00", "007", "1.50", "2026-01-01", "${A}")


def test_settings_can_be_merged_from_an_anchor():
    config = parse(SHOP + "tables:\n  a: &a {from: shop.a, key: id}\n  b: {<<: *a, from: shop.b}")
    assert (config.tables["b"].from_, config.tables["b"].key) == ("shop.b", ("id",))


def test_the_environment_wins_over_dotenv(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("\ufeffA=file\nB=file", encoding="utf-8")
    monkeypatch.setenv("B", "environment")
    assert Variables(tmp_path).expand("${A} ${B}") == "file environment"


def test_a_url_in_dotenv_cannot_hold_another_variable(tmp_path):
    lines = ["PW=a${URL}b", "URL=postgresql://etl:${PW}@db/dw", "ODD=postgresql://etl:${x}@db/dw"]
    (tmp_path / ".env").write_text("\n".join(lines))
    with pytest.raises(ValueError, match=r"The URL in URL holds \$\{PW\}"):
        Variables(tmp_path).expand("${URL}")
    assert Variables(tmp_path).expand("${PW} ${ODD}") == "a${URL}b postgresql://etl:${x}@db/dw"


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(st.characters(min_codepoint=1, codec="utf-8"), min_size=1))
def test_any_password_is_safe_in_a_url(password):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(secrets, "_patterns", {})
        patch.setenv("P", password)
        for text in ("postgresql://u:${P}@h:1/d", "postgresql://u@h:1/d?password=${P}"):
            url = parse_url(Variables(Path()).expand(text), Path())
            assert (url.user, url.password, url.host, url.database) == ("u", password, "h", "d")


def test_errors_never_quote_a_password(monkeypatch):
    monkeypatch.setenv("A_TOKEN", "Kiwi-token")
    for text in (
        "warehouse: postgresql://u:Kiwi/1@h/d",
        "timeout: ${A_TOKEN}",
        "actions:\n  a: {command: [x, '--token=${A_TOKEN}']}",
    ):
        with pytest.raises(ConfigError) as raised:
            parse(text)
        assert "Kiwi" not in str(raised.value)


def test_secrets_are_masked_in_each_spelling():
    secrets.remember('p@ss "wörd"')
    secrets.remember("ab")
    text = 'p@ss "wörd" p%40ss%20%22w%C3%B6rd%22 p@ss \\"w\\u00f6rd\\" ab table'
    assert secrets.redact(text) == "*** *** *** *** table"


def schema_accepts(text):
    validator = jsonschema.Draft202012Validator(json_schema())
    return [error.message for error in validator.iter_errors(YAML(typ="safe").load(text))] == []


def test_the_schema_accepts_the_short_forms_and_refuses_unknown_keys():
    jsonschema.Draft202012Validator.check_schema(json_schema())
    assert schema_accepts(EXAMPLE.read_text())
    assert schema_accepts(
        "parallel: ${N}\ntables:\nactions: {m: {needs: a, email: {to: a@example.org, subject: 1, "
        "attach: book, tables: [a]}}}\njobs: {j: {run: m, alert: a@example.org}}"
    )
    assert not schema_accepts("tables: {a: {form: shop.a}}")
    assert not schema_accepts("tables: {a: {from: shop.a, mode: merge}}")


def test_a_dotenv_that_cannot_be_read_is_named(tmp_path):
    # What `echo A=1 > .env` writes in Windows PowerShell.
    (tmp_path / ".env").write_text("A=1", encoding="utf-16")
    with pytest.raises(ConfigError, match=r"\.env cannot be read: it is not UTF-8 text"):
        parse_config("", tmp_path / "freshline.yaml")


def test_a_variable_is_looked_up_by_the_systems_rules(tmp_path, monkeypatch):
    class AsOnWindows(UserDict):
        def __contains__(self, name):
            return name.upper() in self.data

        def __getitem__(self, name):
            return self.data[name.upper()]

    with monkeypatch.context() as patch:
        patch.setattr("os.environ", AsOnWindows(PROGRAMDATA="C:/ProgramData"))
        assert Variables(tmp_path).expand("${ProgramData}/x") == "C:/ProgramData/x"


def test_time_formats_are_those_of_every_system():
    class AsOnWindows(datetime):
        def strftime(self, spelled):
            assert re.fullmatch("%[A-Za-z%]", spelled)
            return super().strftime(spelled)

    template = check_placeholders("{date:%-d %B, %Y年%#m月} {time:%-H:%M 100%%} {date}")
    assert (
        fill(template, AsOnWindows(2026, 3, 4, 0, 5)) == "4 March, 2026年3月 0:05 100% 2026-03-04"
    )
    with pytest.raises(ValueError, match="%Q is not"):
        check_placeholders("{date:%Q}")


def test_only_a_webhooks_body_keeps_the_types_of_yaml():
    config = parse("actions:\n  json: {command: [x, 007, 1.50, true]}")
    assert config.actions["json"].command == ("x", "007", "1.50", "true")
    config = parse("actions:\n  a: {http: {url: 'https://h', json: {a: 7, b: true, c: }}}")
    assert config.actions["a"].http.body == {"a": 7, "b": True, "c": None}


def test_all_tables_may_be_needed_twice():
    text = SHOP + "tables: {a: {from: shop.a}}\nactions:\n  b: {sql: x, needs: "
    assert parse(text + "[all-tables, all-tables]}").needs["b"] == ("a",)


@pytest.mark.skipif(os.name == "nt", reason="Windows guesses any user's home")
@pytest.mark.parametrize("text", ["tables: {a: {file: ~no-one/a}}", "state: sqlite:///~no-one/a"])
def test_an_unknown_home_folder_is_named(text):
    with pytest.raises(ConfigError, match=r":1: .*home folder ~no-one is unknown"):
        parse(text)
