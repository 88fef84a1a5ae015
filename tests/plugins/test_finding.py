"""How plug-ins are found, configured and shown."""

import json
import pickle
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import entry_points
from pathlib import Path

import jsonschema
import pytest

from freshline import ConfigError, FreshlineError, Project, registry
from freshline.config.schema import json_schema
from freshline.runs.warehouses import warehouse_name
from freshline.secrets import redact
from tests.web.rig import words

CONFIG = """\
sources:
  sales: crm://ann:crm-password@crm.example.org/eu
tables:
  people:
    listed:
      account: acme
      token: literal-token
  leads: {from: sales.Leads}
actions:
  tally:
    note: {path: tally.txt, sql: select count(*) from people, token: note-token}
"""
FILE = {"f": {"file": "f.csv"}}


def test_the_installed_entry_points_are_those_of_the_project():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for group, declared in project["entry-points"].items():
        installed = {entry.name: entry.value for entry in entry_points(group=group)}
        assert declared.items() <= installed.items(), "run: pip install -e ."
        for name in declared:
            assert registry.Group(group.removeprefix("freshline.")[:-1]).load(name)


def test_sources_and_an_action_are_planned_run_and_verified(toy, project, tmp_path):
    shop = project(CONFIG)
    assert [step.lines[0] for step in shop.plan()] == [
        "From listed into people, a new table, in mode full.",
        "From sales.Leads into leads, a new table, in mode full.",
        "Would write tally.txt.",
    ]
    assert [step.outcome for step in shop.run().steps] == ["updated"] * 3
    assert (tmp_path / "tally.txt").read_text() == "2"
    assert shop.query("select * from leads").to_pylist() == [
        {"host": "crm.example.org", "login": "ann", "entity": "Leads"}
    ]
    assert shop.verify("people").ok and shop.verify("leads").ok
    assert [step.outcome for step in shop.run().steps] == ["unchanged"] * 3
    # Workers hand the configuration to their children so.
    assert pickle.loads(pickle.dumps(shop.config)).tables == shop.config.tables


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("listed:", "lsited:", "5: tables.people.lsited: Unknown key 'lsited'. Did you mean 'list"),
        ("token: l", "tokn: l", "7: tables.people.listed.tokn: Unknown key 'tokn'. Did you mean"),
        ("account: acme", "cache: x", "5: tables.people.listed: 'account' is missing."),
        ("token: literal-token", "paging: {sise: 1}", "Unknown key 'sise'. Did you mean 'size'?"),
        ("token: literal-token", "paging: {size: x}", "7: tables.people.listed.paging.size: This"),
        ("path: t", "pth: t", "11: actions.tally.note.pth: Unknown key 'pth'. Did you mean 'path'"),
        ("    note:", "    sql: x\n    note:", "exactly one of command, sql, http, email, tableau"),
        ("    listed:", "    file: x\n    listed:", "6: tables.people.listed: A table with listed"),
        ("{from: sales.Leads}", "{crm: x}", "8: tables.leads.crm: The source 'crm' has no class"),
        ("{from: sales.Leads}", "{from: sales, sql: x}", "A crm:// source runs no SQL."),
        ("crm://", "listed://", "2: sources.sales: listed takes no URL."),
        ("crm://", "crn://", "'crn://' is not a known database. Did you mean 'crm'?"),
        ("crm://", "file://", "'file://' is not a known database."),
        ("sources:", "warehouse: crm://x\nsources:", "1: warehouse: 'crm://' cannot be a wareh"),
    ],
)
def test_settings_are_checked_like_all_others(toy, project, old, new, error):
    with pytest.raises(ConfigError) as raised:
        project(CONFIG.replace(old, new))
    assert error in str(raised.value)


def test_bare_text_stands_for_the_first_setting(toy, project):
    table = project(tables={"t": {"listed": "acme"}}).config.tables["t"]
    assert table.plugin.settings.account == "acme"


def test_an_exception_is_named_with_its_line_and_without_secrets(toy, project):
    def rows(source):
        yield {"id": 3}
        raise OSError(f"refused {source.settings.token.get_secret_value()}")

    shop = project(CONFIG.replace("tally.txt", "gone/tally.txt"))
    shop.run("people")
    toy.ROWS = rows
    said = "The source 'listed' failed. OSError: refused ***"
    assert shop.run("people").steps[0].message.startswith(said)
    assert shop.query("select id from people").num_rows == 2
    people, tally = shop.plan("people", "tally")
    assert not people.ok and people.lines[0].startswith(said)
    assert not tally.ok and "'note' failed. FileNotFoundError" in tally.lines[0]
    assert "(toy.py, line " in tally.lines[0]
    with pytest.raises(FreshlineError, match="'listed' failed"):
        shop.verify("people")


def test_other_settings_are_another_source_but_a_new_secret_or_folder_is_not(
    toy, project, tmp_path, tmp_path_factory
):
    def archive(**settings):
        table = {"mode": "archive", "key": "id", "cursor": "id", "listed": settings}
        return project(tables={"t": table})

    archive(account="acme", token="old-token", cache="c").run()
    toy.ROWS = [{"id": 1, "name": "uno"}]
    step = archive(account="other", token="old-token", cache="c").run().steps[0]
    assert step.outcome == "held" and "source, filter, key or cursor is new" in step.message
    archive(account="acme", token="new-token", cache="c")
    moved = shutil.copytree(tmp_path, tmp_path_factory.mktemp("moved"), dirs_exist_ok=True)
    with Project(moved / "freshline.yaml") as there:
        assert there.run().steps[0].outcome == "updated"


def test_a_source_that_vouches_for_its_rows_is_read_again_after_an_edit(toy, project):
    toy.Listed.identity, toy.Listed.versions = "fixed", {"all": "1"}
    toy.ROWS = lambda source: [{"id": 1, "name": source.settings.account}]
    for account, outcome in (("a", "updated"), ("a", "unchanged"), ("b", "updated")):
        assert project(tables={"t": {"listed": account}}).run().steps[0].outcome == outcome


def test_a_faulty_plugin_matters_only_where_it_is_used(toy, install, project, tmp_path):
    install("broken", "import absent", sources="bad = broken:X", warehouses="bad = broken:X")
    install("twin", "class A: pass", sources="listed = twin:A\nodd = twin:A")
    (tmp_path / "f.csv").write_text("id,v\n1,a\n")
    assert project(tables=FILE).run().outcome == "updated"
    assert "twin" not in sys.modules
    unloaded = r"'bad' could not be loaded. ModuleNotFoundError.*'absent' \(broken.py, line 1\)"
    for sections, error in (
        ({"tables": {"t": {"bad": "x"}}}, f"tables.t.bad: The source {unloaded}"),
        ({"warehouse": "bad://x"}, f"warehouse: The warehouse {unloaded}"),
        ({"tables": {"t": {"listed": "x"}}}, "toy and twin each have a source named 'listed'"),
    ):
        with pytest.raises(ConfigError, match=error):
            project(**sections)
    odd = project(sources={"s": "odd://x"}, tables={"t": {"from": "s.t"}})
    assert "'odd' does not extend BatchSource" in odd.run().steps[0].message
    described = json_schema()["$defs"]["Table"]["properties"]
    assert "could not be loaded" in described["bad"]["description"]


def test_a_urls_options_tell_warehouses_apart_and_its_secrets_do_not(install, project):
    code = Path(__file__).with_name("autocommit.py").read_text("utf-8")
    install("autocommit", code, warehouses="auto = autocommit:Autocommit")
    queries = ("file=a&token=first-token", "file=a&token=other-token", "file=b")
    names = [warehouse_name(project(warehouse=f"auto://h?{each}").config) for each in queries]
    assert names == ["auto://h/?file=a", "auto://h/?file=a", "auto://h/?file=b"]
    assert redact("first-token") == "***"


def test_a_stale_installation_says_so(project, monkeypatch):
    monkeypatch.setattr(registry, "_installed", lambda *_: [])
    with pytest.raises(FreshlineError, match=r"(?s)out of date.*pip install -e"):
        project(tables=FILE).run()


def test_the_schema_has_their_settings(toy):
    printed = subprocess.check_output([sys.executable, "-m", "freshline", "schema"])
    is_valid = jsonschema.Draft202012Validator(json.loads(printed)).is_valid
    for settings, fits in (
        ("acme", True),
        ({"account": "acme", "paging": {"size": 5}}, True),
        ({"account": "acme", "paging": {"sise": 5}}, False),
        ({}, False),
    ):
        assert is_valid({"tables": {"t": {"listed": settings}}}) is fits
    assert is_valid({"actions": {"a": {"note": {"path": "x"}}}})


def test_the_pages_show_them_and_the_editor_keeps_their_settings(toy, open_shop, tmp_path):
    shop = open_shop(CONFIG)
    shop.project.run()
    admin = shop.person()
    assert "in mode full, from listed" in words(admin.page("/step", name="people"))
    assert "listed" in words(admin.page("/lineage").select_one(".box.source"))
    for path in ("/", "/jobs", "/step?name=tally", "/step?name=leads", "/edit/action?name=tally"):
        page = admin.get(path)
        assert page.status_code == 200 and "-token" not in page.text
    admin.edit("/edit/action?name=tally", {"timeout": "5m"})
    saved = (tmp_path / "freshline.yaml").read_text()
    assert "timeout: 5m" in saved and "token: note-token" in saved
