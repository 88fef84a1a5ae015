"""The `python` source, as a user's file of functions meets it."""

import json
import os
import sys
import textwrap
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import psutil
import pytest

from freshline import ConfigError
from freshline.testing import SourceContract
from tests.support import missing

FEEDS = """
from datetime import date
from decimal import Decimal

def rates():
    yield {"id": 1, "day": date(2026, 3, 1), "rate": Decimal("1.0000000000000000001")}
    yield [{"id": 2, "day": date(2026, 3, 2), "rate": 5_000_000_000, "tags": ["é"]}]
"""


class TestPython(SourceContract):
    key, cursor = "id", "day"

    @pytest.fixture
    def table(self, tmp_path):
        (tmp_path / "feeds.py").write_text(FEEDS, encoding="utf-8")
        return {"python": "feeds.py:rates"}

    @pytest.fixture
    def add_row(self, tmp_path):
        longer = FEEDS + '    yield {"id": 3, "day": date(2026, 3, 3)}\n'
        return lambda: (tmp_path / "feeds.py").write_text(longer, encoding="utf-8")

    @pytest.fixture
    def rows(self):
        exact = Decimal("1.0000000000000000001")
        return [
            {"id": 1, "day": date(2026, 3, 1), "rate": exact, "tags": None},
            {"id": 2, "day": date(2026, 3, 2), "rate": 5_000_000_000, "tags": '["é"]'},
        ]


@pytest.fixture
def run(trial, tmp_path):
    def run(code, outcome="updated", python="feeds.py:rows", **settings):
        (tmp_path / "feeds.py").write_text(textwrap.dedent(code), encoding="utf-8")
        trial.tables["t"] = {"python": python, **settings}
        return trial.run(outcome=outcome)

    return run


def test_a_dlt_resource_works_as_it_is(run, trial):
    code = """
        import os, dlt

        @dlt.resource(primary_key="id", write_disposition="merge")
        def rows(kind="bug", updated=dlt.sources.incremental("updated", "2026")):
            assert os.environ["RUNTIME__DLTHUB_TELEMETRY"] == "false"
            yield [{"id": n, "updated": f"2026-03-0{n}T10:00:00Z", "kind": kind} for n in (1, 2)]

        @dlt.source
        def tracker():
            return rows, dlt.resource([{"id": 1}], name="people")
    """
    run(code, mode="upsert", key="id", cursor="updated")
    assert trial.rows("select * from t order by id") == [
        {"id": n, "updated": datetime(2026, 3, n, 10, tzinfo=UTC), "kind": "bug"} for n in (1, 2)
    ]
    assert "several resources: rows, people" in run(code, "failed", "feeds.py:tracker").message


def test_a_function_may_return_a_frame_and_takes_typed_arguments(run, trial):
    code = """
        import duckdb
        def rows(count):
            return duckdb.sql(f"select range as n, [range] as list from range({count + 1})")
    """
    run(code, python={"function": "feeds:rows", "args": {"count": 1}})
    assert trial.rows() == [{"n": 0, "list": "[0]"}, {"n": 1, "list": "[1]"}]


def test_a_row_is_taken_as_it_was_when_it_was_given(run, trial):
    code = """
        def rows():
            row = {"id": 0, "about": {"tags": []}}
            for row["id"] in (1, 2):
                row["about"]["tags"][:] = [row["id"]]
                yield row
    """
    run(code)
    assert trial.rows() == [{"id": n, "about": f'{{"tags":[{n}]}}'} for n in (1, 2)]
    assert "with no name" in run("def rows(): yield {'id': 1, '': 2}", "failed").message


def test_categories_as_polars_keeps_them(run, trial):
    code = """
        import pyarrow as pa
        def rows():
            words = pa.array(["a", "b"], pa.string_view())
            return pa.table({"kind": pa.DictionaryArray.from_arrays([1, None], words)})
    """
    run(code)
    assert trial.rows() == [{"kind": "b"}, {"kind": None}]


def test_a_pandas_frame_loses_no_index_of_dates_and_no_column(run, trial, monkeypatch):
    # Only the function's process gets pandas, which changes what pyarrow does.
    if not (folder := Path(sys.prefix, "pandas")).is_dir():
        missing("`make test` installs pandas")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    code = f"import sys; sys.path.append({str(folder)!r})\n"
    code += "import pandas as pd\ndef rows(): return pd.{}"
    run(code.format("Series([5], pd.to_datetime(['2026-03-01']), name='v')"))
    assert trial.rows() == [{"index": datetime(2026, 3, 1), "v": 5}]
    twice = code.format("DataFrame([[1, 2, {}]], columns=['v', 'v', 'w'])")
    assert "two columns of the same name" in run(twice, "failed").message


def test_since_asks_only_for_new_rows_until_a_column_appears(run, trial, tmp_path):
    code = """
        def rows(after):
            print(repr(after), file=open("asked", "a"))
            return [{{"id": n, **{more}}} for n in range(1, {last} + 1) if n > (after or 0)]
    """
    python = {"function": "feeds.py:rows", "since": "after"}
    settings = {"python": python, "mode": "append", "cursor": "id"}
    run(code.format(last=2, more={}), **settings)
    assert not run(code.format(last=2, more={}), "unchanged", **settings).warnings
    assert run(code.format(last=3, more={}), **settings).rows_read == 1
    run(code.format(last=4, more={"v": "x"}), **settings)
    assert trial.rows() == [{"id": n, "v": "x"} for n in (1, 2, 3, 4)]
    assert trial.is_verified()
    assert (tmp_path / "asked").read_text().split() == ["None", "2", "2", "3", "None", "None"]


@pytest.mark.parametrize(
    ("last_line", "outcome", "said"),
    [
        ("1 / 0", "failed", "feeds.py:rows failed at line 5. ZeroDivisionError"),
        ("sys.exit(0)", "failed", "SystemExit"),
        ("os._exit(0)", "failed", "ended before its last row, with status 0"),
        ("yield 1, 2", "failed", "gave a tuple"),
        ("raise Waiting('Not yet.')", "waiting", "Not yet."),
    ],
)
def test_stopping_early_never_passes_for_the_end(run, trial, last_line, outcome, said):
    code = f"""import os, sys
from freshline.errors import Waiting
def rows():
    yield from ({{"id": n}} for n in range(6000))
    {last_line}
"""
    assert said in run(code, outcome).message
    assert not trial.recorded_rows()


def test_mistakes_in_naming_the_function(run):
    assert "Did you mean 'row'?" in run("def row(): pass", "failed").message
    assert "There is no file" in run("", "failed", "other.py:rows").message
    with pytest.raises(ConfigError, match=r"like feeds\.py:rates"):
        run("", python="feeds.py")


def test_a_function_that_hangs_is_ended(run):
    before = set(psutil.Process().children())
    code = "import time\ndef rows(): time.sleep(600)"
    assert "time limit" in run(code, "failed", timeout="1s").message
    assert set(psutil.Process().children()) <= before


def test_what_it_prints_goes_to_the_log_without_secrets(trial, tmp_path):
    (tmp_path / "feeds.py").write_text("def rows(token): print('using', token); yield {'id': 1}")
    args = {"token": "${FEED_TOKEN}"}
    trial.tables["t"] = {"python": {"function": "feeds.py:rows", "args": args}}
    (tmp_path / ".env").write_text("FEED_TOKEN=swordfish-1")
    assert json.loads(trial.run_apart().stdout)["outcome"] == "updated"
    stored = b"".join(p.read_bytes() for p in tmp_path.glob(".freshline/state.db*") if p.is_file())
    assert b"using ***" in stored and b"swordfish" not in stored
