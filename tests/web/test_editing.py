"""Changing freshline.yaml leaves every other byte as it was."""

import copy
import os
import stat
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

import freshline
from freshline.config.editing import EditConflict, open_config_file
from freshline.config.splicing import YamlText, as_yaml, same
from freshline.errors import ConfigError

FILE = """\
# The shop
sources:
    shop:   'sqlite:///shop.db'    # odd spacing

tables:
  a: {from: shop.a}
  b: {from: shop.b}
  c: {from: shop.c}

actions:
  tidy:
    sql: |   # nightly
      select 1;
      select 2

jobs:
  # Before opening time
  morning:
    run: [a,  "b"]        # in this order
    full: false # for now
  listed:
    run:
    - a   # first
    # the big one
    - b
  wrapped:
    run: [
      a,  # first
      b   # second
    ]
  short: {run: a, full: true}   # rarely

# The end
"""


def edit(text, change, renamed=None):
    document = YamlText(text)
    values = copy.deepcopy(document.values)
    change(values)
    return document.with_values(values, renamed or {}).text


def job(name, **changes):
    return lambda values: values["jobs"][name].update(changes)


CASES = {
    "reorder": (job("morning", run=["b", "a"]), '[a,  "b"]', '["b",  a]'),
    "append": (job("morning", run=["a", "b", "c"]), '[a,  "b"]', '[a,  "b",  c]'),
    "scalar": (job("morning", full=True), "false # for", "true # for"),
    "new key": (
        job("morning", schedule={"every": "30m", "between": "04:00-07:00"}),
        "# for now\n",
        '# for now\n    schedule: {every: 30m, between: "04:00-07:00"}\n',
    ),
    "drop key": (lambda v: v["jobs"]["morning"].pop("full"), "    full: false # for now\n", ""),
    "block list": (
        job("listed", run=["c", "b", "a"]),
        "    - a   # first\n    # the big one\n    - b\n",
        "    - c\n    # the big one\n    - b\n    - a   # first\n",
    ),
    "commented flow list": (
        job("wrapped", run=["b", "a"]),
        "a,  # first\n      b   # second",
        "b,   # second\n      a,  # first",
    ),
    "flow mapping": (job("short", run=["a", "c"]), "{run: a, full", "{run: [a, c], full"),
    "new job": (
        lambda v: v["jobs"].update(late={"run": ["c"]}),
        "# rarely\n",
        "# rarely\n  late:\n    run: [c]\n",
    ),
    "delete job": (
        lambda v: v["jobs"].pop("short"),
        "  short: {run: a, full: true}   # rarely\n",
        "",
    ),
    "text block": (
        lambda v: v["actions"]["tidy"].update(sql="select 3;\nselect 4\n"),
        "select 1;\n      select 2",
        "select 3;\n      select 4",
    ),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("case", CASES)
def test_only_the_changed_bytes_differ(case, newline):
    change, before, after = CASES[case]
    assert FILE.count(before) == 1
    text, expected = ("\ufeff" + t for t in (FILE, FILE.replace(before, after)))
    assert edit(text.replace("\n", newline), change) == expected.replace("\n", newline)


def test_a_renamed_job_keeps_its_place_and_comments():
    def rename(values):
        values["jobs"]["dawn"] = values["jobs"].pop("morning")

    assert edit(FILE, rename, {("jobs", "morning"): "dawn"}) == FILE.replace("morning:", "dawn:")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "jobs:\n  j:\n    run: [a]\n"),
        ("# Nothing yet", "# Nothing yet\njobs:\n  j:\n    run: [a]\n"),
        ("x: 1\n", "x: 1\n\njobs:\n  j:\n    run: [a]\n"),
        ("jobs:  # none\nx: 1\n", "jobs:  # none\n  j:\n    run: [a]\nx: 1\n"),
        ("jobs: {}\n", "jobs:\n  j:\n    run: [a]\n"),
    ],
)
def test_the_first_job(before, after):
    assert edit(before, lambda values: values.update(jobs={"j": {"run": ["a"]}})) == after


def test_comments_above_the_only_job_outlast_it():
    kept = "jobs:  # ours\n  # Ask before changing these"
    text = f"{kept}\n  j:\n    run: [a]\nx: 1\n"
    assert edit(text, lambda values: values.update(jobs=None)) == f"{kept}\nx: 1\n"


def test_anchors_are_kept_and_never_carry_a_change_to_another_job():
    text = "jobs:\n  one: &base\n    run: [a]\n  two:\n    <<: *base\n    full: true\n"
    assert edit(text, job("two", run=["b"])) == text + "    run: [b]\n"
    values = {"jobs": {"one": {"run": ["b"]}, "two": {"run": ["a"], "full": True}}}
    assert YamlText(text).with_values(values, {}) is None


TEXTS = st.one_of(
    st.text(max_size=12),
    st.text("ab #:-,[]{}'\"\n\\&*!|>%@`$\t\x85\u2028", max_size=12),
    st.sampled_from(
        ["007", "true", "null", "1.50", "~", "no", "${NAME}", "04:00", "a\nb\n", "- a"]
    ),
)
VALUES = st.recursive(
    TEXTS | st.booleans() | st.integers(-5, 5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(TEXTS.filter(lambda key: key != "<<"), inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(max_examples=250, derandomize=True, deadline=None)
@given(
    st.sampled_from(["morning", "listed", "wrapped", "short"]),
    st.sampled_from(["run", "full", "other"]),
    VALUES,
)
def test_any_value_arrives_and_the_rest_stays(name, key, value):
    text = edit(FILE, job(name, **{key: value}))
    assert same(YAML(typ="safe", pure=True).load(text)["jobs"][name][key], value)
    assert text.startswith(FILE[: FILE.index(f"  {name}:")])
    assert text.endswith("# rarely\n\n# The end\n")
    assert same(YamlText(as_yaml({"x": value})).values, {"x": value})


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "freshline.yaml"
    path.write_bytes(FILE.encode())
    return path


def save_jobs(path, **jobs):
    file = open_config_file(path)
    return file.write(file.change({"jobs": file.section("jobs") | jobs}))


def test_an_invalid_change_is_refused(path):
    with pytest.raises(ConfigError, match="There is no table or action 'nope'"):
        save_jobs(path, short={"run": ["nope"]})
    assert path.read_text() == FILE


def test_a_file_that_changed_meanwhile_is_refused(path):
    file = open_config_file(path)
    path.write_bytes(FILE.encode() + b"# by hand\n")
    with pytest.raises(EditConflict):
        file.write(file.change({"jobs": {}}))
    assert path.read_text() == FILE + "# by hand\n"
    assert sorted(p.name for p in path.parent.iterdir()) == [".freshline", "freshline.yaml"]


@pytest.mark.skipif(os.name == "nt", reason="POSIX modes and links")
def test_the_mode_and_a_link_survive(path):
    path.chmod(0o640)
    link = path.with_name("link.yaml")
    link.symlink_to(path)
    assert save_jobs(link, late={"run": ["c"]}).job_steps("late") == ["c"]
    assert link.is_symlink()
    assert "late:" in path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_broken_yaml_is_reported_by_line(path):
    path.write_text("jobs:\n  a: [\n")
    with pytest.raises(ConfigError, match=r"freshline\.yaml:3"):
        open_config_file(path)


def test_a_new_entry_leaves_the_last_comment_of_the_one_before():
    demo = (Path(freshline.__file__).parent / "starter" / "demo.yaml").read_text()
    text = edit(demo, lambda values: values["actions"].update(new={"sql": "select 1"}))
    assert text == demo.replace("\n\njobs:", "\n  new:\n    sql: select 1\n\njobs:")
    assert edit(text, lambda values: values["actions"].pop("new")) == demo
    text = "jobs:\n  j:\n    run: [a]\n\n    # full: true\n  # k: later\n"
    assert edit(text, lambda values: values["jobs"].update(n={"run": "b"})) == text.replace(
        "true\n", "true\n  n:\n    run: b\n"
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "\n  # on a\n  - a\n    # more on a\n  # on b\n  - b  # by b",
            "\n  # on b\n  - b  # by b\n  # on a\n  - a\n    # more on a",
        ),
        (
            " [  # on all\n  # on a\n  a,\n  # on b\n  b,  # by b\n  # last\n]",
            " [  # on all\n  # on b\n  b,  # by b\n  # on a\n  a,\n  # last\n]",
        ),
    ],
)
def test_comments_move_with_their_items(before, after, newline):
    before, after = (f"run:{text}\n# end\n".replace("\n", newline) for text in (before, after))
    assert edit(before, lambda values: values["run"].reverse()) == after


def test_an_edited_item_keeps_its_comments():
    text = "checks:\n  # why\n  - unique: [id]  # here\n    level: warn\n  - min_rows: 1\n"
    edited = edit(text, lambda values: values["checks"][0].update(unique=["no"]))
    assert edited == text.replace("[id]", "[no]")
