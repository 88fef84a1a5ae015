"""DuckDB, as source and as warehouse."""

from contextlib import AbstractContextManager

from freshline.databases.database import Database
from freshline.databases.duckdb.file import shared_file
from freshline.databases.duckdb.session import DuckDbSession
from freshline.deadline import Deadline


class DuckDbDatabase(Database):
    dialect = DuckDbSession.dialect
    single_process = True

    def connect(self, deadline: Deadline, *, write: bool) -> DuckDbSession:
        file = shared_file(self.url.database)
        return DuckDbSession(file.cursor(self.access, deadline, write=write), self.access, file)

    def kept_open(self) -> AbstractContextManager[object]:
        return shared_file(self.url.database).kept_open()


DATABASE = DuckDbDatabase
