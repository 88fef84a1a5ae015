"""One folder for each database: its types, SQL, bulk read, bulk write and error mapping."""

from freshline.config.urls import DatabaseUrl
from freshline.databases.database import Access, Database
from freshline.errors import FreshlineError
from freshline.registry import SOURCES

__all__ = ["Access", "Database", "open_database"]


def open_database(url: DatabaseUrl, access: Access) -> Database:
    """The database at `url`. Its driver is imported now, and it is connected to on first use."""
    kind: type = SOURCES.load(url.engine)
    if not issubclass(kind, Database):
        raise FreshlineError(f"A {url.engine}:// source is not a SQL database.")
    return kind(url, access)
