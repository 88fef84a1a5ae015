"""Globs, names across files, and the settings themselves."""

import os

import pytest
from pydantic import ValidationError

from freshline.config.tables import Table
from freshline.errors import Waiting
from freshline.source.files import finding
from freshline.source.files.finding import Version, find_files
from tests.files.reading import read, refusal


def found(pattern):
    return [path.name for path in find_files(Table(file=pattern))]


def test_a_glob_skips_lock_files_and_ignores_the_case_of_the_suffix(save, tmp_path):
    for name in ("b.csv", "a.CSV", "~$a.csv", ".~lock.a.csv", "c.txt", "old/d.csv"):
        save("x\n", f"team [east]/{name}")
    assert found(tmp_path / "team [east]/*.csv") == ["a.CSV", "b.csv"]
    assert found(tmp_path / "team [east]/**/*.csv") == ["a.CSV", "b.csv", "d.csv"]


def test_brackets_in_a_name_need_no_escaping(save, tmp_path):
    save("x\n", "fees [final] 1.csv")
    assert found(tmp_path / "fees [final] 1.csv") == ["fees [final] 1.csv"]
    assert found(tmp_path / "fees [final] *.csv") == ["fees [final] 1.csv"]


@pytest.mark.parametrize("name", ["absent.csv", "absent/*.csv"])
def test_a_missing_file_is_waited_for(tmp_path, name):
    with pytest.raises(Waiting, match="absent"):
        found(tmp_path / name)


def test_a_folder_is_not_waited_for(tmp_path):
    assert "is a folder" in refusal(tmp_path)


def test_a_change_that_keeps_size_and_time_is_seen(save):
    path = save("a\n1\n")
    version, before = Version(path), path.stat()
    assert version.is_current()
    save("a\n2\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not version.is_current()
    assert Version(path).digest != version.digest


def test_a_file_at_rest_is_still_watched(save, monkeypatch):
    monkeypatch.setattr(finding, "_AT_REST_NANOSECONDS", -(10**12))
    version = Version(save("a\n1\n"))
    assert version.is_current()
    path = save("a\n12\n")
    assert not version.is_current()
    path.unlink()
    assert not version.is_current()


def test_headers_take_the_spelling_that_the_table_has(save):
    path = save("ORDER ID,Due,NET  fee,Other\n1,2026-01-01,2,x\n")
    found = read(path, known={"order_id": "bigint"}, cursor="due", columns={"Net Fee": "text"})
    assert list(found.types) == ["order_id", "due", "Net Fee", "Other"]


def test_the_files_of_a_glob_may_differ_in_everything(save, tmp_path):
    save("id,Fee,note\n1,2,x\n", "1.csv")
    save("FEE ; ID\n2,50;2\n", "2.csv")
    save("", "3.csv")
    save("id,fee,note\n", "4.csv")
    found = read(tmp_path / "*.csv")
    assert found.types == {"id": "bigint", "Fee": "decimal(18,2)", "note": "text"}
    assert found.rows == [(1, 2, "x"), (2, 2.5, None)]
    assert found.warnings == "The rows of 2.csv have NULL in note, which only other files have."


def test_files_that_are_read_alike_share_a_note(save, tmp_path):
    for number in range(5):
        save("a,b\n1,2\n", f"{number}.csv")
    assert read(tmp_path / "*.csv").notes == (
        "0.csv, 1.csv and 3 more files: utf-8, separated by commas, header on line 1."
    )


def test_one_file_s_text_keeps_the_others_as_written(save, tmp_path):
    save("a,b\n1.50,1\n", "1.csv")
    save("a,b\n007,2026-01-01\n", "2.csv")
    assert read(tmp_path / "*.csv").rows == [("1.50", "1"), ("007", "2026-01-01")]


@pytest.mark.parametrize("content", ["", "\ufeff", "\n\n", ",,\n,,\n", "a\n"])
def test_an_empty_file_has_the_known_columns_and_no_rows(save, content):
    found = read(save(content), known={"a": "date"})
    assert (found.types, found.rows) == ({"a": "date"}, [])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"from": "src.t", "sheet": "A"}, "sheet needs a table with file"),
        ({"from": "src.t", "header_row": 0}, "header_row needs a table with file"),
        ({"file": "a.xlsx", "sheet": "A", "table": "B"}, "not both"),
        ({"file": "a.csv", "encoding": "klingon"}, "not an encoding"),
        ({"file": "a.csv", "encoding": "base64"}, "not an encoding"),
        ({"file": "a.csv", "separator": "||"}, "not a separator"),
    ],
)
def test_bad_settings_are_refused(settings, words):
    with pytest.raises(ValidationError, match=words):
        Table(**settings)
