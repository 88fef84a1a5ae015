"""An entry such as `erp_*: {from: erp.dbo.*}`, which stands for every table that it matches."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from freshline.config.sections import Sections
from freshline.config.tables import Table
from freshline.config.urls import DatabaseUrl
from freshline.config.values import Misplaced
from freshline.names import ALL_TABLES, BOOKKEEPING_PREFIX, TableName


class Presence(StrEnum):
    KNOWN = "known"
    NEW = "new"
    """It has appeared at the source, and no run has said so yet."""
    GONE = "gone"
    """It has vanished, and no run has said so yet."""


@dataclass(frozen=True)
class Listing:
    """What is known of the tables that a pattern matches."""

    tables: Mapping[str, Presence] = field(default_factory=dict)
    """By their names at the source."""
    problem: str = ""
    """Why none of them can be loaded in this run."""
    remedy: str = ""


@dataclass(frozen=True)
class Pattern:
    name: str
    entry: Table

    @property
    def source_table(self) -> TableName:
        return TableName.parse(self.entry.source_table)

    def matches(self, table: str) -> bool:
        """Whether it stands for the table of this name in its schema."""
        names = (table, str(TableName(self.source_table.schema, table)))
        is_excepted = any(_like(no, name) for no in self.entry.except_ for name in names)
        is_ours = table.lower().startswith(BOOKKEEPING_PREFIX)
        return bool(_like(self.source_table.name, table)) and not (is_excepted or is_ours)

    def step_of(self, table: str) -> str:
        return self.name.replace("*", _starred(self.source_table.name, table))

    def table_of(self, step: str) -> str | None:
        """The table that would be loaded by a step of this name."""
        if not _like(self.name, step, re.NOFLAG) or "*" in step:
            return None
        table = self.source_table.name.replace("*", _starred(self.name, step))
        return table if self.matches(table) else None

    def member(self, table: str) -> Table:
        entry, schema = self.entry, self.source_table.schema
        settings = {"from_": f"{entry.source}.{TableName(schema, table).spelled}", "except_": ()}
        if entry.to:
            to, part = TableName.parse(entry.to), _starred(self.source_table.name, table)
            settings["to"] = TableName(to.schema, to.name.replace("*", part)).spelled
        return entry.of_pattern(self.name, settings)


def _like(pattern: str, name: str, flags: re.RegexFlag = re.IGNORECASE) -> bool:
    """`*` stands for any text. The pieces are found in turn, so no name takes long."""
    *pieces, last = map(re.escape, pattern.split("*"))
    inner = "".join(f"(?>.*?{piece})" for piece in pieces[1:])
    whole = f"{pieces[0]}{inner}.*{last}" if pieces else last
    return bool(re.fullmatch(whole, name, flags | re.DOTALL))


def _starred(pattern: str, name: str) -> str:
    before, _, after = pattern.partition("*")
    return name[len(before) : len(name) - len(after)]


def patterns_among(entries: Mapping[str, Table]) -> dict[str, Pattern]:
    found = {}
    for name, entry in entries.items():
        written, keys = entry.source_table, ("tables", name)
        # A table that has a star in its name is written in double quotes.
        has_star = "*" in re.sub(r'"[^"]*"', "", written)
        if not (has_star and ("*" in name or entry.except_ or written.endswith("*"))):
            if entry.except_:
                raise Misplaced("except belongs to a `from` with *, as in erp.dbo.*", *keys)
            continue
        try:
            names = [TableName.parse(text) for text in filter(None, (written, entry.to))]
        except ValueError as error:
            raise Misplaced(str(error), *keys) from None
        if name.count("*") != 1 or any(
            n.name.count("*") != 1 or "*" in (n.schema or "") for n in names
        ):
            raise Misplaced(
                "A pattern has one * in its name, and one in the table's part of `from` and of "
                f"any `to`, as in {entry.source}_*: {{from: {entry.source}.sales.*}}",
                *keys,
            )
        found[name] = Pattern(name, entry)
    return found


class Expansion:
    """A configuration's entries, with the tables of each pattern in its place.

    A pattern with no known table is itself a step, which fails and says why.
    """

    def __init__(
        self,
        config: Sections,
        entries: Mapping[str, Table],
        listings: Mapping[str, Listing],
        steps: Iterable[str],
    ) -> None:
        """The `steps` that fit a pattern are taken to exist, so that they can be named early."""
        self.patterns = patterns_among(entries)
        self._config = config
        own = {name: entry for name, entry in entries.items() if name not in self.patterns}
        self._taken = {*own, *config.actions, *config.jobs, ALL_TABLES}
        self._filled: dict[str, tuple[str, Table]] = {}
        self._loaded: dict[str, list[tuple[str, Table]]] = {}
        for name, entry in own.items():
            self._note(name, entry)
        self.tables: dict[str, Table] = {}
        self.left_out: dict[str, list[str]] = {name: [] for name in self.patterns}
        """For each pattern: why some of its tables have no step."""
        listed = {name: listings.get(name, Listing()).tables for name in self.patterns}
        ordered = sorted(self.patterns.values(), key=_precedence)
        found = {p.name: dict(self._members(p, listed[p.name])) for p in ordered}
        # The longest name is the likeliest to be meant.
        for name in sorted(found, key=len, reverse=True):
            pattern = self.patterns[name]
            named = (pattern.table_of(step) for step in steps if step not in self._taken)
            found[name] |= self._members(pattern, filter(None, named))
        for name, entry in entries.items():
            if name in self.patterns:
                self.tables |= found[name] or {name: entry.of_pattern(name, {})}
            else:
                self.tables[name] = entry

    def _members(self, pattern: Pattern, tables: Iterable[str]) -> Iterator[tuple[str, Table]]:
        for table in sorted(set(filter(pattern.matches, tables))):
            step, member = pattern.step_of(table), pattern.member(table)
            if any(
                name == step
                or self._target(name, other) == self._target(step, member)
                or other.hides_columns
                for name, other in self._loaded.get(self._origin(member), ())
            ):
                # It has an entry of its own. A second copy would show what that one hides.
                continue
            if why := self._unfit(step, member):
                self.left_out[pattern.name].append(
                    f"{member.from_} is not loaded, because {why}. "
                    "Give it an entry of its own, or list it under `except`."
                )
                continue
            self._note(step, member)
            yield step, member

    def _unfit(self, step: str, member: Table) -> str:
        target = self._target(step, member)
        is_reserved = target.rpartition(".")[2].startswith(BOOKKEEPING_PREFIX)
        if not (step.strip() and step.isprintable()) or "*" in step or is_reserved:
            return f"{step!r} cannot be used as a name"
        if step in self._taken:
            return f"the name {step} is taken"
        name, other = self._filled.get(target, ("", member))
        is_tagged_apart = other.tag != member.tag and other.tag.keys() == member.tag.keys()
        return f"'{name}' fills the same table" if name and not is_tagged_apart else ""

    def _note(self, name: str, entry: Table) -> None:
        self._taken.add(name)
        self._filled[self._target(name, entry)] = name, entry
        if entry.source_table:
            self._loaded.setdefault(self._origin(entry), []).append((name, entry))

    def _target(self, name: str, entry: Table) -> str:
        return (
            _folded(entry.to, self._config.warehouse.url.default_schemas)
            if entry.to
            else name.casefold()
        )

    def _origin(self, entry: Table) -> str:
        source = self._config.sources.get(entry.source or "")
        schemas = unnamed_schemas(source.url) if source else []
        return f"{entry.source} {_folded(entry.source_table, schemas)}"


def _precedence(pattern: Pattern) -> tuple[bool, int]:
    """Where patterns overlap, one that hides columns has the table, or else the narrower one."""
    return not pattern.entry.hides_columns, -len(pattern.source_table.name)


def unnamed_schemas(url: DatabaseUrl) -> list[str]:
    """Where a source may look for a table that is named without its schema, case-folded."""
    if url.is_built_in:
        return url.default_schemas
    return ["public", "dbo", "main", (url.user or "").casefold()]


def _folded(name: str, default_schemas: list[str]) -> str:
    """One spelling for the ways to write a table's name."""
    schema, _, rest = name.replace('"', "").casefold().partition(".")
    return rest if rest and schema in default_schemas else name.replace('"', "").casefold()


def named_steps(config: Sections, entries: Mapping[str, Table]) -> list[str]:
    """The steps that some part of the configuration names."""
    names = [need for entry in entries.values() for need in entry.needs]
    checks = (check for entry in entries.values() for check in entry.checks)
    names += [check.relationships.to for check in checks if check.relationships]
    for action in config.actions.values():
        names += [*action.needs, *action.work.named_steps()]
    return list(
        dict.fromkeys([*names, *(step for job in config.jobs.values() for step in job.run)])
    )
