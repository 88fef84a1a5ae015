"""Zip archives, and the column that names each row's file."""

import io
import zipfile

import openpyxl
import pytest

from freshline.errors import Held
from freshline.source.files import archives
from tests.files.reading import read, refusal
from tests.load.rig import counts


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.mark.parametrize("name", ["a.zip", "download"])
def test_all_data_files_are_read(save, name):
    extras = {"__MACOSX/._1.csv": "\0", "README.txt": "Hello", "x/": "", "x/.DS_Store": "\0"}
    path = save(zipped({"x/2.csv": "id\n2\n", "../1.txt": "id\n1\n", **extras}), name)
    assert read(path, file_column="f").rows == [(1, f"{name}/../1.txt"), (2, f"{name}/x/2.csv")]


def test_several_tables_need_a_choice(save):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in (["n"], [3]):
        book.active.append(row)
    book.save(content)
    tables = {"a.csv": "id\n1\n", "x/b.csv": "name\nAnn\n", "c.xlsx": content.getvalue()}
    path = save(zipped(tables), "a.zip")
    assert "have different columns" in refusal(path)
    assert read(path, member="b.*").rows == [("Ann",)]
    assert read(path, member="c.xlsx").rows == [(3,)]
    assert "Did you mean 'a.csv'?" in refusal(path, member="aa.csv")
    assert read(save(zipped({"a.jsonl": '{"id": 1}'}), "b.zip")).rows == [(1,)]


def test_bad_archives(save, monkeypatch):
    good = zipped({"a.csv": "id\n" + "1\n" * 500_000})
    assert "cannot be read as a zip" in refusal(save(good[:-30], "a.zip"))
    assert "cannot be read as a zip" in refusal(save(good[:60] + b"\7" + good[61:], "a.zip"))
    assert "no data file" in refusal(save(zipped({}), "a.zip"))
    assert "within an archive" in refusal(save(zipped({"b.zip": good}), "a.zip"))
    assert "member does not apply" in refusal(save("id\n1\n"), member="a")
    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED", 1000)
    assert "over 500 times" in refusal(save(good, "a.zip"))


def test_the_file_column_has_a_name_of_its_own(save):
    assert "of its own" in refusal(save("id,Source\n1,a\n"), file_column="source")


def test_a_row_is_the_same_whichever_file_brings_it(dw, save):
    def rows(*numbers):
        return "id,v\n" + "".join(f"{n},a\n" for n in numbers)

    first = save(rows(*range(30)), "in/1.csv")
    save(rows(40), "in/2.csv")
    settings = {"file": "in/*.csv", "mode": "append", "cursor": "id"}
    dw.table(**settings)
    dw.load()
    dw.table(**settings, file_column="f", columns=["id", "v"])
    assert counts(dw.load()) == (0, 31, 0)
    first.rename(first.with_stem("done"))
    save(rows(41), "in/2.csv")
    dw.load()
    save(rows(41, 42), "in/2.csv")
    dw.load()
    found = dw.warehouse.rows("select f, count(*) from t group by f order by f")
    assert found == [("2.csv", 3), ("done.csv", 30)]
    save(rows(*range(31)), "in/3.csv")
    with pytest.raises(Held):
        dw.load()


def test_backslashes_part_folders_on_every_system(save):
    members = {"in/": "", "in/a.csv": "id\n1\n", "in/README.txt": "Hello"}
    path = save(zipped(members).replace(b"in/", b"in\\"), "a.zip")
    assert read(path, file_column="f").rows == [(1, "a.zip/in/a.csv")]
    assert read(path, member="a.csv").rows == [(1,)]
