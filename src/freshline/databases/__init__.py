"""One folder for each database: its types, SQL, bulk read, bulk write and error mapping."""

from freshline.config.urls import DatabaseUrl
from freshline.databases.database import Access, Database
from freshline.errors import import_extra

__all__ = ["Access", "Database", "open_database"]


def open_database(url: DatabaseUrl, access: Access) -> Database:
    """The database at `url`. Its driver is imported now, and it is connected to on first use."""
    kind: type[Database] = import_extra(f"{__name__}.{url.engine}", url.engine).DATABASE
    return kind(url, access)
