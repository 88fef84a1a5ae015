"""Those of the loader's own tests that send ClickHouse the most unusual SQL."""

import pytest

from freshline import UsageError
from tests.load import (
    test_checks,
    test_diff,
    test_history,
    test_history_model,
    test_increments,
    test_model,
    test_together,
    test_undo,
)
from tests.load.rig import only
from tests.monitors import test_holds

from_sqlite = only(["sqlite"], ["clickhouse"])


@from_sqlite
@pytest.mark.parametrize("variant", ["full without a key", "upsert"])
def test_the_table_matches_the_model(rig, variant, monkeypatch):
    test_model.test_the_table_matches_the_model(rig, variant, 0, monkeypatch)


@from_sqlite
def test_history_matches_its_model(rig):
    variant = next(name for name in test_history_model.VARIANTS if "log" in name)
    test_history_model.test_the_table_matches_the_model(rig, variant, 0)


@from_sqlite
def test_past_versions_follow_a_rename_a_mask_and_an_exclude(rig):
    test_history.test_past_versions_follow_a_rename_a_mask_and_an_exclude(rig)


@from_sqlite
def test_upsert_takes_the_highest_version_of_a_repeated_key(rig):
    test_increments.test_upsert_takes_the_highest_version_of_a_repeated_key(rig, 1)


@from_sqlite
def test_a_diff_has_counts_and_neither_quarantine_nor_undo_is_offered(rig):
    test_undo.loaded(rig, 2, mode="append", cursor="day")
    assert (test_diff.diff(rig).added, test_diff.diff(rig).rows_before) == (5, 5)
    with pytest.raises(UsageError, match="keeps no rows for an undo"):
        test_undo.undo(rig)
    check = {"between": {"column": "amount", "max": 30}}
    rig.tables["t"]["checks"] = [check]
    for number, added in ((3, 5), (4, 10)):
        test_undo.day(rig, number)
        assert (rig.run().outcome, test_diff.diff(rig).added) == ("held", added)
    check["level"] = "quarantine"
    assert "cannot set rows aside" in rig.run().message


@only(["duckdb"], ["clickhouse"])
def test_checks_compare_values_exactly(rig):
    test_checks.test_values_are_compared_exactly_and_null_passes(rig)


@from_sqlite
def test_a_relationship_matches_keys_of_unlike_types(rig):
    test_checks.test_a_relationship_is_a_need_and_holds_by_default(rig)


@only(["duckdb"], ["clickhouse"])
def test_a_diff_has_columns_totals_and_samples(rig):
    test_diff.test_counts_columns_totals_and_samples(rig, True)


@only(["duckdb"], ["clickhouse"])
def test_the_monitors_hold_what_is_unlike_the_past(rig):
    test_holds.test_in_every_warehouse(rig)


@from_sqlite
def test_lookback_keeps_a_row_that_moves_back(rig):
    test = test_together.test_lookback_keeps_a_row_that_takes_the_place_of_a_deleted_older_one
    test(rig, "primary key", {})
