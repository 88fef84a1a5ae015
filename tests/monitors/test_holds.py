"""Damage that is held with no settings, and what is not."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from freshline.load.monitors import arrivals
from freshline.load.monitors.sampling import Sampler
from tests.load.rig import WAREHOUSES, only
from tests.monitors.shop import Shop, changed, in_cents, is_quiet

one = only(["sqlite"], ["duckdb"])
DAMAGE = {
    "null": ({"amount": None}, "amount: 100% of the"),
    "half null": ({"branch": lambda r: r["branch"] if r["id"] % 2 else None}, "are empty"),
    "blank": ({"receipt": ""}, "receipt: 100% of the"),
    "zero": ({"amount": 0}, "are zero"),
    "negative": ({"amount": lambda r: -r["amount"]}, "are negative"),
    "constant": ({"quantity": 1}, "all have one value"),
    "one branch": ({"branch": "Unknown"}, "branch=Unknown"),
    "cents": ({"amount": in_cents}, "About 100 times as much."),
    "thousands": ({"amount": lambda r: round(r["amount"] / 100, 2)}, "About 100 times less."),
    "swapped": (
        {"amount": lambda r: r["quantity"], "quantity": lambda r: int(r["amount"])},
        "The columns look swapped.",
    ),
    "swapped texts": ({"branch": lambda r: r["receipt"], "receipt": lambda r: r["branch"]}, "new"),
    "codes": ({"branch": lambda r: r["branch"][::-1].title()}, "have values that are new"),
    "pattern": ({"receipt": lambda r: r["receipt"][2:]}, "a new pattern"),
    "1970": ({"sold_at": lambda r: datetime(1970, 1, 21, 0, 0, r["id"] % 60)}, "dated 1970"),
    "ahead": ({"sold_at": lambda r: r["sold_at"] + timedelta(365)}, "dated far ahead"),
    "due in 1970": ({"due": date(1970, 1, 1)}, "due: 100% of the"),
}


@one
def test_each_kind_of_damage_is_held_on_the_second_load_and_stays_out_of_the_baseline(rig):
    shop = Shop(rig)
    live, good = rig.ids(), shop.next_day()
    for name, (changes, words) in DAMAGE.items():
        shop.insert([changed(row, changes) for row in good])
        for _ in range(1 + (name == "cents")):
            step = shop.run()
            assert step.outcome == "held" and words in step.message, (name, step.message)
        shop.take_back(good[0]["id"])
    assert rig.ids() == live
    shop.insert(good)
    assert is_quiet(shop.run())


@only(["duckdb"], WAREHOUSES)
def test_in_every_warehouse(rig):
    shop = Shop(rig, days=22, rows=40)
    assert is_quiet(shop.deliver())
    good = shop.next_day()
    shop.insert([changed(row, {"amount": in_cents, "due": date(1970, 1, 1)}) for row in good])
    shop.insert(
        [
            changed(row, {"id": lambda r: -r["id"], "amount": in_cents, "due": date(1970, 1, 1)})
            for row in good
        ]
    )
    rig.source.run("update t set receipt = null where id > 0 and id < 600")
    message = shop.run().message
    assert all(words in message for words in ("100 times", "1970", "repeat", "receipt: 100%"))


@one
@pytest.mark.parametrize(
    "table",
    [
        {"without": ["sold_at", "due"]},
        {"without": ["id"]},
        {"primary_key": False},
        {"mode": "append", "cursor": "id"},
        {"mode": "upsert", "key": "id", "cursor": "sold_at"},
        {"mode": "archive", "cursor": "sold_at"},
        {"mode": "window", "cursor": "sold_at", "keep": "21d"},
    ],
    ids=str,
)
def test_in_every_kind_of_table(rig, table):
    shop = Shop(rig, days=21, rows=40, **table)
    assert is_quiet(shop.deliver())
    step = shop.deliver(amount=in_cents)
    assert step.outcome == "held" and "About 100 times as much." in step.message


@one
@pytest.mark.parametrize(
    "table", [{}, {"without": ["sold_at", "due"]}, {"primary_key": False}], ids=str
)
def test_a_day_that_is_imported_again_with_new_ids(rig, table):
    shop = Shop(rig, **table)
    yesterday = shop.next_day()
    shop.insert(yesterday)
    assert is_quiet(shop.run())
    shop.insert([row | {"id": row["id"] + 10_000} for row in yesterday] + shop.next_day())
    step = shop.run()
    assert step.outcome == "held"
    assert f"{len(yesterday)} of the" in step.message and "apart from id" in step.message


@only(["sqlite"], WAREHOUSES)
def test_a_large_table_without_a_time_is_searched_only_near_the_new_rows(rig, monkeypatch):
    monkeypatch.setattr(arrivals, "SMALL_TABLE", 100)
    conditions, sharing = [], Sampler.sharing
    monkeypatch.setattr(
        Sampler, "sharing", lambda *given: conditions.append(sharing(*given)) or conditions[-1]
    )
    shop = Shop(rig, without=["sold_at", "due"])
    yesterday = shop.next_day()
    shop.insert(yesterday)
    assert is_quiet(shop.run())
    shop.insert([row | {"id": row["id"] + 10_000} for row in yesterday])
    assert f"{len(yesterday)} of the {len(yesterday)} new rows repeat" in shop.run().message
    assert conditions and "1 = 1" not in conditions


@one
def test_the_message_is_in_the_users_terms_and_accepting_teaches(rig):
    shop = Shop(rig, days=56)
    rows = [changed(row, {"amount": in_cents}) for row in shop.next_day(60)]
    shop.insert(rows)
    average = sum(row["amount"] for row in rows) / 60
    said = f"amount: the 60 new rows average {average:,.0f}; the last 8 weeks averaged "
    assert shop.run().message.startswith(said)
    assert shop.run("t", accept=True).outcome == "updated"
    assert is_quiet(shop.deliver(amount=in_cents))
    assert shop.deliver(amount=lambda row: row["amount"] * 10_000).outcome == "held"


@one
def test_consent_to_one_fault_does_not_cover_another(rig):
    shop = Shop(rig)
    assert shop.deliver(amount=in_cents).outcome == "held"
    rig.source.run(f"update t set branch = null where sold_at >= '{shop.date}'")
    assert shop.run("t", accept=True).outcome == "held"


@one
def test_what_is_normal_is_not_held(rig):
    shop = Shop(rig)
    sale = {"amount": lambda row: round(row["amount"] * Decimal("0.7"), 2)}
    new_branch = {"branch": lambda row: row["branch"] if row["id"] % 3 else "Airport"}
    for size, changes in ((None, sale), (200, {}), (12, {}), (0, {}), (90, new_branch)):
        assert shop.deliver(size, **changes).outcome.is_good
    late = [row | {"branch": "Hilltop"} for row in shop.sales(40)]
    assert shop.deliver().outcome == "updated"
    shop.insert([row | {"sold_at": row["sold_at"] - timedelta(3)} for row in late])
    assert shop.run().outcome == "updated"


@one
def test_nothing_is_said_of_too_few_rows(rig):
    shop = Shop(rig, days=10, rows=5)
    assert is_quiet(shop.deliver(amount=in_cents, branch=None))


@one
def test_an_hour_is_compared_with_the_same_hour_of_other_days(rig):
    shop = Shop(rig, days=8, rows=300, without=["receipt", "due"])
    rig.source.run("alter table t add hour int", "update t set hour = strftime('%H', sold_at)")
    shop.columns["hour"] = "int"
    assert shop.run().outcome == "updated"
    day = [row | {"hour": row["sold_at"].hour} for row in shop.next_day()]
    for hour in (8, 9):
        shop.insert([row for row in day if row["hour"] == hour])
        assert shop.run().outcome == "updated"
    shop.insert([changed(row, {"amount": in_cents}) for row in day if row["hour"] == 10])
    assert shop.run().message.startswith("amount: ")
    assert shop.run("t", accept=True).outcome == "updated"
    shop.insert([changed(row, {"amount": in_cents}) for row in day if row["hour"] == 11])
    assert shop.run().outcome == "updated"


@one
@pytest.mark.parametrize("key", [True, False])
def test_a_rewrite_of_old_values_that_never_change(rig, key):
    shop = Shop(rig, primary_key=key)
    for _ in range(2):
        assert is_quiet(shop.deliver())
    rig.source.run("update t set amount = round(amount + 1, 2) where id % 200 = 0")
    assert is_quiet(shop.run())
    rig.source.run("update t set amount = round(amount + id % 7, 2) where id < 900")
    step = shop.run()
    assert step.outcome == "held" and "changed rows are old ones" in step.message
    assert shop.run("t", accept=True).outcome == "updated"
    rig.source.run("update t set amount = round(amount + id % 5, 2) where id < 900")
    assert is_quiet(shop.run())


@one
def test_values_that_always_change_may_but_not_to_another_unit(rig):
    shop = Shop(rig, days=5, without=["sold_at", "due"])
    for turn in range(7):
        rig.source.run(f"update t set quantity = 1 + (quantity + id + {turn}) % 5")
        assert is_quiet(shop.run())
    rig.source.run("update t set amount = round(amount * 100)")
    assert "About 100 times as much." in shop.run().message


@only(["duckdb"], ["duckdb"])
def test_a_large_table_that_is_rewritten_is_judged_too(rig, monkeypatch):
    monkeypatch.setattr("freshline.load.plan.LARGE_TABLE_ROWS", 500)
    shop = Shop(rig)
    rig.source.run("update t set amount = amount * 100")
    assert "amount: " in shop.run().message
    rig.source.run("update t set amount = amount / 100, receipt = 'X' || substr(receipt, 2)")
    step = shop.deliver(quantity=0)
    assert step.outcome == "held" and "quantity: 100% of the" in step.message


@one
def test_a_drain_is_held_but_a_source_that_keeps_a_few_weeks_is_not(rig):
    shop = Shop(rig, days=14)
    for size in (45, 44, 43, 42, 41, 40):
        rig.source.run(f"delete from t where sold_at < '{shop.date - timedelta(12)}'")
        assert shop.deliver(size).outcome == "updated"
    outcomes = []
    for _ in range(2):
        ids = rig.source.column("select id from t order by id")
        rig.source.run(f"delete from t where id < {ids[len(ids) * 15 // 100]}")
        outcomes.append((step := shop.run()).outcome)
    assert outcomes == ["updated", "held"] and "in 2 loads in a row" in step.message


@one
def test_a_short_list_that_is_cut(rig):
    rig.numbered(12)
    rig.table()
    rig.run()
    rig.source.run("delete from t where id > 2")
    assert "The source has 2 rows; the last good load had 12" in rig.run().message
    rig.table(monitor="off")
    assert rig.run().outcome == "updated"


@one
def test_a_problem_is_judged_where_it_enters(rig):
    shop = Shop(rig)
    rig.table("copy", sql="select * from t")
    shop.run()
    assert shop.deliver(amount=in_cents).outcome == "blocked"
    assert shop.run("t", accept=True).outcome == "updated"
    assert is_quiet(shop.run("copy"))


@one
def test_settings(rig):
    shop = Shop(rig)
    rig.settings["monitor"] = {"ignore": ["amount", "elsewhere"]}
    assert is_quiet(shop.deliver(amount=in_cents))
    rig.table(monitor="warn")
    step = shop.deliver(amount=None, quantity=0)
    assert step.outcome == "updated"
    assert [text.split(":")[1] for text in step.warnings] == [" quantity"]
    rig.settings["monitor"] = "off"
    rig.table()
    assert is_quiet(shop.deliver(branch=None))
    rig.table(monitor={"level": "hold", "time": "due"})
    assert shop.deliver(receipt=None).outcome == "held"
    rig.table(monitor={"ignore": "amont"})
    assert "Did you mean 'amount'?" in shop.run().message
    rig.table(monitor={"time": "amount"})
    assert "`monitor.time` names amount" in shop.run().message


@one
def test_the_profile_holds_no_values_and_forgets_an_excluded_column(rig):
    shop = Shop(rig)
    assert is_quiet(shop.deliver())
    kept = " ".join(map(str, rig.warehouse.rows("select * from _freshline_tables")))
    assert "batches" in kept and '"branch":{' in kept
    assert not any(
        value in kept
        for value in rig.source.column("select branch from t union select receipt from t")
    )
    rig.table(exclude="branch")
    step = shop.deliver(amount=in_cents)
    assert step.outcome == "held", step.message
    assert shop.run("t", accept=True).outcome == "updated"
    assert '"branch":{' not in rig.warehouse.value("select summary from _freshline_tables")


@only(["duckdb"], ["duckdb"])
def test_nan_counts_as_empty(rig):
    rig.source.run("create table t as select i as id, (i % 17)::double as v from range(600) r(i)")
    rig.table()
    assert is_quiet(rig.run())
    rig.source.run("insert into t select i, 'nan' from range(600, 700) r(i)")
    assert "v: 100% of the 100 new rows are empty" in rig.run().message


@only(["duckdb"], ["duckdb"])
def test_a_large_undated_file_may_come_in_another_order(rig, monkeypatch):
    monkeypatch.setattr("freshline.load.plan.LARGE_TABLE_ROWS", 500)
    monkeypatch.setattr("freshline.load.monitors.watch.SMALL_TABLE", 500)
    monkeypatch.setattr("freshline.load.monitors.learning.SMALL_TABLE", 500)
    rig.table(file="t.csv")

    def deliver(numbers, factor=1):
        lines = (f"{n},{n * n},{(20 + n % 13) * factor}\n" for n in numbers)
        (rig.folder / "t.csv").write_text(f"n,square,amount\n{''.join(lines)}")
        return rig.run()

    deliver(range(20_000))
    assert is_quiet(deliver(range(20_100, 0, -1)))
    assert deliver(range(20_200), factor=100).message.startswith("amount: ")


@one
def test_a_busy_day_of_a_sparse_table_has_one_date(rig):
    rig.source.run("create table t(id int primary key, day date, weekday int, amount int)")
    days = [date(2026, 3, 2) + timedelta(n // 5) for n in range(300)] + [date(2026, 5, 1)] * 14
    rows = [(n, day, day.weekday(), 50 + n % 17) for n, day in enumerate(days)]
    rig.table()
    for part in (rows[:300], rows[300:]):
        rig.source.insert("t", part)
        assert is_quiet(rig.run())
