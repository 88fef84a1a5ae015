"""PostgreSQL, as source and as warehouse."""

from freshline.databases.database import Database
from freshline.databases.postgres.connection import connect
from freshline.databases.postgres.session import PostgresSession
from freshline.deadline import Deadline


class PostgresDatabase(Database):
    dialect = PostgresSession.dialect

    def connect(self, deadline: Deadline, *, write: bool) -> PostgresSession:
        return PostgresSession(connect(self.url, self.access, deadline), self.access)


DATABASE = PostgresDatabase
