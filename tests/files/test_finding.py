"""Globs, names across files, and the settings themselves."""

import gzip
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from pydantic import ValidationError

from freshline.config.tables import Table
from freshline.deadline import Deadline
from freshline.errors import RetryableError, Waiting
from freshline.source.files import writers
from freshline.source.files.finding import find_files
from freshline.source.files.rows import open_files
from freshline.source.files.version import Version
from tests.files.reading import read, refusal
from tests.support import windows_only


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


@pytest.mark.parametrize("pattern", ["*/a.csv", "*/*.csv", "**/*.csv", "we*/**/*.csv", "west/*"])
def test_a_folder_that_cannot_be_listed_is_not_taken_for_empty(
    save, tmp_path, monkeypatch, pattern
):
    # Permissions would not stop root.
    def refusing(path, scandir=os.scandir):
        if Path(path).name in ("west", "lost+found"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    for folder in ("in/east", "in/west", "disk/east", "disk/lost+found"):
        save("x\n", f"{folder}/a.csv")
    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(RetryableError, match=r"west cannot be listed.*Permission denied"):
        found(tmp_path / "in" / pattern)
    assert found(tmp_path / "in/e*/*.csv") == found(tmp_path / "disk/**/*.csv") == ["a.csv"]


@windows_only
@pytest.mark.parametrize("is_glob", [False, True])
def test_a_path_of_over_260_characters_is_read(tmp_path, is_glob):
    name = "/".join(["a long name of a folder"] * 12) + "/a.csv"
    extended = Path(rf"\\?\{tmp_path / name}")
    extended.parent.mkdir(parents=True)
    extended.write_text("x\n1\n")
    file = tmp_path / ("**/*.csv" if is_glob else name)
    assert find_files(Table(file=file)) == {extended: name if is_glob else "a.csv"}
    assert read(file).rows == [(1,)]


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
    monkeypatch.setattr("freshline.source.files.version._AT_REST_NANOSECONDS", -(10**12))
    version = Version(save("a\n1\n"))
    assert version.is_current()
    path = save("a\n12\n")
    assert not version.is_current()
    path.unlink()
    assert not version.is_current()


can_tell = pytest.mark.skipif(sys.platform not in ("linux", "win32"), reason="Only these can tell")


@can_tell
@pytest.mark.parametrize("name", ["data.csv", "*.csv"])
def test_a_file_that_another_program_is_writing_is_waited_for(save, tmp_path, name):
    save("fee\n1\n", "another.csv")
    script = "f = open('data.csv', 'w'); f.write('fee\\n12'); f.flush(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(Waiting, match=r"data\.csv is open for writing"):
            found(tmp_path / name)
        with pytest.raises(Waiting):
            Version(tmp_path / "data.csv")
        writer.communicate(b"\n")
    assert "data.csv" in found(tmp_path / name)


@can_tell
def test_a_closed_file_is_taken_at_once_even_if_others_read_it(save, monkeypatch):
    monkeypatch.delattr(Deadline, "sleep")
    path = save("a\n1\n")
    with path.open():
        assert found(path) == ["data.csv"]


@pytest.mark.skipif(sys.platform != "linux", reason="Leases are Linux's")
def test_a_writer_that_arrives_during_the_check_harms_nobody(save):
    path, done = save("a\n"), threading.Event()

    def write():
        while not done.is_set():
            path.open("a").close()

    writer = threading.Thread(target=write)
    writer.start()
    answers = {writers._has_writer(path) for _ in range(500)}
    done.set()
    writer.join()
    assert answers <= {True, False}


@pytest.mark.parametrize("writes", [0, 2, 99])
def test_where_the_system_cannot_tell_a_new_file_is_watched(save, monkeypatch, writes):
    path, rests = save("a\n"), []

    def sleep(_, seconds):
        rests.append(seconds)
        if len(rests) <= writes:
            save("a\n" + "1\n" * len(rests))

    monkeypatch.setattr(writers, "_has_writer", lambda _: None)
    monkeypatch.setattr(Deadline, "sleep", sleep)
    if writes == 99:
        with pytest.raises(Waiting, match="keeps changing"):
            found(path)
    else:
        assert (found(path), len(rests)) == (["data.csv"], writes + 1)
    for ours, is_watched in ((time.time() + 300, True), (time.time() + 3600, False)):
        rests, writes = [], 0
        monkeypatch.setattr(time, "time", lambda ours=ours: ours)
        assert (found(path), bool(rests)) == (["data.csv"], is_watched)


@pytest.mark.parametrize("name", ["data.csv", "*.csv"])
def test_a_share_that_is_down_is_waited_for(tmp_path, monkeypatch, name):
    def down(*_, **__):
        raise OSError(22, "The network path was not found")

    table = Table(file=tmp_path / name)
    with monkeypatch.context() as patch, pytest.raises(Waiting, match="no mapped drives"):
        patch.setattr(Path, "stat", down)
        find_files(table)


@pytest.mark.parametrize(
    "content", ["", " \r\n\n", "\ufeff", "\n".encode("utf-16"), ",,\n", gzip.compress(b"")]
)
def test_an_empty_file_of_a_glob_is_waited_for(save, tmp_path, content):
    save("id\n1\n", "a.csv")
    save(content, "b.csv")
    for pattern in ("*.csv", "b*.csv"):
        with pytest.raises(Waiting, match=r"b\.csv is empty"):
            read(tmp_path / pattern, known={"id": "bigint"})


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_one_file_s_rows_come_in_the_types_of_all(save, tmp_path, kind):
    paths = [tmp_path / f"{name}.{kind}" for name in "ba"]
    for path, fee in zip(paths, [pa.array([1], pa.int32()), pa.array([2.5])], strict=True):
        if kind == "csv":
            save(f"fee\n{fee[0]}\n", path.name)
        else:
            pyarrow.parquet.write_table(pa.table({"fee": fee}), path)
    with open_files(
        Table(file=tmp_path / f"*.{kind}"), {p: p.name for p in paths}, {}, Deadline()
    ) as rows:
        batches = list(rows.batches(rows.columns))
        assert [batch["fee"].to_pylist() for batch in batches] == [[1], [2.5]]
        assert [list(rows.batches(rows.columns, only=p)) for p in paths] == [[b] for b in batches]


def test_headers_take_the_spelling_that_the_table_has(save):
    path = save("ORDER ID,Due,NET  fee,Other\n1,2026-01-01,2,x\n")
    found = read(path, known={"order_id": "bigint"}, cursor="due", columns={"Net Fee": "text"})
    assert list(found.types) == ["order_id", "due", "Net Fee", "Other"]


def test_the_files_of_a_glob_may_differ_in_everything(save, tmp_path):
    save("id,Fee,note\n1,2,x\n", "1.csv")
    save("FEE ; ID\n2,50;2\n", "2.csv")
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
