"""SQLite, as a source."""

from freshline.databases.database import Database
from freshline.databases.sqlite.session import SqliteSession
from freshline.deadline import Deadline


class SqliteDatabase(Database):
    dialect = SqliteSession.dialect

    def connect(self, deadline: Deadline, *, write: bool) -> SqliteSession:
        return SqliteSession(self.url.database, self.access)


DATABASE = SqliteDatabase
