"""Copying the warehouse, and letting the state follow it."""

from freshline.config import Config
from freshline.config.urls import parse_url
from freshline.config.variables import Variables
from freshline.errors import UsageError
from freshline.load.copying.copy import CopyObserver, CopyResult, WarehouseCopy
from freshline.registry import WAREHOUSES
from freshline.runs.store import StateStore
from freshline.runs.warehouses import starting_afresh, warehouse_id, warehouse_name
from freshline.warehouse import open_warehouse
from freshline.warehouse.sql import SqlWarehouse


def copy_warehouse(
    config: Config,
    store: StateStore,
    to: str | None,
    origin: str | None,
    observer: CopyObserver,
    dry_run: bool,
) -> CopyResult:
    """Either URL is by default the configuration's."""
    if not (to or origin):
        raise UsageError("Give the URL to copy to, or the one to restore from with --from.")
    with (
        _warehouse_at(config, origin, "the original") as original,
        _warehouse_at(config, to, "the target") as target,
    ):
        old, new = (warehouse.config.warehouse.url for warehouse in (original, target))
        name = warehouse_name(target.config)
        if (warehouse_name(original.config), old.options) == (name, new.options):
            raise UsageError(f"Both URLs lead to {name}.")
        if original.is_absent():
            raise UsageError(f"There is no file {old} to copy.")
        copy = WarehouseCopy(original, target, observer)
        result = copy.run(dry_run=dry_run)
    if not dry_run:
        statements = starting_afresh(store.database, warehouse_id(name), copy.versions)
        store.database.write(*statements, durable=True)
    return result


def _warehouse_at(config: Config, text: str | None, label: str) -> SqlWarehouse:
    if text:
        try:
            url = parse_url(Variables(config.folder).expand(text), config.folder)
        except ValueError as error:
            raise UsageError(str(error)) from None
        if url.engine not in WAREHOUSES.names():
            raise UsageError(f"'{url.engine}://' cannot be a warehouse. Try duckdb:///name.duckdb.")
        settings = config.warehouse.model_copy(update={"url": url})
        config = config.model_copy(update={"warehouse": settings})
    if not isinstance(warehouse := open_warehouse(config, label), SqlWarehouse):
        engine = config.warehouse.url.engine
        raise UsageError(f"The plug-in '{engine}' is not a SQL database, so it cannot be copied.")
    return warehouse
