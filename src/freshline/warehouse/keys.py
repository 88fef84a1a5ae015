"""Matching staged rows with the table's, and with each other, by their keys."""

from collections.abc import Sequence

from freshline.columns import Column, Kind
from freshline.databases.session import Session
from freshline.errors import FreshlineError
from freshline.source.snapshot import Snapshot
from freshline.warehouse.table import Table


def has_repeats(source: Snapshot, key: Sequence[Column]) -> bool:
    groups = source.session.dialect.grouping(source.at_source(key))
    return _repeats(source.session, groups, source.rows())


def _repeats(session: Session, groups: str, rows: str) -> bool:
    select = f"select 1 from {rows} group by {groups} having count(*) > 1"
    return bool(session.fetch(session.dialect.limited(select, 1)))


def latest_versions(table: Table, source: Snapshot, staged: str) -> str:
    """A staged table with one row for each key: by the highest cursor, then the last file."""
    session, dialect = table.session, table.dialect
    columns, key = table.own(source.columns), table.own(source.key)
    cursor = table.own(filter(None, [source.cursor]))
    if source.is_unique() or not _repeats(session, dialect.grouping(key), staged):
        return staged
    identity, values = dialect.key_digest(key), map(dialect.operand, cursor)
    order = [f"case when {value} is null then 1 else 0 end, {value} desc" for value in values]
    order += [f"{source.order.name} desc"] if source.order else []
    window = f"over (partition by {identity} order by {', '.join(order) or identity})"
    newest = table.scratch(
        "newest",
        f"select * from (select {dialect.names(columns)}, rank() {window} as _fl_rank,"
        f" row_number() {window} as _fl_copy from {staged}) ranked where _fl_rank = 1",
    )
    shown = ", ".join(f"min({dialect.as_text(dialect.operand(c), c.type)})" for c in key + cursor)
    conflicts = f"select {shown} from {newest} group by {identity}"
    conflicts += f" having count(distinct {dialect.digest(columns)}) > 1"
    if found := session.fetch(dialect.limited(conflicts, 1)):
        texts = ["NULL" if value is None else value for value in found[0]]
        named = ", ".join(f"{column.name} = {v}" for column, v in zip(key, texts, strict=False))
        same = f"the same {cursor[0].name} ({texts[-1]}) but " if cursor else ""
        raise FreshlineError(
            f"The key {named} occurs more than once with {same}different values, "
            "so there is no telling which is the latest.",
            remedy="Correct the source, or choose a `key` and `cursor` that tell them apart.",
        )
    session.execute(f"delete from {newest} where _fl_copy > 1")
    return newest


def latest_deliveries(table: Table, source: Snapshot, staged: str) -> str:
    """A staged table with each row once, from the last file that has its key and cursor."""
    dialect, columns = table.dialect, table.own(source.columns)
    assert source.cursor
    names, digest = dialect.names(columns), dialect.digest(columns)
    order = f"{source.order.name} desc" if source.order else digest
    copy = f"row_number() over (partition by {digest} order by {order})"
    identity = dialect.key_digest(table.own(dict.fromkeys([*source.key, source.cursor])))
    rank = f"rank() over (partition by {identity} order by {order})" if source.order else "1"
    numbered = f"select {names}, {copy} as _fl_copy, {rank} as _fl_rank from {staged}"
    kept = f"select {names} from ({numbered}) c where _fl_copy = 1 and _fl_rank = 1"
    return table.scratch("once", kept)


def staged_keys(table: Table, key: Sequence[Column], staged: str) -> str:
    """The condition that a row has exactly a key that is staged."""
    digest = table.dialect.key_digest(table.own(key))
    keys = table.scratch("keys", f"select {digest} as _fl_key from {staged}", ["_fl_key"])
    return f"{digest} in (select _fl_key from {keys})"


def same_keys(table: Table, key: Sequence[Column], staged: str, also: str = "") -> str:
    """A cheap condition that is true at least of the table's rows whose key is staged.

    `also` may narrow it to those whose staged row, `k`, meets this condition.
    """
    if table.dialect.joins_need_indexes:
        return f"{table.owned} and {staged_keys(table, key, staged)}"
    names = [table.dialect.quote(column.name) for column in table.own(key)]
    nulls = ", ".join(f"count(*) - count({name})" for name in names)
    counts = table.session.fetch(f"select {nulls} from {staged}")[0]
    equal = [
        f"k.{n} = {table.sql}.{n}" for n, nulls in zip(names, counts, strict=True) if not nulls
    ]
    if not equal:
        return table.owned
    matches = " and ".join([*equal, f"({also})"] if also else equal)
    return f"{table.owned} and exists (select 1 from {staged} k where {matches})"


def or_staged_keys(table: Table, key: Sequence[Column], staged: str, scope: str) -> str:
    """`scope`, widened to the table's rows that have exactly a staged key."""
    is_staged = same_keys(table, key, staged)
    if not table.dialect.joins_need_indexes:
        is_staged += f" and {staged_keys(table, key, staged)}"
    return f"(({scope}) or ({is_staged}))"


def drop_outdated(table: Table, source: Snapshot, staged: str) -> int:
    """Unstage, and count, the rows that are older than the table's version of their key.

    Where a database holds one row for each key, that row is the truth even if it was back-dated.
    """
    if source.is_unique() or not source.cursor:
        return 0
    key = table.dialect.key_digest(table.own(source.key))
    name = table.dialect.names(table.own([source.cursor]))
    scope = same_keys(
        table, source.key, staged, f"k.{name} is null or k.{name} < {table.sql}.{name}"
    )
    held = table.scratch(
        "held",
        f"select {key} as _fl_id, {name} as _fl_cursor from {table.sql}"
        f" where {scope} and {name} is not null",
        indexed=["_fl_id"],
    )
    outdated = (
        f"{staged} where exists (select 1 from {held} where _fl_id = {key}"
        f" and ({name} is null or _fl_cursor > {name}))"
    )
    if not table.number(f"select count(*) from {outdated}"):
        return 0
    if source.is_current and not has_repeats(source, source.key):
        return 0
    return table.session.execute(f"delete from {outdated}")


def respell(table: Table, source: Snapshot, staged: str, identity: Sequence[Column]) -> int:
    """Give the table's keys the source's spelling, where the source takes both for one key.

    The warehouse compares keys exactly, so it would keep `abc` beside `ABC`.
    """
    caseless = table.own(column for column in identity if _ignores_case(source, column))
    if not caseless:
        return 0
    dialect, own = table.dialect, table.own(identity)
    exact = dialect.key_digest(own)
    folded = ", ".join(
        f"lower(rtrim({name})) as {name}" if column in caseless else name
        for column, name in ((column, dialect.quote(column.name)) for column in own)
    )
    spellings = ", ".join(f"{dialect.quote(c.name)} as _fl_{n}" for n, c in enumerate(caseless))

    def spelled(rows: str) -> str:
        inner = f"select {exact} as _fl_exact, {spellings}, {folded} from {rows}"
        return f"select {exact} as _fl_id, f.* from ({inner}) f"

    new = table.scratch("spelled", spelled(staged), ["_fl_id"])
    old = f"({spelled(f'{table.sql} where {table.owned}')})"
    values = ", ".join(f"n._fl_{n} as {dialect.quote(c.name)}" for n, c in enumerate(caseless))
    pairs = table.scratch(
        "pairs",
        f"select distinct o._fl_exact as _fl_old, {values} from {old} o"
        f" join {new} n on n._fl_id = o._fl_id where n._fl_exact <> o._fl_exact",
        ["_fl_old"],
    )
    if not table.number(f"select count(*) from {pairs}"):
        return 0
    # By the source's own comparison. If it has both spellings, they are two rows.
    groups = source.session.dialect.names(source.at_source(identity))
    if not source.is_unique(identity) and _repeats(source.session, groups, source.rows()):
        return 0
    on = f"{dialect.key_digest(own, 't.')} = s._fl_old and {table.owned}"
    return table.session.execute(dialect.update_from(table.sql, pairs, caseless, on))


def _ignores_case(source: Snapshot, column: Column) -> bool:
    # An enum and the like are text to us, but would refuse the word below.
    is_text = any(word in column.type.native.lower() for word in ("char", "text"))
    if not (source.is_current and column.type.kind is Kind.TEXT and is_text):
        return False
    if column.type.native.endswith("]"):
        return False
    name = source.session.dialect.names(source.at_source([column]))
    # A union has the collation of its column, and this one reads no row.
    word = f"select {name} from {source.relation.sql} where 1 = 0 union all select 'a'"
    return bool(source.session.fetch(f"select 1 from ({word}) w where {name} = 'A'"))
