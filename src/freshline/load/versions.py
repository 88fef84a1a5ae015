"""Mode `upsert`: reducing the staged rows to the latest version of each key."""

from collections.abc import Sequence

from freshline.columns import Column
from freshline.databases.session import Session
from freshline.errors import FreshlineError
from freshline.source.snapshot import Snapshot
from freshline.warehouse.target import Target


def is_unique(source: Snapshot) -> bool:
    """Whether the source's own primary key rules out a repeated key."""
    return bool(source.primary_key) and set(source.primary_key) <= set(source.key)


def _repeats(session: Session, key: Sequence[Column], rows: str) -> bool:
    select = f"select 1 from {rows} group by {session.dialect.grouping(key)} having count(*) > 1"
    return bool(session.fetch(session.dialect.limited(select, 1)))


def latest_versions(target: Target, source: Snapshot, staged: str) -> str:
    """A staged table with one row for each key: the one with the highest cursor."""
    session, dialect = target.session, target.dialect
    assert source.cursor
    columns, key, (cursor,) = (target.own(c) for c in (source.columns, source.key, [source.cursor]))
    if is_unique(source) or not _repeats(session, key, staged):
        return staged
    names, identity, value = (
        dialect.names(columns),
        dialect.key_digest(key),
        dialect.operand(cursor),
    )
    newest_first = f"case when {value} is null then 1 else 0 end, {value} desc"
    window = f"over (partition by {identity} order by {newest_first})"
    newest = session.scratch(
        "newest",
        f"select * from (select {names}, rank() {window} as _fl_rank,"
        f" row_number() {window} as _fl_copy from {staged}) ranked where _fl_rank = 1",
    )
    shown = ", ".join(f"min({dialect.as_text(dialect.operand(c), c.type)})" for c in (*key, cursor))
    conflicts = f"select {shown} from {newest} group by {identity}"
    conflicts += f" having count(distinct {dialect.digest(columns)}) > 1"
    if found := session.fetch(dialect.limited(conflicts, 1)):
        *values, version = ("NULL" if value is None else value for value in found[0])
        named = ", ".join(f"{column.name} = {v}" for column, v in zip(key, values, strict=True))
        raise FreshlineError(
            f"The key {named} occurs more than once with the same {cursor.name} ({version}) "
            "but different values, so there is no telling which is the latest.",
            remedy="Correct the source, or choose a `key` and `cursor` that tell them apart.",
        )
    session.execute(f"delete from {newest} where _fl_copy > 1")
    return newest


def staged_keys(target: Target, source: Snapshot, staged: str, purpose: str) -> str:
    """The condition that a row has exactly a key that is now staged."""
    key = target.dialect.key_digest(target.own(source.key))
    keys = target.session.scratch(purpose, f"select {key} as _fl_key from {staged}", ["_fl_key"])
    return f"{key} in (select _fl_key from {keys})"


def same_keys(target: Target, source: Snapshot, staged: str) -> str:
    """A cheap condition that is true at least of the table's rows whose key is staged."""
    if target.dialect.joins_need_indexes:
        return f"{target.owned} and {staged_keys(target, source, staged, 'keys')}"
    quote = target.dialect.quote
    names = [quote(column.name) for column in target.own(source.key)]
    nulls = ", ".join(f"count(*) - count({name})" for name in names)
    counts = target.session.fetch(f"select {nulls} from {staged}")[0]
    equal = [
        f"k.{n} = {target.sql}.{n}" for n, nulls in zip(names, counts, strict=True) if not nulls
    ]
    if not equal:
        return target.owned
    return f"{target.owned} and exists (select 1 from {staged} k where {' and '.join(equal)})"


def drop_outdated(target: Target, source: Snapshot, staged: str, scope: str) -> int:
    """Unstage, and count, the rows that are older than the table's version of their key.

    Where a database holds one row for each key, that row is the truth even if it was back-dated.
    """
    if is_unique(source):
        return 0
    session, dialect = target.session, target.dialect
    assert source.cursor
    key, name = target.own(source.key), dialect.names(target.own([source.cursor]))
    held = session.scratch(
        "held",
        f"select {dialect.key_digest(key)} as _fl_id, {name} as _fl_cursor from {target.sql}"
        f" where {scope} and {name} is not null",
        indexed=["_fl_id"],
    )
    outdated = (
        f"{staged} where exists (select 1 from {held} where _fl_id = {dialect.key_digest(key)}"
        f" and ({name} is null or _fl_cursor > {name}))"
    )
    if not session.fetch(f"select count(*) from {outdated}")[0][0]:
        return 0
    if source.is_live and not _repeats(source.session, source.key, source.rows()):
        return 0
    return session.execute(f"delete from {outdated}")
