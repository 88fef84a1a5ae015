"""Source tables whose rows are known in Python, so that the model never asks a database."""

import csv
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from tests.examples.estate import connect

ZONE = ZoneInfo("America/Chicago")
DAY = timedelta(days=1)
_NOTES = ("", "plain", 'O\'Brien, "Jr"', "naïve 図書館 📚", "back\\slash\ttab\nline", "NULL", None)


def at(day, hour=0, minute=0, fold=0):
    """A time on the examples' wall clock, in UTC."""
    return datetime.combine(day, time(hour, minute, fold=fold), ZONE).astimezone(UTC)


class Source:
    """`rows` is the truth, by id. `shown` is what a reader finds, which trouble may distort."""

    def __init__(self, rows=()):
        self.rows = dict(enumerate(rows, 1))
        self.shown = {}
        self.distort = None

    def publish(self):
        wanted = self.distort(self.rows) if self.distort else dict(self.rows)
        if wanted != self.shown:
            self._write(wanted)
            self.shown = wanted


class CsvFile(Source):
    server = None

    def __init__(self, path):
        with path.open(newline="") as file:
            super().__init__(row | {"budget": int(row["budget"])} for row in csv.DictReader(file))
        self.path, self.shown = path, dict(self.rows)

    def _write(self, wanted):
        with self.path.open("w", newline="") as file:
            writer = csv.DictWriter(file, ["department", "budget"])
            writer.writeheader()
            writer.writerows(wanted.values())


class Table(Source):
    def __init__(self, server, database, name, columns, rows=(), reader="reader"):
        super().__init__({"id": number, **row} for number, row in enumerate(rows, 1))
        self.server, self.database, self.name = server, database, name
        self.execute(f"create table {name} (id integer primary key, {columns})")
        self.execute(f"grant select on {name} to {reader}")

    def execute(self, statement):
        with connect(self.server, self.database) as connection:
            connection.execute(statement)

    def _write(self, wanted):
        old = [key for key, row in self.shown.items() if wanted.get(key) != row]
        new = [row for key, row in wanted.items() if self.shown.get(key) != row]
        with connect(self.server, self.database) as connection, connection.transaction():
            connection.execute(f"delete from {self.name} where id = any(%s)", [old])
            names = list(new[0]) if new else ["id"]
            with connection.cursor().copy(f"copy {self.name} ({','.join(names)}) from stdin") as to:
                for row in new:
                    to.write_row([row[name] for name in names])


class Facts(Table):
    """A table that gains rows every day. `owner` is a column, with the values that it takes."""

    def __init__(self, server, database, name, rng, cursor, owner, more=(), reader="reader"):
        self.rng, self.cursor = rng, cursor
        self.owner, self._owners = owner
        self.is_dated = cursor.endswith("_on")
        self.note_length = 40
        self.extras = dict.fromkeys([*more, "spare_1", "spare_2", "spare_3"], 7)
        """Further columns, with the value that new rows have."""
        self.dropped = set()
        self._last_id = 0
        columns = [
            f"{cursor} {'date' if self.is_dated else 'timestamptz'}",
            f"{self.owner} {'integer' if self.owner.endswith('_id') else 'text'}",
            "amount numeric(12, 2)",
            f"note varchar({self.note_length})",
            *(f"{extra} integer" for extra in self.extras),
        ]
        super().__init__(server, database, name, ", ".join(columns), reader=reader)
        self.log = Table(
            server, database, "import_log", "finished boolean", [{"finished": True}], reader
        )

    def moment(self, day):
        """Whole hours, so that many rows tie, and some fall on midnight or a change of clocks."""
        if self.is_dated:
            return day
        hours = (at(day + DAY) - at(day)) // timedelta(hours=1)
        return at(day) + timedelta(hours=self.rng.randrange(hours))

    def day_of(self, row):
        value = row[self.cursor]
        return value if self.is_dated else value.astimezone(ZONE).date()

    def amount(self):
        return Decimal(self.rng.randrange(1, 50_000)).scaleb(-2)

    def new_row(self, day):
        self._last_id += 1
        return {
            "id": self._last_id,
            self.cursor: self.moment(day),
            self.owner: self.rng.choice(self._owners),
            "amount": self.amount(),
            "note": self.rng.choice(_NOTES),
            **self.extras,
        }

    def put(self, row, **changes):
        self.rows[row["id"]] = row | changes

    def trade(self, day):
        """A day's business, which goes on until the evening."""
        for _ in range(self.rng.randrange(4, 12)):
            self.put(self.new_row(day))
        self.put(self.new_row(day), **({} if self.is_dated else {self.cursor: at(day, 21)}))

    def any_row(self):
        return self.rows[self.rng.choice(list(self.rows))]

    def change_columns(self, alteration, change):
        """Alter the table without writing a row, as a migration does."""
        self.execute(f"alter table {self.name} {alteration}")
        self.rows, self.shown = (
            {key: change(row) for key, row in rows.items()} for rows in (self.rows, self.shown)
        )
