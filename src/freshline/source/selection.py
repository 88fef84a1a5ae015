"""Which of a source's columns are loaded."""

import re
from collections.abc import Iterable, Sequence

from freshline.columns import Column, Kind
from freshline.config.tables import Table
from freshline.errors import FreshlineError, suggest
from freshline.source.contract import LastLoad

# These match the end of a name, so password_changed_by and secretary are ordinary columns.
_STORED_AS = (
    r"( ?(hash(ed)?|salt|digest|enc(rypted)?|plain|clear|text|value|old|new"
    r"|[bs]crypt|md5|sha|\d+))*$"
)
# They are compiled on first use, which is a table's first load.
_SECRET = (
    r"(pass ?(word|wd|phrase|code)|pwd|\b(pw|pass)(?= ?hash)|secret( ?(key|answer|token))?"
    r"|(api|private|access|encryption) ?key|(api|access|refresh|auth|session|reset) ?token"
    r"|security ?answer)" + _STORED_AS
)
_NUMBER = r" ?(number|num|no|nr)"
_ID_NUMBER = (
    r"(((?<!a)ssn|\bnino|\bnational ?(id|identity|insurance)|social ?security"
    rf"|(credit|debit) ?card|\biban|\bitin)({_NUMBER})?"
    r"|\b(card|cc|ni|nhs|tin|passport|social ?insurance|bank ?acc(oun)?t"
    rf"|driv(ers?|ing) ?licen[cs]e){_NUMBER}"
    rf"|\btax ?(payer ?)?((id|identification|file)({_NUMBER})?|{_NUMBER})"
    rf"|\b(cvv|cvc|card ?pan)){_STORED_AS}"
)
_A_FLAG = re.compile(r"(has|is|needs|must|use|uses|requires?) ")


def looks_private(column: Column, *, is_inferred: bool = False) -> bool:
    """Whether the name plainly marks a password, a secret, a card, a bank account or an id.

    Where the type `is_inferred` from text, such a number may well have been read as a number.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", column.name)
    words = " ".join(re.findall(r"[^\W_]+", spaced)).casefold()
    kinds = (Kind.TEXT, Kind.BINARY, *[Kind.INTEGER, Kind.DECIMAL] * is_inferred)
    is_marked = re.search(f"{_SECRET}|{_ID_NUMBER}", words)
    return column.type.kind in kinds and bool(is_marked) and not _A_FLAG.match(words)


def select_columns(
    declared: Sequence[Column], table: Table, last: LastLoad
) -> tuple[list[Column], list[str]]:
    """The columns to load, and the names of those left out because they look private."""
    chosen = [source_column(name, declared, table, "columns") for name in table.chosen_columns]
    chosen += [c for c in declared if chosen and c.name == table.file_column and c not in chosen]
    excluded = named_columns(table.exclude, declared, table, last, "exclude")
    named_columns(table.rename, declared, table, last, "rename")
    included = named_columns(table.include, declared, table, LastLoad(), "include")
    named = [*included, *table.chosen_columns, *table.column_types, *table.key, *table.mask]
    named += [table.cursor or "", *({*last.stored, *last.types} - set(last.gone))]
    allowed = {table.renamed(name).casefold() for name in named}
    columns = [column for column in chosen or declared if column.name not in excluded]
    private = [
        column.name
        for column in ([] if table.is_derived else columns)
        if table.renamed(column.name).casefold() not in allowed
        and looks_private(column, is_inferred=bool(table.file or table.plugin))
    ]
    columns = [column for column in columns if column.name not in private]
    _check_distinct([table.renamed(column.name) for column in columns])
    return columns, private


def named_columns(
    names: Iterable[str], declared: Sequence[Column], table: Table, last: LastLoad, setting: str
) -> set[str]:
    """The source's names for these columns. One that it has lost may be among them, but no typo."""
    lost = {name.casefold() for name in (*last.stored, *last.gone)}
    lost -= {name.casefold() for c in declared for name in (c.name, table.renamed(c.name))}
    present = {column.name.casefold() for column in declared}
    renamed = {table.renamed(column.name).casefold() for column in declared}

    def is_spare(name: str) -> bool:
        """A pattern's settings are for those of its tables that have the column."""
        return bool(table.pattern) and table.renamed(name).casefold() not in renamed

    return {
        source_column(name, declared, table, setting).name
        for name in names
        if name.casefold() in present
        or not (table.renamed(name).casefold() in lost or is_spare(name))
    }


def source_column(name: str, columns: Sequence[Column], table: Table, setting: str) -> Column:
    """The column that a setting calls by its name at the source or, failing that, its new one."""
    wanted = table.renamed(name).casefold()
    renamed = [column for column in columns if table.renamed(column.name).casefold() == wanted]
    if len(renamed) == 1 and all(name.casefold() != c.name.casefold() for c in columns):
        return renamed[0]
    return find_column(name, columns, setting)


def is_among(name: str, names: Iterable[str], table: Table) -> bool:
    """Whether a setting's `names` include a column, where the other columns are not yet known."""
    return table.renamed(name).casefold() in (table.renamed(each).casefold() for each in names)


def may_be_used(name: str, table: Table) -> bool:
    """Whether a column's values may be needed, where the other columns are not yet known."""
    name_in_sql = name.replace('"', '""').casefold()
    if name_in_sql in f"{table.where or ''} {table.ready and table.ready.sql}".casefold():
        return True
    is_chosen = not table.chosen_columns or is_among(name, table.chosen_columns, table)
    return is_chosen and not is_among(name, table.exclude, table)


def _check_distinct(names: list[str]) -> None:
    if not names:
        raise FreshlineError("There are no columns to load.")
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise FreshlineError(
            f"Two columns are named {repeated}.",
            remedy="Give one of them another name, with `rename` or in `sql`.",
        )


def find_column(name: str, columns: Sequence[Column], setting: str) -> Column:
    """The column that a setting names; in any letter case, where only one fits."""
    exact = [column for column in columns if column.name == name]
    alike = exact or [column for column in columns if column.name.casefold() == name.casefold()]
    if not exact and len(alike) != 1:
        hint = suggest(name, (column.name for column in columns))
        raise FreshlineError(f"`{setting}` names '{name}', which is not a column here.{hint}")
    return alike[0]
