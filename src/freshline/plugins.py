"""All that a source, a warehouse or an action in another package imports from freshline."""

from freshline.actions import ActionRunner
from freshline.actions.context import ActionContext, Export
from freshline.columns import Column, ColumnType, Kind
from freshline.config import Config
from freshline.config.modes import Identity
from freshline.config.urls import DatabaseUrl
from freshline.config.values import Duration, OneOrMore, ProjectPath, Secret, Settings
from freshline.config.work import Work as ActionSettings
from freshline.databases import Access, Database
from freshline.databases.dialect import Dialect, WarehouseDialect
from freshline.databases.session import (
    CatalogueEntry,
    Relation,
    Sample,
    Session,
    StoredTable,
    UnfitValue,
)
from freshline.databases.swapping import SwappingSession
from freshline.databases.warehouse_session import WarehouseSession
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, RetryableError, Waiting
from freshline.faultpoints import fault_point
from freshline.names import TableName
from freshline.source.changes import Read
from freshline.source.contract import BatchSource, LastLoad, Source, SourceContext
from freshline.source.snapshot import Snapshot
from freshline.source.summary import Summary
from freshline.warehouse.contract import (
    Changes,
    Comparison,
    Staged,
    TableState,
    Target,
    Warehouse,
    Write,
)
from freshline.warehouse.records import TableRecord

__all__ = [
    "Access",
    "ActionContext",
    "ActionRunner",
    "ActionSettings",
    "BatchSource",
    "CatalogueEntry",
    "Changes",
    "Column",
    "ColumnType",
    "Comparison",
    "Config",
    "Database",
    "DatabaseUrl",
    "Deadline",
    "Dialect",
    "Duration",
    "Export",
    "FreshlineError",
    "Identity",
    "Kind",
    "LastLoad",
    "OneOrMore",
    "ProjectPath",
    "Read",
    "Relation",
    "RetryableError",
    "Sample",
    "Secret",
    "Session",
    "Settings",
    "Snapshot",
    "Source",
    "SourceContext",
    "Staged",
    "StoredTable",
    "Summary",
    "SwappingSession",
    "TableName",
    "TableRecord",
    "TableState",
    "Target",
    "UnfitValue",
    "Waiting",
    "Warehouse",
    "WarehouseDialect",
    "WarehouseSession",
    "Write",
    "fault_point",
]
